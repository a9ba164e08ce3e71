"""The review sheet: the model's translations, with the most doubtful first."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from accel_pipelines.common.digests import digest
from accel_pipelines.errors import warn
from accel_pipelines.formats.entries import Entry
from accel_pipelines.formats.office.cells import LONGEST_CELL, in_workbook
from accel_pipelines.languages.scripts import LETTER
from accel_pipelines.memory.exchange.row_checks import check_of
from accel_pipelines.memory.exchange.spreadsheets import MOST_ROWS, is_workbook, write_table
from accel_pipelines.translate.checks.quality_estimation import doubt_with_flags
from accel_pipelines.translate.checks.registry import SOURCE_CHANGED
from accel_pipelines.translate.interfaces import People
from accel_pipelines.translate.near_matches import LEAST_SCORE, Match, similarity
from accel_pipelines.translate.units import MODEL, Flag, Translation

_HEADER = (
    "source", "translation", "correction", "reasons", "doubt", "file", "row", "column", "count",
    "source_language", "target_language", "check", "context",
    "match", "match_source", "match_translation",
)  # fmt: skip


class ReviewSheet:
    """A text that recurs is listed once for each context, at its first place."""

    def __init__(self, sheet: Path, people: People | None) -> None:
        self._sheet, self._people, self._rows = sheet, people, sqlite3.connect("")
        self._rows.execute("CREATE TABLE rows (key BLOB UNIQUE, doubt REAL, count INTEGER, cells)")

    def close(self) -> None:
        self._rows.close()

    def add(self, entry: Entry, translations: Sequence[Translation]) -> None:
        record, file = entry.record, entry.document.key or entry.document.name
        for unit, translation in zip(record.units, translations, strict=True):
            is_copied = translation.text == unit.text and not (
                translation.doubt or translation.flags
            )
            if translation.origin != MODEL or is_copied or not LETTER.search(unit.text):
                continue
            texts, target = self._fitting(unit.text, translation), entry.target_of(unit)
            key = digest(str(target), unit.context or "", *texts)
            if self._rows.execute(
                "UPDATE rows SET count = count + 1 WHERE key = ?", [key]
            ).rowcount:
                continue
            score = doubt_with_flags(translation)
            cells = [
                *texts, "", _reasons(texts[0], translation)[: LONGEST_CELL // 7], round(score, 2),
                file, record.row, unit.column, 1, translation.language, target, check_of(*texts),
                unit.context, *_match_cells(self._match(texts[0], translation, target)),
            ]  # fmt: skip
            self._rows.execute(
                "INSERT INTO rows VALUES (?, ?, 1, ?)", (key, score, json.dumps(cells))
            )

    def _match(self, source: str, translation: Translation, target: str | None) -> Match | None:
        """The edit that it replaces, or else the nearest entry."""
        for old in (flag.details for flag in translation.flags if flag.reason == SOURCE_CHANGED):
            if (score := similarity(source, old["old_source"])) >= LEAST_SCORE:
                return Match(old["old_source"], old["old_edit"], score)
        if not (self._people and target):
            return None
        return next(iter(self._people.nearest(source, translation.language, target, 1)), None)

    def write(self, draft: Path) -> None:
        [[total]] = self._rows.execute("SELECT count(*) FROM rows")
        if is_workbook(self._sheet) and total > MOST_ROWS:
            warn(f"{self._sheet} has the {MOST_ROWS:,} most doubtful texts. A CSV would hold all.")
            total = MOST_ROWS
        write_table(draft, self._sheet, _HEADER, self._ranked(total))

    def _ranked(self, most: int) -> Iterator[list[object]]:
        query = "SELECT count, cells FROM rows ORDER BY doubt DESC, rowid LIMIT ?"
        for count, stored in self._rows.execute(query, [most]):
            cells = json.loads(stored)
            cells[_HEADER.index("count")] = count
            yield cells

    def _fitting(self, source: str, translation: Translation) -> tuple[str, str]:
        """A text that no spreadsheet's cell holds is shown by its worst sentence."""
        doubts = [(each.source, each.output) for each in (translation.doubt,) if each]
        choices = [(source, translation.text), *doubts, *(flag[1:3] for flag in translation.flags)]
        fits = (each for each in choices if max(len(in_workbook(t)) for t in each) <= LONGEST_CELL)
        return next(fits, (_start_of(source), _start_of(translation.text)))


def _match_cells(match: Match | None) -> list[object]:
    """The score is in percent, and rounded down, so that only the same text has 100."""
    if match is None:
        return [None] * 3
    texts = (t if len(in_workbook(t)) <= LONGEST_CELL else _start_of(t) for t in match[:2])
    return [int(100 * match.score), *texts]


def _start_of(text: str) -> str:
    return text[: LONGEST_CELL // 8] + "…"


def _reasons(source: str, translation: Translation) -> str:
    """Each names its sentence, if the text has several."""
    by_sentence: dict[str, list[str]] = {}
    for flag in translation.flags:
        by_sentence.setdefault(flag.source, []).append(_in_words(flag))
    if translation.doubt and translation.doubt.reasons:
        by_sentence.setdefault(translation.doubt.source, []).extend(translation.doubt.reasons)
    return "\n".join(
        "; ".join(dict.fromkeys(reasons))
        + ("" if sentence.strip() == source.strip() else f", in: {sentence}")
        for sentence, reasons in by_sentence.items()
    )


def _in_words(flag: Flag) -> str:
    details = ", ".join(f"{name}: {value}" for name, value in flag.details.items())
    return f"{flag.reason} ({details})" if details else flag.reason
