"""Groups of workers, and a parallel map: batches side by side, one on each core."""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import TypeVar

from accel_pipelines.common.imports import in_use
from accel_pipelines.parallel.cores import (
    allowed_torch_threads,
    set_torch_threads,
    torch_thread_count,
    usable_cores,
)
from accel_pipelines.parallel.signals import Latch, StopSignal
from accel_pipelines.parallel.team import check_stop, stop_signal, team
from accel_pipelines.parallel.workers import Worker, retire_idle_workers

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_unfinished: dict[Latch, StopSignal] = {}  # a busy worker's stop signal, by its end
_exiting = StopSignal()


class WorkerGroup:
    """Workers that stop together. The cores that they leave idle join their teams."""

    def __init__(
        self,
        threads: int,
        torch_cap: int | None,
        callers_stop: StopSignal | None = None,
        busy: list[None] | None = None,
    ) -> None:
        """`torch_cap` is for torch's operators. Groups with one `busy` share the `threads`."""
        self._threads, self._torch_cap, self.stop = threads, torch_cap, StopSignal(callers_stop)
        self._busy = [] if busy is None else busy  # A list, since its operations are atomic.
        self._running: list[Latch] = []

    def start(self, task: Callable[[], object], count: int) -> None:
        """`task` must not raise."""
        # A caller's callback may write to tensors that were made in this mode.
        inference_mode = bool((torch := in_use("torch")) and torch.is_inference_mode_enabled())
        if _exiting.is_set():  # No new thread can run any more, but an `atexit` handler's own can.
            if sys.is_finalizing() or threading.current_thread() is not threading.main_thread():
                raise RuntimeError("A pipeline cannot run here, since the interpreter is exiting.")
            with _without_gradients(inference_mode):
                for _ in range(count):
                    task()
            return
        own_threads = torch_thread_count()
        if self._torch_cap is not None:
            own_threads = min(max(self._threads // max(count, 1), 1), self._torch_cap)
        work = partial(self._work, task, own_threads, inference_mode)
        self._running = [each for each in self._running if not each.is_open]
        for worker, done in [(Worker.acquire(), Latch()) for _ in range(count)]:
            self._busy.append(None)
            worker.submit(partial(work, worker, done))
            self._running.append(done)

    def wait(self) -> None:
        for done in self._running:
            done.wait()
        if self._torch_cap is not None:  # A worker's number also became the default of new threads.
            set_torch_threads(torch_thread_count())

    def _team_size(self) -> int:
        """Other models' workers count too, since a team is slow if a member has no core."""
        cores = max(self._threads, _cores_of(os.getpid()))
        return max(min(self._threads // len(self._busy), cores // len(_unfinished)), 1)

    def _work(
        self,
        task: Callable[[], object],
        own_threads: int,
        inference_mode: bool,
        worker: Worker,
        done: Latch,
    ) -> None:
        _unfinished[done] = self.stop
        try:
            # Asking sets the thread up in torch, under the GIL. Left to its first operator, that
            # would reset the number, and after a fork it would race with the other workers.
            if torch_thread_count() != allowed_torch_threads(own_threads):
                set_torch_threads(allowed_torch_threads(own_threads))
            with (
                team(self._team_size, self.stop, self._torch_cap),
                _without_gradients(inference_mode),
            ):
                task()
        finally:
            worker.release()
            self._busy.pop()
            _unfinished.pop(done, None)
            done.open()


@contextmanager
def _without_gradients(inference_mode: bool) -> Iterator[None]:
    if (torch := in_use("torch")) is None:
        yield
        return
    with torch.inference_mode(inference_mode), torch.no_grad():
        yield


@cache
def _cores_of(process: int) -> int:
    return usable_cores()


def parallel_map(
    run: Callable[[_Item], _Result],
    batches: Sequence[_Item],
    threads: int,
    torch_threads: int | None = None,
) -> list[_Result]:
    """`torch_threads` caps torch's operators in a worker. An error or Ctrl-C stops them all."""
    workers, waiting = WorkerGroup(threads, torch_threads, stop_signal()), deque(enumerate(batches))
    results: dict[int, _Result] = {}
    errors: list[BaseException] = []

    def work() -> None:
        try:
            for index, batch in _taking_from(waiting):
                check_stop()
                results[index] = run(batch)
        except BaseException as error:
            errors.append(error)
            workers.stop.set()

    try:
        workers.start(work, min(threads, len(batches)))
        workers.wait()
    except BaseException:
        workers.stop.set()
        workers.wait()
        raise
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(batches))]


def _taking_from(shared: deque[_Item]) -> Iterator[_Item]:
    """The items that no other thread takes first."""
    while True:
        try:
            yield shared.popleft()
        except IndexError:
            return


@atexit.register
def _stop_workers() -> None:
    """The interpreter would end a daemon thread's call within torch, which aborts the process."""
    _exiting.set()
    unfinished = _unfinished.copy()
    for stop in unfinished.values():
        stop.set()
    for done in unfinished:
        done.wait()
    retire_idle_workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
