"""Translations as a table: a review sheet, an export, or anyone's own."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.formats.base.lines import BYTE_ORDER_MARK
from accel_pipelines.formats.tabular.rows import Row
from accel_pipelines.formats.tabular.tables import unguarded
from accel_pipelines.languages.codes import (
    is_listed,
    may_be_same_language,
    same_variety,
    short_code,
)
from accel_pipelines.memory.exchange.row_checks import RowCheck
from accel_pipelines.memory.exchange.spreadsheets import is_workbook, read_table
from accel_pipelines.memory.human_entries import TmUnit
from accel_pipelines.memory.resaving import repaired
from accel_pipelines.memory.update.displacement import Change, first_displaced

_SYNONYMS = {
    "target": "translation", "source_text": "source", "target_text": "translation",
    "src": "source", "tgt": "translation", "src_lang": "source_language",
    "tgt_lang": "target_language",
}  # fmt: skip
# Codes of languages that far more often head a row's number, a time or a category.
_SELDOM_LANGUAGES = {"id", "no", "nr", "ts", "to", "cat"}
_LOCALE = re.compile(r"[a-z]{2,3}(?:[-_][a-z0-9]{2,4}){0,2}|[a-z]{4,12}", re.IGNORECASE)


class _ColumnPair(NamedTuple):
    """Two columns, by their places."""

    source: int
    translation: int
    source_language: str | None
    target_language: str


def units_in(
    file: Path, source: str | None, target: str | None, encoding: str, must_be_ours: bool = False
) -> Iterator[TmUnit]:
    """`source` and `target` are the languages, where the file names none."""

    def is_header(row: Row) -> bool:
        names = _names_in(cells := row.cells)
        if must_be_ours:
            return {"source", "check", "correction"} <= {*names}
        has_languages = len(_languages_in(cells, source, target)) > 1
        return _is_named(names) or has_languages or bool(_translated_columns(cells, source, target))

    rows = read_table(file, encoding, is_header)
    for _, cells in islice(rows, 1):
        if _is_named(names := _names_in(cells)):
            return _by_name(rows, names, source, target, is_guarded=not is_workbook(file))
        if pairs := _translated_columns(cells, source, target):
            return _by_column(rows, len(cells), pairs, target, is_guarded=not is_workbook(file))
        pairs = _from_the_first(_languages_in(cells, source, target), source)
        return _by_column(rows, len(cells), pairs, target)
    if must_be_ours:
        raise FileExistsError(
            f"{file} exists, and is no review sheet. Give the sheet another name."
        )
    raise ValueError(
        f"{file} has no header that names its columns: source and translation, or each one's "
        "language, such as en and de."
    )


def _names_in(header: Sequence[str]) -> list[str]:
    """A spreadsheet that misreads the file takes its byte-order mark for text."""
    names = (repaired(cell).lstrip(BYTE_ORDER_MARK).strip().lower() for cell in header)
    found = [_SYNONYMS.get(own := re.sub(r"[\s-]+", "_", name), own) for name in names]
    # Beside a translation, a reference is a note.
    stands_in = "" if {"translation", "correction"} & {*found} else "reference"
    return ["translation" if name and name == stands_in else name for name in found]


def _is_named(names: Sequence[str]) -> bool:
    return "source" in names and bool({"translation", "correction"} & {*names})


def _is_language(name: str) -> bool:
    return bool(_LOCALE.fullmatch(name)) and is_listed(short_code(name))


def _languages_in(header: Sequence[str], *named: str | None) -> dict[int, str]:
    unlikely = _SELDOM_LANGUAGES - {each.lower() for each in named if each}
    names = enumerate(cell.strip() for cell in header)
    return {at: name for at, name in names if _is_language(name) and name.lower() not in unlikely}


def _translated_columns(
    header: Sequence[str], source: str | None, target: str | None
) -> list[_ColumnPair]:
    """As a job names them, `text` and `text_de`."""
    return [
        _ColumnPair(first, at, source, code)
        for first, own in enumerate(header)
        for at, name in enumerate(header)
        if own and name.startswith(f"{own}_")
        if _is_language(code := name[len(own) + 1 :]) and code not in _SELDOM_LANGUAGES - {target}
    ]


def _padded(place: str, cells: list[str], width: int) -> list[str]:
    if "".join(cells[width:]).strip():
        raise ValueError(f"{place} has more cells than the header. Is a text's quoting missing?")
    return (cells + [""] * width)[:width]


def _from_the_first(languages: dict[int, str], source: str | None) -> list[_ColumnPair]:
    firsts = [at for at, code in languages.items() if may_be_same_language(code, source)]
    if not firsts:
        raise ValueError(f"No column is in {source}. They are in {', '.join(languages.values())}.")
    first = firsts[0]
    return [
        _ColumnPair(first, at, languages[first], code)
        for at, code in languages.items()
        if at != first
    ]


def _by_column(
    rows: Iterator[tuple[str, list[str]]],
    width: int,
    pairs: Sequence[_ColumnPair],
    target: str | None,
    is_guarded: bool = False,
) -> Iterator[TmUnit]:
    pairs = [each for each in pairs if target is None or same_variety(each.target_language, target)]
    for place, cells in rows:
        cells = _padded(place, cells, width)
        for source, translation, source_language, target_language in pairs:
            own = unguarded(cells[translation]) if is_guarded else cells[translation]
            yield TmUnit(source_language, target_language, cells[source], own)


def _by_name(
    rows: Iterator[tuple[str, list[str]]],
    names: Sequence[str],
    source: str | None,
    target: str | None,
    is_guarded: bool,
) -> Iterator[TmUnit]:
    changes: dict[Change, str] = {}  # of the column `translation`, each with its place
    for place, cells in rows:
        row = dict(zip(names, _padded(place, cells, len(names)), strict=True))
        if not (language := row.get("target_language", "").strip() or target):
            raise ValueError(f"{place} has no target_language. Name it with {Option.TO}.")
        named = row.get("source_language", "").strip() or source
        if not (same_variety(language, target or language) and may_be_same_language(named, source)):
            continue
        if "check" in row:
            check, shown = RowCheck.read(row["check"]), row.get("translation", "")
            if check.translation and check.written_translation(shown) is None:
                changes[check.change_to(shown)] = place
            original, own, is_by_model = _as_meant(place, row, is_guarded)
            context = repaired(row["context"]) if row.get("context", "").strip() else None
            yield TmUnit(named, language, original, own, is_by_model, context=context)
        else:  # In a table that is not ours, a context is a note for translators.
            yield TmUnit(named, language, row["source"], _translation_in(row))
    if moved := first_displaced([*changes]):
        raise ValueError(
            f"{changes[moved[0]]} has another row's translation, and others have moved too, as "
            "when a column is sorted or shifted without the rest. Nothing was imported. Put them "
            "back beside their sources."
        )


def _translation_in(row: Mapping[str, str]) -> str:
    return row["correction"] if row.get("correction", "").strip() else row.get("translation", "")


def _as_meant(place: str, row: Mapping[str, str], is_guarded: bool) -> tuple[str, str, bool]:
    """One of our rows without what a spreadsheet did to it, and whether it is still a model's."""

    def as_typed(cell: str) -> str:
        return repaired(unguarded(cell) if is_guarded else cell)

    check, is_corrected = RowCheck.read(row["check"]), bool(row.get("correction", "").strip())
    cells = row["source"], _translation_in(row)
    source, translation = check.written_source(cells[0]), check.written_translation(cells[1])
    has_model = check.is_by_model and bool(row["check"].strip())
    is_by_model = has_model and translation is not None and not is_corrected
    if has_model and source is None and is_corrected:
        raise ValueError(f"{place} has a changed source. Only translations can be corrected.")
    if has_model and source is None and not is_by_model:
        warn(f"{place} is passed over, as its source has changed with its translation.")
        is_by_model = True
    return source or as_typed(cells[0]), translation or as_typed(cells[1]), is_by_model
