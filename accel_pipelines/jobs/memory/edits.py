"""Finds what people have edited in an output since a job wrote it, and keeps that in the memory."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from accel_pipelines.jobs.formats.captions import joined
from accel_pipelines.jobs.formats.records import END_OF_PLACE, Place
from accel_pipelines.jobs.memory.database import Memory
from accel_pipelines.jobs.memory.matching import (
    Changes,
    Mismatch,
    bag_of,
    distance,
    first_moved,
    match,
)
from accel_pipelines.jobs.memory.people import People, Unit
from accel_pipelines.jobs.memory.reading_back import OutputReader, Row
from accel_pipelines.jobs.memory.written import Written, rows_of, versions_of
from accel_pipelines.jobs.text.edited_tags import APPROVED, fixed_markup, with_source_tags
from accel_pipelines.jobs.text.results import PERSON, Translation
from accel_pipelines.jobs.text.tags import COUNT, names_in
from accel_pipelines.loading.manifest import checksum_of

_MOST_ROWS_OF_A_CELL = 100


class _Edit(NamedTuple):
    cell: int
    unit: Unit
    text: str  # as it stands in this output
    is_local: bool  # It belongs to its own place alone.


@dataclass
class Findings:
    checksum: str  # of the file as it was read
    version: Written
    saved: float  # the time, which no edit is newer than
    edits: list[_Edit] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # with the texts that they have now
    has_other_changes: bool = False  # which a new version of the file will lack


def find_edits(memory: Memory, file: Path) -> Findings | None:
    """None if the memory has no record of the file. It changes nothing."""
    checksum, saved = checksum_of(file), file.stat().st_mtime
    if not (versions := versions_of(memory, file, checksum)):
        return None
    if same := [each for each in versions if each.checksum == checksum]:
        return Findings(checksum, same[0], saved)
    try:
        version = _nearest(memory, file, versions)
        reader = OutputReader(file, file, version.facts["output"])
        changes = match(rows_of(memory, version), reader)
        findings = Findings(checksum, version, saved)
        _take_edits(memory, changes, findings)
    except (Mismatch, ValueError) as error:
        raise ValueError(
            f"{file} can no longer be matched with what was written there: "
            f"{str(error).rstrip('.')}. Nothing was changed. Undo that, or move the file away to "
            "start again without its edits."
        ) from None
    findings.has_other_changes |= changes.has_others or reader.rest != version.facts["rest"]
    return findings


def _nearest(memory: Memory, file: Path, versions: Sequence[Written]) -> Written:
    """An update may have been stopped, or a person may have saved an older copy over its output."""
    if versions[0].facts["output"] is None:
        raise Mismatch("it did not read back as the rows that the job wrote")
    readable = [each for each in versions if each.facts["output"]]

    @cache
    def found(way: str) -> Counter[int]:
        return bag_of(OutputReader(file, file, json.loads(way)))

    def distance_to(version: Written) -> float:
        try:
            written = bag_of(rows_of(memory, version))
            return distance(written, found(json.dumps(version.facts["output"])))
        except ValueError:
            return float("inf")

    return min(readable, key=distance_to) if len(readable) > 1 else readable[0]


def _take_edits(memory: Memory, changes: Changes, findings: Findings) -> None:
    taken: dict[int, set[int]] = {number: set() for number in changes.rows}
    is_reordered = cache(lambda number: _is_reordered(*changes.rows[number]))
    for number, places, where in _cells_in(memory, findings.version, changes):
        if "text" in where and is_reordered(places[0].row):
            continue
        parts, is_edited = [], False
        for place in places:
            old, new = (
                changes.rows.get(place.row) or [_row(memory, findings.version, place.row)] * 2
            )
            if place.texts is not None and place.texts != len(old.texts):
                break  # It was not read back as it was written.
            if place.texts is not None and place.texts != len(new.texts):
                raise Mismatch(f"{new.place} has {len(new.texts)} texts, and had {place.texts}")
            own = slice(place.start, place.stop)
            parts.append(new.texts[own])
            is_edited |= new.texts[own] != old.texts[own]
        else:
            for place in places:
                taken.get(place.row, set()).update(range(place.start, place.stop or 100))
            lines = [line for part in parts for line in part]
            is_emptied = not "".join(lines).strip(APPROVED).strip()  # It is filled again.
            if is_edited and not is_emptied:
                shown = "".join("\n".join(part) + END_OF_PLACE for part in parts)
                texts = (joined(lines), shown) if "lines" in where else (lines[0], lines[0])
                if "codes" in where:
                    texts = with_source_tags(lines[0], where["codes"])
                edit = _edit(memory, findings.version, number, *texts, has_tags="codes" in where)
                findings.edits.append(edit)
    for number, (old, new) in changes.rows.items():
        left = [
            [t for at, t in enumerate(row.texts) if at not in taken[number]] for row in (old, new)
        ]
        if fixed_markup("".join(old.texts)) != fixed_markup("".join(new.texts)):
            findings.has_other_changes = True
        if left[0] != left[1]:
            findings.has_other_changes = True
        else:
            findings.rows.append(old._replace(texts=new.texts))


def _is_reordered(old: Row, new: Row) -> bool:
    """Texts that only changed their places in a row are no edits of each other."""
    if len(old.texts) != len(new.texts):
        return False
    if sorted(old.texts) == sorted(new.texts):
        return True
    changed = [(a, b) for a, b in zip(old.texts, new.texts, strict=True) if a != b]
    if first_moved(changed) is not None:
        raise Mismatch(f"the texts of {new.place} seem to have been both reordered and edited")
    return False


def _cells_in(
    memory: Memory, version: Written, changes: Changes
) -> Iterator[tuple[int, list[Place], dict[str, Any]]]:
    """Those with a place in a changed row, each also with all that is stored of its places."""
    near = {row - step for row in changes.rows for step in range(_MOST_ROWS_OF_A_CELL)}
    query = "SELECT number, first_row, places FROM cells WHERE output = ? ORDER BY number"
    for number, first, stored in memory.each(query, version.id) if near else ():
        if first in near:
            where = json.loads(stored)
            own = where["lines"] if "lines" in where else [where["text"]]
            places = [Place(first + row, *rest) for row, *rest in own]
            if any(place.row in changes.rows for place in places):
                yield number, places, where


def _row(memory: Memory, version: Written, number: int) -> Row:
    query = "SELECT texts FROM rows WHERE output = ? AND number = ?"
    return Row(number, b"", b"", tuple(json.loads(memory.one(query, version.id, number))))


def _edit(
    memory: Memory, version: Written, cell: int, translation: str, shown: str, has_tags: bool
) -> _Edit:
    query = "SELECT target_language, source, translation FROM cells WHERE output = ? AND number = ?"
    [(target, source, stored)] = memory.run(query, version.id, cell)
    language = Translation.from_json(json.loads(stored)).language
    # Elsewhere the same tag stands for other markup, which would be lost.
    lacks_tags = has_tags and names_in(translation, [COUNT]) != names_in(source, [COUNT])
    is_local = lacks_tags or not source.strip()
    return _Edit(cell, Unit(language, target, source, translation), shown, is_local)


def keep_edits(memory: Memory, findings: Findings) -> None:
    """The record of the output takes them too, so that they are not learnt twice."""
    people, output = People(memory), findings.version.id
    for cell, unit, text, is_local in findings.edits:
        entry = (people.revision or -1) if is_local else people.add_edit(unit, findings.saved)
        edit = Translation(text, language=unit.source_language, origin=PERSON, edit=entry)
        query = "UPDATE cells SET origin = ?, translation = ? WHERE output = ? AND number = ?"
        memory.run(query, PERSON, json.dumps(edit.as_json()), output, cell)
    rows = [(json.dumps(row.texts), output, row.number) for row in findings.rows]
    memory.run_for_all("UPDATE rows SET texts = ? WHERE output = ? AND number = ?", rows)
