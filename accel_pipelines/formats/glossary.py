"""Reads a glossary: a term on each row with its translation beside it, or a termbase."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.document_reader import parsed_stream
from accel_pipelines.formats.base.lines import Lines, too_large
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.tree import Node
from accel_pipelines.formats.base.xml_tree import read_xml
from accel_pipelines.formats.registry import open_file, suffix_of
from accel_pipelines.formats.tabular.header import find_header, find_separator
from accel_pipelines.formats.tabular.rows import SEPARATORS, Row, Rows, checked
from accel_pipelines.languages.codes import LANGUAGE_FIELD, is_listed, short_code, standard_tag
from accel_pipelines.languages.names import code_named
from accel_pipelines.translate.glossary import Concept, Glossary, Names, Termbase

_GlossarySource = Mapping[str, str | None] | str | os.PathLike[str] | None
_MOST_LINES = 100_000
_TITLE_ROWS = 5
_SOURCES, _TARGETS = ("source", "term"), ("target", "translation")
_NOTES = "note", "comment", "description", "definition", "context", "remark", "explanation"
_LARGEST_TBX = 50_000_000  # in bytes
_TBX_ROOT = re.compile(rb"[^\w<]*+(?=<)(?s:.*?)<(?:\w++:)?(?:martif|tbx)[\s>]")
_STATUSES = "administrativeStatus", "normativeAuthorization", "usageStatus"
_RETIRED = "deprecated", "superseded", "obsolete", "notrecommended", "forbidden"


def glossary_from(source: _GlossarySource) -> Glossary:
    if source is None or isinstance(source, Mapping):
        return Glossary(source or {})
    name = os.fspath(source)
    with open_file(Path(source)) as stream:
        start = stream.peek(4096)  # type: ignore[attr-defined]  # A pipe cannot be read twice.
        if suffix_of(Path(source)) == ".tbx" or _is_tbx(start):
            return Termbase(name, _concepts_in_tbx(stream, name))
        lines = Lines(stream, name, "utf-8", True, remedy="Save it as UTF-8")
        read = list(islice(lines, _MOST_LINES + 1))
    if len(read) > _MOST_LINES:
        raise too_large(name, _MOST_LINES, "lines")
    read = [line for line in read if not line.text.lower().startswith("sep=")]
    separator, header = find_separator(
        read, SEPARATORS, lambda row: bool(_named_columns(row)), None, _TITLE_ROWS, is_ragged=True
    )
    return _from_rows(list(checked(Rows(read, separator), lines)), header, lines)


def _from_rows(rows: Sequence[Row], header: Row | None, lines: Lines) -> Glossary:
    if header and (named := _named_columns(header)):
        return Glossary(_terms(rows[rows.index(header) + 1 :], lines, len(header.cells), named))
    # Only the first row that is no title may name languages. Later, `it,es` is a term.
    _, first = find_header({"": rows[:_TITLE_ROWS]}, lambda row: row.filled > 1) or ("", None)
    if first and len(languages := _language_columns(first)) > 1:
        below = rows[rows.index(first) + 1 :]
        concepts = list(_concepts(below, lines, len(first.cells), languages))
        plain = None
        if list(languages.values()) == [0, 1]:
            with suppress(ValueError):  # Read from right to left, a term may come twice.
                plain = _terms(rows, lines, 2, (0, 1))
        return Termbase(lines.name, concepts or [dict.fromkeys(languages, Names([], None))], plain)
    width = len(rows[0].cells) if rows else 0
    if width == 2 and _is_note(rows[0].cells[1]) and rows[0].cells[0].strip().lower() in _SOURCES:
        return Glossary(_terms(rows[1:], lines, width, (0, 0)))
    # Only the first row can show that there are notes. Later, it is a comma without quotes.
    return Glossary(_terms(rows, lines, max(width, 2), (0, 1)))


def _cells(row: Row, lines: Lines, width: int) -> list[str]:
    if any(map(str.strip, row.cells[width:])):
        raise ValueError(f"{lines.place(row.line)} has more cells than a term and its translation.")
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
            raise ValueError(f"The glossary has terms for {odd[0]!r}, which is not in {Option.TO}.")
        return {target: glossary_from(source.get(target)) for target in targets}
    glossary = glossary_from(source)
    if len(targets) > 1 and not glossary.serves_several_targets():
        raise ValueError(
            "The glossary's translations are in one language, and the job has several. Give each "
            f"a file, and put {LANGUAGE_FIELD} in the name, as in terms.{LANGUAGE_FIELD}.csv."
        )
    return {None: glossary}


def _is_tbx(start: bytes) -> bool:
    return bool(_TBX_ROOT.match(start.replace(b"\0", b"")))  # UTF-16 has those between its letters.


def _concepts_in_tbx(stream: IO[bytes], name: str) -> list[Concept]:
    """Of its versions 2 and 3."""
    _, root = parsed_stream(read_xml, _LARGEST_TBX, stream, name, ReadOptions())
    concepts = [_concept(entry) for entry in root.walk("termEntry", "conceptEntry")]
    if not any(concepts):
        raise ValueError(f"{name} has no terms, or is not TBX.")
    return concepts


def _concept(entry: Node) -> Concept:
    terms: dict[str, list[tuple[str, str]]] = {}  # each with its status, by language
    for section in entry.walk("langSet", "langSec"):
        language = section.attributes.get("xml:lang") or section.attributes.get("lang")
        for group in section.walk("tig", "ntig", "termSec"):
            term = next(group.walk("term"), None)
            if language and term and (text := " ".join(term.text.split())):
                terms.setdefault(language, []).append((text, _status(group)))
    return {language: _names(own) for language, own in terms.items()}


def _status(group: Node) -> str:
    notes = (
        node.text
        for node in group.walk()
        if node.name in _STATUSES or node.attributes.get("type") in _STATUSES
    )
    return "".join(next(notes, "").lower().split())


def _names(terms: list[tuple[str, str]]) -> Names:
    """A retired term is still understood, but never written."""
    ranked = sorted(terms, key=lambda each: not each[1].startswith("preferred"))
    usable = (term for term, status in ranked if not status.startswith(_RETIRED))
    return Names([term for term, _ in terms], next(usable, None))
