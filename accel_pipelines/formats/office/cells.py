"""A worksheet's cells: reading their text, and writing new ones, which are always text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

from accel_pipelines.formats.base.inline import Escape, Piece, markup_of, plain_text
from accel_pipelines.formats.base.lines import with_whole_characters
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, escaped, with_attribute
from accel_pipelines.formats.office.blanks import BLANKS
from accel_pipelines.formats.office.runs import Run, Style, pieces_of, style_of

LONGEST_CELL, MOST_COLUMNS, MOST_ROWS = 32_767, 16_384, 1_048_576
_NOT_XML = re.compile(r"[\0-\b\v-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_REFERENCE = re.compile(r"\$?([A-Z]{1,3})\$?([0-9]{1,7})")
_CORNER = re.compile(r"([A-Z]{0,3})([0-9]{0,7})")


def in_workbook(text: str) -> str:
    """With Office's escapes for what XML cannot hold."""
    return _NOT_XML.sub(lambda each: f"_x{ord(each[0]):04X}_", text)


def from_workbook(text: str) -> str:
    new, escapes = _ESCAPE.subn(lambda each: chr(int(each[1], 16)), text)
    return with_whole_characters(new) if escapes else text


def position_of(reference: str) -> tuple[int, int] | None:
    """Its row and column, from 1."""
    if not (found := _REFERENCE.fullmatch(reference)):
        return None
    return int(found[2]), sum((ord(c) - 64) * 26**at for at, c in enumerate(reversed(found[1])))


def reference_of(row: int, column: int) -> str:
    letters = ""
    while column:
        column, last = divmod(column - 1, 26)
        letters = chr(65 + last) + letters
    return f"{letters}{row}"


class RichText(NamedTuple):
    pieces: Sequence[Piece]
    escape: Escape

    @property
    def text(self) -> str:
        return plain_text(self.pieces)


def rich_text(document: SourceDocument, item: Node) -> RichText:
    """Of a shared or an inline string. Its phonetic guide would not fit a translation."""
    if not (runs := item.named("r")):
        return RichText([_text_in(item)], partial(_text, item.prefix))
    items = [Run(_text_in(run), style_of(run, document)) for run in runs]
    return RichText(*pieces_of(items, partial(_run, item.prefix)))


def _text_in(node: Node) -> str:
    return from_workbook(node.text_of("t"))


def _text(prefix: str, text: str) -> str:
    return f'<{prefix}t xml:space="preserve">{escaped(in_workbook(text))}</{prefix}t>'


def _run(prefix: str, style: Style, text: str) -> str:
    return f"<{prefix}r>{style.markup}{_text(prefix, text)}</{prefix}r>"


class SheetCell(NamedTuple):
    node: Node
    content: RichText | None  # None for a number, a formula or nothing

    @property
    def shown(self) -> str:
        return self.content.text if self.content else self.node.text

    @property
    def is_empty(self) -> bool:
        return not self.shown.strip()

    @property
    def result(self) -> str:
        """The text that its formula last gave."""
        if self.content or self.node.attributes.get("t") != "str":
            return ""
        return from_workbook(self.node.text_of("v"))


class Area(NamedTuple):
    sheet: "Sheet"
    top: int
    left: int
    bottom: int
    right: int


class Sheet:
    def __init__(
        self, name: str, document: SourceDocument, root: Node, shared: Sequence[RichText]
    ) -> None:
        self.name, self.document, self.root = name, document, root
        self.rows: dict[int, tuple[Node, dict[int, SheetCell]]] = {}
        # By position, whether a cell is written anew, once the translations are known.
        self.replaced: dict[tuple[int, int], Callable[[], bool]] = {}
        # By position, a cell's XML that takes the place of its own translation, if there is any.
        self.overrides: dict[tuple[int, int], Callable[[], str | None]] = {}
        number = 0
        for row in (row for data in root.named("sheetData") for row in data.children):
            own = row.attributes.get("r", "")
            if row.name == BLANKS and (rows := row.attributes.get("rows", "")).isdecimal():
                number = (int(own) if own.isdecimal() else number) + int(rows)
            if row.name != "row":
                continue
            number, column, cells = int(own) if own.isdecimal() else number + 1, 0, {}
            for node in row.named("c"):
                column = (position_of(node.attributes.get("r", "")) or (0, column + 1))[1]
                cells[column] = SheetCell(node, self._content(node, shared))
            self.rows[number] = row, cells

    @property
    def settings(self) -> Node:
        """Its root without the cells, which are most of it."""
        return replace(self.root, children=[n for n in self.root.children if n.name != "sheetData"])

    def cells(self) -> Iterator[tuple[tuple[int, int], SheetCell]]:
        for row, (_, cells) in self.rows.items():
            yield from (((row, column), cell) for column, cell in cells.items())

    def areas(self, references: str) -> list[Area]:
        """Of a list such as `A1:B5 $D:$D`."""
        found = []
        for own in references.replace("$", "").split():
            first, _, last = own.partition(":")
            if (one := _CORNER.fullmatch(first)) and (other := _CORNER.fullmatch(last or first)):
                start = position_of((one[1] or "A") + (one[2] or "1"))
                end = position_of((other[1] or "XFD") + (other[2] or str(MOST_ROWS)))
                found += [Area(self, *start, *end)] if start and end else []
        return found

    def _content(self, node: Node, shared: Sequence[RichText]) -> RichText | None:
        kind, value = node.attributes.get("t"), node.child("v")
        if node.child("f") is not None:
            return None
        if kind == "s" and value is not None:
            if not value.text.strip().isdecimal() or int(value.text) >= len(shared):
                raise ValueError(f"{self.document.name} is damaged: a cell names no shared string.")
            return shared[int(value.text)]
        if kind == "str" and value is not None:
            return RichText([from_workbook(value.text)], partial(_text, node.prefix))
        item = node.child("is")
        return rich_text(self.document, item) if item else None

    def free_columns(self) -> Iterator[int]:
        """After all that are filled or merged, and not hidden, unless all are."""
        used = [at for _, cells in self.rows.values() for at, c in cells.items() if not c.is_empty]
        for merge in (each for own in self.root.named("mergeCells") for each in own.elements):
            used.append(
                (position_of(merge.attributes.get("ref", "").rpartition(":")[2]) or (0, 0))[1]
            )
        hidden: set[int] = set()
        for own in (each.attributes for cols in self.root.named("cols") for each in cols.elements):
            first, last = (int(own[e]) if own.get(e, "").isdecimal() else 0 for e in ("min", "max"))
            if own.get("hidden") in ("1", "true") and last < MOST_COLUMNS:
                hidden.update(range(first, last + 1))
        return (at for at in count(max(used) + 1) if at not in hidden)

    def written(self, like: Node, position: tuple[int, int], text: RichText) -> str:
        """A cell with the style of another. An inline string is never run as a formula."""
        reference, prefix = reference_of(*position), like.prefix
        if len(text.text) > LONGEST_CELL:
            self.document.options.warn(
                f"{reference} of {self.name} now has more than {LONGEST_CELL:,} characters, which "
                "Excel cuts or refuses. Shorten it."
            )
        tag = with_attribute(
            f'<{prefix}c r="{reference}" t="inlineStr">', "s", like.attributes.get("s")
        )
        inner = markup_of(text.pieces, text.escape)
        if inner.count(f"<{prefix}t ") > 1 and not inner.startswith(f"<{prefix}r>"):
            inner = _text(prefix, text.text)
        return f"{tag}<{prefix}is>{inner}</{prefix}is></{prefix}c>"
