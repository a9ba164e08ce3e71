"""One run of a file job. Each run writes its outputs anew: first from the state, then the model."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from itertools import chain, islice

from accel_pipelines.errors import BadRowError, warn
from accel_pipelines.jobs.environment import environment
from accel_pipelines.jobs.fingerprint import Fingerprint
from accel_pipelines.jobs.formats.glossary import glossary_from
from accel_pipelines.jobs.formats.registry import FORMATS
from accel_pipelines.jobs.formats.tables import FORMULAS
from accel_pipelines.jobs.inputs import Entry, Inputs
from accel_pipelines.jobs.memory import Memory, temporary_database
from accel_pipelines.jobs.options import Options
from accel_pipelines.jobs.outputs import Outputs
from accel_pipelines.jobs.paths import STANDARD, plan_paths
from accel_pipelines.jobs.progress import Progress
from accel_pipelines.jobs.ray.session import check_ray
from accel_pipelines.jobs.ray.workers import ray_workers
from accel_pipelines.jobs.report import Report
from accel_pipelines.jobs.resuming import Resumption
from accel_pipelines.jobs.scheduler import Scheduler
from accel_pipelines.jobs.state import State
from accel_pipelines.jobs.steps import Steps, together
from accel_pipelines.jobs.text.translator import TextTranslator, Translation
from accel_pipelines.jobs.work_directory import work_directory
from accel_pipelines.jobs.workers import ThisProcess, Workers
from accel_pipelines.loading.digests import digest_of
from accel_pipelines.pipelines.sentence_model import SentenceModel


class Job:
    def __init__(self, source: str, target: str, options: Options) -> None:
        self._options, self._paths = (
            options,
            plan_paths(source, target, options.format, options.glossary),
        )
        self._source, self._glossary = source, glossary_from(options.glossary)
        formats = {each.format for each in self._paths.documents}
        if options.columns and not any(FORMATS[name].has_columns for name in formats):
            raise ValueError(
                f"The input is read as {min(formats)}, which has no columns. Leave out --column, "
                "or name its format with --format."
            )
        if options.separator and not formats & {"csv", "tsv"}:
            raise ValueError("--separator is for CSV and TSV. Name the format with --format.")
        if options.ray:
            check_ray()

    def run(
        self, find_target: Callable[[], str | None], load: Callable[[], SentenceModel]
    ) -> Report:
        """All that can be checked is checked before `load` is called."""
        paths, options = self._paths, self._options
        with ExitStack() as stack:
            place = None
            if paths.target:
                place = stack.enter_context(
                    work_directory(paths, options.overwrite, options.restart)
                )
                place.claim(paths.written, self._settings(), options.restart)
            state = place.state if place else None
            reading = options.reading(find_target(), paths.is_folder)
            inputs = stack.enter_context(closing(Inputs(paths.documents, reading)))
            if options.skip_bad and paths.is_folder:
                paths = paths.without(inputs.drop_unreadable())
            fingerprint = Fingerprint(self._source, paths, self._settings())
            total = self._count_rows(inputs, fingerprint) if paths.rereadable else None
            outputs = stack.enter_context(closing(Outputs(paths, place)))
            remaining = inputs.entries(options.skip_bad)
            resumption = Resumption(state, fingerprint, inputs.entries) if state else None
            resumed = resumption.replay(remaining, outputs) if resumption else 0
            remaining = chain(list(islice(remaining, 1)), remaining)

            model = load()
            if state and resumption:
                state.agree("model", model.description(), options.restart)
                resumption.settle(TextTranslator(model, self._glossary, options.split))
                state.note_environment(environment(model.device_type))
            workers = stack.enter_context(self._workers(model))
            start = time.monotonic()
            with closing(Progress(total, resumed, options.progress)) as progress:
                sentences = self._translate(remaining, model, workers, state, outputs, progress)
            outputs.finish()
            inputs.warn_of_changes()
            if place is not None:
                place.publish()
            return Report(
                outputs=[str(each.target or STANDARD) for each in paths.documents],
                rows=outputs.rows,
                resumed_rows=resumed,
                sentences=sentences,
                seconds=time.monotonic() - start,
                flags=dict(outputs.flags.most_common()),
                flag_files=outputs.flag_files,
                guarded_formulas=reading.tally[FORMULAS],
                passed_over=list(map(str, paths.passed_over)),
            )

    def _settings(self) -> dict[str, object]:
        terms = sorted(self._glossary.terms.items())
        return {**self._options.description(), "--glossary": digest_of(terms) if terms else None}

    def _count_rows(self, inputs: Inputs, fingerprint: Fingerprint) -> int:
        """This first reading also finds what would otherwise stop the job in the night."""
        rows, has_text = 0, False
        stop: BadRowError | None = None
        for entry in fingerprint.taking_in(inputs.entries()):
            rows, has_text = rows + entry.record.rows, has_text or bool(entry.record.cells)
            if entry.record.problem and not self._options.skip_bad and stop is None:
                if not has_text:
                    raise entry.error()
                stop = entry.error()
                warn(f"The job will stop early, with its work kept. {stop}")
        return rows

    def _workers(self, model: SentenceModel) -> AbstractContextManager[Workers]:
        if ray := self._options.ray:
            return ray_workers(model, ray if isinstance(ray, str) else None)
        return nullcontext(ThisProcess(model))

    def _translate(
        self,
        remaining: Iterator[Entry],
        model: SentenceModel,
        workers: Workers,
        state: State | None,
        outputs: Outputs,
        progress: Progress,
    ) -> int:
        def before_batch() -> None:
            outputs.flush()
            progress.reach(outputs.rows + scheduler.finished_early)

        translator = TextTranslator(model, self._glossary, self._options.split)
        work = ((_steps(translator, entry), entry.size) for entry in remaining)
        with nullcontext(state.database) if state else closing(temporary_database()) as database:
            scheduler = Scheduler(work, workers, Memory(database), before_batch)
            for entry, translations in scheduler:
                if state is not None:
                    state.add(entry.content, translations)
                outputs.write(entry, translations)
        progress.reach(outputs.rows)
        return scheduler.translated


def _steps(translator: TextTranslator, entry: Entry) -> Steps[tuple[Entry, list[Translation]]]:
    return entry, (yield from together([translator.translate(c.text) for c in entry.record.cells]))
