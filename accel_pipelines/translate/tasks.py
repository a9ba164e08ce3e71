"""Work that pauses whenever it needs the model, so that many such tasks can share its batches."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from accel_pipelines.translate.model import Links, Output, QualitySignals, Query

Answer = Output | QualitySignals | Links


class Request(NamedTuple):
    pair: str  # names the model, and is empty if there is only one
    task: Literal["translate", "score", "align"]
    query: Query
    translation: str = ""  # to score or align

    @property
    def size(self) -> int:
        """In characters."""
        return len(self.query.text) + len(self.translation) + 1

    def packed(self) -> tuple[Any, ...]:
        """As plain tuples, which pickle several times as fast."""
        return self.pair, self.task, self.query[:], self.translation

    @classmethod
    def unpacked(cls, packed: tuple[Any, ...]) -> "Request":
        pair, task, query, translation = packed
        return cls._make((pair, task, Query._make(query), translation))


_Result = TypeVar("_Result")
# Yields the requests that it needs, and is sent their answers.
TranslationTask = Generator[list[Request], Mapping[Request, Answer], _Result]


def ask_translation(pair: str, query: Query) -> TranslationTask[Output]:
    return _ask(Request(pair, "translate", query))


def ask_score(pair: str, query: Query, translation: str) -> TranslationTask[QualitySignals]:
    return _ask(Request(pair, "score", query, translation))


def ask_alignment(pair: str, query: Query, translation: str) -> TranslationTask[Links]:
    return _ask(Request(pair, "align", query, translation))


def _ask(request: Request) -> TranslationTask[Any]:
    return (yield [request])[request]


def ready(result: _Result) -> TranslationTask[_Result]:
    """Work that needs no model."""
    yield from ()
    return result


def together(parts: Sequence[TranslationTask[_Result]]) -> TranslationTask[list[_Result]]:
    if len(parts) == 1:
        return [(yield from parts[0])]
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
