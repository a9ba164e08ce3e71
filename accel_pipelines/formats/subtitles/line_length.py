"""Breaks a cue's lines again, so that none is longer than a limit."""

import html
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

from accel_pipelines.formats.subtitles.captions import joined
from accel_pipelines.formats.subtitles.spreading import UNSPACED_GAP

_TAG = r"<[^<>]*+>|\{[^{}]*+\}"
_TAGS = regex.compile(_TAG)
_GAP = regex.compile(
    rf"(?:{_TAG})(*SKIP)(*FAIL)|(?<=[^-\u2013\u2014 ]|\S\S) ++(?![?!:;»])|{UNSPACED_GAP}"
)
_STANDS_APART = regex.compile(r"[-\u2013\u2014♪♫\[(]|>>|[\p{Lu} ]{2,20}:")


def within(lines: Sequence[str], limit: int) -> list[str]:
    """A speaker keeps a line's start, and a word that is longer than the limit stays whole."""
    groups: list[list[str]] = []
    for line in lines:
        if not groups or _STANDS_APART.match(_seen(line)) or "<v" in line:
            groups.append([])
        groups[-1].append(line)
    return [
        line
        for own in groups
        for line in (own if max(len(_seen(x)) for x in own) <= limit else _even(joined(own), limit))
    ]


def _seen(text: str) -> str:
    return html.unescape(_TAGS.sub("", text)).strip()


def _even(text: str, limit: int) -> list[str]:
    """As few lines as the limit allows, and those as short as they can be."""
    places = [0, *(gap.start() for gap in _GAP.finditer(text)), len(text)]
    best = list(_filled(text, places, limit))
    for width in range(limit - 1, 0, -1):
        lines = list(_filled(text, places, width))
        if len(lines) > len(best):
            break
        best = lines
    return best


def _filled(text: str, places: Sequence[int], width: int) -> Iterator[str]:
    start = 0
    for place, following in pairwise(places):
        if len(_seen(text[start:following])) > width and _seen(text[start:place]):
            yield text[start:place].strip(" ")
            start = place
    yield text[start:].strip(" ")
