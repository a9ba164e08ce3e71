"""Translations as a table: a review sheet, an export, or anyone's own."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from accel_pipelines.errors import warn
from accel_pipelines.jobs.formats.tables import unguarded
from accel_pipelines.jobs.memory.database import digest
from accel_pipelines.jobs.memory.people import Unit, normalized
from accel_pipelines.jobs.memory.spreadsheets import is_workbook, read_table
from accel_pipelines.languages.codes import (
    is_listed,
    may_be_same_language,
    same_variety,
    short_code,
)

_TITLE_ROWS = 10
_SYNONYMS = {
    "target": "translation", "source_text": "source", "target_text": "translation",
    "src": "source", "tgt": "translation", "src_lang": "source_language",
    "tgt_lang": "target_language",
}  # fmt: skip
# Codes of languages that far more often head a row's number, a time or a category.
_SELDOM_LANGUAGES = {"id", "no", "nr", "ts", "to", "cat"}
_LOCALE = re.compile(r"[a-z]{2,3}(?:[-_][a-z0-9]{2,4}){0,2}|[a-z]{4,12}", re.IGNORECASE)


class _Pair(NamedTuple):
    """Two columns, by their places."""

    source: int
    translation: int
    source_language: str | None
    target_language: str


def check_of(source: str, translation: str) -> str:
    """By this an import knows a model's translation that nobody has edited."""
    return "c" + "-".join(digest(normalized(each), size=4).hex() for each in (source, translation))


def units_in(
    file: Path, source: str | None, target: str | None, encoding: str, must_be_ours: bool = False
) -> Iterator[Unit]:
    """`source` and `target` are the languages, where the file names none."""
    rows = read_table(file, encoding)
    for _, cells in islice(rows, _TITLE_ROWS):
        names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
        names = [_SYNONYMS.get(name, name) for name in names]
        if must_be_ours and not {"check", "correction"} <= {*names}:
            continue
        if "source" in names and {"translation", "correction"} & {*names}:
            return _by_name(rows, names, source, target, is_guarded=not is_workbook(file))
        if pairs := _translated_columns(cells, source, target):
            return _by_column(rows, len(cells), pairs, target, is_guarded=not is_workbook(file))
        if len(languages := _languages_in(cells, source, target)) > 1:
            return _by_column(rows, len(cells), _from_the_first(languages, source), target)
    if must_be_ours:
        raise FileExistsError(
            f"{file} exists, and is no review sheet. Give the sheet another name."
        )
    raise ValueError(
        f"{file} has no header that names its columns: source and translation, or each one's "
        "language, such as en and de."
    )


def _is_language(name: str) -> bool:
    return bool(_LOCALE.fullmatch(name)) and is_listed(short_code(name))


def _languages_in(header: Sequence[str], *named: str | None) -> dict[int, str]:
    unlikely = _SELDOM_LANGUAGES - {each.lower() for each in named if each}
    names = enumerate(cell.strip() for cell in header)
    return {at: name for at, name in names if _is_language(name) and name.lower() not in unlikely}


def _translated_columns(
    header: Sequence[str], source: str | None, target: str | None
) -> list[_Pair]:
    """As a job names them, `text` and `text_de`."""
    return [
        _Pair(first, at, source, code)
        for first, own in enumerate(header)
        for at, name in enumerate(header)
        if own and name.startswith(f"{own}_")
        if _is_language(code := name[len(own) + 1 :]) and code not in _SELDOM_LANGUAGES - {target}
    ]


def _padded(place: str, cells: list[str], width: int) -> list[str]:
    if "".join(cells[width:]).strip():
        raise ValueError(f"{place} has more cells than the header. Is a text's quoting missing?")
    return (cells + [""] * width)[:width]


def _from_the_first(languages: dict[int, str], source: str | None) -> list[_Pair]:
    firsts = [at for at, code in languages.items() if may_be_same_language(code, source)]
    if not firsts:
        raise ValueError(f"No column is in {source}. They are in {', '.join(languages.values())}.")
    first = firsts[0]
    return [
        _Pair(first, at, languages[first], code) for at, code in languages.items() if at != first
    ]


def _by_column(
    rows: Iterator[tuple[str, list[str]]],
    width: int,
    pairs: Sequence[_Pair],
    target: str | None,
    is_guarded: bool = False,
) -> Iterator[Unit]:
    pairs = [each for each in pairs if target is None or same_variety(each.target_language, target)]
    for place, cells in rows:
        cells = _padded(place, cells, width)
        for source, translation, source_language, target_language in pairs:
            own = unguarded(cells[translation]) if is_guarded else cells[translation]
            yield Unit(source_language, target_language, cells[source], own)


def _by_name(
    rows: Iterator[tuple[str, list[str]]],
    names: Sequence[str],
    source: str | None,
    target: str | None,
    is_guarded: bool,
) -> Iterator[Unit]:
    for place, cells in rows:
        row = dict(zip(names, _padded(place, cells, len(names)), strict=True))
        if not (language := row.get("target_language", "").strip() or target):
            raise ValueError(f"{place} has no target_language. Name it with --to.")
        named = row.get("source_language", "").strip() or source
        if not (same_variety(language, target or language) and may_be_same_language(named, source)):
            continue
        texts = [row.get(name, "") for name in ("source", "translation", "correction")]
        check = row.get("check", "").strip()
        if is_guarded and "check" in row:
            texts = [_as_before(text, check) for text in texts]
        original, translation, correction = texts
        same_source, same_translation = (each in check for each in _halves(original, translation))
        is_by_model = same_translation and not correction.strip()
        if check and not same_source and correction.strip():
            raise ValueError(f"{place} has a changed source. Only translations can be corrected.")
        if check and not same_source and not is_by_model:
            warn(f"{place} is passed over, as its source has changed with its translation.")
            is_by_model = True
        own = correction if correction.strip() else translation
        yield Unit(named, language, original, own, is_by_model)


def _halves(source: str, translation: str) -> list[str]:
    first, second = check_of(source, translation).split("-")
    return [first, f"-{second}"]


def _as_before(text: str, check: str) -> str:
    """Without the apostrophe that kept it from running as a formula, unless that is its own."""
    return text if check and any(each in check for each in _halves(text, text)) else unguarded(text)
