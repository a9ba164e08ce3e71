"""Finds a table's header and separator, below whatever title it has."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import mode

from accel_pipelines.formats.base.lines import Line, Lines
from accel_pipelines.formats.base.records import ReadOptions, matching
from accel_pipelines.formats.tabular.rows import Row, Rows

_Tables = Mapping[str, Sequence[Row]]  # the rows with text, as each separator gives them
_Header = tuple[str, Row]  # with its separator
_NO_VALUE = ("", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null")


def find_header(
    start: Sequence[Line], separators: str, lines: Lines, options: ReadOptions
) -> _Header:
    """`start` holds the file's first lines. The caller checks the names in the row returned."""
    tables = {each: [row for row in Rows(start, each) if row.filled] for each in separators}
    if not (tables := {separator: rows for separator, rows in tables.items() if rows}):
        raise ValueError(f"{lines.name} has no header.")
    counted = [
        (sum(bool(matching(name, row.cells)) for name in options.columns), (separator, row))
        for separator, rows in tables.items()
        for row in rows
    ]
    most = max(count for count, _ in counted)
    if named := [each for count, each in counted if count == most > 0]:
        separator, header = _among(named, tables, lines, options)
    else:
        separator, header = _likeliest(tables)
    if problem := lines.problem_in(header.text):
        raise ValueError(f"{lines.place(header.line)} {problem}.")
    return separator, header


def _among(
    named: Sequence[_Header], tables: _Tables, lines: Lines, options: ReadOptions
) -> _Header:
    """The first row with the column's name, unless that is a title above another."""
    first = chosen = min(named, key=lambda each: _rank(each[1]))
    for separator, row in sorted(named, key=lambda each: each[1].line):
        rows, header = tables[separator], chosen[1]
        above = [each for each in rows if header.line <= each.line < row.line]
        if not above or not _could_head((separator, row), chosen, tables):
            continue
        has_gap, has_numbers = _has_gap_above(row, rows), any(map(_is_number, row.cells))
        if all(_is_sparser(each, row) for each in above):
            if not has_numbers or has_gap or len(above[0].cells) < len(row.cells):
                chosen = separator, row
        elif not has_numbers and (len(above) == 1 or has_gap):
            stands_out = has_gap or header.filled > len(row.cells) or _heads_numbers(row, rows)
            if len(above) == 1 and row.filled > 1 and stands_out:
                chosen = separator, row
            options.warn(
                f"Lines {header.line} and {row.line} of {lines.name} both have the column's "
                f"name. Line {chosen[1].line} is taken as the header."
            )
    if chosen is first:
        _check_titles(tables[first[0]], first[1], lines)
    return chosen


def _could_head(later: _Header, earlier: _Header, tables: _Tables) -> bool:
    """A row of data can hold the column's name too, even between another separator's marks."""

    def fits(separator: str, row: Row) -> bool:
        below = _below(row, tables[separator])
        return len(row.cells) == _width(below) if below else separator == earlier[0]

    cells = later[1].cells
    if _is_number(cells[0]) or cells == earlier[1].cells:
        return False
    return fits(*later) and (later[0] == earlier[0] or not fits(*earlier))


def _below(row: Row, rows: Sequence[Row]) -> list[Row]:
    return [each for each in rows if each.line > row.line]


def _is_number(cell: str) -> bool:
    """Or a date, a time or a price."""
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell))


def _heads_numbers(row: Row, rows: Sequence[Row]) -> bool:
    columns = zip(row.cells, *(each.cells for each in _below(row, rows)), strict=False)
    return any(
        name.strip().lower() not in _NO_VALUE and cells and all(map(_is_number, cells))
        for name, *cells in columns
    )


def _is_sparser(title: Row, header: Row) -> bool:
    """One empty cell at the start is no sign, since pandas leaves its index unnamed."""
    last = max(index for index, cell in enumerate(header.cells) if cell.strip())
    return title.filled < header.filled - 1 or not "".join(title.cells[last:]).strip()


def _has_gap_above(row: Row, rows: Sequence[Row]) -> bool:
    """In a file with an empty line after every row, that means nothing."""
    gaps = {
        other.line: one.line + one.text.count("\n") + 1 < other.line
        for one, other in pairwise(rows)
    }
    return gaps[row.line] and not (len(gaps) > 1 and all(gaps.values()))


def _width(rows: Sequence[Row]) -> int:
    return mode(len(row.cells) for row in reversed(rows))


def _rank(row: Row) -> tuple[bool, int]:
    """A title, alone in its first cell, may be a column's very name."""
    return row.filled == 1 and bool(row.cells[0].strip()), row.line


def _check_titles(rows: Sequence[Row], header: Row, lines: Lines) -> None:
    """Rows of data above the name would go untranslated."""
    above, last = rows[: rows.index(header)], len(header.cells) - 1
    if not above or _has_gap_above(header, rows):
        return
    if any(row.filled >= header.filled or (last and any(row.cells[last:])) for row in above):
        raise ValueError(
            f"{lines.place(header.line)} has the column's name, but the lines above it look like "
            "rows. Check --column. If they are a title, put an empty line below them."
        )


def _likeliest(tables: _Tables) -> _Header:
    """The first row that is as wide as most."""
    separator = max(tables, key=lambda each: _width(tables[each]))
    rows = tables[separator]
    wide = [row for row in rows if len(row.cells) == _width(rows)]
    return separator, next((row for row in wide if row.filled > 1), wide[0])
