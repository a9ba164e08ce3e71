"""Finds what people have edited in an output since a job wrote it, and keeps that in the memory."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from accel_pipelines.common.digests import checksum_of
from accel_pipelines.formats.base.records import END_OF_PLACE
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.subtitles.captions import joined
from accel_pipelines.languages.scripts import LETTER
from accel_pipelines.memory.human_entries import HumanEntries, TmUnit
from accel_pipelines.memory.resaving import (
    canonical,
    is_garbled,
    is_redated,
    is_reformatted,
    repaired,
)
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.displacement import Change, first_displaced
from accel_pipelines.memory.update.lineage import descent_of, is_earlier_pair
from accel_pipelines.memory.update.matching import Alignment
from accel_pipelines.memory.update.output_rows import OutputRow
from accel_pipelines.memory.update.output_version import (
    OutputVersion,
    StoredCell,
    row_of,
    save_rows,
    versions_of,
)
from accel_pipelines.memory.update.pairing import trigrams
from accel_pipelines.translate.protect.edited_tags import APPROVED, fixed_markup, with_source_tags
from accel_pipelines.translate.protect.tags import COUNT, names_in, without_tags
from accel_pipelines.translate.units import INPUT, PERSON, Translation

_SPREADSHEETS = ("csv", "tsv", "xlsx")


class EditScope(Enum):
    EVERYWHERE = auto()  # that the source stands in the same context
    HERE = auto()  # An approval, a change of spaces, or a text whose markup others would lose.
    DRAFT = auto()  # A person has it marked for review, which takes back an earlier edit.
    OTHER_SOURCE = auto()  # The row's source was changed with it, so it translates that one.


class Edit(NamedTuple):
    cell: StoredCell
    unit: TmUnit
    text: str  # as it stands in this output
    scope: EditScope
    key: str  # in a format that has them


@dataclass
class DetectedEdits:
    checksum: str  # of the file as it was read
    version: OutputVersion
    saved: float  # the time, which no edit is newer than
    edits: list[Edit] = field(default_factory=list)
    rows: list[OutputRow] = field(default_factory=list)  # with the texts that they have now
    has_other_changes: bool = False  # which a new version of the file will lack
    is_older_copy: bool = False
    is_earlier_pair: bool = False  # It and the input are as an earlier job left them.
    problem: str | None = None  # It leaves the edits that are sure.


def find_edits(
    memory: TranslationMemory,
    file: Path,
    targets: Sequence[str | None] | None = None,
    source: Path | None = None,
) -> DetectedEdits | None:
    """None if the memory has no record of the file. It changes nothing."""
    checksum, saved = checksum_of(file), file.stat().st_mtime
    if not (versions := versions_of(memory, file, targets, checksum)):
        return None
    if versions[0].is_as_written(checksum):
        return DetectedEdits(checksum, versions[0], saved)
    version, alignment, has_same_rest = descent_of(memory, file, versions)
    is_misfit = source and (alignment.problem or alignment.misfits) and not version.has_keys
    if source and is_misfit and is_earlier_pair(versions[0], checksum_of(source), checksum):
        return DetectedEdits(checksum, versions[0], saved, is_earlier_pair=True)
    detected = DetectedEdits(checksum, version, saved, problem=alignment.problem)
    detected.has_other_changes = alignment.is_rearranged or not has_same_rest
    detected.is_older_copy = version.id != versions[0].id
    _Comparison(memory, detected, alignment).take_edits()
    return detected


class _Comparison:
    def __init__(
        self, memory: TranslationMemory, detected: DetectedEdits, alignment: Alignment
    ) -> None:
        self._memory, self._detected = memory, detected
        self._format = FORMATS[detected.version.facts["reading"]["format"]]
        self._rows = {old.number: (old, self._as_meant(old, new)) for old, new in alignment.changed}
        self._cells = {cell: None for number in self._rows for cell in alignment.cells[number]}
        self._taken: dict[int, set[int]] = {number: set() for number in self._rows}

    def _as_meant(self, old: OutputRow, new: OutputRow) -> OutputRow:
        """Without the changes that no person made."""
        if len(old.texts) != len(new.texts):
            return new._replace(texts=tuple(map(repaired, new.texts)))
        detected, texts = self._detected, []
        is_sheet = detected.version.facts["reading"]["format"] in _SPREADSHEETS
        first = detected.is_older_copy and old.first_texts  # It may predate others' edits.
        for at, (before, after) in enumerate(zip(old.texts, new.texts, strict=True)):
            # A spreadsheet would have taken an equal source for a date too.
            is_spared = _shown_source(new, at) == before
            is_changed_by_sheet = is_sheet and (
                is_reformatted(before, after) or (is_redated(before, after) and not is_spared)
            )
            if is_changed_by_sheet or is_garbled(before, after) or after in (first or ())[at:][:1]:
                texts.append(before)
            else:
                texts.append(repaired(after) if repaired(before) == before else after)
        detected.has_other_changes |= tuple(texts) != new.texts
        return new._replace(texts=tuple(texts))

    def take_edits(self) -> None:
        detected = self._detected
        unsure = {number for number, pair in self._rows.items() if self._is_unsure(*pair)}
        for cell in self._cells:
            if cell.has_lines or cell.first_row not in unsure:
                detected.edits += self._edit_of(cell)
        for number, (old, new) in self._rows.items():
            taken = self._taken[number]
            left = [[t for at, t in enumerate(row.texts) if at not in taken] for row in (old, new)]
            markup = [fixed_markup("".join(row.texts)) for row in (old, new)]
            detected.has_other_changes |= left[0] != left[1] or markup[0] != markup[1]
            if left[0] == left[1] and old.texts != new.texts:
                detected.rows.append(
                    old._replace(texts=new.texts, first_texts=old.first_texts or old.texts)
                )

    def _is_unsure(self, old: OutputRow, new: OutputRow) -> bool:
        """Texts that only changed their places in a row are no edits of each other."""
        if len(old.texts) != len(new.texts) or len(old.texts) < 2:
            return False
        if sorted(old.texts) == sorted(new.texts):
            return True
        pairs = zip(old.texts, new.texts, strict=True)
        if moved := first_displaced([Change(*pair) for pair in pairs if pair[0] != pair[1]]):
            self._detected.problem = (
                f"the texts of {new.place} seem to have been both reordered and edited. Put them "
                "back in their order"
            )
        return bool(moved)

    def _edit_of(self, cell: StoredCell) -> Iterator[Edit]:
        detected, parts, earlier = self._detected, [], []
        for place in (places := cell.places):
            old, new = self._rows.get(place.row) or (
                [row_of(self._memory, detected.version, place.row)] * 2
            )
            if place.texts is not None and place.texts != len(old.texts):
                return  # It was not read back as it was written.
            if place.texts is not None and place.texts != len(new.texts):
                detected.problem = (
                    f"{new.place} has {len(new.texts)} texts, and had {place.texts}. Give it as "
                    "many again"
                )
                return
            parts.append(new.texts[place.start : place.stop])
            earlier.append(old.texts[place.start : place.stop])
        for place in places:
            self._taken.get(place.row, set()).update(range(place.start, place.stop or 100))
        lines = [line for part in parts for line in part]
        if parts == earlier or not "".join(lines).strip(APPROVED).strip():  # It is filled again.
            return
        if cell.has_lines:
            shown = "".join("\n".join(part) + END_OF_PLACE for part in parts)
            unit = TmUnit(cell.translation.language, cell.target, cell.source, joined(lines))
            yield Edit(cell, unit, shown, EditScope.EVERYWHERE, "")
        else:
            if detected.has_other_changes:
                new = _with_ordinal(cell, new)
            yield _edit(cell, earlier[0][0], new, places[0].start, self._format.is_bilingual)


def _with_ordinal(cell: StoredCell, row: OutputRow) -> OutputRow:
    """Markdown reads `1. Mai` as a list's item. The number is the text's if its source has it."""
    if not (row.record and (marker := row.record.list_marker)):
        return row
    source, text = (re.findall("[0-9]+", without_tags(x)) for x in (cell.source, row.texts[0]))
    is_lost = source.count(number := marker.rstrip(".) ")) > text.count(number)
    return row._replace(texts=(marker + row.texts[0],)) if is_lost else row


def _shown_source(row: OutputRow, at: int) -> str | None:
    unit = row.record.units[at] if row.record else None
    return unit.text if unit and unit.target else None


def _edit(cell: StoredCell, before: str, row: OutputRow, at: int, has_marks: bool) -> Edit:
    assert row.record
    after, own, source, codes = row.texts[at], row.record.units[at], cell.source, cell.codes
    translation, text = (after, after) if codes is None else with_source_tags(after, codes)
    scope, shown, plain = EditScope.EVERYWHERE, _shown_source(row, at), without_tags(source)
    lacks_tags = codes is not None and names_in(translation, [COUNT]) != names_in(source, [COUNT])
    is_marked = has_marks and not after.startswith(APPROVED)
    if shown is not None and not _is_same_source(source if codes is None else plain, shown):
        scope, source, translation = (
            EditScope.OTHER_SOURCE,
            repaired(shown),
            without_tags(translation),
        )
    elif is_marked and (before.startswith(APPROVED) or cell.origin == INPUT):
        scope = EditScope.DRAFT
    elif before.strip() == after.removeprefix(APPROVED).strip() or lacks_tags or not source.strip():
        scope = EditScope.HERE
    unit = TmUnit(cell.translation.language, cell.target, source, translation, context=own.context)
    return Edit(cell, unit, text, scope, own.key)


def _is_same_source(source: str, shown: str) -> bool:
    is_alike = trigrams(canonical(source)) == trigrams(canonical(shown))
    return is_alike or is_garbled(source, shown) or is_reformatted(source, shown)


def keep_edits(
    memory: TranslationMemory, detected: DetectedEdits, outdated: Container[Edit] = ()
) -> None:
    """The record of the output takes them too, so that they are not learnt twice.

    The `outdated` ones may be of a newer source than the record's, and only stay in their file.
    """
    people = HumanEntries(memory)
    for edit in detected.edits:
        cell, unit, old = edit.cell, edit.unit, edit.cell.translation
        if edit.scope is EditScope.OTHER_SOURCE:
            if LETTER.search(unit.source) and unit.source != unit.translation:
                people.add_edit(unit, detected.saved)
            continue
        entry, origin = -1 - people.revision, PERSON
        if edit.scope is EditScope.DRAFT or edit in outdated:
            origin = INPUT
        elif edit.scope is EditScope.EVERYWHERE:
            entry = people.add_edit(unit, detected.saved)
        undone = people.entry(old.edit) if edit.scope is EditScope.DRAFT else None
        if undone and not undone.is_imported and undone.context == unit.context:
            people.remove(undone)
        if old.origin == INPUT and detected.version.facts.get("takes_over"):
            origin = INPUT
        pasted = [flag for flag in old.flags if flag.details.get("old_edit") == edit.text.strip()]
        new = Translation(edit.text, pasted, language=old.language, origin=origin, edit=entry)
        memory.put("cells", [cell.edited_to(new)._replace(context=unit.context)])
    if detected.rows or detected.edits:
        save_rows(memory, detected.version.id, detected.rows)
        detected.version.facts["edited"] = True
        detected.version.save(memory)
