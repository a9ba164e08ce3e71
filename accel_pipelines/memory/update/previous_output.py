"""An output's earlier version, as an update goes through the new input.

Show it each entry with `note`, and then ask for each in turn.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from accel_pipelines.formats.entries import Entry
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.takeover.outline import numbered
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.output_rows import identity_of
from accel_pipelines.memory.update.output_version import (
    OutputVersion,
    StoredCell,
    cells_of,
    key_of,
    rows_of,
)
from accel_pipelines.memory.update.pairing import (
    ALIKE,
    NEIGHBOURS,
    Described,
    Features,
    features_in,
    has_another_key,
    likeness,
    pair_up,
    surroundings,
    trigrams,
    unpacked,
)
from accel_pipelines.translate.units import INPUT, PERSON, Unit

_Key = tuple[bytes, int]
_PLACE = re.compile(r"[/.\[]\d+\]?$")  # at the end of a context
_RAREST_TRIGRAMS, _MOST_CANDIDATES = 8, 50


class Earlier(NamedTuple):
    """What the earlier version has for one unit of the input."""

    own: StoredCell | None = None  # the very cell, wherever it stood
    equal: StoredCell | None = None  # that, or else one with its source
    replaced: StoredCell | None = None  # a person's, whose source has since become this one
    at_key: StoredCell | None = None  # what the output has under its key
    is_alone: bool = True  # No other key has its source.
    is_renamed: bool = False


class _Sighting(NamedTuple):
    number: int
    features: Features
    before: list[bytes]
    after: list[bytes]


class _Orphans:
    """People's cells whose source is no longer there."""

    def __init__(self, cells: Iterable[StoredCell]) -> None:
        self._cells = {cell.number: cell for cell in cells if cell.origin == PERSON}
        self._by_trigram = defaultdict(list)
        for cell in self._cells.values():
            for trigram in trigrams(cell.source):
                self._by_trigram[trigram].append(cell)

    def replaced_by(self, text: str, target: str, place: int | None) -> StoredCell | None:
        """The one that is most like the text, or else the one that stood in its place."""
        if not self._cells or not text.strip():
            return None
        own, index = trigrams(text), self._by_trigram
        lists = sorted((index[each] for each in sorted(own) if each in index), key=len)
        near = {c.number: c for each in lists[:_RAREST_TRIGRAMS] for c in each[:_MOST_CANDIDATES]}
        scored = [
            (likeness(own, trigrams(cell.source)), -abs(number - (place or 0)), number)
            for number, cell in near.items()
            if cell.target == target
        ]
        score, _, number = max(scored, default=(0, 0, 0))
        found = self._cells.get(number if score >= ALIKE else -1 if place is None else place)
        return found if found and found.target == target else None


class PreviousOutput:
    """It holds only the cells with a source for which a person has a translation here."""

    def __init__(self, memory: TranslationMemory, version: OutputVersion) -> None:
        self._memory, self._output = memory, version.id
        self._groups: dict[bytes, list[StoredCell]] = defaultdict(list)
        # All are read, since a query would pass over a cell whose origin or row is damaged.
        keys = {cell.key for cell in cells_of(memory, version) if cell.origin == PERSON}
        for cell in cells_of(memory, version) if keys else ():
            if cell.key in keys:
                self._groups[cell.key].append(cell)
        self._sightings: dict[bytes, list[_Sighting]] = defaultdict(list)
        self._last_keys: deque[bytes] = deque(maxlen=NEIGHBOURS)
        self._waiting: list[list[bytes]] = []  # for the keys that follow them
        self._noted = self._asked = 0
        self._next = 0  # the cell that would follow

    def note(self, entry: Entry) -> None:
        for unit in entry.record.units if self._groups else ():
            key = key_of(unit, str(entry.target_of(unit)))
            if has_words := bool(unit.text.strip()):
                for after in self._waiting:
                    after.append(key)
                self._waiting = [after for after in self._waiting if len(after) < NEIGHBOURS]
            if key in self._groups:
                features = features_in(entry.record)(unit)
                self._sightings[key].append(
                    _Sighting(self._noted, features, [*self._last_keys], [])
                )
                self._waiting.append(self._sightings[key][-1].after)
            if has_words:
                self._last_keys.appendleft(key)
            self._noted += 1

    def earlier(self, entry: Entry) -> list[Earlier]:
        found = []
        for unit in entry.record.units:
            target, own = str(entry.target_of(unit)), self._pairs.get(self._asked)
            if equal := own or self._equal(key_of(unit, target)):
                self._next = equal.number if unit.text.strip() else self._next
                found.append(Earlier(own, equal))
            else:
                replaced = self._orphans.replaced_by(unit.text, target, self._next)
                is_unlike = (
                    replaced and likeness(*map(trigrams, (unit.text, replaced.source))) < ALIKE
                )
                if replaced and is_unlike and has_another_key(entry.record, replaced.features):
                    replaced = None
                found.append(Earlier(replaced=replaced))
            self._next, self._asked = self._next + 1, self._asked + 1
        return found

    def _equal(self, key: bytes) -> StoredCell | None:
        condition = "output = ? AND key = ? AND number >= ? ORDER BY number LIMIT 1"
        for first in self._next, 0:
            for row in self._memory.select(
                "cells INDEXED BY cells_by_key", condition, self._output, key, first
            ):
                return StoredCell._make(row)
        return None

    @cached_property
    def _pairs(self) -> dict[int, StoredCell]:
        """By the new units' numbers."""
        pairs = {}
        for key, seen in self._sightings.items():
            if len(cells := self._groups[key]) == len(seen) == 1:
                pairs[seen[0].number] = cells[0]
                continue
            old = [Described(unpacked(cell.features), self._around(cell)) for cell in cells]
            new = [Described(each.features, surroundings(each.before, each.after)) for each in seen]
            pairs |= {seen[at].number: cells[was] for at, was in pair_up(old, new).items()}
        return pairs

    def _around(self, cell: StoredCell) -> Features:
        query = (
            "SELECT key FROM cells WHERE output = ? AND number {} ? AND trim(source) != '' "
            f"ORDER BY number {{}} LIMIT {NEIGHBOURS}"
        )
        before, after = (
            [key for [key] in self._memory.run(query.format(*side), self._output, cell.number)]
            for side in (("<", "DESC"), (">", "ASC"))
        )
        return surroundings(before, after)

    @cached_property
    def _orphans(self) -> _Orphans:
        paired = {cell.number for cell in self._pairs.values()}
        cells = (cell for group in self._groups.values() for cell in group)
        return _Orphans(cell for cell in cells if cell.number not in paired)


class KeyedPreviousOutput:
    """A translation stays with its key. It follows its source where keys are reused, as the places
    in a list are, and where the one key with that source was renamed."""

    def __init__(self, memory: TranslationMemory, version: OutputVersion, takes_over: bool) -> None:
        self._takes_over = takes_over or version.facts.get("takes_over")
        # In a file with both languages, a new context is a new meaning.
        self._has_names = not FORMATS[version.facts["reading"]["format"]].is_bilingual
        identities = {row.number: row.identity for row in rows_of(memory, version)}
        cells = [cell for cell in cells_of(memory, version) if cell.first_row in identities]
        keys = numbered(identities[cell.first_row] for cell in cells)
        self._old = dict(zip(keys, cells, strict=True))
        self._new: list[tuple[Unit, str]] = []
        self._asked = 0

    def keys_with(self, *origins: str) -> "_Keys":
        others = {key for (key, _), cell in self._old.items() if cell.origin not in origins}
        return _Keys({key for key, _ in self._old} - others)

    def note(self, entry: Entry) -> None:
        self._new += [(unit, str(entry.target_of(unit))) for unit in entry.record.units]

    def earlier(self, entry: Entry) -> list[Earlier]:
        first, self._asked = self._asked, self._asked + len(entry.record.units)
        return self._all[first : self._asked]

    def _is_same(self, old: StoredCell, unit: Unit, target: str) -> bool:
        if self._takes_over:  # What stands in the cell is then the output's, and not the input's.
            return (old.source, old.target) == (unit.text, target)
        return old.key == key_of(unit, target)

    def _origins(self, new: dict[_Key, tuple[Unit, str]]) -> dict[_Key, _Key]:
        """For each new key, the old one whose cell it has."""
        old, found = self._old, dict[_Key, _Key]()
        is_shifted = any(old[key].source != new[key][0].text for key in old.keys() & new.keys())
        groups: dict[str, tuple[list[_Key], list[_Key]]] = defaultdict(lambda: ([], []))
        for key, stored in old.items():
            groups[stored.source][0].append(key)
        for key, (unit, _) in new.items():
            groups[unit.text][1].append(key)
        for ones, others in groups.values():
            are_places = is_shifted and all(
                _PLACE.search(new[key][0].context or "") for key in others
            )
            is_renamed = self._has_names and len(ones) == 1
            if len(ones) == len(others) and (are_places or is_renamed):
                found |= dict(zip(others, ones, strict=True))
                continue
            found |= {key: key for key in {*ones} & {*others}}
            free = [key for key in ones if key not in found or found[key] != key]
            for key in (key for key in others if key not in found):
                if other := next((each for each in free if key in old or each in new), None):
                    found[key] = other
                    free.remove(other)
        return {key: was for key, was in found.items() if self._is_same(old[was], *new[key])}

    @cached_property
    def _all(self) -> list[Earlier]:
        keys = numbered(identity_of(unit.key) for unit, _ in self._new)
        new, found = dict(zip(keys, self._new, strict=True)), []
        origins, counts = self._origins(new), Counter(unit.text for unit, _ in self._new)
        left = {*self._old.values()} - {self._old[was] for was in origins.values()}
        orphans = _Orphans(sorted(left))
        for key, (unit, target) in new.items():
            at_key, is_alone = self._old.get(key), counts[unit.text] == 1
            at_key = at_key if at_key and at_key.target == target else None
            if key in origins:
                own, is_renamed = self._old[origins[key]], self._has_names and origins[key] != key
                found.append(Earlier(own, own, None, at_key, is_alone, is_renamed))
            elif at_key and at_key in left and at_key.origin in (PERSON, INPUT):
                found.append(Earlier(replaced=at_key, at_key=at_key))
            else:
                replaced = orphans.replaced_by(unit.text, target, None)
                found.append(Earlier(replaced=replaced, at_key=at_key))
        return found


class _Keys:
    def __init__(self, identities: set[bytes]) -> None:
        self._identities = identities

    def __contains__(self, key: object) -> bool:
        return identity_of(str(key)) in self._identities
