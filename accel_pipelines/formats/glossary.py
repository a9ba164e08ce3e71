"""Reads a glossary: a term on each row with its translation beside it, or a termbase."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from accel_pipelines.formats import tbx
from accel_pipelines.formats.base.lines import Lines
from accel_pipelines.formats.registry import open_file, suffix_of
from accel_pipelines.formats.tabular.rows import SEPARATORS, Row, Rows
from accel_pipelines.languages.codes import LANGUAGE_FIELD, is_listed, short_code, standard_tag
from accel_pipelines.languages.names import code_named
from accel_pipelines.translate.glossary import Concept, Glossary, Names, Termbase

_GlossarySource = Mapping[str, str | None] | str | os.PathLike[str] | None
_MOST_LINES = 100_000
_TITLE_ROWS = 5
_SOURCES, _TARGETS = ("source", "term"), ("target", "translation")
_NOTES = "note", "comment", "description", "definition", "context", "remark", "explanation"


def glossary_from(source: _GlossarySource) -> Glossary:
    if source is None or isinstance(source, Mapping):
        return Glossary(source or {})
    name = os.fspath(source)
    with open_file(Path(source)) as stream:
        start = stream.peek(4096)  # type: ignore[attr-defined]  # A pipe cannot be read twice.
        if suffix_of(Path(source)) == ".tbx" or tbx.is_tbx(start):
            return Termbase(name, tbx.concepts_in(stream, name))
        lines = Lines(stream, name, "utf-8", True, remedy="Save it as UTF-8")
        read = [line for line, _ in zip(lines, range(_MOST_LINES + 1), strict=False)]
    if len(read) > _MOST_LINES:
        raise ValueError(f"{lines.name} has more than {_MOST_LINES:,} lines, which is the limit.")
    read = [line for line in read if not line.text.lower().startswith("sep=")]
    # A term is likelier to hold a comma than any of the others.
    separator = max(reversed(SEPARATORS), key=lambda each: sum(each in line.text for line in read))
    return _from_rows([row for row in Rows(read, separator) if row.filled or row.problem], lines)


def _from_rows(rows: Sequence[Row], lines: Lines) -> Glossary:
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        if named := _named_columns(row):
            return Glossary(_terms(rows[at + 1 :], lines, len(row.cells), named))
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        if len(languages := _language_columns(row)) > 1:
            concepts = list(_concepts(rows[at + 1 :], lines, len(row.cells), languages))
            concepts = concepts or [dict.fromkeys(languages, Names([], None))]
            plain = None
            if list(languages.values()) == [0, 1]:
                with suppress(ValueError):  # Read from right to left, a term may come twice.
                    plain = _terms(rows, lines, 2, (0, 1))
            return Termbase(lines.name, concepts, plain)
        if sum(bool(cell.strip()) for cell in row.cells) > 1:  # It is no title, but a term.
            break
    width = len(rows[0].cells) if rows else 0
    if width == 2 and _is_note(rows[0].cells[1]) and rows[0].cells[0].strip().lower() in _SOURCES:
        return Glossary(_terms(rows[1:], lines, width, (0, 0)))
    # Only the first row can show that there are notes. Later, it is a comma without quotes.
    return Glossary(_terms(rows, lines, max(width, 2), (0, 1)))


def _cells(row: Row, lines: Lines, width: int) -> list[str]:
    problem = lines.problem_in(row.text) or row.problem
    if not problem and any(map(str.strip, row.cells[width:])):
        problem = "has more cells than a term and its translation"
    if problem:
        raise ValueError(f"{lines.place(row.line)} {problem}.")
    return [cell.strip() for cell in row.cells + [""] * width]


def _terms(
    rows: Sequence[Row], lines: Lines, width: int, columns: tuple[int, int]
) -> dict[str, str | None]:
    terms: dict[str, str | None] = {}
    for row in rows:
        cells = _cells(row, lines, width)
        term, translation = (cells[column] for column in columns)
        if not term:
            raise ValueError(f"{lines.place(row.line)} has no term.")
        if terms.setdefault(term, translation) != translation:
            raise ValueError(f"{lines.place(row.line)} gives {term!r} a second translation.")
    return terms


def _concepts(
    rows: Sequence[Row], lines: Lines, width: int, languages: Mapping[str, int]
) -> Iterator[Concept]:
    for row in rows:
        cells = _cells(row, lines, width)
        terms = {language: cells[at] for language, at in languages.items() if cells[at]}
        if len(terms) == 1:  # A term alone is kept as it is.
            terms = dict.fromkeys(languages, *terms.values())
        yield {language: Names([term], term) for language, term in terms.items()}


def _named_columns(row: Row) -> tuple[int, int] | None:
    """A header is optional: source and target, or term and translation."""
    names = [cell.strip().lower() for cell in row.cells]
    source, target = (
        [index for index, name in enumerate(names) if name in words]
        for words in (_SOURCES, _TARGETS)
    )
    return (source[0], target[0]) if source and target else None


def _language_columns(row: Row) -> dict[str, int]:
    """As in `English (US)`, `Deutsch` and `Term [de]`."""
    found: dict[str, int] = {}
    for at, cell in enumerate(row.cells):
        name, remark = (each.strip(" )]") for each in [*re.split(r"[(\[]", cell), ""][:2])
        name = remark if name.lower() in (*_SOURCES, *_TARGETS) else name
        name = code_named(name) or name
        if name and (tag := standard_tag(name)) and is_listed(short_code(name)):
            found.setdefault(tag, at)
    if len(found) > 2 and found.get("id") == 0:  # There, it numbers the rows.
        del found["id"]
    return found


def _is_note(heading: str) -> bool:
    return heading.strip().lower().removesuffix("s") in _NOTES


def glossary_files(source: Any, targets: Sequence[str]) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        return []
    name = os.fspath(source)
    return [name.replace(LANGUAGE_FIELD, each) for each in targets] or [name]


def glossaries_from(source: Any, targets: Sequence[str]) -> dict[str | None, Glossary]:
    """By target. None has the one that serves them all."""
    if isinstance(source, str | os.PathLike) and LANGUAGE_FIELD in os.fspath(source) and targets:
        return dict(zip(targets, map(glossary_from, glossary_files(source, targets)), strict=True))
    if isinstance(source, Mapping) and any(isinstance(each, Mapping) for each in source.values()):
        if odd := [each for each in source if each not in targets]:
            raise ValueError(f"The glossary has terms for {odd[0]!r}, which is not in tgt_lang.")
        return {target: glossary_from(source.get(target)) for target in targets}
    glossary = glossary_from(source)
    if len(targets) > 1 and not glossary.serves_several_targets():
        raise ValueError(
            "The glossary's translations are in one language, and the job has several. Give each "
            f"a file, and put {LANGUAGE_FIELD} in the name, as in terms.{LANGUAGE_FIELD}.csv."
        )
    return {None: glossary}
