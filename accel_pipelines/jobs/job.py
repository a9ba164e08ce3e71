"""One run of a file job. Each run writes its outputs anew: first from the state, then the model."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from accel_pipelines.common.digests import digest_of
from accel_pipelines.errors import BadRowError, warn
from accel_pipelines.formats.base.records import KEEP
from accel_pipelines.formats.entries import Document, Entry
from accel_pipelines.formats.glossary import glossaries_from, glossary_files
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.tabular.tables import FORMULAS
from accel_pipelines.jobs.annotations import with_annotations
from accel_pipelines.jobs.assets import copy_assets
from accel_pipelines.jobs.file_languages import FileLanguages
from accel_pipelines.jobs.inputs import Inputs
from accel_pipelines.jobs.job_memory import JobMemory
from accel_pipelines.jobs.outputs import Outputs
from accel_pipelines.jobs.planning.options import JobOptions
from accel_pipelines.jobs.planning.paths import STANDARD, Paths, plan_paths
from accel_pipelines.jobs.progress import Progress
from accel_pipelines.jobs.ray.session import check_ray
from accel_pipelines.jobs.ray.workers import ray_workers
from accel_pipelines.jobs.report import Report
from accel_pipelines.jobs.resuming import Fingerprint, Resumption
from accel_pipelines.jobs.review import ReviewSheet
from accel_pipelines.jobs.state import State
from accel_pipelines.jobs.work_directory import WorkDirectory, work_directory
from accel_pipelines.translate.batching.executors import Executor, ThreadedExecutor
from accel_pipelines.translate.batching.scheduler import TaskScheduler
from accel_pipelines.translate.batching.sentence_cache import temporary_database
from accel_pipelines.translate.detection import READ_AHEAD
from accel_pipelines.translate.language_choice import LanguageChoice
from accel_pipelines.translate.protect.protection import Protection
from accel_pipelines.translate.provider import Provider
from accel_pipelines.translate.routing import Router
from accel_pipelines.translate.tasks import TranslationTask, together
from accel_pipelines.translate.translator import CellTranslator
from accel_pipelines.translate.units import Translation, Unit

_Done = tuple[Entry, list[Translation]]


class Job:
    """For one run."""

    def __init__(
        self, source: str, target: str, languages: LanguageChoice, options: JobOptions
    ) -> None:
        self._source, self._languages, self._options = source, languages, options
        if languages.detects and not languages.targets:
            raise ValueError("--from auto needs the target language. Name it with --to.")
        glossaries = glossary_files(options.glossary, languages.targets)
        self._paths = plan_paths(source, target, languages.targets, options, glossaries)
        self._glossaries = glossaries_from(options.glossary, languages.targets)
        self._protection = Protection(options.protect)
        self._file_languages = FileLanguages()
        _check_flagged(options.flagged, self._paths.documents)
        if options.ray:
            check_ray()

    def run(
        self, find_target: Callable[[], str | None], load: Callable[[], Provider], chooses: bool
    ) -> Report:
        """All that can be checked is checked before `load` is called. `find_target` checks the
        languages, and gives the model's own target. `chooses` says that no model is named."""
        paths, options, settings = self._paths, self._options, self._settings(chooses)
        with ExitStack() as stack:
            place = None
            if paths.target:
                place = stack.enter_context(
                    work_directory(paths, options.overwrite, options.restart)
                )
            state = place.state if place else None
            # A stopped job keeps its default models, even for a pair that is refused by now.
            has_chosen = chooses and state is not None and state.routes and not options.restart
            own_target = self._languages.targets[0] if has_chosen else find_target()
            reading = options.read_options(self._languages.targets or [own_target], paths.is_folder)
            is_live = not paths.rereadable and paths.target is None
            reading = replace(reading, is_live=is_live)
            memory = stack.enter_context(
                closing(JobMemory(options, paths, reading, settings, place))
            )
            if place is not None:
                place.expect(memory.replaceable)
                paths = paths.without(_in_the_way(paths, place) | memory.refusals)
                place.claim(paths.written, settings, options.restart, _remedy(paths.documents))
            documents = memory.begin(paths.documents)
            inputs = stack.enter_context(closing(Inputs(documents, reading, memory.existing)))
            if paths.is_folder:
                paths = paths.without(inputs.drop_unreadable(options.skip_bad))
            review = options.review and stack.enter_context(
                closing(ReviewSheet(Path(options.review)))
            )
            outputs = Outputs(
                paths, inputs.documents, place, options.flagged, memory.record,
                review.add if review else None,
            )  # fmt: skip
            stack.enter_context(closing(outputs))

            # An update has the memory in the place of stored records.
            records = None if options.update or options.rebuild_memory else state
            more = {"--review": True} if review else {}
            fingerprint = Fingerprint(self._source, paths, settings | more | memory.description())
            total = self._survey(inputs, fingerprint, memory) if paths.rereadable else None
            remaining = inputs.entries(options.skip_bad)
            resumption = Resumption(records, fingerprint, inputs.entries) if records else None
            resumed = resumption.replay(remaining, outputs) if resumption else 0
            coming = self._as_they_come(inputs) if is_live else self._read_ahead(remaining)

            routes = Router(
                load(), self._languages, self._glossaries, options.split, bool(review), state,
                options.restart, self._protection,
            )  # fmt: skip
            if resumption:
                resumption.settle(routes.sole)
            elif state is not None:
                state.start_records(fingerprint.as_fact())
            memory.compare_models(routes)
            translator = CellTranslator(routes, memory.people, memory.revision, bool(review))
            work = (
                None if each is None else (self._steps(each, translator, memory), each.size)
                for each in coming
            )
            workers = stack.enter_context(self._workers(routes))
            database = (
                state.database if state else stack.enter_context(closing(temporary_database()))
            )
            start = time.monotonic()
            shows_progress = options.progress and not (is_live and sys.stdout.isatty())
            with closing(Progress(total, resumed, shows_progress)) as progress:
                scheduler = TaskScheduler(work, workers, memory.cache(database, routes))
                _write_all(scheduler, records, outputs, progress)
            outputs.finish()
            inputs.warn_of_changes()
            assets: set[Path] = set()
            if place is not None and paths.is_folder and not options.rebuild_memory:
                folder = Path(self._source)
                assets = copy_assets(folder, paths, reading.links, options.exclude, place, memory)
            if place is not None and place.state is not None and options.rebuild_memory:
                memory.finish(outputs.tallies, routes)
                paths = paths.without(memory.rebuild(inputs.documents))
                place.state.discard()
            elif place is not None:
                self._publish(place, outputs, memory, routes, review or None)
            tallies = {**memory.done, **outputs.tallies}
            terms, used_terms = routes.glossary_use()
            return Report.of(
                {str(each.target or STANDARD): tallies[each] for each in paths.documents},
                resumed_rows=resumed,
                sentences=scheduler.translated,
                seconds=time.monotonic() - start,
                guarded_formulas=reading.tally[FORMULAS],
                passed_over=[str(each) for each in paths.passed_over if each not in assets],
                assets=sorted(map(str, assets)),
                up_to_date=memory.up_to_date(),
                rebuilt=options.rebuild_memory,
                edits=memory.edits,
                backups=list(map(str, memory.backups)),
                models=routes.chosen,
                review=options.review and str(options.review),
                glossary_terms=terms,
                glossary_terms_used=used_terms,
                unmatched_patterns=self._protection.unmatched,
            )

    def _settings(self, chooses: bool) -> dict[str, object]:
        terms = [each.description() for each in self._glossaries.values()]
        glossary = digest_of(terms if len(terms) > 1 else terms[0]) if any(terms) else None
        return {
            **self._options.description(),
            "--glossary": glossary,
            **self._languages.description(chooses),
        }

    def _survey(self, inputs: Inputs, fingerprint: Fingerprint, memory: JobMemory) -> int:
        """Counts the rows. This first reading also finds what would stop the job in the night."""
        rows, has_text = 0, False
        stop: BadRowError | None = None
        entries = inputs.entries()
        for entry in entries if self._options.update else fingerprint.taking_in(entries):
            rows, has_text = rows + entry.record.rows, has_text or bool(entry.record.units)
            memory.note(entry)
            if self._languages.detects:
                self._file_languages.note(entry)
            if entry.record.problem and not self._options.skip_bad and stop is None:
                if not has_text:
                    raise entry.error()
                stop = entry.error()
                warn(f"The job will stop early, with its work kept. {stop}")
        return rows

    def _read_ahead(self, remaining: Iterator[Entry]) -> Iterator[Entry]:
        """A pipe's header shows only now, and so does its language."""
        is_sampled = self._languages.detects and not self._paths.rereadable
        first = list(islice(remaining, READ_AHEAD if is_sampled else 1))
        for entry in first if is_sampled else ():
            self._file_languages.note(entry)
        return chain(first, remaining)

    def _as_they_come(self, inputs: Inputs) -> Iterator[Entry | None]:
        """The same from a pipe's first burst. Plain text shows nothing, so the model loads now."""
        arrivals, detects = inputs.arrivals(self._options.skip_bad), self._languages.detects
        if not detects and inputs.documents[0].format == "text":
            return arrivals.with_pauses()
        first = list(islice(arrivals.burst(), READ_AHEAD if detects else 1))
        rest = arrivals.with_pauses()
        return chain(self._read_ahead(iter(first)), map(self._sampled, rest) if detects else rest)

    def _sampled(self, entry: Entry | None) -> Entry | None:
        """The first burst may have been one word."""
        if entry is not None:
            self._file_languages.note(entry)
        return entry

    def _workers(self, routes: Router) -> AbstractContextManager[Executor]:
        if ray := self._options.ray:
            return ray_workers(routes.models, ray if isinstance(ray, str) else None)
        return closing(ThreadedExecutor(routes.models))

    def _steps(
        self, entry: Entry, translator: CellTranslator, memory: JobMemory
    ) -> TranslationTask[_Done]:
        anew = partial(self._translation, entry, translator)
        translations = yield from together(memory.steps(entry, translator, anew))
        if entry.record.annotations:
            translations = yield from with_annotations(entry, translations, translator)
        return entry, translations

    def _translation(
        self, entry: Entry, translator: CellTranslator, cell: Unit
    ) -> TranslationTask[Translation]:
        shares = self._file_languages.shares(entry, cell) if self._languages.detects else {}
        return translator.cell(cell, entry.target, shares)

    def _publish(
        self,
        place: WorkDirectory,
        outputs: Outputs,
        memory: JobMemory,
        routes: Router,
        review: ReviewSheet | None,
    ) -> None:
        """The memory knows an output before that has its name."""
        if review is not None and self._paths.review:
            review.write(place.draft_of(self._paths.review))
        place.check_unchanged()
        memory.finish(outputs.tallies, routes)
        place.publish()


def _check_flagged(flagged: str, documents: list[Document]) -> None:
    others = [each.name for each in documents if not FORMATS[each.format].is_dataset]
    if flagged != KEEP and others:
        raise ValueError(
            f"--flagged {flagged} is for the rows of CSV, TSV, JSON and Parquet, and {others[0]} "
            "is none of those."
        )


def _remedy(documents: list[Document]) -> str:
    has_keys = any(FORMATS[each.format].has_keys for each in documents)
    return " That discards its translations, which --update keeps as it fills the rest." * has_keys


def _in_the_way(paths: Paths, place: WorkDirectory) -> dict[Document, Exception]:
    """The optional documents whose output's name is taken."""
    errors: dict[Document, Exception] = {}
    for document in filter(lambda each: each.is_optional, paths.documents):
        try:
            place.check_free(filter(None, [document.target, document.flags]), _remedy([document]))
        except FileExistsError as error:
            errors[document] = error
    return errors


def _write_all(
    scheduler: TaskScheduler[_Done], state: State | None, outputs: Outputs, progress: Progress
) -> None:
    def before_batch() -> None:
        outputs.flush()
        progress.reach(outputs.rows + scheduler.finished_early)

    for entry, translations in scheduler.results(before_batch):
        if state is not None:
            state.add(entry.content, translations)
        outputs.write(entry, translations)
    progress.reach(outputs.rows)
