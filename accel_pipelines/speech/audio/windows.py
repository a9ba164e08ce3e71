"""Stretches of a recording, packed into windows, as Whisper takes as long for an empty one."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array

RATE = 16_000
_FRAME = RATE // 50
_PAUSE_FRAMES = 25  # Half a second of quiet is more often between sentences than within one.
SILENT = 1e-4  # of full scale, which is three steps of 16-bit audio
_QUIET = 0.03  # of a stretch's loudest frame
_BREATH, _BREATH_FRAMES = 0.15, 11  # of its loud frames. No consonant is quiet for so long.
_FAINTEST = 0.5  # of a window's loudest stretch
_SHORTEST_HALF, _SHORTEST_TO_CUT = 1.5, 8.0  # seconds
_WORTH_OF_A_PAUSE = 4  # Up to a second of it is worth so many seconds of a window's room.


class Stretch(NamedTuple):
    first: int  # its first sample's place in the recording
    samples: Array
    lead: int = 0  # samples before its speech
    tail: int = 0  # and after it
    is_sure: bool = False  # The voice detector has no doubt of it.
    voiced: Sequence[float] = ()  # the times of the detector's frames that clearly hold a voice

    @property
    def start(self) -> float:
        """Of its speech, in seconds."""
        return (self.first + self.lead) / RATE

    @property
    def end(self) -> float:
        return (self.first + len(self.samples) - self.tail) / RATE

    def cut_at(self, place: int) -> tuple["Stretch", "Stretch"]:
        at = bisect_left(self.voiced, (middle := self.first + place) / RATE)
        return (
            self._replace(samples=self.samples[:place], tail=0, voiced=self.voiced[:at]),
            self._replace(
                first=middle, samples=self.samples[place:], lead=0, voiced=self.voiced[at:]
            ),
        )

    def cut_to_fit(self, longest: int) -> tuple["Stretch", "Stretch"]:
        """In the quietest place of the last third that fits."""
        earliest = longest * 2 // 3
        return self.cut_at(earliest + _quietest(self.samples[earliest:longest]))

    def voiced_in(self, start: float, end: float) -> Sequence[float]:
        return self.voiced[bisect_left(self.voiced, start) : bisect_left(self.voiced, end)]

    def breaths(self) -> list[tuple[int, float]]:
        """The places and the seconds of its short pauses, which lie between phrases."""
        levels = levels_of(self.samples)
        quiet = runs_in(levels < _BREATH * np.quantile(levels, 0.9)) if len(levels) else []
        return [
            ((first + last) // 2 * _FRAME, (last - first) * _FRAME / RATE)
            for first, last in quiet
            if first > 0 and last < len(levels) and last - first >= _BREATH_FRAMES
        ]

    def sounding(self, start: float, end: float) -> tuple[float, float] | None:
        """These times without the quiet at both ends. None if all between them is silent."""
        first, last = (max(round(each * RATE) - self.first, 0) for each in (start, end))
        levels = levels_of(self.samples[first:last])
        if levels.max(initial=0) < SILENT:
            return None
        heard = np.flatnonzero(levels >= _QUIET * levels.max())
        return start + heard[0] * _FRAME / RATE, start + (heard[-1] + 1) * _FRAME / RATE


@dataclass(frozen=True, eq=False)
class Window:
    """Its stretches lie end to end, so its own times leave out what is between them."""

    stretches: Sequence[Stretch]

    @cached_property
    def samples(self) -> Array:
        """Whisper passes over faint speech beside loud, so that is raised."""
        levels = [max(float(levels_of(x.samples).max(initial=0)), SILENT) for x in self.stretches]
        gains = (max(_FAINTEST * max(levels) / each, 1.0) for each in levels)
        return np.concatenate(
            [x.samples * gain for x, gain in zip(self.stretches, gains, strict=True)]
        )

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.samples.tobytes()).hexdigest()

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE

    @property
    def end(self) -> float:
        return self.stretches[-1].end

    @property
    def is_silent(self) -> bool:
        return bool(levels_of(self.samples).max(initial=0) < SILENT)

    def placed(self, start: float, end: float, earliest: int = 0) -> tuple[int, float, float]:
        """The stretch that has most of these times of its own, and the recording's times there."""
        edges = accumulate((len(each.samples) for each in self.stretches), initial=0)
        choices = []
        for at, (stretch, edge) in enumerate(zip(self.stretches, edges, strict=False)):
            shift = (stretch.first - edge) / RATE
            overlap = min(end + shift, stretch.end) - max(start + shift, stretch.start)
            first, last = (min(max(x + shift, stretch.start), stretch.end) for x in (start, end))
            choices.append((overlap, at, first, last))
        _, at, start, end = max(choices[earliest:])
        return at, start, end

    def parts(self, times: Sequence[tuple[float, float]]) -> "Window":
        """Only those times of the recording, each of which lies within a stretch."""
        found = []
        for start, end in times:
            own = next(each for each in reversed(self.stretches) if each.start <= start)
            first, last = (round(each * RATE) - own.first for each in (start, end))
            found.append(own.cut_at(last)[0].cut_at(first)[1]._replace(is_sure=False))
        return Window(found)

    def halves(self, at_any_breath: bool = False) -> tuple["Window", "Window"] | None:
        """Parted at a long pause near its middle, or else at a breath within a long stretch. None
        if it is too short for that."""
        own, seconds = self.stretches, self.seconds
        edges = [each / RATE for each in accumulate((len(x.samples) for x in own), initial=0)]

        def best(places: Iterable[tuple[int, float, float]]) -> int | None:
            """Each has its time in the window and its pause."""
            choices = [
                (_cost_of_parting(pause) + abs(time - seconds / 2) / 2, -place)
                for place, time, pause in places
                if _SHORTEST_HALF <= time <= seconds - _SHORTEST_HALF
            ]
            return -min(choices)[1] if choices else None

        if at := best((n, edges[n], own[n].start - own[n - 1].end) for n in range(1, len(own))):
            return Window(own[:at]), Window(own[at:])
        longest = own[at := max(range(len(own)), key=lambda index: len(own[index].samples))]
        is_long = len(longest.samples) >= _SHORTEST_TO_CUT * RATE
        breaths = longest.breaths() if is_long or at_any_breath else []
        if place := best((n, edges[at] + n / RATE, pause) for n, pause in breaths):
            before, after = longest.cut_at(place)
        elif is_long:
            before, after = longest.cut_to_fit(len(longest.samples) * 2 // 3)
        else:
            return None
        return Window([*own[:at], before]), Window([after, *own[at + 1 :]])


def all_sound(pieces: Iterable[Array], longest: int) -> Iterator[Stretch]:
    """Stretches that leave nothing out."""
    held: list[Array] = []
    count = first = 0
    for piece in pieces:
        held.append(piece)
        count += len(piece)
        while count > longest:
            done, rest = Stretch(first, np.concatenate(held)).cut_to_fit(longest)
            yield done
            held, count, first = [rest.samples], len(rest.samples), rest.first
    if count:
        yield Stretch(first, np.concatenate(held))


def _cost_of_parting(pause: float) -> float:
    """In seconds of a window's room. It is none at a long pause."""
    return _WORTH_OF_A_PAUSE * max(1 - pause, 0.0)


def levels_of(samples: Array, frame: int = _FRAME) -> Array:
    return samples[: len(samples) // frame * frame].reshape(-1, frame).std(axis=1)


def runs_in(marks: Array, bridged: int = 0) -> list[tuple[int, int]]:
    """The slices that are true, but for gaps of up to `bridged`."""
    places = np.flatnonzero(marks)
    runs = np.split(places, np.flatnonzero(np.diff(places) > bridged + 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]


def _quietest(samples: Array) -> int:
    """The last of equals, so that windows are long."""
    levels = np.convolve(levels_of(samples), np.hanning(_PAUSE_FRAMES), "valid")
    return int(len(levels) - 1 - levels[::-1].argmin() + _PAUSE_FRAMES // 2) * _FRAME


_WINDOWS_AHEAD = 4
_FOR_A_CUT = 5.0  # seconds of room that a cut within a stretch must save


class _CutPoint(NamedTuple):
    stretch: int
    sample: int  # in that stretch
    edge: int  # the samples before it in all of them
    cost: float  # of ending a window there, in seconds of room


_START = _CutPoint(0, 0, 0, 0.0)


def packed(stretches: Iterable[Stretch], longest: int) -> Iterator[Window]:
    """As few as may be. They end at long pauses where that needs no more of them."""
    held: list[Stretch] = []
    for stretch in stretches:
        held.append(stretch)
        while sum(len(each.samples) for each in held) > _WINDOWS_AHEAD * longest:
            end = _ends(held, longest, goes_on=True)[0]
            yield Window(_between(held, _START, end))
            held = _between(held, end, _START._replace(stretch=len(held)))
    if held:
        ends = _ends(held, longest, goes_on=False)
        yield from (Window(_between(held, *pair)) for pair in pairwise([_START, *ends]))


def _ends(held: Sequence[Stretch], longest: int, goes_on: bool) -> list[_CutPoint]:
    """Those of the cheapest windows. If more will follow, the last one's room is not lost."""
    places = list(_places(held))
    best = [(0.0, 0)]  # for each place: the cost up to it, and the place before it, negated
    for at, end in enumerate(places[1:], 1):
        is_open, choices = goes_on and at == len(places) - 1, []
        for first in range(at - 1, -1, -1):
            if (length := end.edge - places[first].edge) > longest:
                break
            room = length if is_open else longest
            choices.append((round(best[first][0] + room / RATE + end.cost, 6), -first))
        best.append(min(choices))
    ends, at = [], len(places) - 1
    while at:
        ends.append(places[at])
        at = -best[at][1]
    return ends[::-1]


def _places(held: Sequence[Stretch]) -> Iterator[_CutPoint]:
    edge = 0
    for at, stretch in enumerate(held):
        yield _CutPoint(
            at, 0, edge, _cost_of_parting(stretch.start - held[at - 1].end) if at else 0.0
        )
        for sample, pause in stretch.breaths():
            yield _CutPoint(at, sample, edge + sample, _FOR_A_CUT + _cost_of_parting(pause))
        edge += len(stretch.samples)
    yield _CutPoint(len(held), 0, edge, 0.0)


def _between(held: Sequence[Stretch], start: _CutPoint, end: _CutPoint) -> list[Stretch]:
    own = list(held[start.stretch : end.stretch])
    if end.sample:
        own.append(held[end.stretch].cut_at(end.sample)[0])
    if start.sample:
        own[0] = own[0].cut_at(start.sample)[1]
    return own
