"""Work that pauses whenever it needs the model, so that many such pieces can share its batches."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any, TypeVar

from accel_pipelines.translate.model import Links, Output, Query, Signs
from accel_pipelines.translate.requests import Answer, Request

_Result = TypeVar("_Result")
# Yields the requests that it needs, and is sent their answers.
Steps = Generator[list[Request], Mapping[Request, Answer], _Result]


def ask_translation(pair: str, query: Query) -> Steps[Output]:
    return _ask(Request(pair, "translate", query))


def ask_score(pair: str, query: Query, translation: str) -> Steps[Signs]:
    return _ask(Request(pair, "score", query, translation))


def ask_alignment(pair: str, query: Query, translation: str) -> Steps[Links]:
    return _ask(Request(pair, "align", query, translation))


def _ask(request: Request) -> Steps[Any]:
    return (yield [request])[request]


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
