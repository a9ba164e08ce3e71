"""The memory's record of what a job wrote into an output, cell by cell."""

import json
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from accel_pipelines.jobs.formats.key_paths import with_wildcards
from accel_pipelines.jobs.formats.records import Cell, Place
from accel_pipelines.jobs.inputs import Entry
from accel_pipelines.jobs.memory.database import Memory, digest
from accel_pipelines.jobs.memory.people import Unit
from accel_pipelines.jobs.memory.reading_back import OutputReader, Row
from accel_pipelines.jobs.paths import Document
from accel_pipelines.jobs.text.results import MODEL, Translation
from accel_pipelines.loading.manifest import checksum_of

_AT_ONCE = 5000  # rows in one transaction, for which other jobs wait
_PART = 4  # bytes of each digest in a cell's context


class Written(NamedTuple):
    """One version of an output."""

    id: int
    checksum: str
    facts: dict[str, Any]


def key_of(cell: Cell, target: str) -> bytes:
    return digest(target, cell.text, cell.existing or "")


def contexts_of(entry: Entry, previous: str) -> list[bytes]:
    """What tells equal sources apart: a cell's row, its column, and the row before."""
    row, before = (digest(each, size=_PART) for each in (entry.record.content, previous))
    return [row + digest(cell.column or "", size=_PART) + before for cell in entry.record.cells]


def ever_less_of(context: bytes) -> list[bytes]:
    return [context, context[: 2 * _PART], context[_PART:]]


def _names(memory: Memory, file: Path) -> tuple[str, str]:
    """The second holds when a project is moved with its memory."""
    real, folder = file.resolve(), memory.file.resolve().parent
    near = Path(os.path.relpath(real, folder)) if real.anchor == folder.anchor else real
    return ascii(real.as_posix())[1:-1], ascii(near.as_posix())[1:-1]


def versions_of(memory: Memory, file: Path, checksum: str) -> list[Written]:
    """The newest first. An unedited file is known under any name."""
    query = (
        "SELECT id, checksum, facts FROM outputs WHERE checksum NOT NULL AND {} ORDER BY id DESC"
    )
    rows = memory.run(query.format("(path = ? OR relative_path = ?)"), *_names(memory, file))
    rows = rows or memory.run(query.format("checksum = ?"), checksum)
    return [Written(number, own, json.loads(facts)) for number, own, facts in rows]


def is_recorded(memory: Memory, file: Path) -> bool:
    query = "SELECT id FROM outputs WHERE path = ? OR relative_path = ?"
    return bool(memory.run(query, *_names(memory, file)))


def rows_of(memory: Memory, version: Written) -> Iterator[Row]:
    query = "SELECT number, frame, identity, texts FROM rows WHERE output = ? ORDER BY number"
    for number, frame, identity, texts in memory.each(query, version.id):
        yield Row(number, frame, identity, tuple(json.loads(texts)))


def model_units(memory: Memory) -> Iterator[Unit]:
    """The models' translations in each output's newest version."""
    newest = "SELECT max(id) FROM outputs WHERE checksum NOT NULL GROUP BY path"
    query = (
        "SELECT target_language, source, translation FROM cells "
        f"WHERE output IN ({newest}) AND origin = ? GROUP BY key ORDER BY output, number"
    )
    for target, source, stored in memory.each(query, MODEL):
        translation = Translation.from_json(json.loads(stored))
        if translation.text.strip() != source.strip():
            yield Unit(translation.language, target, source, translation.text, True)


class Recorder:
    """For one output. Until `finish`, the version has no checksum, and counts for nothing."""

    def __init__(self, memory: Memory, document: Document) -> None:
        assert document.target is not None
        self._memory, self._target = memory, document.target
        self._names = _names(memory, self._target)
        self._cells: list[Sequence[object]] = []
        self._count = self._rows = 0
        self._previous = ""
        self._columns: dict[str, None] = {}
        with memory.transaction():
            memory.run("INSERT INTO outputs VALUES (NULL, ?, ?, NULL, NULL, NULL)", *self._names)
            self._id = memory.one("SELECT last_insert_rowid()")

    def add(self, entry: Entry, translations: Sequence[Translation]) -> None:
        cells, contexts = entry.record.cells, contexts_of(entry, self._previous)
        for at, (cell, translation) in enumerate(zip(cells, translations, strict=True)):
            target = str(entry.target_of(cell))
            places = Place(0, at, at + 1, len(cells)) if cell.places is None else cell.places
            where = {"text" if cell.places is None else "lines": places, "codes": cell.codes}
            self._cells.append((
                self._id, self._count, key_of(cell, target), contexts[at], self._rows,
                json.dumps({name: own for name, own in where.items() if own is not None}),
                target, cell.text, translation.origin, json.dumps(translation.as_json()),
            ))  # fmt: skip
            self._count += 1
            if cell.shared_column is not None:
                self._columns[cell.shared_column] = None
        self._rows, self._previous = self._rows + entry.record.rows, entry.record.content
        if len(self._cells) >= _AT_ONCE:
            self.save()

    def save(self) -> None:
        self._memory.put("cells", [(*each, None) for each in self._cells])
        self._cells = []

    def finish(self, draft: Path, facts: dict[str, Any], earlier: Written | None) -> None:
        """The `earlier` version stays, since the job may be stopped before it replaces the file."""
        memory, way = self._memory, dict(facts["reading"])
        way["columns"] = way["columns"] or list({with_wildcards(c): None for c in self._columns})
        self.save()
        reader = OutputReader(draft, self._target, way)
        facts = facts | {"output": way if self._save_rows(reader) else None, "rest": reader.rest}
        with memory.transaction():
            query = "UPDATE outputs SET checksum = ?, facts = ? WHERE id = ?"
            memory.run(query, checksum_of(draft), json.dumps(facts), self._id)
            query = "SELECT id FROM outputs WHERE (path = ? OR relative_path = ?) AND id != ?"
            ids = [number for [number] in memory.run(query, *self._names, self._id)]
            # A file that was written over without --update may stay too.
            spared = [earlier.id] if earlier else sorted(self._finished(ids))[-1:]
            for number in set(ids) - set(spared):
                memory.run("DELETE FROM outputs WHERE id = ?", number)
                memory.run("DELETE FROM rows WHERE output = ?", number)
                memory.run("DELETE FROM cells WHERE output = ?", number)

    def _finished(self, ids: list[int]) -> list[int]:
        query = "SELECT checksum FROM outputs WHERE id = ?"
        return [number for number in ids if self._memory.one(query, number)]

    def _save_rows(self, reader: OutputReader) -> bool:
        """Returns whether the output reads as the rows that were written."""
        rows, count = iter(reader), 0
        while True:
            try:
                some = list(islice(rows, _AT_ONCE))
            except ValueError:
                return False
            if not some:
                return count == self._rows
            count += len(some)
            values = [(self._id, *row[:3], json.dumps(row.texts)) for row in some]
            self._memory.run_for_all("INSERT INTO rows VALUES (?, ?, ?, ?, ?, NULL, NULL)", values)
