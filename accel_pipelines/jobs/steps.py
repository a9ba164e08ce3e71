"""Work that pauses whenever it needs the model, so that many such pieces can share its batches."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any, TypeVar

from accel_pipelines.pipelines.sentence_model import Output

_Result = TypeVar("_Result")
# Within keys, which `models.py` describes.
END_OF_PREFIX, TO_SCORE, TO_ALIGN = "\x1e", "\x1d", "\x1d\x1c"
# Yields the sentences that it needs, and is sent their outputs.
Steps = Generator[list[str], Mapping[str, Output], _Result]


def ready(result: _Result) -> Steps[_Result]:
    """Work that needs no model."""
    yield from ()
    return result


def together(parts: Sequence[Steps[_Result]]) -> Steps[list[_Result]]:
    results: dict[int, _Result] = {}
    outputs: Any = None
    waiting = list(range(len(parts)))
    while True:
        needed = []
        for index in waiting:
            try:
                needed += parts[index].send(outputs)
            except StopIteration as stop:
                results[index] = stop.value
        waiting = [index for index in waiting if index not in results]
        if not waiting:
            return [results[index] for index in range(len(parts))]
        outputs = yield needed
