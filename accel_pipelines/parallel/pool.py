"""A parallel map: batches side by side, one on each core."""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import torch

from accel_pipelines.parallel.cores import allowed_torch_threads
from accel_pipelines.parallel.team import check_stop, stop_signal, team
from accel_pipelines.parallel.workers import Worker, retire_idle_workers

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_unfinished: dict[threading.Event, threading.Event] = {}  # a busy worker's stop signal, by its end
_exiting = threading.Event()


def parallel_map(
    run: Callable[[_Item], _Result],
    batches: Sequence[_Item],
    threads: int,
    torch_threads: int | None = None,
) -> list[_Result]:
    """Idle cores join the workers' teams. `torch_threads` caps torch's operators in a worker.

    An error or Ctrl-C stops all the workers.
    """
    if _exiting.is_set():  # No new thread can run any more, but an `atexit` handler's own can.
        if sys.is_finalizing() or threading.current_thread() is not threading.main_thread():
            raise RuntimeError("A pipeline cannot run here, since the interpreter is exiting.")
        with torch.no_grad():
            return list(map(run, batches))

    stop, callers_threads = stop_signal() or threading.Event(), torch.get_num_threads()
    waiting, workers = deque(enumerate(batches)), min(threads, len(batches))
    busy = [None] * workers  # A list, since `pop` is atomic.
    own_threads = callers_threads
    if torch_threads is not None:
        own_threads = min(threads // max(workers, 1), torch_threads)
    results: dict[int, _Result] = {}
    errors: list[BaseException] = []
    # A caller's callback may write to tensors that were made in this mode.
    mode = partial(torch.inference_mode, torch.is_inference_mode_enabled())

    def work(worker: Worker, done: threading.Event) -> None:
        _unfinished[done] = stop
        try:
            # Asking sets the thread up in torch, under the GIL. Left to its first operator, that
            # would reset the number, and after a fork it would race with the other workers.
            if torch.get_num_threads() != allowed_torch_threads(own_threads):
                torch.set_num_threads(allowed_torch_threads(own_threads))
            with team(lambda: threads // len(busy), stop, torch_threads), mode(), torch.no_grad():
                for index, batch in taking_from(waiting):
                    check_stop()
                    results[index] = run(batch)
        except BaseException as error:
            errors.append(error)
            stop.set()
        worker.release()
        busy.pop()
        _unfinished.pop(done, None)
        done.set()

    started = []
    try:
        for _ in range(workers):
            worker, done = Worker.acquire(), threading.Event()
            worker.submit(partial(work, worker, done))
            started.append(done)
        _wait_for(started)
    except BaseException:
        stop.set()
        _wait_for(started)
        raise
    finally:
        if torch_threads is not None:  # A worker's number also became the default of new threads.
            torch.set_num_threads(callers_threads)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(batches))]


def taking_from(shared: deque[_Item]) -> Iterator[_Item]:
    """The items that no other thread takes first."""
    while True:
        try:
            yield shared.popleft()
        except IndexError:
            return


def _wait_for(events: Sequence[threading.Event]) -> None:
    for event in events:
        while not event.wait(0.5):  # Windows delivers Ctrl-C only between waits.
            pass


@atexit.register
def _stop_workers() -> None:
    """The interpreter would end a daemon thread's call within torch, which aborts the process."""
    _exiting.set()
    unfinished = _unfinished.copy()
    for stop in unfinished.values():
        stop.set()
    _wait_for(list(unfinished))
    retire_idle_workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
