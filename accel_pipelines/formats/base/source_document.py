"""A document's own text, with the parts that will be replaced. All else stays byte for byte."""

import codecs
import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from accel_pipelines.common.splicing import spliced
from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.inline import Text
from accel_pipelines.formats.base.lines import (
    BYTE_ORDER_MARK,
    LONGEST_RECORD,
    Lines,
    has_half_a_pair,
    is_encoding,
    too_large,
)
from accel_pipelines.formats.base.records import ReadOptions

LARGEST_DOCUMENT = 200_000_000  # in bytes, and for each part of an archive
_DECLARED_WITHIN = 65_536
LINE_END = re.compile(r"\r\n?|\n")
_UNREADABLE = re.compile("[\0\udc80-\udcff]")


class _PendingEdit(NamedTuple):
    start: int
    end: int
    write: Callable[[], str | None]  # None leaves that part, with the edits within it


def start_of_space(text: str, place: int, spaces: str = " \t\r\n") -> int:
    while place and text[place - 1] in spaces:
        place -= 1
    return place


class SourceDocument:
    def __init__(
        self,
        data: bytes,
        name: str,
        options: ReadOptions,
        declaration: re.Pattern[str] | None = None,
    ) -> None:
        """`declaration` finds where the format lets a file name its encoding."""
        self.name, self.options, self.size = name, options, len(data)
        self.texts: list[Text] = []
        self.links: list[str] = []  # to other files
        self._edits: list[_PendingEdit] = []
        self._sorted, self._running = 0, set[int]()
        self._declaration = declaration
        remedy = ""
        if options.existing and options.existing.name == name:
            remedy = (
                f"Save it as UTF-8. {Option.ENCODING} holds for a target only if it is a "
                ".properties"
            )
        lines = Lines(io.BytesIO(data), name, self._named_encoding(data), True, remedy)
        self.source = lines.as_one_text(len(data)) or ""
        if unreadable := _UNREADABLE.search(self.source):
            raise self.error(unreadable.start(), lines.not_text)
        self._encoding, self._mark = lines.codec, BYTE_ORDER_MARK * lines.is_marked
        self.newline = found[0] if (found := LINE_END.search(self.source)) else "\n"

    def _named_encoding(self, data: bytes) -> str:
        """A declaration that can be read as ASCII is not in UTF-16, whatever it says."""
        start = data[:_DECLARED_WITHIN].decode("latin-1")
        own = self._declaration and self._declaration.search(start)
        if self.options.encoding == "utf-8" and own and is_encoding(own[1]):
            return "utf-8" if own[1].lower().startswith("utf") else codecs.lookup(own[1]).name
        return self.options.encoding

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(each.end() for each in LINE_END.finditer(self.source))]

    def line_at(self, place: int) -> int:
        return bisect_right(self.line_starts, place)

    def error(self, place: int, predicate: str) -> ValueError:
        return ValueError(f"Line {self.line_at(place)} of {self.name} {predicate}.")

    def indent_at(self, place: int) -> str:
        """What stands before that place: a line break and an indent, or a space."""
        start = start_of_space(self.source, place, " \t")
        starts_a_line = self.source[start - 1 : start] in ("\r", "\n")
        return (self.newline if starts_a_line else "") + self.source[start:place]

    def add(self, text: Text, place: int) -> Text:
        text.place, text.line = place, self.line_at(place)
        if len(text.tagged) > LONGEST_RECORD:
            raise too_large(f"A text at line {text.line} of {self.name}")
        if has_half_a_pair(text.tagged):
            raise self.error(place, "has half of a surrogate pair")
        self.texts.append(text)
        return text

    def replace(self, start: int, end: int, new: str | Callable[[], str | None]) -> None:
        """Edits may lie within each other, but not across."""
        self._edits.append(_PendingEdit(start, end, new if callable(new) else lambda: new))

    def part(self, start: int, end: int) -> str:
        """With the edits within it."""
        edits, splices = self._in_order(), []
        at = bisect_left(edits, start, key=lambda edit: edit.start)
        while at < len(edits) and edits[at].start <= end:
            edit = edits[at]
            if edit.end <= end and at not in self._running:
                self._running.add(at)
                new = edit.write()
                self._running.remove(at)
                if new is not None:
                    splices.append((edit.start, edit.end, new))
                    at = max(at, bisect_left(edits, edit.end, key=lambda edit: edit.start) - 1)
            at += 1
        return spliced(self.source, splices, start, end)

    def _in_order(self) -> list[_PendingEdit]:
        if self._sorted < len(self._edits):
            self._edits.sort(key=lambda edit: (edit.start, edit.start < edit.end, -edit.end))
            self._sorted = len(self._edits)
        return self._edits

    @property
    def rest(self) -> str:
        """All that no edit touches."""
        return spliced(self.source, ((edit.start, edit.end, "") for edit in self._in_order()))

    def write(self) -> bytes:
        return self.encoded(self.part(0, len(self.source)))

    def encoded(self, text: str) -> bytes:
        """In UTF-8, unless its own encoding is Unicode or it is a target that keeps its bytes."""
        encoding = self._encoding
        if not (encoding.startswith("utf") or self.options.is_output):
            encoding = "utf-8"
            if self._declaration and (old := self._declaration.search(text, 0, _DECLARED_WITHIN)):
                text = text[: old.start(1)] + "UTF-8" + text[old.end(1) :]
        return (self._mark + text).encode(encoding, "backslashreplace")
