"""Whether a table's only column has a header, where the user has named none."""

import re
from collections.abc import Sequence
from itertools import pairwise

from accel_pipelines.formats.base.lines import Lines
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.tabular.rows import Row

_USUAL_NAME = re.compile(
    r"(?:source |original |review )?(?:text|sentence|source|src|input|content|body|title|name"
    r"|description|comment|review|message|question|answer|phrase|string|feedback|caption|summary"
    r"|english|en)s?|[a-z]|[a-z0-9]+(?:_[a-z0-9]+)+",
    re.IGNORECASE,
)
_FULL_STOPS = (".", "!", "…", "\u3002", "\uff01", "\u0964")
_MOST_WORDS_IN_A_NAME, _TITLE_LINES = 3, 5


def header_of_lone_column(
    rows: Sequence[Row], likeliest: Row, lines: Lines, options: ReadOptions
) -> tuple[Row, Row | None]:
    """The row at which the table starts, and the header if that row is one."""
    if is_usual_name(likeliest):
        return likeliest, likeliest
    for above, row in pairwise(rows[:_TITLE_LINES]):
        ends_title = not above.filled or above.text.startswith("#")
        if ends_title and row.line > likeliest.line and len(row.cells) == 1 and is_usual_name(row):
            options.warn(f"{lines.place(row.line)} is taken as the header, below a title.")
            return row, row
    name = likeliest.cells[0].strip()
    # A survey's column is named by its question.
    is_long = len(name.split()) > _MOST_WORDS_IN_A_NAME and not name.endswith("?")
    if is_long or name.endswith(_FULL_STOPS):
        options.warn(
            f"{lines.name} seems to have no header, so {name!r:.60} is translated too. If that "
            "is the column's name, pass it as --column."
        )
        return first_with_text(rows, likeliest), None
    options.warn(
        f"{lines.place(likeliest.line)}, {name!r:.60}, is taken as the header, and only the rows "
        "below it are translated. If it is text, put a header first. If not, pass it as --column."
    )
    return likeliest, likeliest


def first_with_text(rows: Sequence[Row], default: Row) -> Row:
    texts = (row for row in rows if row.text.strip() and not row.text.lower().startswith("sep="))
    return next(texts, default)


def is_usual_name(row: Row) -> bool:
    return row.filled == 1 and bool(_USUAL_NAME.fullmatch("".join(row.cells).strip()))
