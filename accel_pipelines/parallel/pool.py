"""A parallel map: batches side by side, one on each core."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import torch

from accel_pipelines.parallel.cores import allowed_torch_threads
from accel_pipelines.parallel.team import check_stop, stop_signal, team
from accel_pipelines.parallel.workers import Worker

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def parallel_map(
    run: Callable[[_Item], _Result],
    batches: Sequence[_Item],
    threads: int,
    torch_threads: int | None = None,
) -> list[_Result]:
    """Idle cores join the workers' teams. `torch_threads` caps torch's operators in a worker.

    An error or Ctrl-C stops all the workers.
    """
    stop, callers_threads = stop_signal() or threading.Event(), torch.get_num_threads()
    waiting, busy = deque(enumerate(batches)), [*range(min(threads, len(batches)))]
    share = min(threads // max(len(busy), 1), torch_threads) if torch_threads else callers_threads
    results: dict[int, _Result] = {}
    errors: list[BaseException] = []

    def work(worker: Worker, done: threading.Event) -> None:
        try:
            # Asking sets the thread up in torch, under the GIL. Left to its first operator, that
            # would reset the number, and after a fork it would race with the other workers.
            if torch.get_num_threads() != allowed_torch_threads(share):
                torch.set_num_threads(allowed_torch_threads(share))
            with team(lambda: threads // len(busy), stop, torch_threads), torch.no_grad():
                for index, batch in taking_from(waiting):
                    check_stop()
                    results[index] = run(batch)
        except BaseException as error:
            errors.append(error)
            stop.set()
        worker.release()
        busy.pop()
        done.set()

    started = []
    try:
        for _ in range(len(busy)):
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
