"""A sentence without its tags, for the model, and its translation with them again."""

from collections.abc import Callable, Sequence

import numpy as np
import regex

from accel_pipelines.common.arrays import Array
from accel_pipelines.languages import scripts
from accel_pipelines.languages.scripts import ALIGNED_WORD
from accel_pipelines.translate.model import Query
from accel_pipelines.translate.placement.placeholders import STYLES
from accel_pipelines.translate.placement.projection import Words, projected
from accel_pipelines.translate.protect.escapes import PlainText, Replacement
from accel_pipelines.translate.protect.spans import TAGS, Role, Span, gaps
from accel_pipelines.translate.protect.tags import TAG
from accel_pipelines.translate.segment.sentences import Layout
from accel_pipelines.translate.tasks import TranslationTask, ask_alignment

_UNREADABLE = regex.compile(rf"[\p{{Cs}}{scripts.LINE_BREAKS}]")


def placeable(spans: Sequence[Span]) -> list[Span]:
    """Those that are no part of the sentence's grammar, and lie around or after its words."""
    return [
        span
        for span in spans
        if span.role in TAGS or (span.role is Role.ORNAMENT and TAG.fullmatch(span.output))
    ]


class BareSentence:
    def __init__(self, layout: Layout, start: int, end: int) -> None:
        tags = placeable(layout.spans_in(start, end))
        self.text, self._tags = "", []
        for (a, b), tag in zip(gaps(tags, start, end), [*tags, None], strict=True):
            stretch = layout.plain.as_written(a, b)
            self.text += stretch.lstrip(" ") if self.text[-1:] in ("", " ") else stretch
            if tag is not None:
                written = layout.plain.output_of(tag)
                self._tags.append(Span(len(self.text), len(self.text), tag.role, written))
        self.text = self.text.rstrip(" ")

    def with_tags(
        self, translation: str, read: Callable[[str], Layout], pair: str
    ) -> TranslationTask[str | None]:
        """`pair` names the model. None if it tells no attention, or the words are too few."""
        links = yield from aligned(self.text, translation, read, pair)
        return links and projected(self._tags, *links)


def aligned(
    text: str, translation: str, read: Callable[[str], Layout], pair: str
) -> TranslationTask[tuple[Words, Words, Array] | None]:
    """The words of both, and their links."""
    numbers: dict[str, int] = {}
    (source, ours), (target, theirs) = (
        _shown(read(each), each, numbers) for each in (text, translation)
    )
    if not ours.ranges or not theirs.ranges:
        return None
    if not (links := (yield from ask_alignment(pair, Query(source), target))):
        return None
    return ours, theirs, np.array(links) / 1000


def _shown(layout: Layout, written: str, numbers: dict[str, int]) -> tuple[str, Words]:
    """The text as the model can read it, and where its words are in the written one."""
    placeholders = [
        Replacement(start, end, STYLES[0].placeholder(numbers.setdefault(output, len(numbers))))
        for start, end, role, output in layout.spans_in(0, len(layout.text))
        if role not in (Role.TERM, Role.FOREIGN)
    ]
    shown = PlainText(layout.text, placeholders)
    text = _UNREADABLE.sub(" ", shown.text)
    if scripts.in_capitals(text) and len(text.capitalize()) == len(text):
        text = text.capitalize()

    def place(at: int) -> int:
        return layout.plain.written_place(shown.written_place(at))

    ranges = [(place(word.start()), place(word.end())) for word in ALIGNED_WORD.finditer(text)]
    return text, Words(written, ranges)
