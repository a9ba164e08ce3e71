"""An output's earlier version, as an update goes through the new input."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from accel_pipelines.jobs.formats.records import Cell
from accel_pipelines.jobs.inputs import Entry
from accel_pipelines.jobs.memory.database import Memory
from accel_pipelines.jobs.memory.matching import likeness, trigrams
from accel_pipelines.jobs.memory.people import normalized
from accel_pipelines.jobs.memory.written import Written, contexts_of, ever_less_of, key_of
from accel_pipelines.jobs.text.results import PERSON, Translation
from accel_pipelines.jobs.text.tags import names_in

_ALIKE = 0.6
_RAREST_TRIGRAMS, _MOST_CANDIDATES = 8, 50


class _OldCell(NamedTuple):
    number: int
    key: bytes
    context: bytes
    target: str
    source: str
    translation: Translation
    codes: dict[str, str]  # a digest of what each of its tags stood for


class Earlier(NamedTuple):
    """What the earlier version has for one cell of the input."""

    translation: Translation | None  # of the same source
    edit: Translation | None  # that a person made at this very place
    replaced: _OldCell | None  # by a person, if its source has since become this one


class Baseline:
    """Show it each entry with `note`, and then ask for each in turn."""

    def __init__(self, memory: Memory, version: Written) -> None:
        self._memory, self._output = memory, version.id
        self.revision: int = version.facts["revision"]
        query = (
            "SELECT number, key, features, target_language, source, translation, places FROM cells "
            "WHERE output = ?1 AND key IN "
            "(SELECT key FROM cells WHERE output = ?1 AND origin = ?2) ORDER BY number"
        )
        self._cells = [  # Those with a source for which a person has a translation here.
            _OldCell._make(
                [*row, Translation.from_json(json.loads(own)), json.loads(places).get("codes", {})]
            )
            for *row, own, places in memory.each(query, version.id, PERSON)
        ]
        self._missing = Counter(cell.key for cell in self._cells)
        self._edits = _by_context(self._cells)
        self._seen: Counter[bytes] = Counter()
        self._next, self._previous = 0, ""  # the cell that would follow, and the last row

    def note(self, entry: Entry) -> None:
        for cell in entry.record.cells if self._cells else ():
            if (key := key_of(cell, str(entry.target_of(cell)))) in self._missing:
                self._missing[key] -= 1

    def earlier(self, entry: Entry) -> list[Earlier]:
        found, contexts = [], None
        for at, cell in enumerate(entry.record.cells):
            key = key_of(cell, target := str(entry.target_of(cell)))
            translation, edit = self._translation(key), None
            if key in self._missing:
                contexts = contexts or contexts_of(entry, self._previous)
                edit = self._edit(key, contexts[at])
            if edit and not _fits(edit, cell):
                found.append(Earlier(None, None, edit))
            else:
                replaced = None if translation else self._replaced(cell.text, target)
                found.append(Earlier(translation, edit and edit.translation, replaced))
            self._next += 1
        self._previous = entry.record.content
        return found

    def _translation(self, key: bytes) -> Translation | None:
        query = (
            "SELECT number, translation FROM cells INDEXED BY cells_by_key "
            "WHERE output = ? AND key = ? AND number >= ? ORDER BY number LIMIT 1"
        )
        for first in self._next, 0:
            for number, stored in self._memory.run(query, self._output, key, first):
                translation = Translation.from_json(json.loads(stored))
                if translation.text.strip():  # An empty line says nothing of where we are.
                    self._next = number
                return translation
        return None

    def _edit(self, key: bytes, context: bytes) -> _OldCell | None:
        self._seen[key] += 1
        for each in *ever_less_of(context), None, self._seen[key]:
            if len(own := self._edits.get((key, each), {})) == 1:
                return next(iter(own.values()))
        return None

    @cached_property
    def _orphans(self) -> dict[int, _OldCell]:
        """People's cells whose source is no longer there, by number."""
        return {
            cell.number: cell
            for cell in self._cells
            if self._missing[cell.key] > 0 and cell.translation.origin == PERSON
        }

    @cached_property
    def _orphans_by_trigram(self) -> dict[str, list[_OldCell]]:
        index = defaultdict(list)
        for cell in self._orphans.values():
            for trigram in trigrams(cell.source):
                index[trigram].append(cell)
        return index

    def _replaced(self, text: str, target: str) -> _OldCell | None:
        """The orphan that is most like the text, or else the one that stood in its place."""
        if not self._orphans or not text.strip():
            return None
        own, index = trigrams(text), self._orphans_by_trigram
        lists = sorted((index[each] for each in sorted(own) if each in index), key=len)
        near = {c.number: c for each in lists[:_RAREST_TRIGRAMS] for c in each[:_MOST_CANDIDATES]}
        scored = [
            (likeness(own, trigrams(cell.source)), -abs(number - self._next), number)
            for number, cell in near.items()
            if cell.target == target
        ]
        score, _, number = max(scored, default=(0, 0, 0))
        found = self._orphans.get(number if score >= _ALIKE else self._next)
        return found if found and found.target == target else None


def _fits(edit: _OldCell, cell: Cell) -> bool:
    """A person may have replaced a link or some code, which has since changed in the source."""
    left_out = edit.codes.keys() - names_in(edit.translation.text)
    return all(edit.codes[name] == (cell.codes or {}).get(name) for name in left_out)


def _by_context(cells: list[_OldCell]) -> dict[Hashable, dict[str | None, _OldCell | None]]:
    """For a source and some of its context: the edits there, and None for an unedited cell."""
    index: dict[Hashable, dict[str | None, _OldCell | None]] = defaultdict(dict)
    seen: Counter[bytes] = Counter()
    for cell in cells:
        seen[cell.key] += 1
        edit = cell if cell.translation.edit else None
        for each in *ever_less_of(cell.context), None, seen[cell.key]:
            index[cell.key, each][edit and normalized(edit.translation.text)] = edit
    return index
