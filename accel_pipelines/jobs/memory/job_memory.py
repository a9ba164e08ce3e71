"""All that one run of a file job does with the memory. Without one, each step does nothing."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from accel_pipelines.jobs.cell_translator import CellTranslator
from accel_pipelines.jobs.formats.records import Cell, Reading
from accel_pipelines.jobs.inputs import Entry, reading_of
from accel_pipelines.jobs.memory.database import Memory, digest
from accel_pipelines.jobs.memory.exchange import add_units
from accel_pipelines.jobs.memory.model_outputs import LastingCache
from accel_pipelines.jobs.memory.people import People, Unit
from accel_pipelines.jobs.memory.reading_back import way_to_read
from accel_pipelines.jobs.memory.sheets import units_in
from accel_pipelines.jobs.memory.update import Update
from accel_pipelines.jobs.memory.written import Recorder
from accel_pipelines.jobs.options import Options
from accel_pipelines.jobs.paths import Document, Paths
from accel_pipelines.jobs.report import Tally
from accel_pipelines.jobs.routes import Routes
from accel_pipelines.jobs.sentence_cache import SentenceCache
from accel_pipelines.jobs.steps import Steps
from accel_pipelines.jobs.text.results import Translation
from accel_pipelines.jobs.work_directory import WorkDirectory
from accel_pipelines.loading.manifest import checksum_of


class JobMemory:
    def __init__(
        self, options: Options, paths: Paths, reading: Reading, settings: Mapping[str, Any]
    ) -> None:
        """It reads an update's outputs and review sheet, and refuses one that it cannot follow."""
        self._paths, self._reading, self._settings = paths, reading, settings
        self._recorders: dict[Document, Recorder] = {}
        self._facts: dict[Document, dict[str, Any]] = {}
        self._corrections: list[Unit] = []
        self._memory = self._update = self.people = None
        self.replaceable: dict[Path, str | None] = {}  # each with the checksum that it must keep
        self.done: dict[Document, Tally] = {}
        self.edits = self.revision = 0
        self.backups: list[Path] = []
        if options.memory is None:
            return
        if None in reading.targets:
            raise ValueError("A memory needs the target language. Name it with --to.")
        has_outputs = any(each.target and each.target.exists() for each in paths.documents)
        if (
            options.update
            and has_outputs
            and not (options.overwrite or Path(options.memory).exists())
        ):
            raise FileNotFoundError(
                f"The memory {options.memory} does not exist, so it has no record of the output. "
                "Nothing was changed."
            )
        self._memory = Memory(options.memory)
        self.people = People(self._memory)
        try:
            if options.update:
                self._update = Update(self._memory, paths.documents, options.overwrite)
                self._read_what_is_replaced(self._update)
        except BaseException:
            self.close()
            raise

    def _read_what_is_replaced(self, update: Update) -> None:
        for document in self._paths.documents:
            assert document.target and document.flags
            self.replaceable[document.flags] = None
            if found := update.findings.get(document):
                self.replaceable[document.target] = found.checksum
        if (sheet := self._paths.review) and sheet.exists():
            self.replaceable[sheet] = checksum_of(sheet)
            units = units_in(sheet, None, None, "utf-8", must_be_ours=True)
            self._corrections = [unit for unit in units if not unit.is_by_model]

    def close(self) -> None:
        if self._memory is not None:
            self._memory.close()

    def begin(self, documents: list[Document]) -> list[Document]:
        """Keeps people's edits. Returns the documents that are not done."""
        memory, people, update = self._memory, self.people, self._update
        if memory is None or people is None:
            return documents
        if update is not None:  # A correction that was imported before may be outdated by now.
            news = [unit for unit in self._corrections if not people.has_had(unit)]
            if news and (sheet := self._paths.review):
                self.edits = add_units(memory, news, sheet.stat().st_mtime)["added"]
            self.edits += update.learn()
        self.revision = people.revision
        for document in documents:
            source = document.source if self._paths.rereadable else None
            self._facts[document] = facts = {
                "source": source and checksum_of(source),
                "reading": way_to_read(document.format, reading_of(document, self._reading)),
                "settings": dict(self._settings),
                "revision": self.revision,
            }
            if update and not self._paths.review and update.is_done(document, facts):
                stored = update.findings[document].version.facts
                self._reading.links[document.name] = stored["links"]
                self.done[document] = Tally(**stored["tally"])
                self.done[document].name_flags(document)
        return [each for each in documents if each not in self.done]

    def description(self) -> dict[str, Any]:
        """What a job's stored records depend on."""
        return {"people's translations": self.revision} if self.revision else {}

    def note(self, entry: Entry) -> None:
        if self._update is not None:
            self._update.note(entry)

    def compare_models(self, routes: Routes) -> None:
        if self._update is not None:
            self._update.warn_of_other_settings(self._deciding(routes))

    def _deciding(self, routes: Routes) -> dict[str, Any]:
        """The settings that decide a translation."""
        own = {name: self._settings.get(name) for name in ("--glossary", "--no-split", "--from")}
        return own | routes.scopes()

    def cache(self, database: sqlite3.Connection, routes: Routes) -> SentenceCache:
        if self._memory is None:
            return SentenceCache(database)
        return LastingCache(database, self._memory, routes.scope_of)

    def steps(
        self, entry: Entry, translator: CellTranslator, anew: Callable[[Cell], Steps[Translation]]
    ) -> list[Steps[Translation]]:
        if self._update is None:
            return list(map(anew, entry.record.cells))
        return self._update.steps(entry, translator, anew)

    def record(self, entry: Entry, translations: Sequence[Translation]) -> None:
        if recorder := self._recorder(entry.document):
            recorder.add(entry, translations)

    def _recorder(self, document: Document) -> Recorder | None:
        if document not in self._recorders and self._memory and document.target:
            if self._recorders:
                next(reversed(self._recorders.values())).save()
            self._recorders[document] = Recorder(self._memory, document)
        return self._recorders.get(document)

    def note_asset(self, key: Path, file: Path) -> None:
        """`key` is its path within the folder."""
        if self._memory is not None:
            own = digest(key.as_posix(), checksum_of(file))
            self._memory.put("assets", [[own]])

    def may_replace_asset(self, key: Path, checksum: str) -> bool:
        """An update replaces the copies that jobs made."""
        query, own = "SELECT 1 FROM assets WHERE key = ?", digest(key.as_posix(), checksum)
        return bool(self._update and self._memory and self._memory.one(query, own))

    def finish(self, tallies: Mapping[Document, Tally], routes: Routes) -> None:
        findings = self._update.findings if self._update else {}
        for document, tally in tallies.items():
            if (recorder := self._recorder(document)) and tally.draft:
                links = self._reading.links.get(document.name, [])
                more = {"deciding": self._deciding(routes), "tally": tally.counts(), "links": links}
                earlier = findings[document].version if document in findings else None
                recorder.finish(tally.draft, self._facts[document] | more, earlier)
        self.backups = self._update.back_up(tallies) if self._update else []

    def up_to_date(self, place: WorkDirectory | None) -> list[str]:
        left = place.left_alone if place else set()
        documents = self._paths.documents
        return [str(each.target) for each in documents if each in self.done or each.target in left]
