"""A document's own text, with the parts that will be replaced. All else stays byte for byte."""

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import webencodings

from accel_pipelines.formats.base.inline import Text
from accel_pipelines.formats.base.lines import LONGEST_RECORD, too_large
from accel_pipelines.formats.base.records import ReadOptions

LARGEST_DOCUMENT = 200_000_000  # in bytes, and for each part of an archive
_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_DECLARED_WITHIN = 65_536
_LINE_END = re.compile(r"\r\n?|\n")


class _PendingEdit(NamedTuple):
    start: int
    end: int
    write: Callable[[], str | None]  # None leaves that part, with the edits within it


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
        self._mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        self.source, self._encoding = self._decoded(data)
        self.newline = found[0] if (found := _LINE_END.search(self.source)) else "\n"

    def _decoded(self, data: bytes) -> tuple[str, str]:
        label, start = self.options.encoding, data[:_DECLARED_WITHIN].decode("latin-1")
        declared = self._declaration and self._declaration.search(start)
        if label == "utf-8" and declared and not declared[1].lower().startswith("utf"):
            with suppress(LookupError):
                label = codecs.lookup(declared[1]).name
        named = webencodings.lookup(label) or webencodings.Encoding(label, codecs.lookup(label))
        remedy = "Name its encoding with --encoding, such as cp1252 or utf-16."
        if (existing := self.options.existing) and existing.name == self.name:
            remedy = "Save it as UTF-8. --encoding holds for a target only if it is a .properties."
        try:
            text, used = webencodings.decode(data, named, "strict")
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"Line {line} of {self.name} is not {label.upper()} text. {remedy}"
            ) from None
        if "\0" in text:
            raise ValueError(f"{self.name} is not {label.upper()} text. {remedy}")
        return text, used.codec_info.name

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(each.end() for each in _LINE_END.finditer(self.source))]

    def line_at(self, place: int) -> int:
        return bisect_right(self.line_starts, place)

    def error(self, place: int, predicate: str) -> ValueError:
        return ValueError(f"Line {self.line_at(place)} of {self.name} {predicate}.")

    def indent_at(self, place: int) -> str:
        """What stands before that place: a line break and an indent, or a space."""
        start = place
        while start and self.source[start - 1] in " \t":
            start -= 1
        starts_a_line = self.source[start - 1 : start] in ("\r", "\n")
        return (self.newline if starts_a_line else "") + self.source[start:place]

    def add(self, text: Text, place: int) -> Text:
        text.place, text.line = place, self.line_at(place)
        if len(text.tagged) > LONGEST_RECORD:
            raise too_large(f"A text at line {text.line} of {self.name}")
        self.texts.append(text)
        return text

    def replace(self, start: int, end: int, new: str | Callable[[], str | None]) -> None:
        """Edits may lie within each other, but not across."""
        self._edits.append(_PendingEdit(start, end, new if callable(new) else lambda: new))

    def part(self, start: int, end: int) -> str:
        """With the edits within it."""
        edits, parts = self._in_order(), []
        at = bisect_left(edits, start, key=lambda edit: edit.start)
        while at < len(edits) and edits[at].start <= end:
            edit = edits[at]
            if edit.end <= end and at not in self._running:
                self._running.add(at)
                new = edit.write()
                self._running.remove(at)
                if new is not None:
                    parts += [self.source[start : edit.start], new]
                    start = edit.end
                    at = max(at, bisect_left(edits, start, key=lambda edit: edit.start) - 1)
            at += 1
        return "".join([*parts, self.source[start:end]])

    def _in_order(self) -> list[_PendingEdit]:
        if self._sorted < len(self._edits):
            self._edits.sort(key=lambda edit: (edit.start, edit.start < edit.end, -edit.end))
            self._sorted = len(self._edits)
        return self._edits

    @property
    def rest(self) -> str:
        """All that no edit touches."""
        parts, place = [], 0
        for edit in self._in_order():
            parts.append(self.source[place : edit.start])
            place = max(place, edit.end)
        return "".join([*parts, self.source[place:]])

    def write(self) -> bytes:
        return self.encoded(self.part(0, len(self.source)))

    def encoded(self, text: str) -> bytes:
        """In UTF-8, unless its own encoding is Unicode or it is a target that keeps its bytes."""
        encoding = self._encoding
        if not (encoding.startswith("utf") or self.options.is_output):
            encoding = "utf-8"
            if self._declaration and (old := self._declaration.search(text, 0, _DECLARED_WITHIN)):
                text = text[: old.start(1)] + "UTF-8" + text[old.end(1) :]
        return self._mark + text.encode(encoding, "backslashreplace")
