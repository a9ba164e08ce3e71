"""Subtitles from timed words: the cheapest way to part them, where a break in a phrase is dear."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from accel_pipelines.speech.phrasing import SENTENCE, break_costs
from accel_pipelines.speech.segments import Word
from accel_pipelines.speech.transcript import Transcript, between_pauses, text_of

# The usual rules of broadcast subtitles.
_LINE_WIDTH, _SHORTEST, _LONGEST = 42, 1.0, 7.0
_READING_SPEED, FASTEST_READING = 17, 25  # columns in a second
_LINGERS, _TRANSLATION_LINGERS = 0.9, 2.0  # seconds after its last word, at most
_FOR_A_CUE, _FOR_A_LONE_WORD, _FOR_A_FLASH, _FOR_A_SENTENCE_WITHIN = 2.0, 6.0, 8.0, 3.0
_FOR_UNEVEN_LINES, _FOR_FULLNESS = 0.25, 2.0  # for each column; for a cue that is full


class Cue(NamedTuple):
    start: float  # in seconds
    end: float
    text: str

    @property
    def speed(self) -> float:
        return width(self.text) / max(self.end - self.start, 1e-3)


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    marks = sum(unicodedata.category(each) == "Mn" for each in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(each) in "WF" for each in text)


def cues_of(transcript: Transcript) -> list[Cue]:
    """Those of two channels may overlap."""
    found: list[Cue] = []
    lingers = _TRANSLATION_LINGERS if transcript.is_translated else _LINGERS
    for _, runs in groupby(transcript.by_speaker(), attrgetter("channel")):
        own = [
            cue
            for run in runs
            for words in between_pauses(run.words)
            for cue in _Parting(words, run.language).cues()
        ]
        found += _readable(own, lingers)
    return sorted(found)


def _readable(cues: Sequence[Cue], lingers: float) -> Iterator[Cue]:
    """A cue stays into the pause after it, for as long as reading it takes."""
    reached = 0.0
    for cue, following in pairwise([*cues, Cue(float("inf"), 0.0, "")]):
        start = max(cue.start, reached)
        needed = min(max(_SHORTEST, width(cue.text) / _READING_SPEED), _LONGEST)
        end = min(max(cue.end, min(start + needed, cue.end + lingers)), following.start)
        reached = max(end, start + _SHORTEST / 10)
        yield Cue(start, reached, cue.text)


class _Parting:
    def __init__(self, words: Sequence[Word], language: str) -> None:
        self._words, self._breaks = words, break_costs(words, language)
        self._edges = list(accumulate((width(word.text) for word in words), initial=0))

    def cues(self) -> Iterator[Cue]:
        words, best = self._words, [(0.0, 0)]  # the cost up to each word, and the last cue's first
        for last in range(1, len(words) + 1):
            best.append(min((best[first][0] + cost, first) for first, cost in self._cues_to(last)))
        edges = [len(words)]
        while edges[-1]:
            edges.append(best[edges[-1]][1])
        for first, last in pairwise(reversed(edges)):
            _, middle = self._line_break(first, last) or (0, last)
            lines = filter(None, map(text_of, (words[first:middle], words[middle:last])))
            yield Cue(words[first].start, words[last - 1].end, "\n".join(lines))

    def _cues_to(self, last: int) -> Iterator[tuple[int, float]]:
        """Each first word that a cue could have, with the cue's cost."""
        words, within = self._words, 0.0
        for first in range(last - 1, -1, -1):
            seconds, lines = words[last - 1].end - words[first].start, self._line_break(first, last)
            if first < last - 1 and (lines is None or seconds > _LONGEST):
                return
            shown = words[last].start - words[first].start if last < len(words) else _SHORTEST
            cost = _FOR_A_CUE + self._breaks[last] + within + (lines[0] / 4 if lines else 0)
            cost += _FOR_FULLNESS * (self._width(first, last) / (2 * _LINE_WIDTH)) ** 2
            cost += _FOR_A_LONE_WORD * (last - first == 1) + _FOR_A_FLASH * (shown < _SHORTEST)
            yield first, cost
            within += _FOR_A_SENTENCE_WITHIN * (self._breaks[first] == SENTENCE)

    def _line_break(self, first: int, last: int) -> tuple[float, int] | None:
        """Its cost, and the second line's first word. None if the words do not fit."""
        if self._width(first, last) <= _LINE_WIDTH:
            return 0.0, last
        edges, middle = self._edges, (self._edges[first] + self._edges[last]) / 2
        earliest = bisect_left(edges, edges[last] - _LINE_WIDTH - 1, first + 1, last)
        latest = bisect_right(edges, edges[first] + _LINE_WIDTH + 1, first + 1, last)
        choices = [
            (self._breaks[at] + 2 * _FOR_UNEVEN_LINES * abs(edges[at] - middle), at)
            for at in range(earliest, latest)
        ]
        fitting = (
            each
            for each in sorted(choices)
            if max(self._width(first, each[1]), self._width(each[1], last)) <= _LINE_WIDTH
        )
        return next(fitting, None)

    def _width(self, first: int, last: int) -> int:
        return self._edges[last] - self._edges[first] - self._words[first].text.startswith(" ")
