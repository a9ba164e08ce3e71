"""Finds the words of a translation that stand for a range of its source."""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from accel_pipelines.jobs.steps import Steps, together
from accel_pipelines.jobs.text.glossary import WORD_EDGE
from accel_pipelines.jobs.text.projection import projected
from accel_pipelines.jobs.text.sentences import Layout, Range
from accel_pipelines.jobs.text.spans import Role, Span
from accel_pipelines.jobs.text.tag_placement import aligned
from accel_pipelines.pipelines.alignment import ALIGNED_WORD

_OPENING, _CLOSING = "\ufdd0", "\ufdd1"  # no characters, so no text has them


class Passage(NamedTuple):
    """A sentence, or what is copied between two."""

    start: int  # in the whole source
    source: str
    output: str


Locate = Callable[[Passage, Range], Steps[Range | None]]


def transferred(passages: Sequence[Passage], own: Range, locate: Locate) -> Steps[Range | None]:
    """From the range's start in its first passage to its end in its last."""
    steps, starts, place = [], [], 0
    for passage in passages:
        start = max(own[0] - passage.start, 0)
        end = min(own[1] - passage.start, len(passage.source))
        if start < end:
            steps.append(_within(passage, (start, end), locate))
            starts.append(place)
        place += len(passage.output)
    found = yield from together(steps)
    if not found or found[0] is None or found[-1] is None:
        return None
    start, end = starts[0] + found[0][0], starts[-1] + found[-1][1]
    return (start, end) if start < end else None


def _within(passage: Passage, own: Range, locate: Locate) -> Steps[Range | None]:
    _, source, output = passage
    if source == output:
        return own
    if own == (0, len(source)):
        return 0, len(output)
    return (yield from locate(passage, own))


def located(
    source: str, output: str, own: Range, read: Callable[[str], Layout], prefix: str | None
) -> Steps[Range | None]:
    """A name or a number is found by its spelling, and all else by the model of that `prefix`."""
    words = regex.escape(source[slice(*own)].strip())
    same = regex.compile(WORD_EDGE + words + WORD_EDGE, regex.V1)
    ours, theirs = ([each.span() for each in same.finditer(text)] for text in (source, output))
    is_plain_word = source[slice(*own)].islower()  # such as "also", which German has too
    if len(ours) == len(theirs) == 1 and ours[0][0] in range(*own) and not is_plain_word:
        return theirs[0]
    if prefix is None or (links := (yield from aligned(source, output, read, prefix))) is None:
        return None
    marks = [
        Span(own[0], own[0], Role.OPENING, _OPENING),
        Span(*own[1:] * 2, Role.CLOSING, _CLOSING),
    ]
    marked = projected(marks, *links) or ""
    start, end = marked.find(_OPENING), marked.find(_CLOSING) - len(_OPENING)
    return (start, end) if 0 <= start < end else None


def after_edit(before: str, after: str, own: Range) -> Range | None:
    """The same words in a text that a person changed, or those that replaced them."""
    if before == after:
        return own
    old, new = (list(ALIGNED_WORD.finditer(text)) for text in (before, after))
    held = [at for at, word in enumerate(old) if word.end() > own[0] and word.start() < own[1]]
    matcher = SequenceMatcher(None, [each[0] for each in old], [each[0] for each in new], False)
    taken: list[int] = []
    for kind, a, b, c, d in matcher.get_opcodes():
        inside = [at for at in held if a <= at < b]
        if kind == "equal":
            taken += (at - a + c for at in inside)
        elif inside and len(inside) < b - a:  # The change reaches beyond the range.
            return None
        elif inside:
            taken += range(c, d)
    return (new[taken[0]].start(), new[taken[-1]].end()) if taken else None
