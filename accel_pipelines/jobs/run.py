"""A job's second step writes each output's draft anew: first from the state, then the model."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.chunks import STEPS_FOR_EACH_WORKER, RecordTasks
from accel_pipelines.jobs.outputs import Destination, Outputs
from accel_pipelines.jobs.plan import JobPlan
from accel_pipelines.jobs.progress import Progress, int8_advice
from accel_pipelines.jobs.ray.executor import RayExecutor
from accel_pipelines.jobs.ray.hosts import RayHosts
from accel_pipelines.jobs.ray.nodes import Nodes
from accel_pipelines.jobs.ray.session import ray_session
from accel_pipelines.jobs.resuming import Resumption
from accel_pipelines.jobs.review import ReviewSheet
from accel_pipelines.jobs.survey import FileLanguages, Survey
from accel_pipelines.jobs.workers.hosts import Hosts, LocalHosts
from accel_pipelines.jobs.workers.pool import WorkerPool
from accel_pipelines.translate.batching.executors import Executor, Models, ThreadedExecutor
from accel_pipelines.translate.detection import READ_AHEAD
from accel_pipelines.translate.interfaces import Provider
from accel_pipelines.translate.routing import Router, TargetTerm
from accel_pipelines.translate.translator import Translator


@dataclass(frozen=True)
class WorkDone:
    router: Router
    resumed_rows: int
    sentences: int  # that a model ran on
    start: float  # by the monotonic clock, once the models were open
    used_terms: set[TargetTerm]
    unmatched_patterns: list[str]

    def for_the_report(self) -> dict[str, Any]:
        return {
            "resumed_rows": self.resumed_rows,
            "sentences": self.sentences,
            "seconds": time.monotonic() - self.start,
            "models": self.router.chosen,
            "glossary_terms": len(self.router.loaded_terms()),
            "glossary_terms_used": len(self.used_terms),
            "unmatched_patterns": self.unmatched_patterns,
        }


@dataclass(frozen=True)
class Drafts:
    outputs: Outputs
    work: WorkDone


def run_plan(plan: JobPlan, survey: Survey, provider: Provider, stack: ExitStack) -> Drafts:
    outputs = open_outputs(plan, stack)
    work = translate_into(outputs, plan, survey, provider, stack)
    outputs.finish()
    return Drafts(outputs, work)


def open_outputs(plan: JobPlan, stack: ExitStack) -> Outputs:
    options, documents, review = plan.options, plan.inputs.documents, None
    if options.review:
        review = stack.enter_context(closing(ReviewSheet(Path(options.review), plan.memory.lookup)))
    outputs = Outputs(
        plan.paths, documents, plan.place, options.flagged, plan.memory.record, review
    )
    return stack.enter_context(closing(outputs))


def open_translator(plan: JobPlan, survey: Survey, provider: Provider) -> Translator:
    state = plan.place.state if plan.place else None
    translator = Translator(provider, plan.languages, plan.text_options, state)
    if plan.paths.rereadable and not plan.options.update:  # That may need no model at all.
        translator.router.settle(survey.languages.all_shares(), plan.languages.targets)
    return translator.using(plan.memory.lookup)


def translate_into(
    outputs: Destination, plan: JobPlan, survey: Survey, provider: Provider, stack: ExitStack
) -> WorkDone:
    options, memory, languages = plan.options, plan.memory, survey.languages
    state = plan.place.state if plan.place else None
    # An update has the memory in the place of stored records.
    records = None if options.update or options.rebuild_memory else state
    remaining = survey.entries(options.skip_bad)
    resumption = Resumption(records, survey.fingerprint, survey.entries) if records else None
    resumed = resumption.replay(remaining, outputs) if resumption else 0
    is_live = plan.read_options.is_live
    coming = _as_they_come(plan, languages) if is_live else _read_ahead(plan, remaining, languages)

    router = (translator := open_translator(plan, survey, provider)).router
    if resumption:
        resumption.settle(router.sole)
    elif state is not None:
        state.start_records(survey.fingerprint.as_fact())
    memory.compare_models(router)

    def before_batch() -> None:
        outputs.flush()
        progress.reach(outputs.rows + scheduler.rows_ahead)
        pool.adjust(scheduler.task_seconds, progress.seconds_left)
        scheduler.most_away = STEPS_FOR_EACH_WORKER * len(pool.ready) or 1

    executor, hosts = _places(options.ray, lambda: progress.seconds_left, stack)
    pool = stack.enter_context(closing(WorkerPool(hosts, translator)))
    tasks = RecordTasks(translator, memory, survey, pool)
    scheduler = stack.enter_context(translator.run(tasks.of(coming), executor))
    start, is_shown = time.monotonic(), options.progress and not (is_live and sys.stdout.isatty())
    advice = None if is_live else partial(int8_advice, router.models.values())
    with closing(Progress(survey.rows, resumed, is_shown, plan.paths.unit, advice)) as progress:
        for entries, translations, stored in scheduler.results(before_batch):
            if records is not None:
                records.add([entry.content for entry in entries], stored)
            for entry, own in zip(entries, translations, strict=True):
                outputs.write(entry, own)
        progress.reach(outputs.rows)
    plan.inputs.warn_of_changes()
    used = tasks.used_terms | router.take_used_terms()
    unmatched = plan.text_options.protection.unmatched
    return WorkDone(router, resumed, scheduler.translated, start, used, unmatched)


def _places(
    ray: bool | str, seconds_left: Callable[[], float], stack: ExitStack
) -> tuple[Callable[[Models], Executor], Hosts]:
    """Where the model runs, and where the text workers do."""
    if not ray:
        return ThreadedExecutor, LocalHosts()
    nodes = Nodes(stack.enter_context(ray_session(ray)))
    return partial(RayExecutor, nodes, seconds_left), RayHosts(nodes)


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
