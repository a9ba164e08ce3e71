"""The placeholder that shows a plural's number, and its place in a singular that lacks it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from accel_pipelines.formats.base.inline import Piece, merged, plain_text
from accel_pipelines.translate.protect.tags import PAIR

_NAMED_COUNT = re.compile(r"%L?n|%arg|\W+(?:n|num|number|count|counter|total)\b.*")
_INTEGER = re.compile(r"%(?:\d+\$|\(\w+\))?[\d',]*(?:hh|ll|[hlqjzt])?[diu]")
_UNNAMED = re.compile(r"%(?!\d+\$|\(|\w+%|\{)|\{\}")  # These take their values in order.
_WORD = re.compile(r"<[^<>]*>|%[\d$.]*[A-Za-z@]+|(?<![{(:])\b(?P<word>[Aa] single\b|\w+)")
_NUMERALS = {"1", "one", "a single"}
_ONE = {*_NUMERALS, "a", "an", "een", "um", "uma", "un", "una", "une", "uno"}
_ONE |= {f"ein{ending}" for ending in ("", "e", "em", "en", "er", "es")}
_DETERMINERS = {"all", "that", "the", "these", "this", "those"}
_LONGEST_ENDING = 3
_USUAL_SAMPLES = 1, 5, 1_000_000


class Count(NamedTuple):
    placeholder: str | None = None
    in_singular: bool | None = None  # None if no form shows the number
    # If the singular has a place for it: the plural's text on either side of it.
    around: tuple[str, str] | None = None
    sample: int | None = None  # a number of one plural form
    is_fixed: bool = False  # That form has no other, so the model may spell it out.

    def showing(self, sample: int | None, is_fixed: bool = False) -> "Count":
        return self._replace(sample=sample, is_fixed=is_fixed)

    def is_unseen_in(self, text: str) -> bool:
        """Whether a lone noun needs a form such as Russian's for 2 or 21, with no number to show
        which. A sentence without its number can take the usual plural."""
        is_special = self.sample not in (None, *_USUAL_SAMPLES)
        return is_special and self.in_singular is None and text.strip().isalpha()


def count_in(pattern: re.Pattern[str], singular: str, plural: str, is_output: bool) -> Count:
    """`pattern` finds the placeholders. An output is read as it stands."""
    one, other = (Counter(_placeholders(pattern, text)) for text in (singular, plural))
    # "%s file" and "%s files", but not "%s has a song" and "%s has songs".
    is_alone = other.total() == 1 and len(singular.split()) == len(plural.split())
    choices = [
        *filter(is_named_as_a_count, other),
        *(other - one),
        *filter(_INTEGER.fullmatch, reversed(other)),
        *(other if is_alone else ()),
    ]
    if not choices:
        return Count()
    count = Count(own := choices[0], one[own] >= other[own])
    around = plural.partition(own)[::2]
    if is_output or one[own] or not (place := place_of_count(singular, around)):
        return count
    new = _placeholders(pattern, singular[: place[0]] + own + singular[place[1] :])
    orders = ([*filter(_UNNAMED.match, each)] for each in (new, _placeholders(pattern, plural)))
    return count._replace(around=around) if next(orders) == next(orders) else count


def is_named_as_a_count(placeholder: str) -> bool:
    return bool(_NAMED_COUNT.fullmatch(placeholder))


def _placeholders(pattern: re.Pattern[str], text: str) -> list[str]:
    return [each for each in pattern.findall(text) if each.strip("%{}$")]


def place_of_count(singular: str, around: tuple[str, str]) -> tuple[int, int] | None:
    """The span of `One` in `One file`, or the empty one before `file` in `Delete file`.

    There is none in `Last week`, beside `%d weeks ago`.
    """
    words = [each for each in _WORD.finditer(singular) if each["word"]]
    before, after = ([w.lower() for w in _WORD.findall(text) if w] for text in around)
    own = [each[0].lower() for each in words]
    leading = next((each for each in reversed(before) if each not in _DETERMINERS), None)
    for at, word in enumerate(own):
        previous = own[at - 1] if at else None
        if after and is_inflected(word, after[0]):
            if previous in _ONE or previous in _DETERMINERS:
                return words[at - 1].span()
            if previous == leading:
                return words[at].start(), words[at].start()
    # As in "A person" and "%d people".
    ones = [at for at, word in enumerate(own) if word in _NUMERALS] or [
        at for at, word in enumerate(own) if word in _ONE and own[:at] == before
    ]
    return words[ones[0]].span() if len(ones) == 1 else None


def is_inflected(singular: str, plural: str) -> bool:
    """Whether they differ at most in an ending, as `copy` and `copies` do."""
    stem = sum(1 for _ in takewhile(bool, map(str.__eq__, singular, plural)))
    is_ending = len(singular) - stem <= 1 and len(plural) - stem <= _LONGEST_ENDING
    return singular == plural or (stem >= 3 and is_ending)


def with_count(singular: Sequence[Piece], around: tuple[str, str], count: Piece) -> list[Piece]:
    text = plain_text(singular)
    if (place := place_of_count(text, around)) is None:
        return list(singular)
    start, end = place
    if start < end:
        return _spliced(singular, start, end, [count])
    first = text[start].lower() if around[1].lstrip()[:1].islower() else text[start]
    return _spliced(singular, start, start + 1, [count, f" {first}"])


def _spliced(pieces: Sequence[Piece], start: int, end: int, new: Sequence[Piece]) -> list[Piece]:
    found: list[Piece] = []
    for piece in pieces:
        length = len(plain_text([piece]))
        if not 0 <= start < length:
            found.append(piece)
        elif isinstance(piece, str):
            found += [piece[:start], *new, piece[end:]]
        elif piece.kind == PAIR:
            found.append(replace(piece, children=_spliced(piece.children, start, end, new)))
        else:  # as in <xliff:g>1</xliff:g>
            found += new
        start, end = start - length, end - length
    return merged(found)
