"""Reads ahead just far enough to fill the batches, and gives results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from accel_pipelines.parallel.team import check_stop
from accel_pipelines.translate.batching.executors import Executor
from accel_pipelines.translate.batching.sentence_cache import SentenceCache
from accel_pipelines.translate.tasks import Answer, Request, TranslationTask

_Result = TypeVar("_Result")
_FIRST_TASKS, _MOST_TASKS, _GROWTH = 64, 50_000, 16
_MOST_CHARACTERS = 32_000_000
# Each task comes with the number of characters that it holds in memory. None says that the next
# must be waited for, so all before it is finished first.
Work = Iterable[tuple[TranslationTask[_Result], int] | None]


@dataclass(eq=False)
class _OpenTask:
    generator: TranslationTask[Any]
    size: int
    answers: dict[Request, Answer] = field(default_factory=dict)
    missing: int = 0
    result: Any = None


class TaskScheduler(Generic[_Result]):
    """A second try at a sentence joins the next batch, so no batch is small but the last ones."""

    def __init__(self, work: Work[_Result], executor: Executor, cache: SentenceCache) -> None:
        self._work: Iterator[tuple[TranslationTask[_Result], int] | None] | None = iter(work)
        self._is_paused = False
        self._executor, self._cache = executor, cache
        self._error: Exception | None = None
        self._open: deque[_OpenTask] = deque()
        self._held, self._most_tasks = 0, _FIRST_TASKS
        self._queue: deque[Request] = deque()
        self._queued = 0
        self._waiting: dict[Request, list[_OpenTask]] = {}
        self.translated = 0  # sentences that the model ran on

    def results(self, before_batch: Callable[[], object] = lambda: None) -> Iterator[_Result]:
        """If reading the work fails, all that came before is finished first."""
        while self._work is not None or self._open:
            self._cache.save()
            before_batch()
            if done := self._executor.run(self._take):
                self._receive(*done)
            while self._open and not self._open[0].missing:
                task = self._open.popleft()
                self._held -= task.size
                yield task.result
            self._is_paused &= bool(self._open)
            self._most_tasks = min(_GROWTH * self._most_tasks, _MOST_TASKS)
        if self._error is not None:
            raise self._error

    @property
    def finished_early(self) -> int:
        """Results that wait only for their turn."""
        return sum(not task.missing for task in self._open)

    def _take(self, characters: int) -> list[Request]:
        # Looking further shows whether a small rest would be left, which then joins this batch.
        enough = characters * 5 // 4
        while self._queued <= enough and self._has_room() and self._read():
            pass
        keep = self._queued - characters if self._queued > enough else 0
        batch = []
        while self._queued > keep:
            batch.append(self._queue.popleft())
            self._queued -= batch[-1].size
        return batch

    def _has_room(self) -> bool:
        return len(self._open) < self._most_tasks and self._held < _MOST_CHARACTERS

    def _read(self) -> bool:
        if self._is_paused:
            return False
        check_stop()
        try:
            piece = next(self._work or iter(()))
        except Exception as error:
            if not isinstance(error, StopIteration):
                self._error = error
            self._work = None
            return False
        if piece is None:
            self._is_paused = True
            return False
        self._open.append(task := _OpenTask(*piece))
        self._held += task.size
        self._advance(task, first=True)
        return True

    def _advance(self, task: _OpenTask, first: bool = False) -> None:
        while not task.missing:
            try:
                needed = next(task.generator) if first else task.generator.send(task.answers)
            except StopIteration as stop:
                task.result, task.answers = stop.value, {}
                return
            task.answers, first = {}, False
            for request in dict.fromkeys(needed):
                if (answer := self._cache.get(request)) is not None:
                    task.answers[request] = answer
                else:
                    self._ask(request, task)

    def _ask(self, request: Request, task: _OpenTask) -> None:
        if request not in self._waiting:
            self._queue.append(request)
            self._queued += request.size
        self._waiting.setdefault(request, []).append(task)
        task.missing += 1

    def _receive(self, requests: list[Request], answers: list[Answer]) -> None:
        self._cache.add(requests, answers)
        self.translated += sum(each.task == "translate" for each in requests)
        for request, answer in zip(requests, answers, strict=True):
            for task in self._waiting.pop(request):
                task.answers[request] = answer
                task.missing -= 1
                self._advance(task)
