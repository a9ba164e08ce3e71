"""The memory's record of what a job wrote into an output: its versions, rows and cells."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from accel_pipelines.common.digests import digest
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.memory.human_entries import TmUnit
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.output_rows import OutputRow
from accel_pipelines.translate.protect.tags import COUNT, names_in
from accel_pipelines.translate.units import MODEL, PERSON, Location, Translation, Unit

_MOST_ROWS_OF_A_CELL = 100


class OutputVersion(NamedTuple):
    """One version of an output. Until it is finished it has no checksum, and counts for nothing."""

    id: int
    path: str
    relative_path: str
    checksum: str | None
    facts: dict[str, Any]

    @property
    def has_keys(self) -> bool:
        return FORMATS[self.facts["reading"]["format"]].has_keys

    def is_for(self, targets: Sequence[str | None] | None) -> bool:
        """A file that holds many languages has versions for each."""
        way = self.facts["reading"]
        has_many = FORMATS[way["format"]].has_many_languages
        return not has_many or targets is None or way["targets"] == [*targets]

    def is_as_written(self, checksum: str) -> bool:
        """Once it has taken edits, a file with the old bytes has undone them."""
        return checksum == self.checksum and not self.facts.get("edited")

    def save(self, memory: TranslationMemory) -> None:
        memory.put("outputs", [(*self[:4], json.dumps(self.facts))])


class StoredCell(NamedTuple):
    """A row of `cells`."""

    output: int
    number: int
    key: bytes
    features: bytes
    first_row: int
    where: str
    target: str
    source: str
    origin: str
    stored: str
    context: str | None

    @property
    def translation(self) -> Translation:
        return Translation.from_json(json.loads(self.stored))

    @property
    def codes(self) -> dict[str, str] | None:
        """A digest of what each of its tags stood for."""
        return json.loads(self.where).get("codes")

    @property
    def has_lines(self) -> bool:
        """Whether its translation is spread over the lines of cues."""
        return self.where.startswith('{"lines"')

    @property
    def places(self) -> list[Location]:
        where = json.loads(self.where)
        own = where["lines"] if "lines" in where else [where["text"]]
        return [Location(self.first_row + row, *rest) for row, *rest in own]

    @property
    def is_edited(self) -> bool:
        """Since its version was written."""
        return "edited" in json.loads(self.where)

    def edited_to(self, new: Translation) -> "StoredCell":
        where = json.dumps(json.loads(self.where) | {"edited": True})
        return self._replace(where=where, origin=new.origin, stored=json.dumps(new.as_json()))


def key_of(unit: Unit, target: str) -> bytes:
    return digest(target, unit.text, unit.existing or "")


def names_of(memory: TranslationMemory, file: Path) -> tuple[str, str]:
    """The second holds when a project is moved with its memory."""
    real, folder = file.resolve(), memory.file.resolve().parent
    near = Path(os.path.relpath(real, folder)) if real.anchor == folder.anchor else real
    return ascii(real.as_posix())[1:-1], ascii(near.as_posix())[1:-1]


def _versions(memory: TranslationMemory, condition: str, *values: object) -> list[OutputVersion]:
    rows = memory.select("outputs", f"checksum NOT NULL AND {condition} ORDER BY id DESC", *values)
    return [OutputVersion._make([*row[:4], json.loads(row[4])]) for row in rows]


def versions_of(
    memory: TranslationMemory,
    file: Path,
    targets: Sequence[str | None] | None,
    checksum: str | None = None,
) -> list[OutputVersion]:
    """The newest first. An unedited file is known by its checksum under any name."""
    own = _versions(memory, "(path = ? OR relative_path = ?)", *names_of(memory, file))
    if own or checksum is None:
        return [each for each in own if each.is_for(targets)]
    copies = _versions(memory, "checksum = ?", checksum)
    return [each for each in copies if each.is_as_written(checksum) and each.is_for(targets)][:1]


def forget(memory: TranslationMemory, numbers: Iterable[int]) -> None:
    """Versions, by their ids."""
    for number in numbers:
        with memory.transaction():
            memory.run("DELETE FROM outputs WHERE id = ?", number)
            memory.run("DELETE FROM rows WHERE output = ?", number)
            memory.run("DELETE FROM cells WHERE output = ?", number)


def forget_unpublished(memory: TranslationMemory, drafts: Collection[str]) -> None:
    """A draft loses its name in the very step that publishes it, so these never were."""
    if drafts:
        versions = _versions(memory, "true")
        forget(memory, (each.id for each in versions if each.facts.get("draft") in drafts))


def rows_of(memory: TranslationMemory, version: OutputVersion) -> Iterator[OutputRow]:
    return map(_row, memory.scan("rows", "number", "output = ?", version.id))


def row_of(memory: TranslationMemory, version: OutputVersion, number: int) -> OutputRow:
    return _row(*memory.select("rows", "output = ? AND number = ?", version.id, number))


def _row(stored: tuple[Any, ...]) -> OutputRow:
    _, number, frame, identity, texts, first = stored
    return OutputRow(
        number, frame, identity, tuple(json.loads(texts)), first and tuple(json.loads(first))
    )


def save_rows(memory: TranslationMemory, version: int, rows: Iterable[OutputRow]) -> None:
    def stored(row: OutputRow) -> tuple[object, ...]:
        first = None if row.first_texts is None else json.dumps(row.first_texts)
        return version, *row[:3], json.dumps(row.texts), first

    memory.put("rows", map(stored, rows))


def cells_of(memory: TranslationMemory, version: OutputVersion) -> Iterator[StoredCell]:
    return map(StoredCell._make, memory.scan("cells", "number", "output = ?", version.id))


def cells_in(
    memory: TranslationMemory, version: OutputVersion, rows: Collection[int]
) -> dict[int, list[StoredCell]]:
    """For each of those rows, the cells with a place in it."""
    found: dict[int, list[StoredCell]] = {row: [] for row in rows}
    is_spread = version.facts["reading"]["format"] in ("ass", "srt", "vtt")
    near = {row - step for row in rows for step in range(_MOST_ROWS_OF_A_CELL if is_spread else 1)}
    condition = "output = ? AND first_row IN (SELECT value FROM json_each(?)) ORDER BY number"
    for stored in memory.select("cells", condition, version.id, str([*near])) if rows else ():
        for place in (cell := StoredCell._make(stored)).places:
            found.get(place.row, []).append(cell)
    return found


def model_units(memory: TranslationMemory) -> Iterator[TmUnit]:
    """The models' translations in each output's newest version. Those that a person approved
    there are people's."""
    seen = set()
    newest = {
        (x.path, *x.facts["reading"]["targets"]): x for x in reversed(_versions(memory, "true"))
    }
    for version in sorted(newest.values()):
        for cell in cells_of(memory, version):
            text, _, _, language, origin, edit, *_ = cell.translation
            is_whole = names_in(text, [COUNT]) == names_in(cell.source, [COUNT])
            is_approval = origin == PERSON and edit < 0 and cell.context is not None and is_whole
            is_models = origin == MODEL and text.strip() != cell.source.strip()
            if (is_approval or is_models) and (own := (cell.key, cell.context, origin)) not in seen:
                seen.add(own)
                yield TmUnit(language, cell.target, cell.source, text, not is_approval, "", own[1])
