"""XLSX: all its text in place, or with --column a new column for each language, as in a CSV."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.inline import Piece, Text, has_words, literal, plain_text, split
from accel_pipelines.formats.base.locales import target_tag
from accel_pipelines.formats.base.records import MOST_FIELDS, ReadOptions, matching, no_column
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, escaped, set_attribute, with_attribute
from accel_pipelines.formats.office.blanks import read_sheet
from accel_pipelines.formats.office.caches import clear_shared_strings
from accel_pipelines.formats.office.cells import (
    MOST_COLUMNS,
    RichText,
    Sheet,
    SheetCell,
    position_of,
    reference_of,
    rich_text,
)
from accel_pipelines.formats.office.dependents import Dependents
from accel_pipelines.formats.office.direction import free_reading_order, turn_sheet
from accel_pipelines.formats.office.drawings import DRAWINGS, read_parts
from accel_pipelines.formats.office.offsets import follow_offsets
from accel_pipelines.formats.office.package import Package
from accel_pipelines.formats.tabular.header import ROWS_FOR_HEADER, by_columns, find_header
from accel_pipelines.formats.tabular.rows import Row
from accel_pipelines.translate.protect.tags import BREAK, WORD, Syntax

_Fields = list[tuple[str, object]]
_DRAWINGS = re.compile(DRAWINGS)
_PAGE_MARGINS = [
    f"{page}{edge}" for page in ("odd", "even", "first") for edge in ("Header", "Footer")
]
_PAGE_CODE = re.compile(r'&(?:"[^"]*"|K[\w+-]{6}|\d+ ?|[A-Z&])')


def parse(data: bytes, name: str, options: ReadOptions) -> Package:
    package = Package(data, name, options)
    book = package.main_part("workbook", "workbook")
    related, root = package.related(book), package.xml(book)[1]
    strings = {
        part: package.xml(part)
        for kind, part in related.values()
        if kind == "sharedStrings" and package.has(part)
    }
    shared = [
        rich_text(document, item) for document, own in strings.values() for item in own.named("si")
    ]
    gains_cells, sheets, others = bool(options.columns) and not options.replace_source, {}, []
    for own in (each.attributes for each in root.walk("sheet")):
        identifier = next((value for key, value in own.items() if key.endswith(":id")), "")
        kind, part = related.get(identifier, ("", ""))
        if kind == "worksheet":
            sheet = read_sheet(package, part, gains_cells)
            sheets[part] = Sheet(own.get("name", ""), *sheet, shared)
        elif package.has(part):
            others.append(package.xml(part)[1])
    in_place = None if gains_cells else _InPlace(Dependents(package, book, sheets))
    if options.columns:
        _columns(list(sheets.values()), name, options, in_place)
    elif in_place:
        _all_cells(package, list(sheets.values()), in_place)
    for part, each in sheets.items():
        package.keep(part, each.document)
    if in_place:
        in_place.finish(package, {} if options.columns else read_parts(package, _DRAWINGS))
    if not options.is_output:
        _set_direction(package, sheets.values(), related.values())
        for part, (document, items) in strings.items():
            clear_shared_strings(document, items, sheets.values(), others)
            package.keep(part, document)
    return package


def _set_direction(
    package: Package, sheets: Iterable[Sheet], related: Iterable[tuple[str, str]]
) -> None:
    """With --column, a sheet has both languages."""
    options = package.options
    styles = package.for_edits(*(part for kind, part in related if kind == "styles"))
    tags = [target_tag(replace(options, targets=[target])) for target in options.targets]
    for document, root in styles.values():
        free_reading_order(document, root, filter(None, tags))
    for sheet in () if options.columns else sheets:
        if tags[0]:
            turn_sheet(sheet.document, sheet.settings, tags[0])


class _InPlace:
    """The cells whose translations take their places."""

    def __init__(self, dependents: Dependents) -> None:
        self.dependents, self._wording, self._kept = dependents, dependents.wording, list[str]()

    def add(
        self, sheet: Sheet, position: tuple[int, int], cell: SheetCell, fields: _Fields
    ) -> None:
        assert cell.content
        if cell.content.text in self._wording.sought:
            self.keep(sheet, position, cell.content.text)
            return
        # Its address is no key, since rows may be sorted.
        text, escape = Text(cell.content.pieces, Syntax.STRING), cell.content.escape
        text.label, text.fields = _key(sheet, position), _with_column(fields, sheet, position)

        def write() -> str | None:
            if position in sheet.overrides and (other := sheet.overrides[position]()):
                return other
            if not self._wording.rewrites(text):
                return None
            return sheet.written(cell.node, position, RichText(text.translated(), escape))

        self._wording.texts[sheet, position] = sheet.document.add(text, 0)
        sheet.document.replace(cell.node.start, cell.node.end, write)
        sheet.replaced[position] = partial(self._wording.rewrites, text)

    def keep(self, sheet: Sheet, position: tuple[int, int], text: str) -> None:
        self._kept.append(_key(sheet, position))
        sheet.document.add(Text([text], existing=text), 0)

    def finish(self, package: Package, drawings: Mapping[str, tuple[SourceDocument, Node]]) -> None:
        self.dependents.follow(drawings)
        if self._kept:
            package.options.warn(
                f"{len(self._kept):,} cells of {package.name} stay as they are, since a table or a "
                f"formula depends on their text: {', '.join(self._kept[:5])}."
            )


def _all_cells(package: Package, sheets: Sequence[Sheet], in_place: _InPlace) -> None:
    """Formulas find a table's columns by their names."""
    if len(package.options.targets) > 1:
        raise ValueError(
            f"Without {Option.COLUMN}, {package.name} needs {{lang}} in the output's name."
        )
    for sheet in sheets:
        tables = in_place.dependents.tables(sheet)
        headers = {position for table in tables for position in _header_of(table)}
        for row, (_, cells) in sheet.rows.items():
            is_output = package.options.is_output  # whose other texts are translations
            fields = _fields({at: c for at, c in cells.items() if not (is_output and c.content)})
            for column, cell in cells.items():
                if cell.content is None or not has_words(text := cell.content.text):
                    continue
                if (row, column) in headers:
                    in_place.keep(sheet, (row, column), text)
                else:
                    in_place.add(sheet, (row, column), cell, fields)
        if found := find_header(_start_of(sheet), partial(_has_names, sheet)):
            header = found[1].line
            follow_offsets(sheet, header, _names_in(sheet, header), in_place.dependents.wording)
        for node in (
            n for own in sheet.root.named("headerFooter") for n in own.walk(*_PAGE_MARGINS)
        ):
            _page_margin(sheet, node)


def _page_margin(sheet: Sheet, node: Node) -> None:
    """As in `&CPage &P of &N`."""
    pieces = split([node.text], _PAGE_CODE.finditer, _page_piece)
    if has_words(plain_text(pieces)):
        text = sheet.document.add(Text(pieces), 0)
        write = partial(text.written, lambda own: escaped(own.replace("&", "&&")))
        sheet.document.replace(node.inner_start, node.inner_end, write)


def _page_piece(code: re.Match[str]) -> Piece:
    if code[0] == "&&":
        return "&"
    return literal(WORD if code[0][1] in "PNDTFAZ" else BREAK, escaped(code[0]))


def _header_of(table: Node) -> Iterator[tuple[int, int]]:
    first, _, last = map(position_of, table.attributes.get("ref", "").partition(":"))
    if first and last and table.attributes.get("headerRowCount") != "0":
        yield from ((first[0], column) for column in range(first[1], last[1] + 1))


def _fields(cells: Mapping[int, SheetCell], names: Sequence[str] = ()) -> _Fields:
    """A row's values. A formula's changes with the row's place."""
    return [
        (names[at] if at < len(names) else str(at), c.shown)
        for at, c in islice(cells.items(), MOST_FIELDS)
        if c.node.child("f") is None
    ]


def _with_column(fields: _Fields, sheet: Sheet, position: tuple[int, int]) -> _Fields:
    return [("column", f"{sheet.name}!{position[1]}"), *fields]


def _key(sheet: Sheet, position: tuple[int, int]) -> str:
    return f"{sheet.name}!{reference_of(*position)}"


def _columns(
    sheets: Sequence[Sheet], name: str, options: ReadOptions, in_place: _InPlace | None
) -> None:
    """In each sheet that has any of them."""
    missing = set(options.columns)
    for sheet in sheets:
        found = find_header(_start_of(sheet), *by_columns(options, f"the sheet {sheet.name!r}"))
        names = _names_in(sheet, found[1].line) if found else []
        if found and (own := [column for column in options.columns if matching(column, names)]):
            missing -= set(own)
            _SheetTable(sheet, found[1].line, names, options).read(own, in_place)
    if missing:
        starts = ([_names_in(s, n) for n in islice(s.rows, ROWS_FOR_HEADER)] for s in sheets)
        widest = (max(own, key=lambda names: sum(map(bool, names)), default=[]) for own in starts)
        raise no_column(min(missing), [each for own in widest for each in own if each], name)


def _start_of(sheet: Sheet) -> dict[str, list[Row]]:
    """Its first rows with text, as a CSV file would have them. `#0` stands for any number."""
    rows = {
        number: {at: c.shown if c.content else "#0" for at, c in cells.items() if not c.is_empty}
        for number, (_, cells) in islice(sheet.rows.items(), ROWS_FOR_HEADER)
    }
    used = [at for own in rows.values() for at in own] or [0]
    columns = range(min(used), max(used) + 1)
    filled = ((number, [own.get(at, "") for at in columns]) for number, own in rows.items() if own)
    return {"": [Row(number, "", "", cells) for number, cells in filled]}


def _has_names(sheet: Sheet, row: Row) -> bool:
    return sum(map(bool, _names_in(sheet, row.line))) > 1


def _names_in(sheet: Sheet, row: int) -> list[str]:
    """By column, from 0."""
    names = {at: cell.content.text for at, cell in sheet.rows[row][1].items() if cell.content}
    return [names.get(at, "") for at in range(max(names, default=0) + 1)]


class _SheetTable:
    def __init__(
        self, sheet: Sheet, header: int, names: Sequence[str], options: ReadOptions
    ) -> None:
        self._sheet, self._header, self._names, self._options = sheet, header, names, options
        self._new: dict[int, dict[int, Callable[[], str | None]]] = {}  # by row and column

    def read(self, columns: Sequence[str], in_place: _InPlace | None) -> None:
        sheet, options, place = self._sheet, self._options, f"The sheet {self._sheet.name!r}"
        own = replace(options, columns=columns)
        plan = own.columns_for(self._names, sheet.free_columns(), place)
        for source, _, target, name in plan:
            if name not in self._names:
                self._title(source, target, name)
        taken = {column.at for column in plan}
        if in_place:
            in_place.dependents.columns |= {(sheet, column) for column in taken}
        for row, (_, cells) in sheet.rows.items():
            fields = _fields({at: c for at, c in cells.items() if at not in taken}, self._names)
            for source, language, target, _ in plan if row > self._header else ():
                if (cell := cells.get(source)) and cell.content and not cell.is_empty:
                    if in_place:
                        in_place.add(sheet, (row, source), cell, fields)
                    else:
                        self._beside(cell, (row, target), cells.get(target), language, fields)
        if in_place:
            follow_offsets(sheet, self._header, self._names, in_place.dependents.wording)
        self._add_cells()

    def _title(self, source: int, target: int, name: str) -> None:
        if target > MOST_COLUMNS:
            raise ValueError(f"The sheet {self._sheet.name!r} has no room for another column.")
        node, content = self._sheet.rows[self._header][1][source]
        assert content
        position, title = (self._header, target), RichText([name], content.escape)
        self._new.setdefault(self._header, {})[target] = partial(
            self._sheet.written, node, position, title
        )

    def _beside(
        self,
        cell: SheetCell,
        position: tuple[int, int],
        old: SheetCell | None,
        language: str | None,
        fields: _Fields,
    ) -> None:
        assert cell.content
        sheet, options, existing = self._sheet, self._options, None
        if old and not old.is_empty and options.keeps_cells:
            existing = old.shown
        pieces = cell.content.pieces
        if options.is_output:  # Its rows may have been sorted, so a cell is known by its source.
            pieces = old.content.pieces if old and old.content else [existing or ""]
        key = f"{sheet.name}\n{position[1]}\n{cell.content.text}"
        text = sheet.document.add(Text(pieces, Syntax.STRING, key, existing), 0)
        text.label, text.target = _key(sheet, position), language
        text.beside, text.fields = cell.content.text, _with_column(fields, sheet, position)
        write = partial(self._translation, text, cell, position)
        self._new.setdefault(position[0], {})[position[1]] = write
        sheet.replaced[position] = lambda: text.is_new and old is not None and not old.is_empty

    def _translation(self, text: Text, cell: SheetCell, position: tuple[int, int]) -> str | None:
        assert cell.content
        new = RichText(text.translated(), cell.content.escape)
        return self._sheet.written(cell.node, position, new) if text.is_new else None

    def _add_cells(self) -> None:
        document, last = self._sheet.document, 0
        for number, new in self._new.items():
            row, cells = self._sheet.rows[number]
            if "spans" in row.attributes:
                tag = with_attribute(document.source[row.start : row.inner_start], "spans", None)
                document.replace(row.start, row.inner_start, tag)
            for column, write in sorted(new.items()):
                ends = (cell.node.end for at, cell in cells.items() if at <= column)
                end = max(ends, default=row.inner_start)
                document.replace(cells[column].node.start if column in cells else end, end, write)
            last = max(last, *new)
        for size in self._sheet.root.named("dimension"):
            first, _, final = size.attributes.get("ref", "").partition(":")
            if (corner := position_of(final or first)) and corner[1] < last:
                set_attribute(document, size, "ref", f"{first}:{reference_of(corner[0], last)}")
