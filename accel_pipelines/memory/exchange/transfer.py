"""`import_memory` and `export_memory`."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from accel_pipelines.common.digests import digest
from accel_pipelines.common.publishing import (
    File,
    check_writable,
    move,
    new_name_in,
)
from accel_pipelines.common.wording import Option
from accel_pipelines.formats.registry import FORMATS, is_gzipped, suffix_of
from accel_pipelines.formats.sniffing import format_in
from accel_pipelines.languages.codes import may_be_same_language, same_variety
from accel_pipelines.memory.exchange.catalogues import units_in_catalogue
from accel_pipelines.memory.exchange.row_checks import check_of
from accel_pipelines.memory.exchange.sheets import units_in
from accel_pipelines.memory.exchange.spreadsheets import SUFFIXES, is_workbook, write_table
from accel_pipelines.memory.exchange.tmx import units_in_tmx, write_tmx
from accel_pipelines.memory.human_entries import HumanEntries, TmUnit, normalized
from accel_pipelines.memory.inline_codes import InlineCodes, shape_of
from accel_pipelines.memory.near_index import bring_up_to_date
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.output_version import model_units

_TMX = ".tmx"
_HEADER = (
    "source_language",
    "target_language",
    "source",
    "translation",
    "origin",
    "check",
    "context",
)


def import_memory(
    memory: File,
    file: File,
    *,
    translated: File | None = None,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    encoding: str = "utf-8",
) -> dict[str, int]:
    """Add people's translations, all of them or none: from TMX, a table, a review sheet, a
    bilingual file such as PO, or a file with keys and its `translated` counterpart.

    Returns how many were `added`, `known` already, `by_model` and so left out, or `empty`. Where
    others are left out, it also counts those: `for_review`, `no_source` and `other_markup`.
    """
    left_out = Counter[str]()
    units = units_from(file, translated, (src_lang, tgt_lang), encoding, left_out)
    with closing(TranslationMemory(memory)) as opened:
        counts = Counter(add_units(opened, units, time.time()))
        bring_up_to_date(opened)
    counts.update(left_out)
    if not any(counts.values()):
        languages = " in those languages" if src_lang or tgt_lang else ""
        raise ValueError(f"{file} has no translations{languages}.")
    return dict(counts)


def units_from(
    file: File,
    translated: File | None,
    languages: tuple[str | None, str | None],
    encoding: str,
    left_out: Counter[str],
) -> Iterator[TmUnit]:
    """`left_out` counts a catalogue's entries that give none, by the reason."""
    files = (file := Path(file)), Path(translated or file)
    if missing := [each for each in files if not each.is_file()]:
        raise FileNotFoundError(f"{missing[0]} does not exist.")
    if translated is None and suffix_of(file) == _TMX:
        return units_in_tmx(file, *languages)
    if translated is None and suffix_of(file) in SUFFIXES:
        return units_in(file, *languages, encoding)
    return units_in_catalogue(files, _format_with_keys(*files), languages, encoding, left_out)


def _format_with_keys(source: Path, translated: Path) -> str:
    name = format_in(source, has_columns=False)
    if source.samefile(translated) and not (name and FORMATS[name].is_bilingual):
        if name and FORMATS[name].has_keys:
            raise ValueError(
                f"{source} has one language. Name the source, and then its translation."
            )
        bilingual = [end for each in FORMATS.values() if each.is_bilingual for end in each.suffixes]
        raise ValueError(f"{source} must end in one of {', '.join([_TMX, *SUFFIXES, *bilingual])}.")
    if not (name and FORMATS[name].has_keys):
        raise ValueError(
            f"{source} has no keys, by which its texts could be paired with another's."
        )
    if format_in(translated, has_columns=False) != name:
        raise ValueError(f"{translated} is not in the format of {source}, which is {name}.")
    return name


def add_units(memory: TranslationMemory, units: Iterable[TmUnit], saved: float) -> dict[str, int]:
    """Of several for one text, the last by date and then by order is in force."""
    people, counts = HumanEntries(memory), dict.fromkeys(("added", "known", "by_model", "empty"), 0)

    def staged() -> Iterator[tuple[object, ...]]:
        for unit in units:
            if not unit.source.strip() or not unit.translation.strip():
                counts["empty"] += 1
            elif unit.is_by_model:
                counts["by_model"] += 1
            else:
                shape = unit.inline and shape_of(unit.inline.source)
                slot = str(unit[:2]).lower(), normalized(unit.source), repr((unit.context, shape))
                yield digest(*slot), unit.date, json.dumps(unit)

    query = (
        "SELECT row_number() OVER (PARTITION BY key ORDER BY date DESC, rowid DESC) > 1 AS is_old, "
        "unit FROM staged ORDER BY is_old DESC, rowid"
    )
    # In a database of its own, so that reading the file takes no lock on the memory.
    with memory.as_our_errors(), closing(sqlite3.connect("")) as stage:
        stage.execute("CREATE TABLE staged (key, date, unit)")
        stage.executemany("INSERT INTO staged VALUES (?, ?, ?)", staged())
        with memory.transaction():
            for is_old, stored in stage.execute(query):
                unit = TmUnit(*json.loads(stored))
                unit = unit._replace(inline=unit.inline and InlineCodes(*unit.inline))
                is_news = not (is_old and people.has_had(unit)) and people.add(unit, True, saved)[1]
                counts["added" if is_news else "known"] += 1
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
        raise FileExistsError(f"{file} exists. Pass {Option.OVERWRITE} to replace it.")
    check_writable(file)

    def chosen(units: Iterable[TmUnit]) -> Iterator[TmUnit]:
        for unit in units:
            if is_between(unit, src_lang, tgt_lang):
                counts["by_model" if unit.is_by_model else "by_people"] += 1
                yield unit

    file.resolve().parent.mkdir(parents=True, exist_ok=True)
    draft = new_name_in(file.resolve().parent)
    try:
        with closing(TranslationMemory(memory, creates=False, salvages=True)) as opened:
            units = chosen(_all_units(opened, only_people))
            if suffix_of(file) == _TMX:
                write_tmx(draft, units)
            else:
                write_table(draft, file, _HEADER, map(_as_row, units))
        move(draft, file.resolve())
    finally:
        draft.unlink(missing_ok=True)
    return dict(counts)


def is_between(unit: TmUnit, source: str | None, target: str | None) -> bool:
    """A language that is not named may be any."""
    is_from = may_be_same_language(source, unit.source_language)
    return is_from and same_variety(unit.target_language, target or unit.target_language)


def _all_units(memory: TranslationMemory, only_people: bool) -> Iterator[TmUnit]:
    people = HumanEntries(memory)
    yield from (entry.unit for entry in people.entries())
    for unit in model_units(memory):  # People's approvals are among them.
        is_wanted = not (only_people and unit.is_by_model)
        if is_wanted and people.translation(unit.source, *unit[:2], unit.context) is None:
            yield unit


def _as_row(unit: TmUnit) -> list[object]:
    check = check_of(unit.source, unit.translation, unit.is_by_model)
    return [*unit[:4], "model" if unit.is_by_model else "person", check, unit.context]
