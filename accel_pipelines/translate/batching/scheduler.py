"""Reads ahead just far enough to fill the batches, and gives results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Generic, TypeVar

from accel_pipelines.parallel.team import check_stop
from accel_pipelines.translate.batching.executors import CHECK_EVERY, Executor
from accel_pipelines.translate.batching.sentence_cache import SentenceCache
from accel_pipelines.translate.tasks import Answer, Request

_Result = TypeVar("_Result")
_FIRST_TASKS, _MOST_TASKS, _GROWTH = 64, 50_000, 16
_MOST_CHARACTERS, _MOST_MACHINES = 32_000_000, 16  # for each machine, up to that many
_SECONDS_TO_FILL = 0.5  # a batch. Then the model starts on what there is, and results are written.
TASK_SIZE = _MOST_CHARACTERS // _MOST_TASKS  # what one holds beside its text, as characters

# A `TranslationTask`, which may also yield a step that another process is taking for it.
Steps = Generator[list[Request] | Future[Any], Any, _Result]
# Each task comes with the number of characters that it holds in memory, and with its rows, by
# which progress is counted. None says that the next must be waited for, so all before it is
# finished first.
Work = Iterable[tuple[Steps[_Result], int, int] | None]


@dataclass(eq=False, slots=True)
class _OpenTask:
    generator: Steps[Any]
    size: int
    rows: int
    answers: dict[Request, Answer] = field(default_factory=dict)
    asked: int = 0
    missing: int = 0
    is_done: bool = False
    result: Any = None


class TaskScheduler(Generic[_Result]):
    """A second try at a sentence joins the next batch, so no batch is small but the last ones."""

    def __init__(self, work: Work[_Result], executor: Executor, cache: SentenceCache) -> None:
        self._work: Iterator[tuple[Steps[_Result], int, int] | None] | None = iter(work)
        self._is_paused = False
        self._executor, self._cache = executor, cache
        self._error: Exception | None = None
        self._open: deque[_OpenTask] = deque()
        self._held, self._most_tasks = 0, _FIRST_TASKS
        self._queue: deque[Request] = deque()
        self._queued = 0
        self._waiting: dict[Request, list[_OpenTask]] = {}
        self._away: deque[tuple[Future[Any], _OpenTask]] = deque()
        self.most_away = 1  # It reads on while other processes have fewer steps than this.
        self.translated = 0  # sentences that the model ran on
        self.task_seconds = 0.0  # spent in the tasks themselves

    def results(self, before_batch: Callable[[], object] = lambda: None) -> Iterator[_Result]:
        """If reading the work fails, all that came before is finished first."""
        while self._work is not None or self._open:
            self._cache.save()
            before_batch()
            if done := self._executor.run(self._take):
                self._receive(*done)
            while self._away and self._away[0][0].done():
                self._take_back()
            while self._open and self._open[0].is_done:
                task = self._open.popleft()
                self._held -= task.size
                yield task.result
            self._is_paused &= bool(self._open)
            self._most_tasks = min(_GROWTH * self._most_tasks, _MOST_TASKS)
        if self._error is not None:
            raise self._error

    @property
    def rows_ahead(self) -> int:
        """Those that wait only for their turn, or about as many in a task with several."""
        return sum(
            task.rows if task.is_done else task.rows * (task.asked - task.missing) // task.asked
            for task in self._open
            if task.is_done or task.asked
        )

    def _take(self, characters: int) -> list[Request]:
        # Looking further shows whether a small rest would be left, which then joins this batch.
        enough, due = characters * 5 // 4, perf_counter() + _SECONDS_TO_FILL
        while self._queued <= enough and (self._read() or self._take_back()):
            if perf_counter() > due:
                break
        keep = self._queued - characters if self._queued > enough else 0
        batch = []
        while self._queued > keep:
            batch.append(request := self._queue.popleft())
            self._queued -= request.size
        return batch

    def _has_room(self) -> bool:
        machines = min(self._executor.machines, _MOST_MACHINES)
        return (
            len(self._open) < self._most_tasks * machines
            and self._held < _MOST_CHARACTERS * machines
            and len(self._away) < self.most_away
        )

    def _read(self) -> bool:
        if self._is_paused or self._work is None or not self._has_room():
            return False
        check_stop()
        try:
            piece = next(self._work)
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
        self._advance(task, None)
        return True

    def _take_back(self) -> bool:
        """Waits for the oldest step that another process has, if there is one."""
        if not self._away:
            return False
        step, task = self._away.popleft()
        while not step.done():
            check_stop()
            wait([step], CHECK_EVERY)
        self._advance(task, None)
        return True

    def _advance(self, task: _OpenTask, answers: dict[Request, Answer] | None) -> None:
        while not task.missing:
            start = perf_counter()
            try:
                needed = task.generator.send(answers)
            except StopIteration as stop:
                task.result, task.is_done, task.answers = stop.value, True, {}
                return
            finally:
                self.task_seconds += perf_counter() - start
            if isinstance(needed, Future):
                self._away.append((needed, task))
                return
            answers = task.answers = self._cache.known(needed)
            self._ask([each for each in dict.fromkeys(needed) if each not in answers], task)

    def _ask(self, requests: list[Request], task: _OpenTask) -> None:
        for request in requests:
            if not (tasks := self._waiting.setdefault(request, [])):
                self._queue.append(request)
                self._queued += request.size
            tasks.append(task)
        task.missing = len(requests)
        task.asked += len(requests)

    def _receive(self, requests: list[Request], answers: list[Answer]) -> None:
        self._cache.add(requests, answers)
        for request, answer in zip(requests, answers, strict=True):
            self.translated += request.task == "translate"
            for task in self._waiting.pop(request):
                task.answers[request] = answer
                task.missing -= 1
                if not task.missing:
                    self._advance(task, task.answers)
