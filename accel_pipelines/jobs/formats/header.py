"""Finds a table's header and separator, below whatever title it has."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import mode

from accel_pipelines.jobs.formats.lines import Line, Lines
from accel_pipelines.jobs.formats.records import Reading, matching
from accel_pipelines.jobs.formats.rows import Row, Rows


def find_header(
    start: Sequence[Line], separators: str, lines: Lines, reading: Reading
) -> tuple[str, Row]:
    """`start` holds the file's first lines. The caller checks the names in the row returned."""
    tables = {
        separator: rows
        for separator in separators
        if (rows := [row for row in Rows(start, separator) if row.filled])
    }
    if not tables:
        raise ValueError(f"{lines.name} has no header.")
    named = [
        (separator, row)
        for separator, rows in tables.items()
        for row in rows
        if any(matching(name, row.cells) for name in reading.columns)
    ]
    if named:
        separator, header = min(named, key=lambda each: _rank(each[1]))
        _check_titles(tables[separator], header, lines)
    else:
        separator, header = _likeliest(tables)
    if problem := lines.problem_in(header.text):
        raise ValueError(f"{lines.place(header.line)} {problem}.")
    return separator, header


def _width(rows: Sequence[Row]) -> int:
    return mode(len(row.cells) for row in reversed(rows))


def _rank(row: Row) -> tuple[bool, int]:
    """A title, alone in its first cell, may be a column's very name."""
    return row.filled == 1 and bool(row.cells[0].strip()), row.line


def _check_titles(rows: Sequence[Row], header: Row, lines: Lines) -> None:
    """Rows of data above the name would go untranslated."""
    above, last = rows[: rows.index(header)], len(header.cells) - 1
    gaps = [one.line + one.text.count("\n") + 1 < other.line for one, other in pairwise(rows)]
    double_spaced = len(gaps) > 1 and all(gaps)
    if not above or (gaps[len(above) - 1] and not double_spaced):
        return
    if any(row.filled >= header.filled or (last and any(row.cells[last:])) for row in above):
        raise ValueError(
            f"{lines.place(header.line)} has the column's name, but the lines above it look like "
            "rows. Check --column. If they are a title, put an empty line below them."
        )


def _likeliest(tables: Mapping[str, Sequence[Row]]) -> tuple[str, Row]:
    """The first row that is as wide as most."""
    separator = max(tables, key=lambda each: _width(tables[each]))
    rows = tables[separator]
    wide = [row for row in rows if len(row.cells) == _width(rows)]
    return separator, next((row for row in wide if row.filled > 1), wide[0])
