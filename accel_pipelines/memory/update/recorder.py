"""Records a new version of an output, as a job writes it.

The draft is read back as rows of translations, so that a format's escapes and quirks cancel out. A
version whose draft still exists was never published, and is dropped.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

from accel_pipelines.common.digests import checksum_of
from accel_pipelines.formats.datasets.key_paths import with_wildcards
from accel_pipelines.formats.entries import Document, Entry
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.takeover.outline import numbered
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.lineage import pairs_with
from accel_pipelines.memory.update.output_rows import OutputReader, OutputRow, identity_of
from accel_pipelines.memory.update.output_version import (
    OutputVersion,
    StoredCell,
    forget,
    key_of,
    names_of,
    save_rows,
    versions_of,
)
from accel_pipelines.memory.update.pairing import features_in, packed
from accel_pipelines.translate.units import Location, Translation

_AT_ONCE = 5000  # rows in one transaction, for which other jobs wait


class Recorder:
    def __init__(self, memory: TranslationMemory, document: Document) -> None:
        assert document.target is not None
        self._memory, self._target = memory, document.target
        self._names = names_of(memory, self._target)
        self._cells: list[StoredCell] = []
        self._count = self._rows = 0
        self._columns: dict[str, None] = {}
        self._keys: list[bytes] | None = [] if FORMATS[document.format].has_keys else None
        with memory.transaction():
            memory.run("INSERT INTO outputs (path, relative_path) VALUES (?, ?)", *self._names)
            self._id = memory.one("SELECT last_insert_rowid()")

    def add(self, entry: Entry, translations: Sequence[Translation]) -> None:
        units, features_of = entry.record.units, features_in(entry.record)
        for at, (unit, translation) in enumerate(zip(units, translations, strict=True)):
            target = str(entry.target_of(unit))
            places = Location(0, at, at + 1, len(units)) if unit.places is None else unit.places
            where = {"text" if unit.places is None else "lines": places, "codes": unit.codes}
            self._cells.append(StoredCell(
                self._id, self._count, key_of(unit, target), packed(features_of(unit)), self._rows,
                json.dumps({name: own for name, own in where.items() if own is not None}), target,
                str(unit.text), translation.origin, json.dumps(translation.as_json()), unit.context,
            ))  # fmt: skip
            self._count += 1
            if unit.shared_column is not None:
                self._columns[unit.shared_column] = None
            if self._keys is not None:
                self._keys.append(identity_of(unit.key))
        self._rows += entry.record.rows
        if len(self._cells) >= _AT_ONCE:
            self.save()

    def save(self) -> None:
        self._memory.put("cells", self._cells)
        self._cells = []

    def finish(self, draft: Path, facts: dict[str, Any], earlier: OutputVersion | None) -> None:
        """The `earlier` version stays, since the job may be stopped before it replaces the file."""
        memory, way = self._memory, dict(facts["reading"])
        way["columns"] = way["columns"] or list({with_wildcards(c): None for c in self._columns})
        way["encoding"] = facts.pop("encoding")
        self.save()
        reader = OutputReader(draft, self._target, way)
        is_readable = self._save_rows(reader if self._keys is None else self._by_key(reader))
        facts = facts | {"output": way if is_readable else None, "rest": reader.rest}
        checksum = checksum_of(draft)
        facts |= {"draft": draft.name, "pairs": pairs_with(earlier, facts["source"], checksum)}
        version = OutputVersion(self._id, *self._names, checksum, facts)
        with memory.transaction():
            # A file that was written over without --update may stay too.
            spared = [earlier] if earlier else versions_of(memory, self._target, way["targets"])[:1]
            spared += [
                x for x in versions_of(memory, self._target, None) if not x.is_for(way["targets"])
            ]
            version.save(memory)
            query = "SELECT id FROM outputs WHERE path = ? OR relative_path = ?"
            ids = {number for [number] in memory.run(query, *self._names)}
            forget(memory, ids - {each.id for each in (version, *spared)})

    def _by_key(self, rows: Iterable[OutputRow]) -> Iterator[OutputRow]:
        """A target that was filled has an order of its own, so each row takes its cell's number."""
        numbers = {key: at for at, key in enumerate(numbered(self._keys or ()))}
        rows, others = list(rows), count(self._rows)
        for key, row in zip(numbered(row.identity for row in rows), rows, strict=True):
            yield row._replace(number=numbers[key] if key in numbers else next(others))

    def _save_rows(self, all_rows: Iterable[OutputRow]) -> bool:
        """Returns whether the output reads as the rows that were written."""
        rows, saved = iter(all_rows), 0
        while True:
            try:
                some = [row._replace(record=None) for row in islice(rows, _AT_ONCE)]
            except ValueError:
                return False
            if not some:
                return saved == self._rows or self._keys is not None
            saved += len(some)
            save_rows(self._memory, self._id, some)
