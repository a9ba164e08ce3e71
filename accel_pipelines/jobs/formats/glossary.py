"""Reads a glossary: a term on each row, and its translation beside it."""

import os
from collections.abc import Mapping
from pathlib import Path

from accel_pipelines.jobs.formats.lines import Lines
from accel_pipelines.jobs.formats.registry import open_file
from accel_pipelines.jobs.formats.rows import SEPARATORS, Row, Rows
from accel_pipelines.jobs.text.glossary import Glossary

_GlossarySource = Mapping[str, str | None] | str | os.PathLike[str] | None
_MOST_LINES = 100_000
_TITLE_ROWS = 5
_SOURCES, _TARGETS = ("source", "term"), ("target", "translation")


def glossary_from(source: _GlossarySource) -> Glossary:
    if source is None or isinstance(source, Mapping):
        return Glossary(source or {})
    with open_file(Path(source)) as stream:
        lines = Lines(stream, os.fspath(source), "utf-8", True, remedy="Save it as UTF-8")
        read = [line for line, _ in zip(lines, range(_MOST_LINES + 1), strict=False)]
    if len(read) > _MOST_LINES:
        raise ValueError(f"{lines.name} has more than {_MOST_LINES:,} lines, which is the limit.")
    read = [line for line in read if not line.text.lower().startswith("sep=")]
    # A term is likelier to hold a comma than any of the others.
    separator = max(reversed(SEPARATORS), key=lambda each: sum(each in line.text for line in read))
    rows = [row for row in Rows(read, separator) if row.filled or row.problem]
    return Glossary(_terms(rows, lines))


def _terms(rows: list[Row], lines: Lines) -> dict[str, str | None]:
    width, columns = 2, (0, 1)
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        if named := _named_columns(row):
            rows, width, columns = rows[at + 1 :], len(row.cells), named
            break
    terms: dict[str, str | None] = {}
    for row in rows:
        term, translation = ((row.cells + [""] * width)[column].strip() for column in columns)
        problem = lines.problem_in(row.text) or row.problem
        if not problem and any(map(str.strip, row.cells[width:])):
            problem = "has more cells than a term and its translation"
        elif not problem and not term:
            problem = "has no term"
        elif not problem and terms.setdefault(term, translation) != translation:
            problem = f"gives {term!r} a second translation"
        if problem:
            raise ValueError(f"{lines.place(row.line)} {problem}.")
    return terms


def _named_columns(row: Row) -> tuple[int, int] | None:
    """A header is optional: source and target, or term and translation."""
    names = [cell.strip().lower() for cell in row.cells]
    source, target = (
        [index for index, name in enumerate(names) if name in words]
        for words in (_SOURCES, _TARGETS)
    )
    return (source[0], target[0]) if source and target else None
