"""A job's records in chunks, each of which is a task: in its own process, or on a text worker."""

import pickle
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import count
from typing import Any, NamedTuple

from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.job_memory import JobMemory
from accel_pipelines.jobs.record_texts import RecordTexts, Shares, record_task
from accel_pipelines.jobs.survey import Survey
from accel_pipelines.jobs.workers.pool import WorkerHandle, WorkerPool
from accel_pipelines.jobs.workers.worker import StepResult
from accel_pipelines.translate.batching.scheduler import TASK_SIZE, Steps
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.routing import TargetTerm
from accel_pipelines.translate.tasks import Request, TranslationTask, together
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import Translation, all_from_stored, as_stored

# In characters. A worker's step then takes about a twentieth of a second.
_OWN_CHUNK, _WORKERS_CHUNK = 24 * TASK_SIZE, 400 * TASK_SIZE
STEPS_FOR_EACH_WORKER = 4  # so that it has work while the job writes


class _Done(NamedTuple):
    entries: Sequence[Entry]
    translations: Sequence[Sequence[Translation]]
    stored: Iterable[str]  # the same, as the job's state has them


class _Records(NamedTuple):
    entries: list[Entry]
    shares: list[Shares]


_Task = tuple[Steps[_Done], int, int]


class RecordTasks:
    def __init__(
        self, translator: Translator, memory: JobMemory, survey: Survey, pool: WorkerPool
    ) -> None:
        self._translator, self._memory, self._survey, self._pool = translator, memory, survey, pool
        self._numbers = count()
        self.used_terms: set[TargetTerm] = set()  # on the workers

    def of(self, entries: Iterable[Entry | None]) -> Iterator[_Task | None]:
        """None is a pipe's pause. What came before an error is still handed on."""
        chunk, size = _Records([], []), 0
        try:
            for entry in entries:
                if entry is not None:
                    chunk.entries.append(entry)
                    # They are taken now, since a pipe's change as it goes.
                    chunk.shares.append(self._survey.all_shares(entry))
                    size += entry.size + TASK_SIZE
                    if size < (_WORKERS_CHUNK if self._pool.ready else _OWN_CHUNK):
                        continue
                if size:
                    yield self._task(chunk, size)
                    chunk, size = _Records([], []), 0
                if entry is None:
                    yield None
        except Exception:
            if size:
                yield self._task(chunk, size)
            raise
        if size:
            yield self._task(chunk, size)

    def _task(self, chunk: _Records, size: int) -> _Task:
        """An update's earlier outputs are known only here."""
        carries = (self._memory.carrying(entry, self._translator) for entry in chunk.entries)
        stays = size < _OWN_CHUNK or any(carries)
        steps = self._steps(chunk, None if stays else self._pool.least_busy())
        return steps, size, sum([entry.record.rows for entry in chunk.entries])

    def _steps(self, chunk: _Records, worker: WorkerHandle | None) -> Steps[_Done]:
        if worker is None or (stored := (yield from self._on_worker(worker, chunk))) is None:
            found = yield from together(list(map(self._here, *chunk)))
            return _Done(chunk.entries, found, map(as_stored, found))
        found = all_from_stored([each or "[]" for each in stored])
        left = [at for at, each in enumerate(stored) if each is None]
        tasks = [self._here(chunk.entries[at], chunk.shares[at]) for at in left]
        for at, own in zip(left, (yield from together(tasks)), strict=True):
            found[at], stored[at] = own, as_stored(own)
        return _Done(chunk.entries, found, filter(None, stored))

    def _here(self, entry: Entry, shares: Shares) -> TranslationTask[list[Translation]]:
        texts = RecordTexts(entry.record.units, entry.record.annotations, entry.target, shares)
        return record_task(texts, self._translator, self._memory.carrying(entry, self._translator))

    def _on_worker(self, worker: WorkerHandle, chunk: _Records) -> Steps[list[str | None] | None]:
        """None if the worker is lost."""
        number, texts = next(self._numbers), list(map(RecordTexts.packed, *chunk))
        reply = yield from self._reply(worker, "begin", number, texts)
        while reply and reply.stored is None:
            requests = list(map(Request.unpacked, reply.requests))
            answers = map((yield requests).__getitem__, requests)
            packed = [each[:] if type(each) is Output else each for each in answers]
            reply = yield from self._reply(worker, "go_on", number, packed)
        if reply is None:
            return None
        self.used_terms.update(reply.used_terms)
        self._translator.options.protection.matched.update(reply.matched_patterns)
        return reply.stored

    def _reply(
        self, worker: WorkerHandle, *message: object
    ) -> Generator[Future[Any], Any, StepResult | None]:
        if worker.is_lost:
            return None
        worker.steps += 1
        yield (step := worker.ask(*message))
        worker.steps -= 1
        if worker.is_lost:
            return None
        if (error := step.exception()) is not None:
            self._pool.lose(worker, error)
            return None
        reply: StepResult = pickle.loads(step.result())
        self._pool.busy_seconds += reply.seconds
        return reply
