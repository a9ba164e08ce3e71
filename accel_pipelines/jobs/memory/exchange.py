"""`import_memory` and `export_memory`."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from accel_pipelines.jobs.formats.registry import is_gzipped, suffix_of
from accel_pipelines.jobs.memory.database import Memory, digest
from accel_pipelines.jobs.memory.people import People, Unit, normalized
from accel_pipelines.jobs.memory.sheets import check_of, units_in
from accel_pipelines.jobs.memory.spreadsheets import SUFFIXES, is_workbook, write_table
from accel_pipelines.jobs.memory.tmx import units_in_tmx, write_tmx
from accel_pipelines.jobs.memory.written import model_units
from accel_pipelines.jobs.options import File
from accel_pipelines.jobs.publishing import check_folder_of, check_writable, move, new_name_in
from accel_pipelines.languages.codes import may_be_same_language, same_variety

_TMX = ".tmx"
_HEADER = "source_language", "target_language", "source", "translation", "origin", "check"


def import_memory(
    memory: File,
    file: File,
    *,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    encoding: str = "utf-8",
) -> dict[str, int]:
    """Add people's translations from TMX, a table or a review sheet: all of them, or none.

    Returns how many were `added`, `known` already, `by_model` and so left out, or `empty`.
    """
    if not (file := Path(file)).is_file():
        raise FileNotFoundError(f"{file} does not exist.")
    if suffix_of(file) == _TMX:
        units = units_in_tmx(file, src_lang, tgt_lang)
    elif suffix_of(file) in SUFFIXES:
        units = units_in(file, src_lang, tgt_lang, encoding)
    else:
        raise ValueError(f"{file} must end in one of {', '.join([_TMX, *SUFFIXES])}.")
    with closing(Memory(memory)) as opened:
        counts = add_units(opened, units, time.time())
    if not any(counts.values()):
        languages = " in those languages" if src_lang or tgt_lang else ""
        raise ValueError(f"{file} has no translations{languages}.")
    return counts


def add_units(memory: Memory, units: Iterable[Unit], saved: float) -> dict[str, int]:
    """Of several for one text, the last by date and then by order is in force."""
    people, counts = People(memory), dict.fromkeys(("added", "known", "by_model", "empty"), 0)

    def staged() -> Iterator[tuple[object, ...]]:
        for unit in units:
            if not unit.source.strip() or not unit.translation.strip():
                counts["empty"] += 1
            elif unit.is_by_model:
                counts["by_model"] += 1
            else:
                key = digest(str(unit[:2]).lower(), normalized(unit.source))
                yield key, unit.date, *unit[:4]

    query = (
        "SELECT row_number() OVER (PARTITION BY key ORDER BY date DESC, rowid DESC) > 1 AS is_old, "
        "source_language, target_language, source, translation FROM staged "
        "ORDER BY is_old DESC, rowid"
    )
    with memory.transaction():
        columns = "key, date, source_language, target_language, source, translation"
        memory.run(f"CREATE TEMPORARY TABLE staged ({columns})")
        memory.run_for_all("INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?)", staged())
        for is_old, *fields in memory.each(query):
            unit = Unit(*fields)
            is_news = not (is_old and people.has_had(unit)) and people.add(unit, True, saved)[1]
            counts["added" if is_news else "known"] += 1
        memory.run("DROP TABLE staged")
    return counts


def export_memory(
    memory: File,
    file: File,
    *,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    only_people: bool = False,
    overwrite: bool = False,
) -> dict[str, int]:
    """Write the translations in force as TMX or CSV. Returns how many are `by_people` and
    `by_model`."""
    file, counts = Path(file), Counter({"by_people": 0, "by_model": 0})
    if suffix_of(file) not in (_TMX, *SUFFIXES) or is_workbook(file) or is_gzipped(file):
        raise ValueError(f"{file} must end in .tmx, .csv or .tsv.")
    if file.resolve() == Path(memory).resolve():
        raise FileExistsError(f"{file} is the memory itself. Export it under another name.")
    if file.exists() and not overwrite:
        raise FileExistsError(f"{file} exists. Pass --overwrite to replace it.")
    check_folder_of(file)
    check_writable(file)

    def chosen(units: Iterable[Unit]) -> Iterator[Unit]:
        for unit in units:
            is_from = may_be_same_language(src_lang, unit.source_language)
            if is_from and same_variety(unit.target_language, tgt_lang or unit.target_language):
                counts["by_model" if unit.is_by_model else "by_people"] += 1
                yield unit

    draft = new_name_in(file.resolve().parent)
    try:
        with closing(Memory(memory, creates=False)) as opened:
            units = chosen(_all_units(opened, only_people))
            if suffix_of(file) == _TMX:
                write_tmx(draft, units)
            else:
                write_table(draft, file, _HEADER, map(_as_row, units))
        move(draft, file.resolve())
    finally:
        draft.unlink(missing_ok=True)
    return dict(counts)


def _all_units(memory: Memory, only_people: bool) -> Iterator[Unit]:
    people = People(memory)
    yield from (entry.unit for entry in people.entries())
    for unit in () if only_people else model_units(memory):
        if people.translation(unit.source, *unit[:2], unit.context) is None:
            yield unit


def _as_row(unit: Unit) -> list[object]:
    if unit.is_by_model:
        return [*unit[:4], "model", check_of(unit.source, unit.translation)]
    return [*unit[:4], "person", ""]
