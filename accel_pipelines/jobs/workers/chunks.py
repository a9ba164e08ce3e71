"""A job's records as tasks: one by one in its own process, or in chunks on its text workers."""

import pickle
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import count
from typing import Any, NamedTuple

from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.job_memory import JobMemory
from accel_pipelines.jobs.record_texts import RecordTexts, record_task
from accel_pipelines.jobs.survey import Survey
from accel_pipelines.jobs.workers.pool import Worker, WorkerPool
from accel_pipelines.jobs.workers.worker import Reply
from accel_pipelines.translate.batching.scheduler import TASK_SIZE, Steps
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.routing import TargetTerm
from accel_pipelines.translate.tasks import Request, TranslationTask, together
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import Translation, all_from_stored

_CHUNK_SIZE = 400 * TASK_SIZE  # in characters. A step then takes about a twentieth of a second.
_FEWEST_CHARACTERS = 10 * TASK_SIZE  # The rest before a pipe's pause is done here.
STEPS_FOR_EACH_WORKER = 4  # so that it has work while the job writes


class Done(NamedTuple):
    entries: Sequence[Entry]
    translations: Sequence[Sequence[Translation]]
    stored: Sequence[str | None]  # where a worker has written them so already


_Task = tuple[Steps[Done], int, int]


class RecordTasks:
    def __init__(
        self, translator: Translator, memory: JobMemory, survey: Survey, pool: WorkerPool
    ) -> None:
        self._translator, self._memory, self._survey, self._pool = translator, memory, survey, pool
        self._numbers = count()
        self.used_terms: set[TargetTerm] = set()  # on the workers

    def of(self, entries: Iterable[Entry | None]) -> Iterator[_Task | None]:
        """None is a pipe's pause. What came before an error is still handed on."""
        chunk: list[Entry] = []
        texts: list[tuple[Any, ...]] = []  # taken now, since a pipe's languages change as it goes
        size = 0
        try:
            for entry in entries:
                is_for_a_worker = entry and self._pool.ready and not self._memory.carries(entry)
                if entry and is_for_a_worker:
                    chunk.append(entry)
                    texts.append(RecordTexts.packed(entry, self._survey.all_shares(entry)))
                    if (size := size + entry.size + TASK_SIZE) < _CHUNK_SIZE:
                        continue
                if chunk:
                    yield self._chunk(chunk, texts, size)
                    chunk, texts, size = [], [], 0
                if not is_for_a_worker:
                    yield entry and (self._alone(entry), entry.size, entry.record.rows)
        except Exception:
            if chunk:
                yield self._chunk(chunk, texts, size)
            raise
        if chunk:
            yield self._chunk(chunk, texts, size)

    def _alone(self, entry: Entry) -> TranslationTask[Done]:
        texts = RecordTexts.of(entry, self._survey.all_shares(entry))
        carry = self._memory.carrying(entry, self._translator)
        return Done([entry], [(yield from record_task(texts, self._translator, carry))], [None])

    def _chunk(self, entries: list[Entry], texts: list[tuple[Any, ...]], size: int) -> _Task:
        worker = self._pool.least_busy() if size >= _FEWEST_CHARACTERS else None
        rows = sum([entry.record.rows for entry in entries])
        return self._steps(entries, texts, worker), size, rows

    def _steps(
        self, entries: list[Entry], texts: list[tuple[Any, ...]], worker: Worker | None
    ) -> Steps[Done]:
        stored = worker and (yield from self._on_worker(worker, texts))
        stored = stored or [None] * len(entries)
        translations = all_from_stored([each or "[]" for each in stored])
        left = [at for at, each in enumerate(stored) if each is None]
        tasks = [record_task(RecordTexts.unpacked(texts[at]), self._translator) for at in left]
        for at, own in zip(left, (yield from together(tasks)), strict=True):
            translations[at] = own
        return Done(entries, translations, stored)

    def _on_worker(
        self, worker: Worker, texts: list[tuple[Any, ...]]
    ) -> Steps[list[str | None] | None]:
        """None if the worker is lost."""
        number = next(self._numbers)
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

    def _reply(self, worker: Worker, *message: object) -> Generator[Future[Any], Any, Reply | None]:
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
        reply: Reply = pickle.loads(step.result())
        self._pool.busy_seconds += reply.seconds
        return reply
