"""Judges by many rows whether plain `start` and `end` columns are offsets, or pages or times."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TypeVar

import regex

from accel_pipelines.formats.base.records import Annotation, Record
from accel_pipelines.formats.datasets.offset_units import UNKNOWN
from accel_pipelines.languages.scripts import UNSPACED

_ROWS_AHEAD, _FEWEST_RANGES = 100, 8

_Row = TypeVar("_Row")
_OF_UNSPACED = regex.compile(f"[{UNSPACED}]")


class GuessedSpan(Annotation):
    """What a plain column would name in one cell. Its text is empty if it fits nothing there."""

    @property
    def column(self) -> object:
        return self.cell, self.start_at

    @property
    def has_words(self) -> bool:
        return self.text_at is not None or self.own_cell is not None


def is_within_a_word(pair: str) -> bool:
    """In a script without spaces, a word may end between any two letters."""
    return pair.isalnum() and not _OF_UNSPACED.search(pair)


def judged(
    rows: Iterable[_Row], annotations_of: Callable[[_Row], Sequence[Annotation]]
) -> Iterator[tuple[_Row, list[Annotation]]]:
    """Each plain column is judged once, by its first rows. Only that makes it read ahead."""
    rest, verdicts = iter(rows), dict[object, str | None]()
    waiting = deque(islice(rest, 1))
    while waiting:
        found = []
        for each in annotations_of(row := waiting[0]):
            if not isinstance(each, GuessedSpan):
                found.append(each)
                continue
            if each.column not in verdicts:
                waiting += islice(rest, _ROWS_AHEAD - len(waiting))
                guesses = (
                    g for own in waiting for g in annotations_of(own) if isinstance(g, GuessedSpan)
                )
                verdicts[each.column] = _verdict([g for g in guesses if g.column == each.column])
            if (verdict := verdicts[each.column]) == "words" and each.has_words:
                found.append(Annotation(*each))
            elif verdict == "ranges" and each.text:
                found.append(Annotation(*each)._replace(own_cell=None, text_at=None))
            elif verdict:
                found.append(doubtful_span(each.cell, each.text))
        yield row, found
        waiting.popleft()
        waiting += islice(rest, 0 if waiting else 1)


def judged_records(records: Iterable[Record]) -> Iterator[Record]:
    for first in (rest := iter(records)):
        if first.annotations:
            break
        yield first
    else:
        return
    for record, found in judged(chain([first], rest), lambda record: record.annotations):
        yield replace(record, annotations=found) if record.annotations else record


def _verdict(guesses: Sequence[GuessedSpan]) -> str | None:
    """What proves a column, or "doubt". None if its numbers are no offsets."""
    fitting = [each for each in guesses if each.text]
    if 2 * sum(each.has_words for each in guesses) > len(guesses):
        return "words"
    proving = [
        (each.start, len(each.text)) for each in fitting if not _OF_UNSPACED.search(each.text)
    ]
    if len(set(proving)) >= _FEWEST_RANGES and len(proving) >= 0.9 * len(guesses):
        return "ranges"
    return "doubt" if 2 * len(fitting) > len(guesses) else None


def doubtful_span(cell: int, text: str) -> Annotation:
    """It is flagged, and nothing is written."""
    return Annotation(cell, -1, text, unit=UNKNOWN)
