"""A workbook's formulas, and the cells from which each may take a text."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice, takewhile
from typing import NamedTuple

from accel_pipelines.formats.base.tree import Node
from accel_pipelines.formats.office.cells import MOST_COLUMNS, MOST_ROWS, Area, Sheet
from accel_pipelines.formats.office.expressions import (
    Expression,
    FunctionCall,
    Reference,
    parsed,
    parts_of,
    unknowns_in,
)
from accel_pipelines.formats.office.formulas import STRING, comparable

_ROW = re.compile(rf"{STRING.pattern}|'[^']*'|\[[^\]]*\]|(?<!\w)([A-Z]{{1,3}})(\d+)(?![\w(!\[])")
_CORNER = re.compile(r"(\$?[A-Z]*)(\$?\d*)")
_COLUMN_NAME = re.compile(r"\[@?((?:'.|[^\[\]'])*)\]")
_LONGEST_CHAIN = 16  # of cells within one filled column. After that, all of them count.
# The arguments of which a function gives one back, with no change that a comparison would see.
_CHOICES = {
    **dict.fromkeys(["(", "CLEAN", "IFERROR", "IFNA", "LOWER", "PROPER", "T", "TRIM", "UPPER",
                     "HSTACK", "VSTACK"], slice(None)),
    **dict.fromkeys(["CHOOSECOLS", "CHOOSEROWS", "DROP", "FILTER", "INDEX", "SINGLE", "TAKE",
                     "TOCOL", "TOROW", "TRANSPOSE", "UNIQUE", "_XLWS.FILTER", "_XLWS.SORT",
                     "ANCHORARRAY", "SORTBY"], slice(1)),
    "CHOOSE": slice(1, None), "IF": slice(1, None), "IFS": slice(1, None, 2),
    "LOOKUP": slice(-1, None), "SWITCH": slice(2, None), "XLOOKUP": slice(2, 4),
}  # fmt: skip
_JOINING = {"&", "CONCAT", "CONCATENATE", "HYPERLINK", "REPT", "SUBSTITUTE", "TEXT", "TEXTJOIN"}
_CUTTING = {"LEFT", "MID", "RIGHT", "TEXTAFTER", "TEXTBEFORE"}


class Formula(NamedTuple):
    """One for all the cells that it was filled into."""

    expression: Expression
    origin: tuple[int, int]  # the cell for which it is written
    cells: Area


class Sources(NamedTuple):
    whole: tuple[Area, ...]  # A value is one of these cells' texts,
    parts: tuple[Area, ...]  # or is put together from these.


def merged(sources: Sequence[Sources]) -> Sources:
    """With one area for those of the same columns that meet."""
    kinds: list[list[Area]] = [[], []]
    for at, own in enumerate(kinds):
        areas = {area for each in sources for area in each[at]}
        for area in sorted(areas, key=lambda a: (a.sheet.name, a.left, a.right, a.top)):
            if own and own[-1][::2] == area[::2] and area.top <= own[-1].bottom + 1:
                own[-1] = own[-1]._replace(bottom=max(own[-1].bottom, area.bottom))
            else:
                own.append(area)
    return Sources(*map(tuple, kinds))


class Precedents:
    def __init__(self, book: Node, tables: Mapping[Sheet, Sequence[Node]]) -> None:
        self._sheets = {comparable(sheet.name): sheet for sheet in tables}
        self._tables = {
            comparable(table.attributes.get("displayName", "")): (sheet, table)
            for sheet, own in tables.items()
            for table in own
        }
        self._parsers = {
            sheet: cache(partial(parsed, names=_names(book, sheet))) for sheet in tables
        }
        self._traced, self.cut_from = cache(self._trace), cache(self._cut_from)
        self._columns = {sheet: self._filled_down(sheet) for sheet in tables}

    def cell_formulas(self) -> Iterator[Formula]:
        return (x for columns in self._columns.values() for own in columns.values() for x in own)

    def formulas(self, followed: Container[Node]) -> Iterator[Formula]:
        """Of cells, validations and conditional formats, but for the `followed` ones."""
        yield from self.cell_formulas()
        for sheet in self._columns:
            for rule in sheet.settings.walk("conditionalFormatting", "dataValidation"):
                references = [
                    rule.attributes.get("sqref", ""),
                    *(n.text for n in rule.walk("sqref")),
                ]
                areas = sheet.areas(" ".join(references))
                for node in (n for n in rule.walk("formula", "formula1", "f") if n not in followed):
                    expression = self._parsers[sheet](node.text)
                    yield from (Formula(expression, areas[0][1:3], area) for area in areas)

    def _filled_down(self, sheet: Sheet) -> dict[int, list[Formula]]:
        """By column, from the top."""
        columns: dict[int, list[Formula]] = defaultdict(list)
        shared: dict[str | None, tuple[str, tuple[int, int]]] = {}
        last: dict[int, object] = {}
        for (row, column), cell in sheet.cells():
            if (node := cell.node.child("f")) is None:
                continue
            if node.text:
                shared[node.attributes.get("si")] = node.text, (row, column)
            elif node.attributes.get("si", "") not in shared:
                continue
            text, origin = shared[node.attributes.get("si")]
            shape, own = (_relative(text, origin[0]), origin[1]), columns[column]
            if last.get(column) == shape and own[-1].cells.bottom == row - 1:
                own[-1] = own[-1]._replace(cells=own[-1].cells._replace(bottom=row))
            else:
                cells = Area(sheet, row, column, row, column)
                own.append(Formula(self._parsers[sheet](text), origin, cells))
            last[column] = shape
        return columns

    def sources(self, expression: Expression, formula: Formula) -> Sources:
        """Through other cells' formulas too."""
        return self._traced(tuple(self._direct(expression, formula, True)))

    def cut_by(self, expression: Expression, formula: Formula) -> list[Sources]:
        """The texts of which it takes a piece."""
        calls = (x for x in parts_of(expression) if isinstance(x, FunctionCall))
        texts = (text for call in calls if call.name in _CUTTING for text in call.arguments[:1])
        return [self.sources(own, formula) for text in texts for own in unknowns_in(text)]

    def _cut_from(self, cells: Sources) -> Sources:
        """The texts of which those cells' formulas take a piece."""
        formulas = (own for area in cells.whole for own in self._formulas_in(area))
        return merged([each for own in formulas for each in self.cut_by(own.expression, own)])

    def inputs(self, cell: Area) -> tuple[Area, ...]:
        """The cell itself, and all that its result depends on."""
        return self._trace([(cell, None)]).parts

    def _trace(self, direct: Sequence[tuple[Area, bool | None]]) -> Sources:
        found: dict[tuple[Area, bool | None], None] = {}
        waiting, visits = list(direct), Counter[Area]()
        while waiting:
            area, is_whole = each = waiting.pop()
            for own in () if each in found else self._formulas_in(area):
                visits[own.cells] += 1
                if visits[own.cells] < _LONGEST_CHAIN:
                    top, bottom = max(own.cells.top, area.top), min(own.cells.bottom, area.bottom)
                    own = own._replace(cells=own.cells._replace(top=top, bottom=bottom))
                waiting += self._direct(own.expression, own, is_whole)
            found[each] = None
        return Sources(*(tuple(a for a, own in found if bool(own) == k) for k in (True, False)))

    def _formulas_in(self, area: Area) -> Iterator[Formula]:
        for column, own in self._columns[area.sheet].items():
            if area.left <= column <= area.right:
                first = bisect_left(own, area.top, key=lambda each: each.cells.bottom)
                below = map(own.__getitem__, range(first, len(own)))
                yield from takewhile(lambda each: each.cells.top <= area.bottom, below)

    def _direct(
        self, expression: Expression, formula: Formula, is_whole: bool | None
    ) -> Iterator[tuple[Area, bool | None]]:
        """Other functions give no text, or keep theirs as it is. With None, they count too."""
        within = partial(self._direct, formula=formula, is_whole=is_whole)
        if is_whole is None and isinstance(expression, FunctionCall):
            yield from (each for own in expression.arguments for each in within(own))
            if expression.name not in ("INDIRECT", "OFFSET"):  # These read other cells too.
                return
        match expression:
            case Reference(text):
                yield from ((area, is_whole) for area in self.areas(text, formula))
            case FunctionCall("VLOOKUP", (_, table, float(number), *_)):
                for area, own in within(table):
                    at = area.left + int(min(number, MOST_COLUMNS)) - 1
                    yield area._replace(left=at, right=at), own
            case FunctionCall("HLOOKUP", (_, table, float(number), *_)):
                for area, own in within(table):
                    at = area.top + int(min(number, MOST_ROWS)) - 1
                    yield area._replace(top=at, bottom=at), own
            case FunctionCall("VLOOKUP" | "HLOOKUP", (_, table, *_)):
                yield from within(table)
            case FunctionCall("INDIRECT", (str(text), *_)):
                yield from within(self._parsers[formula.cells.sheet](text))
            case FunctionCall("INDIRECT", (FunctionCall("&", (str(text), *_)), *_)) if (
                text[-1:].isalpha()
            ):  # fmt: skip
                column = text.rpartition("!")[2].rpartition(":")[2]
                yield from within(Reference(f"{text.rstrip(column)}${column}:${column}"))
            case FunctionCall("INDIRECT"):
                yield from ((_all_of(sheet), is_whole) for sheet in self._columns)
            case FunctionCall("OFFSET", (base, _, right, *size)):
                for area, own in within(base):
                    whole = _all_of(area.sheet)
                    if right == 0 and size[1:] in ([], [0], [1]):
                        whole = whole._replace(left=area.left, right=area.right)
                    yield whole, own
            case FunctionCall(name, arguments) if name in _CHOICES:
                yield from (each for own in arguments[_CHOICES[name]] for each in within(own))
            case FunctionCall(name, arguments) if name in _JOINING:
                yield from (each for own in arguments for each in within(own, is_whole=False))

    def areas(self, reference: str, formula: Formula) -> Iterator[Area]:
        name, _, cells = reference.rstrip("#").rpartition("!")
        if (table := self._tables.get(comparable(cells.partition("[")[0]))) is not None:
            yield from _columns_of(*table, cells)
            return
        name = name.removeprefix("'").removesuffix("'").replace("''", "'")
        ends, names = comparable(name or formula.cells.sheet.name).split(":"), list(self._sheets)
        corners = [_CORNER.fullmatch(each) for each in cells.split(":")]
        if not ({*ends} <= {*names} and all(corners) and re.search(r"[\d:]", cells)):
            return
        # Its first corner is taken from the first cell, and its last from the last.
        (row, column), (_, top, left, bottom, right) = formula.origin, formula.cells
        moves = [
            0 if corner and corner[part][:1] in "$" else distance
            for corner, distances in (
                (corners[0], (top - row, left - column)),
                (corners[-1], (bottom - row, right - column)),
            )
            for part, distance in zip((2, 1), distances, strict=True)
        ]
        for sheet in islice(self._sheets.values(), names.index(ends[0]), names.index(ends[-1]) + 1):
            for area in sheet.areas(cells):
                yield Area(sheet, *(at + move for at, move in zip(area[1:], moves, strict=True)))


def _names(book: Node, sheet: Sheet) -> dict[str, str]:
    """A sheet's own come before the workbook's, and those before other sheets'."""
    sheets = [each.attributes.get("name") for each in book.walk("sheet")]
    ranks = {"": 1} | {str(at): 2 for at, name in enumerate(sheets) if name == sheet.name}
    nodes = sorted(
        book.walk("definedName"), key=lambda n: ranks.get(n.attributes.get("localSheetId", ""), 0)
    )
    return {comparable(each.attributes.get("name", "")): each.text for each in nodes}


def _relative(formula: str, row: int) -> str:
    return _ROW.sub(
        lambda each: f"{each[1]}[{int(each[2]) - row}]" if each[2] else each[0], formula
    )


def _all_of(sheet: Sheet) -> Area:
    return Area(sheet, 1, 1, MOST_ROWS, MOST_COLUMNS)


def _columns_of(sheet: Sheet, table: Node, reference: str) -> Iterator[Area]:
    """As in `Sales[[#This Row],[Region]]`."""
    named = {comparable(re.sub("'(.)", r"\1", own)) for own in _COLUMN_NAME.findall(reference)}
    names = [comparable(each.attributes.get("name", "")) for each in table.walk("tableColumn")]
    found = [at for at, name in enumerate(names) if name in named] or [0, len(names) - 1]
    for area in sheet.areas(table.attributes.get("ref", "")):
        yield area._replace(left=area.left + found[0], right=area.left + found[-1])
