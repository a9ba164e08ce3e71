"""Puts the requests of all threads into queues, whose workers run them in shared batches.

There is one for each set of search options, and another for long requests, so that a short one
shares only the cores with those. If a step with several requests fails, each runs its rest again
alone, which shows whose error it was.
"""

import math
import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from accel_pipelines.engine.decoding import Finished
from accel_pipelines.engine.request import Hypothesis, OnFinished, Prompt
from accel_pipelines.engine.scheduler import PromptSource
from accel_pipelines.parallel.cores import ProcessLock
from accel_pipelines.parallel.pool import WorkerGroup
from accel_pipelines.parallel.signals import Latch
from accel_pipelines.parallel.team import stop_signal

# In tokens. With less, one batch on several cores is quicker than one on each.
_LOAD_PER_WORKER = 400


@dataclass(frozen=True)
class Batching:
    """How to run a request's prompts. Requests of one `kind` may use each other's."""

    kind: Hashable
    run: Callable[[PromptSource], Iterator[Finished]]  # until its batch is empty
    most_workers: int
    torch_cap: int | None


class _Submission:
    def __init__(self, prompts: Sequence[Prompt], results: dict[int, list[Hypothesis]]) -> None:
        self.waiting = deque(replace(prompt, request=self) for prompt in prompts)
        self.size, self.missing = sum(prompt.size for prompt in prompts), len(prompts)
        self.results, self.stop, self.ended = results, stop_signal(), Latch()
        self.error: BaseException | None = None
        self.may_be_blameless = False


class _Queue:
    """Requests take turns, a prompt at a time."""

    def __init__(self, batching: Batching, workers: WorkerGroup) -> None:
        self.batching, self.workers, self.lock = batching, workers, threading.RLock()
        self.requests: dict[_Submission, None] = {}
        self.turns: deque[_Submission] = deque()  # those with waiting prompts
        self.load = self.working = 0
        self.bell = np.zeros(1, np.int64)

    def join(self, request: _Submission) -> None:
        with self.lock:
            try:
                self.requests[request] = None
                self.turns.append(request)
                self.load += request.size
                self.bell += 1
                useful = max(len(request.waiting), math.ceil(self.load / _LOAD_PER_WORKER))
                more = max(min(useful, self.batching.most_workers) - self.working, 0)
                self.working += more
                self.workers.start(self._work, more)
            except BaseException:  # The others cannot count on its workers, and go on alone.
                for each in list(self.requests):
                    self.end(each, CancelledError(), among_others=True)
                self.workers.stop.set()
                raise

    def end(
        self, request: _Submission, error: BaseException | None = None, among_others: bool = False
    ) -> None:
        with self.lock:
            if request not in self.requests:
                return
            del self.requests[request]
            self.load -= request.size
            self.bell += 1
            if request in self.turns:
                self.turns.remove(request)
            request.error, request.may_be_blameless = error, among_others
            request.ended.open()

    def _work(self) -> None:
        while self._stays():
            source = _WorkersSource(self)
            try:
                for prompt, hypotheses in self.batching.run(source):
                    source.finish(prompt, hypotheses)
            except BaseException as error:
                suspects = list(source.held or self.requests)
                for request in suspects:
                    self.end(request, error, among_others=len(suspects) > 1)

    def _stays(self) -> bool:
        with self.lock:
            self.working -= not self.turns
            self.bell += not self.turns  # Its core may now join the others' teams.
            return bool(self.turns)


class _WorkersSource:
    """Implements `PromptSource`. It knows whose prompts an error in this worker may be due to."""

    def __init__(self, queue: _Queue) -> None:
        self._queue, self.bell = queue, queue.bell
        self.held: Counter[_Submission] = Counter()

    def __bool__(self) -> bool:
        return bool(self._queue.turns)

    @property
    def fair_share(self) -> float:
        return self._queue.load / max(self._queue.working, 1)

    @property
    def fewest_missing(self) -> int:
        return min(request.missing for request in self.held)

    def take(self) -> Prompt | None:
        with self._queue.lock:
            if not (turns := self._queue.turns):
                return None
            prompt = (request := turns.popleft()).waiting.popleft()
            if request.waiting:
                turns.append(request)
        self.held[request] += 1
        return prompt

    def put_back(self, prompt: Prompt) -> None:
        request, queue = self._release(prompt), self._queue
        with queue.lock:
            if request in queue.requests:
                if request.waiting:
                    queue.turns.remove(request)
                request.waiting.appendleft(prompt)
                queue.turns.appendleft(request)

    def abandoned(self) -> set[object]:
        for request in list(self._queue.requests):
            if request.stop is not None and request.stop.is_set():
                self._queue.end(request, CancelledError())
        return {request for request in self.held if request.ended.is_open}

    def finish(self, prompt: Prompt, hypotheses: list[Hypothesis]) -> None:
        request = self._release(prompt)
        with self._queue.lock:
            if request in self._queue.requests:
                request.results[prompt.index] = hypotheses
                request.missing -= 1
                if not request.missing:
                    self._queue.end(request)

    def _release(self, prompt: Prompt) -> _Submission:
        request: _Submission = prompt.request
        self.held[request] -= 1
        if not self.held[request]:
            del self.held[request]
        return request


class Dispatcher:
    """A queue lasts while it has a caller. The system shares the cores among the queues."""

    def __init__(self, threads: int) -> None:
        self._threads, self._lock = threads, ProcessLock()
        self._queues: dict[Hashable, _Queue] = {}
        self._busy: dict[int, list[None]] = {}  # by process

    def run(
        self, prompts: Sequence[Prompt], batching: Batching, on_finished: OnFinished | None = None
    ) -> dict[int, list[Hypothesis]]:
        """The results, by each prompt's index."""
        results: dict[int, list[Hypothesis]] = {}
        self._run(request := _Submission(prompts, results), batching, on_finished)
        if request.may_be_blameless:  # Alone, it shows whether the error was its own.
            rest = [prompt for prompt in prompts if prompt.index not in results]
            self._run(request := _Submission(rest, results), replace(batching, kind=object()))
        if request.error is not None:
            raise request.error
        return results

    def _run(
        self, request: _Submission, batching: Batching, on_finished: OnFinished | None = None
    ) -> None:
        key = os.getpid(), batching.kind
        queue, handed_over = None, 0

        def hand_over() -> None:
            nonlocal handed_over
            if on_finished is not None:
                for index, hypotheses in islice(request.results.copy().items(), handed_over, None):
                    on_finished(index, hypotheses)
                    handed_over += 1

        try:
            with self._lock:
                if (queue := self._queues.get(key)) is None or queue.workers.stop.is_set():
                    busy = self._busy.setdefault(os.getpid(), [])
                    workers = WorkerGroup(self._threads, batching.torch_cap, busy=busy)
                    queue = self._queues[key] = _Queue(batching, workers)
                queue.join(request)
            request.ended.wait(hand_over)
        finally:
            if queue is not None:
                self._leave(key, queue, request)

    def _leave(self, key: Hashable, queue: _Queue, request: _Submission) -> None:
        """The last caller sees the workers off, so that its next call finds them idle."""
        with self._lock:
            queue.end(request, CancelledError())
            if queue.requests:
                return
            if self._queues.get(key) is queue:
                del self._queues[key]
        queue.workers.stop.set()
        queue.workers.wait()


def run_here(prompt: Prompt, run: Callable[[PromptSource], Iterator[Finished]]) -> None:
    """In the calling thread, and for no result."""
    queue = _Queue(Batching(None, run, 0, None), WorkerGroup(1, None))
    queue.join(_Submission([prompt], {}))
    deque(run(_WorkersSource(queue)), 0)
