"""`--update`: learns people's edits, keeps what has not changed, and translates the rest."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

from accel_pipelines.errors import warn
from accel_pipelines.jobs.cell_translator import UNSUPPORTED, CellTranslator
from accel_pipelines.jobs.formats.records import Cell
from accel_pipelines.jobs.inputs import Entry
from accel_pipelines.jobs.memory.baseline import Baseline, Earlier
from accel_pipelines.jobs.memory.database import Memory
from accel_pipelines.jobs.memory.edits import Findings, find_edits, keep_edits
from accel_pipelines.jobs.memory.people import People, normalized
from accel_pipelines.jobs.memory.written import is_recorded
from accel_pipelines.jobs.paths import Document, files_in
from accel_pipelines.jobs.publishing import free_name_beside, sync
from accel_pipelines.jobs.steps import Steps
from accel_pipelines.jobs.text.results import MODEL, PERSON, Flag, Translation

_SOURCE_CHANGED = "source_changed"


class Update:
    def __init__(self, memory: Memory, documents: Sequence[Document], overwrite: bool) -> None:
        """It reads the outputs, and changes nothing. With `overwrite`, only edits are kept."""
        self._memory, self._people, self._overwrite = memory, People(memory), overwrite
        self._filter_since = cache(self._people.filter_since)
        self.findings: dict[Document, Findings] = {}
        self._baselines: dict[Document, Baseline] = {}
        for document in documents:
            if document.target is None or not document.target.exists():
                continue
            if found := find_edits(memory, document.target):
                self.findings[document] = found
            elif not (overwrite or document.is_optional):
                raise FileExistsError(
                    f"{memory.file} has no record of {document.target}, so people's edits cannot "
                    "be told from the rest. Nothing was changed. Pass the --memory of the run that "
                    "wrote it, or --overwrite to replace it."
                )
        self._left_behind = list(_left_behind(memory, documents))

    def learn(self) -> int:
        """Returns the number of edits, which are now safe."""
        findings = [*self._left_behind, *self.findings.values()]
        with self._memory.transaction():
            for found in findings:
                keep_edits(self._memory, found)
        return sum(len(found.edits) for found in findings)

    def is_done(self, document: Document, facts: Mapping[str, Any]) -> bool:
        """`facts` are those that this run would record."""
        found = self.findings.get(document)
        if found is None or found.checksum != found.version.checksum or self._overwrite:
            return False
        stored = found.version.facts
        if any(stored[name] != value for name, value in facts.items() if name != "revision"):
            return False
        if stored["revision"] == facts["revision"]:
            return True
        sources = self._memory.each("SELECT source FROM cells WHERE output = ?", found.version.id)
        with closing(sources):
            may_be_corrected = self._filter_since(stored["revision"])
            return not any(may_be_corrected(source) for [source] in sources)

    def warn_of_other_settings(self, settings: Mapping[str, Any]) -> None:
        earlier = [found.version.facts["deciding"] for found in self.findings.values()]
        names = {n for own in earlier for n in own.keys() & settings if own[n] != settings[n]}
        if names and not self._overwrite:
            warn(
                f"The output was written with other settings: {', '.join(sorted(names))}. "
                "Unchanged texts keep their translations. To translate them again, and keep only "
                "people's, pass --overwrite too."
            )

    def note(self, entry: Entry) -> None:
        if baseline := self._baseline(entry.document):
            baseline.note(entry)

    def steps(
        self, entry: Entry, translator: CellTranslator, anew: Callable[[Cell], Steps[Translation]]
    ) -> list[Steps[Translation]]:
        if (baseline := self._baseline(entry.document)) is None:
            return list(map(anew, entry.record.cells))
        return [
            self._translation(cell, str(entry.target_of(cell)), earlier, baseline, translator, anew)
            for cell, earlier in zip(entry.record.cells, baseline.earlier(entry), strict=True)
        ]

    def back_up(self, replaced: Collection[Document]) -> list[Path]:
        """The outputs that people changed in ways that an update cannot keep."""
        copies = []
        for document, found in self.findings.items():
            if found.has_other_changes and document.target and document in replaced:
                copies.append(copy := free_name_beside(document.target))
                sync(shutil.copyfile(document.target, copy))
                warn(
                    f"{document.target} was changed beyond its translations, and all else comes "
                    f"from the input again. The file as it was is now {copy}."
                )
        return copies

    def _baseline(self, document: Document) -> Baseline | None:
        if document not in self._baselines and document in self.findings:
            self._baselines[document] = Baseline(self._memory, self.findings[document].version)
        return self._baselines.get(document)

    def _translation(
        self,
        cell: Cell,
        target: str,
        earlier: Earlier,
        baseline: Baseline,
        translator: CellTranslator,
        anew: Callable[[Cell], Steps[Translation]],
    ) -> Steps[Translation]:
        kept, edit, replaced = earlier
        if edit is not None:  # Only an import overrules it, and not an edit made elsewhere.
            entry = self._people.imported_since(cell.text, edit.language, target, [None], edit.edit)
            newer = entry and entry.translation_for(cell.text)
            return Translation(newer, language=edit.language, origin=PERSON) if newer else edit

        flags = [flag for flag in kept.flags if flag.reason == _SOURCE_CHANGED] if kept else []
        if kept and (self._overwrite or not self._holds(kept, cell, target, baseline, translator)):
            kept = None
        if kept and (kept.doubt or not translator.assesses):
            return kept
        new = yield from anew(cell)
        if kept:  # It lacked only the scores.
            return kept._replace(doubt=new.doubt) if new.text == kept.text else kept
        if replaced and normalized(replaced.translation.text) != normalized(new.text):
            old = {"old_source": replaced.source, "old_edit": replaced.translation.text.strip()}
            flags = [Flag(_SOURCE_CHANGED, cell.text, new.text, old)]
        return new if new.origin == PERSON else new._replace(flags=[*new.flags, *flags])

    def _holds(
        self,
        kept: Translation,
        cell: Cell,
        target: str,
        baseline: Baseline,
        translator: CellTranslator,
    ) -> bool:
        if kept.origin != MODEL or any(flag.reason == UNSUPPORTED for flag in kept.flags):
            return False
        if not self._filter_since(baseline.revision)(cell.text):
            return True
        return not translator.is_corrected(cell, kept.language, target, baseline.revision)


def _left_behind(memory: Memory, documents: Sequence[Document]) -> Iterator[Findings]:
    """A folder's other outputs, whose sources may have been renamed. They stay as they are."""
    targets = {each.target for each in documents}
    for folder in filter(Path.is_dir, {own for each in documents if (own := each.output_folder)}):
        for file in files_in(folder):
            with suppress(OSError, ValueError):
                is_ours = file not in targets and is_recorded(memory, file)
                if is_ours and (found := find_edits(memory, file)):
                    yield found
