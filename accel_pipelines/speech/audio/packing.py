"""Fills windows with stretches of speech. Whisper's encoder takes as long for an empty one."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from accel_pipelines.speech.audio.windows import RATE, Stretch, Window, cost_of_parting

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
            at, 0, edge, cost_of_parting(stretch.start - held[at - 1].end) if at else 0.0
        )
        for sample, pause in stretch.breaths():
            yield _CutPoint(at, sample, edge + sample, _FOR_A_CUT + cost_of_parting(pause))
        edge += len(stretch.samples)
    yield _CutPoint(len(held), 0, edge, 0.0)


def _between(held: Sequence[Stretch], start: _CutPoint, end: _CutPoint) -> list[Stretch]:
    own = list(held[start.stretch : end.stretch])
    if end.sample:
        own.append(held[end.stretch].cut_at(end.sample)[0])
    if start.sample:
        own[0] = own[0].cut_at(start.sample)[1]
    return own
