"""`--update` with a memory: learns people's edits, and keeps what has not changed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

from accel_pipelines.common.boundary import files_in
from accel_pipelines.common.wording import Option, worded
from accel_pipelines.errors import warn
from accel_pipelines.formats.base.records import ExistingTarget
from accel_pipelines.formats.entries import Document, Entry
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.memory.human_entries import HumanEntries
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.carrying import Anew, Carrier
from accel_pipelines.memory.update.edits import (
    DetectedEdits,
    Edit,
    EditScope,
    find_edits,
    keep_edits,
)
from accel_pipelines.memory.update.output_rows import OutputReader
from accel_pipelines.memory.update.output_version import (
    OutputVersion,
    StoredCell,
    cells_of,
    rows_of,
    versions_of,
)
from accel_pipelines.memory.update.previous_output import KeyedPreviousOutput, PreviousOutput
from accel_pipelines.migrations import predates_strings, recut_strings
from accel_pipelines.translate.checks.registry import EMPTY
from accel_pipelines.translate.tasks import TranslationTask
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import INPUT, MODEL, PERSON, Translation


class Update:
    def __init__(
        self,
        memory: TranslationMemory,
        documents: Mapping[Document, Sequence[str | None]],
        overwrite: bool,
    ) -> None:
        """It reads the outputs, and changes nothing. Each comes with its languages. With
        `overwrite`, only edits are kept."""
        self._memory, self._people, self._overwrite = memory, HumanEntries(memory), overwrite
        self._filter_since = cache(self._people.filter_since)
        self.detected: dict[Document, DetectedEdits] = {}
        self.versions: dict[Document, OutputVersion] = {}  # also of outputs that were deleted
        self.refusals: dict[Document, Exception] = {}
        self._previous: dict[Document, PreviousOutput | KeyedPreviousOutput] = {}
        for document, languages in documents.items():
            self._read(document, languages)
        self._left_behind = list(_left_behind(memory, [*documents]))

    def _read(self, document: Document, languages: Sequence[str | None]) -> None:
        memory, target = self._memory, document.target
        assert target
        if not target.exists():
            if versions := versions_of(memory, target, languages):
                self.versions[document] = versions[0]
        elif found := find_edits(memory, target, languages, document.source):
            self.detected[document], self.versions[document] = found, found.version
            is_drafted = any(edit.scope is EditScope.DRAFT for edit in found.edits)
            edited, recut = {edit.cell for edit in found.edits}, self._recut(found.version, target)
            is_peoples = is_drafted or any(c.origin == PERSON or c in edited for c in recut)
            if found.version.has_keys and (found.has_other_changes or is_peoples):
                found.version.facts["takes_over"] = not (found.problem and self._overwrite)
            if found.problem and not self._overwrite:
                self.refusals[document] = ValueError(
                    f"{target} stays as it is, with all its edits, since {found.problem}. Then run "
                    "the job again."
                )
        elif not (self._overwrite or FORMATS[document.format].has_keys):
            self.refusals[document] = FileExistsError(
                f"{memory.file} has no record of {target}, so people's edits cannot be told from "
                f"the rest, and it stays as it is. Pass the {Option.MEMORY} of the run that wrote "
                f"it. {how_to_rebuild()}"
            )

    def takes_over(self, document: Document) -> bool:
        """Whether an existing file with keys is people's own, and so is filled where it stands."""
        found = self.detected.get(document)
        if found and found.problem and self._overwrite:
            return False
        return found is None or document.is_in_place or bool(found.version.facts.get("takes_over"))

    def learn(self, sources_of: Callable[[Document], Mapping[str, str]]) -> int:
        """Returns the number of edits, which are now safe. `sources_of` gives them by key."""
        all_detected = [(found, set[Edit]()) for found in self._left_behind]
        for document, found in self.detected.items():
            is_shared = found.edits and found.version.has_keys and self.takes_over(document)
            sources = sources_of(document) if is_shared else {}
            outdated = {
                e for e in found.edits if sources.get(e.key, e.cell.source) != e.cell.source
            }
            all_detected.append((found, outdated))
        edited = [each for each in all_detected if each[0].edits or each[0].rows]
        if edited:
            with self._memory.transaction():
                for found, outdated in edited:
                    keep_edits(self._memory, found, outdated)
        for document, found in self.detected.items():
            assert document.target
            recut = (c for c in self._recut(found.version, document.target) if c.origin == PERSON)
            if cells := [c.edited_to(c.translation._replace(origin=INPUT)) for c in recut]:
                with self._memory.transaction():
                    self._memory.put("cells", cells)
                    found.version.save(self._memory)
        return sum(len(found.edits) for found, _ in edited)

    def _recut(self, version: OutputVersion, file: Path) -> list[StoredCell]:
        """Edits of these stay in their file as people's own, and it is filled where it stands."""
        if not predates_strings(version.facts):
            return []
        keys = dict[bytes, str]()  # The record has only their digests.
        with suppress(ValueError):
            rows = OutputReader(file, file, version.facts["output"])
            keys = {row.identity: row.record.identity for row in rows if row.record}
        by_row = {row.number: keys.get(row.identity, "") for row in rows_of(self._memory, version)}
        cells = list(cells_of(self._memory, version))
        sources = [(cell.first_row, cell.source) for cell in cells]
        return list(compress(cells, recut_strings(sources, lambda row: by_row.get(row, ""))))

    def describe(self, document: Document, existing: ExistingTarget) -> None:
        """Tells which of its translations are ours."""
        if isinstance(previous := self._previous_output(document), KeyedPreviousOutput):
            existing.replaceable = previous.keys_with(MODEL, PERSON)
            existing.by_model = previous.keys_with(MODEL)

    def is_done(self, document: Document, facts: Mapping[str, Any]) -> bool:
        """`facts` are those that this run would record."""
        found = self.detected.get(document)
        if found is None or not found.version.is_as_written(found.checksum):
            return False
        stored = found.version.facts
        if self._overwrite or found.is_older_copy or EMPTY in stored["tally"]["flags"]:
            return False
        if any(stored.get(name) != value for name, value in facts.items() if name != "revision"):
            return False
        if stored["revision"] == facts["revision"]:
            return True
        if facts["settings"].get("--near-matches"):
            return False
        may_be_corrected = self._filter_since(stored["revision"])
        return not any(may_be_corrected(c.source) for c in cells_of(self._memory, found.version))

    def warn_of_other_settings(self, settings: Mapping[str, Any]) -> None:
        earlier = [found.version.facts["deciding"] for found in self.detected.values()]
        names = {n for own in earlier for n in own.keys() & settings if own[n] != settings[n]}
        if names and not self._overwrite:
            warn(
                "The output was written with other settings: "
                f"{', '.join(map(worded, sorted(names)))}. Unchanged texts keep their "
                "translations. To translate them again, and keep only people's, pass "
                f"{Option.OVERWRITE} too."
            )

    def note(self, entry: Entry) -> None:
        if previous := self._previous_output(entry.document):
            previous.note(entry)

    def tasks(
        self, entry: Entry, translator: Translator, anew: Anew
    ) -> list[TranslationTask[Translation]]:
        document, units = entry.document, entry.record.units
        if (previous := self._previous_output(document)) is None:
            return list(map(anew, units))
        revision = self.versions[document].facts["revision"]
        carrier = Carrier(
            self._people, translator, revision, self._filter_since(revision),
            keeps_models=document in self.detected and not self._overwrite,
            takes_over=self._fills(document),
        )  # fmt: skip
        return [
            carrier.translation(unit, str(entry.target_of(unit)), earlier, anew)
            for unit, earlier in zip(units, previous.earlier(entry), strict=True)
        ]

    def _fills(self, document: Document) -> bool:
        found = self.detected.get(document)
        return found is not None and found.version.has_keys and self.takes_over(document)

    def _previous_output(self, document: Document) -> PreviousOutput | KeyedPreviousOutput | None:
        if document not in self._previous and (version := self.versions.get(document)):
            self._previous[document] = (
                KeyedPreviousOutput(self._memory, version, self._fills(document))
                if version.has_keys
                else PreviousOutput(self._memory, version)
            )
        return self._previous.get(document)


def _left_behind(
    memory: TranslationMemory, documents: Sequence[Document]
) -> Iterator[DetectedEdits]:
    """A folder's other outputs, whose sources may have been renamed. They stay as they are."""
    targets = {each.target for each in documents}
    for folder in filter(Path.is_dir, {own for each in documents if (own := each.output_folder)}):
        for file in files_in(folder):
            with suppress(OSError):
                is_ours = file not in targets and versions_of(memory, file, None)
                if is_ours and (found := find_edits(memory, file)):
                    yield found


def how_to_rebuild() -> str:
    return (
        "If that is lost, or people translated the input as it is now, run the job once with "
        f"{Option.REBUILD_MEMORY} in the place of {Option.UPDATE}."
    )
