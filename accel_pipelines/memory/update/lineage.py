"""Which version of an output a file descends from: the last that was published, unless the file
shows otherwise, as one does that a translator had open through an update."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from accel_pipelines.common.digests import digest
from accel_pipelines.memory.store import DamagedMemoryError, TranslationMemory
from accel_pipelines.memory.update.matching import Alignment, match, match_by_key
from accel_pipelines.memory.update.output_rows import OutputReader, OutputRow
from accel_pipelines.memory.update.output_version import OutputVersion, cells_in, cells_of, rows_of
from accel_pipelines.translate.units import MODEL

_MOST_PAIRS = 200


class _Descent(NamedTuple):
    version: OutputVersion
    alignment: Alignment
    has_same_rest: bool = False  # that is in no row


def descent_of(
    memory: TranslationMemory, file: Path, versions: Sequence[OutputVersion]
) -> _Descent:
    """`versions` come with the newest first."""
    newest = _compared(memory, file, versions[0])
    for version in versions[1:2]:
        if (older := _older(memory, file, newest, version)) and not _has_news(
            memory, file, newest.version, version
        ):
            return older
    return newest


def pairs_with(earlier: OutputVersion | None, source: str | None, output: str) -> list[str]:
    """The inputs and outputs that jobs have left, by their checksums, with the latest first."""
    pairs = earlier.facts.get("pairs", []) if earlier else []
    return [*dict.fromkeys([_pair(source, output), *pairs])][:_MOST_PAIRS]


def is_earlier_pair(newest: OutputVersion, source: str, output: str) -> bool:
    """As after a checkout. Such a file has no edit to learn."""
    return source != newest.facts["source"] and _pair(source, output) in newest.facts.get(
        "pairs", ()
    )


def _pair(source: str | None, output: str) -> str:
    return digest(str(source), output, size=8).hex()


def _compared(memory: TranslationMemory, file: Path, version: OutputVersion) -> _Descent:
    if version.facts["output"] is None:
        problem = "it did not read back as the rows that the job wrote. Give the output a new name"
        return _Descent(version, Alignment(problem=problem))
    reader = OutputReader(file, file, version.facts["output"])
    try:
        alignment = (match_by_key if version.has_keys else match)(
            rows_of(memory, version), reader, partial(cells_in, memory, version)
        )
    except DamagedMemoryError:
        raise
    except ValueError as error:
        return _Descent(version, Alignment(problem=f"it cannot be read. {str(error).rstrip('.')}"))
    return _Descent(version, alignment, reader.rest == version.facts["rest"])


def _older(
    memory: TranslationMemory, file: Path, newest: _Descent, version: OutputVersion
) -> _Descent | None:
    """Equal texts are no evidence, as people undo edits and paste old ones back. Rows that fit only
    the older version are, and so is the model's translation of a source that has since changed."""
    own = newest.alignment
    is_outdated = _has_outdated_text(memory, newest, version)
    if not (own.misfits or own.problem or is_outdated):
        return None
    other = (older := _compared(memory, file, version)).alignment
    if other.problem:
        return None
    fits_better = other.misfits + other.rewritten < own.misfits + own.rewritten
    is_unreadable = own.problem and not own.misfits
    return (
        older
        if is_outdated or is_unreadable or (other.misfits < own.misfits and fits_better)
        else None
    )


def _has_outdated_text(memory: TranslationMemory, newest: _Descent, older: OutputVersion) -> bool:
    """A person who brings it back a second time means it."""
    shown = {new.texts for _, new in newest.alignment.changed if any(new.texts)}
    if not shown or newest.version.facts.get("after_an_older_copy"):
        return False
    rows = [row.number for row in rows_of(memory, older) if row.texts in shown]
    cells = (cell for own in cells_in(memory, older, rows).values() for cell in own)
    gone = {cell.source for cell in cells if cell.origin == MODEL}
    return bool(gone) and gone.isdisjoint(cell.source for cell in cells_of(memory, newest.version))


def _has_news(
    memory: TranslationMemory, file: Path, newest: OutputVersion, older: OutputVersion
) -> bool:
    """Whether it has a row that only the newest version had."""

    def mark(row: OutputRow, texts: tuple[str, ...] | None = None) -> int:
        return hash((row.identity, texts or row.texts))

    news = {mark(row, row.first_texts) for row in rows_of(memory, newest) if any(row.texts)}
    for row in rows_of(memory, older):
        news -= {mark(row), mark(row, row.first_texts)}
    return any(mark(row) in news for row in OutputReader(file, file, older.facts["output"]))
