"""All that one run of a file job does with the memory, and with the outputs that it updates."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from accel_pipelines.common.digests import checksum_of, digest
from accel_pipelines.common.publishing import free_name_beside, sync
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.formats.base.records import KEEP, ExistingTarget, ReadOptions
from accel_pipelines.formats.entries import Document, Entry, options_for
from accel_pipelines.formats.registry import FORMATS, open_file
from accel_pipelines.jobs.inputs import Inputs
from accel_pipelines.jobs.planning.options import JobOptions
from accel_pipelines.jobs.planning.paths import Paths
from accel_pipelines.jobs.record_texts import Carry
from accel_pipelines.jobs.report import Tally
from accel_pipelines.jobs.work_directory import WorkDirectory
from accel_pipelines.memory.exchange.sheets import units_in
from accel_pipelines.memory.human_entries import HumanEntries, TmUnit
from accel_pipelines.memory.lookup import MemoryLookup
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.edits import DetectedEdits
from accel_pipelines.memory.update.output_rows import way_to_read
from accel_pipelines.memory.update.output_version import OutputVersion, forget_unpublished
from accel_pipelines.memory.update.rebuilding import refusals_to_rebuild, take_as_edited
from accel_pipelines.memory.update.recorder import Recorder
from accel_pipelines.memory.update.update import Update, how_to_rebuild
from accel_pipelines.migrations import READERS
from accel_pipelines.translate.routing import Router
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import Translation


class JobMemory:
    """Without a memory, it only finds the files with keys that an update fills."""

    def __init__(
        self,
        options: JobOptions,
        paths: Paths,
        read_options: ReadOptions,
        settings: Mapping[str, Any],
        place: WorkDirectory | None,
        copy_in: Path | None,
    ) -> None:
        """It reads an update's outputs and review sheet, and changes none of them. With a folder
        to `copy_in`, it never changes the memory either."""
        self._options, self._paths, self._read_options = options, paths, read_options
        self._settings, self._place = settings, place
        self._recorders: dict[Document, Recorder] = {}
        self._facts: dict[Document, dict[str, Any]] = {}
        self._corrections: list[TmUnit] = []
        self._memory: TranslationMemory | None = None
        self.update: Update | None = None
        self.lookup: MemoryLookup | None = None  # once people's edits are learnt
        self.replaceable: dict[Path, str | None] = {}  # each with the checksum that it must keep
        self.refusals: dict[Document, Exception] = {}  # of outputs that stay as they are
        self.existing: dict[Document, ExistingTarget] = {}
        self.done: dict[Document, Tally] = {}
        self.edits = self.revision = 0
        self.backups: list[Path] = []
        try:
            if options.memory is not None:
                self._open(Path(options.memory), copy_in)
            if options.update or options.rebuild_memory:
                self._read_what_is_replaced()
        except BaseException:
            self.close()
            raise

    def _open(self, file: Path, copy_in: Path | None) -> None:
        options, documents = self._options, self._paths.documents
        if None in self._read_options.targets:
            raise ValueError(f"A memory needs the target language. Name it with {Option.TO}.")
        old = [each for each in documents if each.target and each.target.exists()]
        needs_record = not all(FORMATS[each.format].has_keys for each in old)
        if options.update and needs_record and not (options.overwrite or file.exists()):
            raise FileNotFoundError(
                f"The memory {file} does not exist, so it has no record of the output. Nothing "
                f"was changed. Pass the {Option.MEMORY} of the run that wrote it. "
                f"{how_to_rebuild()}"
            )
        self._memory = TranslationMemory(file, copy_in=copy_in)
        self._memory.check_indexes()
        self._forget_unpublished()
        languages = {each: options_for(each, self._read_options).targets for each in documents}
        if options.update:
            self.update = Update(self._memory, languages, options.overwrite)
            self.refusals = self.update.refusals
        elif options.rebuild_memory:
            self.refusals = refusals_to_rebuild(self._memory, languages)

    def _read_what_is_replaced(self) -> None:
        update, options = self.update, self._options
        for document in self._paths.documents:
            target = document.target
            assert target and document.flags
            self.replaceable[document.flags] = None
            if not target.is_file():
                continue
            found = update.detected.get(document) if update else None
            self._check_limit(target, found.version if found else None)
            has_keys = FORMATS[document.format].has_keys
            if found or has_keys or options.rebuild_memory:
                self.replaceable[target] = found.checksum if found else checksum_of(target)
            if has_keys and options.update and (update is None or update.takes_over(document)):
                # Java's files name no encoding, and Java 8 reads them as Latin-1.
                encoding = options.encoding if document.format == "properties" else "utf-8"
                with open_file(target) as stream:
                    self.existing[document] = ExistingTarget(str(target), stream.read(), encoding)
        if update and (sheet := self._paths.review) and sheet.exists():
            self.replaceable[sheet] = checksum_of(sheet)
            units = units_in(sheet, None, None, "utf-8", must_be_ours=True)
            self._corrections = [unit for unit in units if not unit.is_by_model]

    def _check_limit(self, target: Path, version: OutputVersion | None) -> None:
        """A trial may grow."""
        earlier = version and version.facts["settings"]["--limit"]
        if (limit := self._options.limit) and not (earlier and earlier <= limit):
            raise ValueError(
                f"{Option.LIMIT(limit)} would cut {target} short, so nothing was changed. Leave it "
                "out, or give the trial's output another name."
            )

    def close(self) -> None:
        if self._memory is not None:
            with closing(self._memory), suppress(OSError, ValueError):  # The first error stands.
                self._forget_unpublished()

    def _forget_unpublished(self) -> None:
        if self._memory and self._place:
            forget_unpublished(self._memory, self._place.unpublished())

    def begin(self, documents: list[Document]) -> list[Document]:
        """Keeps people's edits. Returns the documents that are not done."""
        if (memory := self._memory) is None:
            return documents
        if update := self.update:
            # A correction that was imported before may be outdated by now.
            news = [unit for unit in self._corrections if not HumanEntries(memory).has_had(unit)]
            if news and (sheet := self._paths.review):
                from accel_pipelines.memory.exchange.transfer import add_units  # with each format

                self.edits = add_units(memory, news, sheet.stat().st_mtime)["added"]
            self.edits += update.learn(self._sources_by_key)
        self.lookup = MemoryLookup(memory)
        self.revision = self.lookup.revision
        for document in documents:
            source = document.source if self._paths.rereadable else None
            flagged = self._read_options.flagged
            self._facts[document] = facts = {
                "source": source and checksum_of(source),
                "reading": way_to_read(document.format, options_for(document, self._read_options)),
                "settings": dict(self._settings),
                "revision": self.revision,
                "flagged": None if flagged == KEEP else flagged,
                "flags_apart": bool(document.notes_folder) or None,
            }
            if update and not self._paths.review and update.is_done(document, facts):
                stored = update.detected[document].version.facts
                self._read_options.links[document.name] = stored["links"]
                tally = self.done[document] = Tally(**stored["tally"])
                if tally.flags and document.flags and document.flags.exists():
                    tally.flag_file = str(document.flags)
            elif update and document in self.existing:
                update.describe(document, self.existing[document])
        return [each for each in documents if each not in self.done]

    def _sources_by_key(self, document: Document) -> dict[str, str]:
        """An input that cannot be read is reported when the job comes to it."""
        with closing(Inputs([document], self._read_options)) as inputs, suppress(ValueError):
            return {c.key: c.text for entry in inputs.entries() for c in entry.record.units}
        return {}

    def description(self) -> dict[str, Any]:
        """What a job's stored records depend on."""
        return {"people's translations": self.revision} if self.revision else {}

    def compare_models(self, router: Router) -> None:
        if self.update is not None:
            self.update.warn_of_other_settings(self._deciding(router))

    def _deciding(self, router: Router) -> dict[str, Any]:
        """The settings that decide a translation."""
        names = "--glossary", "--protect", "--no-split", "--from"
        return {name: self._settings.get(name) for name in names} | router.scopes()

    def carrying(self, entry: Entry, translator: Translator) -> Carry | None:
        """None unless an update has an earlier output for it."""
        if self.update is None or entry.document not in self.update.versions:
            return None
        return partial(self.update.tasks, entry, translator)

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
            self._memory.put("assets", [[digest(key.as_posix(), checksum_of(file))]])

    def may_replace_asset(self, key: Path, checksum: str) -> bool:
        """An update replaces the copies that jobs made."""
        own = digest(key.as_posix(), checksum)
        return bool(self.update and self._memory and self._memory.select("assets", "key = ?", own))

    def finish(self, tallies: Mapping[Document, Tally], router: Router) -> None:
        update = self.update
        for document, tally in tallies.items():
            found = update.detected.get(document) if update else None
            if existing := self.existing.get(document):
                tally.stale_keys = existing.stale_keys
            if (recorder := self._recorder(document)) and tally.draft:
                facts = self._facts[document] | {
                    "deciding": self._deciding(router),
                    "tally": tally.counts(),
                    **READERS,
                    "links": self._read_options.links.get(document.name, []),
                    "takes_over": existing is not None,
                    "encoding": existing.encoding if existing else "utf-8",
                    "after_an_older_copy": bool(found and found.is_older_copy),
                }
                earlier = update.versions.get(document) if update else None
                recorder.finish(tally.draft, facts, earlier)
            if tally.draft and (cause := self._cause_for_backup(document, tally.draft, found)):
                self._back_up(document, cause)

    def _cause_for_backup(
        self, document: Document, draft: Path, found: DetectedEdits | None
    ) -> str | None:
        """A predicate of an output that is about to lose something."""
        if not (self._options.update and document.target and document.target.is_file()):
            return None
        if (existing := self.existing.get(document)) and existing.loses_text:
            return "had translations of sources that have changed"
        if checksum_of(draft) == (found.checksum if found else checksum_of(document.target)):
            return None
        if found is None:
            return None if existing else "is replaced, though people may have edited it"
        if found.is_older_copy or found.is_earlier_pair:
            return "is a copy from before the last update, and gets the edits since then too"
        if found.problem or (found.has_other_changes and not existing):
            return "was changed beyond its translations, and all else comes from the input again"
        return None

    def rebuild(self, documents: Sequence[Document]) -> dict[Document, Exception]:
        """Once the drafts are recorded. Returns the outputs that do not match theirs."""
        assert self._memory
        self.edits, refusals = take_as_edited(self._memory, documents)
        return refusals

    def _back_up(self, document: Document, cause: str) -> None:
        assert document.target and document.notes
        document.notes.parent.mkdir(parents=True, exist_ok=True)
        self.backups.append(copy := free_name_beside(document.notes))
        sync(shutil.copyfile(document.target, copy))
        warn(f"{document.target} {cause}. The file as it was is now {copy}.")

    def up_to_date(self) -> list[str]:
        left = self._place.left_alone if self._place else set()
        documents = self._paths.documents
        return [str(each.target) for each in documents if each in self.done or each.target in left]
