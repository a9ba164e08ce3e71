"""Finds a table's header and separator, below whatever title it has."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import islice, pairwise
from operator import attrgetter
from statistics import mode

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.lines import Line, Lines
from accel_pipelines.formats.base.records import ReadOptions, matching
from accel_pipelines.formats.tabular.rows import Row, Rows

_Tables = Mapping[str, Sequence[Row]]  # the rows with text, as each separator gives them
_Header = tuple[str, Row]  # with its separator
_Score = Callable[[Row], int]  # how many of the sought names a row has
_Warn = Callable[[int, int, int], None]  # is given the lines of two rows, and of the one taken
ROWS_FOR_HEADER = 50
_NO_VALUE = ("", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null")
_USUAL_NAME = re.compile(
    r"(?:source |original |review )?(?:text|sentence|source|src|input|content|body|title|name"
    r"|description|comment|review|message|question|answer|phrase|string|feedback|caption|summary"
    r"|english|en)s?|[a-z]|[a-z0-9]+(?:_[a-z0-9]+)+",
    re.IGNORECASE,
)
_FULL_STOPS = (".", "!", "…", "\u3002", "\uff01", "\u0964")
_MOST_WORDS_IN_A_NAME, _TITLE_LINES = 3, 5


def find_header(tables: _Tables, score: _Score, warn: _Warn | None = None) -> _Header | None:
    """The first row with the best score. With `warn`, that may turn out to be a title."""
    scored = [(score(row), (each, row)) for each, rows in tables.items() for row in rows]
    most = max((own for own, _ in scored), default=0)
    if not (named := [each for own, each in scored if own == most > 0]):
        return None
    chosen = min(named, key=lambda each: _rank(each[1]))
    for separator, row in sorted(named, key=lambda each: each[1].line):
        rows, header = tables[separator], chosen[1]
        above = [each for each in rows if header.line <= each.line < row.line]
        if not (warn and above and _could_head((separator, row), chosen, tables)):
            continue
        has_gap, has_numbers = _has_gap_above(row, rows), any(map(_is_number, row.cells))
        if all(_is_sparser(each, row) for each in above):
            if not has_numbers or has_gap or len(above[0].cells) < len(row.cells):
                chosen = separator, row
        elif not has_numbers and (len(above) == 1 or has_gap):
            stands_out = has_gap or header.filled > len(row.cells) or _heads_numbers(row, rows)
            if len(above) == 1 and row.filled > 1 and stands_out:
                chosen = separator, row
            warn(header.line, row.line, chosen[1].line)
    return chosen


def find_separator(
    start: Sequence[Line],
    separators: str,
    score: _Score,
    warn: _Warn | None = None,
    most_rows: int = ROWS_FOR_HEADER,
    is_ragged: bool = False,
) -> tuple[str, Row | None]:
    """With the header, which alone tells it surely, since a text may hold anything.

    Without one, it gives the widest table. If rows may end early, it is the one in most lines.
    """
    filled = {each: filter(attrgetter("filled"), Rows(start, each)) for each in separators}
    tables = {each: list(islice(rows, most_rows)) for each, rows in filled.items()}
    if found := find_header(tables, score, warn):
        return found
    if is_ragged:  # A text is likelier to hold the first than any of the others.
        return max(reversed(separators), key=lambda s: sum(s in line.text for line in start)), None
    return max(tables, key=lambda each: _width(tables[each])), None


def by_columns(options: ReadOptions, name: str) -> tuple[_Score, _Warn]:
    """For the header that has the columns to translate."""

    def score(row: Row) -> int:
        return sum(bool(matching(column, row.cells)) for column in options.columns)

    def warn(first: int, second: int, taken: int) -> None:
        options.warn(
            f"Lines {first} and {second} of {name} both have the column's name. Line {taken} is "
            "taken as the header."
        )

    return score, warn


def start_of_table(
    start: Sequence[Line], separators: str, lines: Lines, options: ReadOptions
) -> tuple[str, int, Row, Row | None]:
    """The separator, the width, the first row below any title, and the header if it is one.

    `start` holds the file's first lines. The caller checks the header's names.
    """
    score, warn = by_columns(options, lines.name)
    separator, top = find_separator(start, separators, score, warn)
    every = list(Rows(start, separator))
    if not (rows := [row for row in every if row.filled]):
        raise ValueError(f"{lines.name} has no header.")
    if top is None:  # Then it is the first row that is as wide as most.
        wide = [row for row in rows if len(row.cells) == _width(rows)]
        top = next((row for row in wide if row.filled > 1), wide[0])
    elif find_header({separator: rows}, score) == (separator, top):
        _check_titles(rows, top, lines)
    if problem := lines.problem_in(top.text):
        raise ValueError(f"{lines.place(top.line)} {problem}.")
    if options.columns or (not options.is_output and len(top.cells) > 1):
        return separator, len(top.cells), top, top
    if not options.is_output and (header := _of_lone_column(every, top, lines, options)):
        return separator, 1, header, header
    texts = (row for row in every if row.text.strip() and not row.text.lower().startswith("sep="))
    return separator, len(top.cells), next(texts, top), None


def _of_lone_column(
    rows: Sequence[Row], likeliest: Row, lines: Lines, options: ReadOptions
) -> Row | None:
    """Its header, where the user has named no column."""
    if is_usual_name(likeliest):
        return likeliest
    for above, row in pairwise(rows[:_TITLE_LINES]):
        ends_title = not above.filled or above.text.startswith("#")
        if ends_title and row.line > likeliest.line and len(row.cells) == 1 and is_usual_name(row):
            options.warn(f"{lines.place(row.line)} is taken as the header, below a title.")
            return row
    name = likeliest.cells[0].strip()
    # A survey's column is named by its question.
    is_long = len(name.split()) > _MOST_WORDS_IN_A_NAME and not name.endswith("?")
    if is_long or name.endswith(_FULL_STOPS):
        options.warn(
            f"{lines.name} seems to have no header, so {name!r:.60} is translated too. If that "
            f"is the column's name, pass it as {Option.COLUMN}."
        )
        return None
    options.warn(
        f"{lines.place(likeliest.line)}, {name!r:.60}, is taken as the header, and only the rows "
        "below it are translated. If it is text, put a header first. If not, pass it as "
        f"{Option.COLUMN}."
    )
    return likeliest


def is_usual_name(row: Row) -> bool:
    return row.filled == 1 and bool(_USUAL_NAME.fullmatch("".join(row.cells).strip()))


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
    return mode(len(row.cells) for row in reversed(rows)) if rows else 0


def _rank(row: Row) -> tuple[bool, int, int]:
    """A title, alone in its first cell, may be a column's very name."""
    return row.filled == 1 and bool(row.cells[0].strip()), row.line, -len(row.cells)


def _check_titles(rows: Sequence[Row], header: Row, lines: Lines) -> None:
    """Rows of data above the name would go untranslated."""
    above, last = rows[: rows.index(header)], len(header.cells) - 1
    if not above or _has_gap_above(header, rows):
        return
    if any(row.filled >= header.filled or (last and any(row.cells[last:])) for row in above):
        raise ValueError(
            f"{lines.place(header.line)} has the column's name, but the lines above it look like "
            f"rows. Check {Option.COLUMN}. If they are a title, put an empty line below them."
        )
