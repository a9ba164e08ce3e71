"""Spreads a translation over the lines that its source had, and a line's tags over its words."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

from accel_pipelines.common.splicing import spliced
from accel_pipelines.languages.scripts import UNSPACED
from accel_pipelines.translate.protect.spans import marked_spans, partners

# Where a line may break in a script without spaces.
UNSPACED_GAP = rf"(?<=[{UNSPACED}\u3001\u3002\uff0c])(?=[{UNSPACED}])(?!\p{{M}})"
_PLACE = regex.compile(rf"(?<! ) ++(?![?!:;»])|{UNSPACED_GAP}")
_PAUSE = regex.compile(r"[\p{Term}…][\p{QMark})]?$")
_PULL_OF_A_PAUSE = 0.15  # of the text's length


class WordTags(NamedTuple):
    """Tags between two words, such as the next word's time."""

    share: float  # of the line, before them
    before_space: str
    after_space: str


def spread(text: str, sources: Sequence[str]) -> list[str]:
    """In proportion, and at a pause where the source broke at one. Late lines may get nothing."""
    places = [place.start() for place in _places(text)]
    pauses = [
        at for at, place in enumerate(places) if _PAUSE.search(text, max(place - 2, 0), place)
    ]
    lengths = list(accumulate(len(source) + 1 for source in sources))  # each with its space
    cuts, first = [], 0
    for at, source in enumerate(sources[:-1]):
        if first == len(places):
            break
        last = max(len(places) - (len(sources) - at - 1), first)  # Later lines need places too.
        ideal = (len(text) + 1) * lengths[at] / lengths[-1] - 1
        pull = _PULL_OF_A_PAUSE * len(text) * bool(_PAUSE.search(source))
        near = min(max(bisect_left(places, ideal), first), last)
        pause = bisect_left(pauses, near)
        nearest_pauses = pauses[max(pause - 1, 0) : pause + 1]
        pulls = {near - 1: 0.0, near: 0.0} | dict.fromkeys(nearest_pauses, pull)
        _, best = min(
            (abs(places[each] - ideal) - own, each)
            for each, own in pulls.items()
            if first <= each <= last
        )
        cuts.append(places[best])
        first = best + 1
    parts = [text[start:end].strip() for start, end in pairwise([0, *cuts, len(text)])]
    return parts + [""] * (len(sources) - len(parts))


def with_word_tags(text: str, tags: Sequence[WordTags]) -> str:
    """All of them in their order, each at the gap between words that is nearest its own place."""
    gaps = [(0, 0), *(place.span() for place in _places(text)), (len(text), len(text))]
    inner = [start for start, _ in gaps[1:-1]]
    placed: list[list[WordTags]] = [[] for _ in gaps]
    at, to_come = 0, sum(0 < each.share < 1 for each in tags)
    has_a_gap_for_each = to_come <= len(inner)
    for each in tags:
        if 0 < each.share < 1:
            nearest = bisect_left(inner, each.share * len(text) - 2) + 1
            to_come -= 1
            if has_a_gap_for_each:
                at = min(max(nearest, at + 1), len(inner) - to_come)
            else:
                at = max(min(nearest, len(inner)), 1)
        else:
            at = len(gaps) - 1 if each.share else 0
        placed[at].append(each)
    splices = []
    for (start, end), own in zip(gaps, placed, strict=True):
        halves = [half for each in own for half in each[1:]]
        splices.append((start, end, "".join([*halves[:-1], text[start:end], *halves[-1:]])))
    return spliced(text, splices)


def _places(text: str) -> list[regex.Match]:
    """Where the text may be parted: not within a span, or between two tags of a pair."""
    spans = marked_spans(text)
    whole = [(span.start, span.end) for span in spans]
    whole += [(one.start, other.end) for one, other in partners(spans).items()]
    changes = [0] * (len(text) + 1)
    for start, end in whole:
        if start + 1 < end:
            changes[start + 1] += 1
            changes[end] -= 1
    depths = list(accumulate(changes))
    return [place for place in _PLACE.finditer(text) if not depths[place.start()]]
