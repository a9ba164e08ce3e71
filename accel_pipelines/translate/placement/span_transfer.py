"""Finds the words of a translation that stand for a range of its source."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple, Protocol

import regex

from accel_pipelines.common.arrays import Array
from accel_pipelines.languages.scripts import ALIGNED_WORD
from accel_pipelines.translate.glossary import WORD_EDGE
from accel_pipelines.translate.placement.projection import Words, projected
from accel_pipelines.translate.protect.spans import Role, Span
from accel_pipelines.translate.segment.sentences import Range
from accel_pipelines.translate.tasks import TranslationTask, together

_OPENING, _CLOSING = "\ufdd0", "\ufdd1"  # no characters, so no text has them
WordLinks = tuple[Words, Words, Array]  # the source's, the translation's, and their weights


class Passage(NamedTuple):
    """A sentence, or what is copied between two."""

    start: int  # in the whole source
    source: str
    output: str
    halfway: str | None  # a sentence's first translation, which an onward translator then reads


class _SpanAligner(Protocol):
    @property
    def onward(self) -> "_SpanAligner | None": ...

    def passages(self, text: str) -> TranslationTask[list[Passage]]: ...

    def links(self, source: str, output: str) -> TranslationTask[WordLinks | None]: ...


def carried(
    translator: _SpanAligner, text: str, ranges: Sequence[Range]
) -> TranslationTask[tuple[str, list[Range | None]]]:
    """The model's translation, and where it has each of those ranges of the text."""
    passages = yield from translator.passages(text)
    found = yield from together([_transferred(translator, passages, own) for own in ranges])
    return "".join(each.output for each in passages), found


def _transferred(
    translator: _SpanAligner, passages: Sequence[Passage], own: Range
) -> TranslationTask[Range | None]:
    """From the range's start in its first passage to its end in its last."""
    tasks, starts, place = [], [], 0
    for passage in passages:
        start = max(own[0] - passage.start, 0)
        end = min(own[1] - passage.start, len(passage.source))
        if start < end:
            tasks.append(_within(translator, passage, (start, end)))
            starts.append(place)
        place += len(passage.output)
    found = yield from together(tasks)
    if not found or found[0] is None or found[-1] is None:
        return None
    start, end = starts[0] + found[0][0], starts[-1] + found[-1][1]
    return (start, end) if start < end else None


def _within(
    translator: _SpanAligner, passage: Passage, own: Range
) -> TranslationTask[Range | None]:
    _, source, output, halfway = passage
    if source == output:
        return own
    if own == (0, len(source)):
        return 0, len(output)
    found = yield from _located(translator, source, output if halfway is None else halfway, own)
    if found is None or translator.onward is None or halfway is None:
        return found
    return (yield from carried(translator.onward, halfway, [found]))[1][0]


def _located(
    translator: _SpanAligner, source: str, output: str, own: Range
) -> TranslationTask[Range | None]:
    """A name or a number is found by its spelling, and all else by the model's attention."""
    words = regex.escape(source[slice(*own)].strip())
    same = regex.compile(WORD_EDGE + words + WORD_EDGE, regex.V1)
    ours, theirs = ([each.span() for each in same.finditer(text)] for text in (source, output))
    is_plain_word = source[slice(*own)].islower()  # such as "also", which German has too
    if len(ours) == len(theirs) == 1 and ours[0][0] in range(*own) and not is_plain_word:
        return theirs[0]
    if (links := (yield from translator.links(source, output))) is None:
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
