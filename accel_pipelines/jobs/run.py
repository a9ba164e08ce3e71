"""A job's second step writes each output's draft anew: first from the state, then the model."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from accel_pipelines.errors import BadRowError, warn
from accel_pipelines.formats.datasets.key_paths import with_wildcards
from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.annotations import with_annotations
from accel_pipelines.jobs.outputs import Outputs
from accel_pipelines.jobs.plan import JobPlan
from accel_pipelines.jobs.progress import Progress
from accel_pipelines.jobs.ray.session import ray_session
from accel_pipelines.jobs.ray.workers import RayExecutor
from accel_pipelines.jobs.resuming import Fingerprint, Resumption
from accel_pipelines.jobs.review import ReviewSheet
from accel_pipelines.translate.batching.executors import Executor, Models, ThreadedExecutor
from accel_pipelines.translate.detection import READ_AHEAD, Sample
from accel_pipelines.translate.interfaces import Provider
from accel_pipelines.translate.routing import Router
from accel_pipelines.translate.tasks import TranslationTask, together
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import Translation, Unit


class FileLanguages:
    """Those of each file and column, from an even sample of its texts."""

    def __init__(self) -> None:
        self._samples: dict[Hashable, Sample] = defaultdict(Sample)

    def note(self, entry: Entry) -> None:
        for unit in {unit[:2]: unit for unit in entry.record.units}.values():
            self._sample(entry, unit).add(unit.text)

    def shares(self, entry: Entry, unit: Unit) -> Mapping[str, float]:
        return self._sample(entry, unit).shares()

    def _sample(self, entry: Entry, unit: Unit) -> Sample:
        column = unit.shared_column
        return self._samples[entry.document, column and with_wildcards(column)]


@dataclass(frozen=True)
class Drafts:
    outputs: Outputs
    review: ReviewSheet | None
    router: Router
    resumed_rows: int
    sentences: int  # that a model ran on
    start: float  # by the monotonic clock, once the models were open


def run_plan(plan: JobPlan, provider: Provider, stack: ExitStack) -> Drafts:
    """The input is read once before any model is opened."""
    options, paths, inputs, memory = plan.options, plan.paths, plan.inputs, plan.memory
    state, review = plan.place.state if plan.place else None, None
    if options.review:
        review = stack.enter_context(closing(ReviewSheet(Path(options.review))))
    on_row = review.add if review else None
    outputs = Outputs(paths, inputs.documents, plan.place, options.flagged, memory.record, on_row)
    stack.enter_context(closing(outputs))

    # An update has the memory in the place of stored records.
    records = None if options.update or options.rebuild_memory else state
    settings = plan.settings | ({"--review": True} if review else {}) | memory.description()
    fingerprint, languages = Fingerprint(plan.source, paths, settings), FileLanguages()
    total = _survey(plan, fingerprint, languages) if paths.rereadable else None
    remaining = inputs.entries(options.skip_bad)
    resumption = Resumption(records, fingerprint, inputs.entries) if records else None
    resumed = resumption.replay(remaining, outputs) if resumption else 0
    is_live = plan.read_options.is_live
    coming = _as_they_come(plan, languages) if is_live else _read_ahead(plan, remaining, languages)

    translator = Translator(provider, plan.languages, plan.text_options, state).using(memory.lookup)
    if resumption:
        resumption.settle(translator.router.sole)
    elif state is not None:
        state.start_records(fingerprint.as_fact())
    memory.compare_models(translator.router)

    def task(entry: Entry) -> TranslationTask[tuple[Entry, list[Translation]]]:
        def anew(unit: Unit) -> TranslationTask[Translation]:
            shares = languages.shares(entry, unit) if plan.languages.detects else {}
            return translator.unit(unit, entry.target, shares)

        if memory.update:
            translations = yield from together(memory.update.tasks(entry, translator, anew))
        else:
            translations = yield from together(list(map(anew, entry.record.units)))
        if entry.record.annotations:
            translations = yield from with_annotations(entry, translations, translator)
        return entry, translations

    def before_batch() -> None:
        outputs.flush()
        progress.reach(outputs.rows + scheduler.finished_early)

    work = (None if each is None else (task(each), each.size) for each in coming)
    scheduler = stack.enter_context(translator.run(work, _executor(options.ray, stack)))
    start, is_shown = time.monotonic(), options.progress and not (is_live and sys.stdout.isatty())
    with closing(Progress(total, resumed, is_shown)) as progress:
        for entry, translations in scheduler.results(before_batch):
            if records is not None:
                records.add(entry.content, translations)
            outputs.write(entry, translations)
        progress.reach(outputs.rows)
    outputs.finish()
    inputs.warn_of_changes()
    return Drafts(outputs, review, translator.router, resumed, scheduler.translated, start)


def _executor(ray: bool | str, stack: ExitStack) -> Callable[[Models], Executor]:
    if not ray:
        return ThreadedExecutor
    address = ray if isinstance(ray, str) else None
    return partial(RayExecutor, stack.enter_context(ray_session(address)))


def _survey(plan: JobPlan, fingerprint: Fingerprint, languages: FileLanguages) -> int:
    """Counts the rows. This first reading also finds what would stop the job in the night."""
    rows, has_text, entries = 0, False, plan.inputs.entries()
    stop: BadRowError | None = None
    for entry in entries if plan.options.update else fingerprint.taking_in(entries):
        rows, has_text = rows + entry.record.rows, has_text or bool(entry.record.units)
        if plan.memory.update:
            plan.memory.update.note(entry)
        if plan.languages.detects:
            languages.note(entry)
        if entry.record.problem and not plan.options.skip_bad and stop is None:
            if not has_text:
                raise entry.error()
            stop = entry.error()
            warn(f"The job will stop early, with its work kept. {stop}")
    return rows


def _read_ahead(plan: JobPlan, rest: Iterator[Entry], languages: FileLanguages) -> Iterator[Entry]:
    """A pipe's header shows only now, and so does its language."""
    is_sampled = plan.languages.detects and not plan.paths.rereadable
    first = list(islice(rest, READ_AHEAD if is_sampled else 1))
    for entry in first if is_sampled else ():
        languages.note(entry)
    return chain(first, rest)


def _as_they_come(plan: JobPlan, languages: FileLanguages) -> Iterator[Entry | None]:
    """The same from a pipe's first burst. Plain text shows nothing, so the model loads now."""

    def sampled(entry: Entry | None) -> Entry | None:
        if entry is not None and detects:  # The first burst may have been one word.
            languages.note(entry)
        return entry

    arrivals, detects = plan.inputs.arrivals(plan.options.skip_bad), plan.languages.detects
    if not detects and plan.inputs.documents[0].format == "text":
        return arrivals.with_pauses()
    first = list(islice(arrivals.burst(), READ_AHEAD if detects else 1))
    return chain(_read_ahead(plan, iter(first), languages), map(sampled, arrivals.with_pauses()))
