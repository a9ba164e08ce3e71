"""A parallel map: batches side by side, one on each core."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

import torch

from accel_pipelines.parallel.cores import allowed_torch_threads
from accel_pipelines.parallel.team import stop_signal, team

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")


def parallel_map(
    run: Callable[[_Batch], _Result],
    batches: Sequence[_Batch],
    threads: int,
    workers: int | None = None,
    torch_threads: int | None = None,
) -> list[_Result]:
    """Idle cores join the workers' teams. `torch_threads` caps torch's operators in a worker.

    The threads end with the call, so a fork finds none. An error or Ctrl-C stops them all.
    """
    workers = workers or max(min(threads, len(batches)), 1)
    share, stop = threads // workers, stop_signal() or threading.Event()
    callers_torch_threads = torch.get_num_threads()

    def start_worker() -> None:
        # This sets the thread up in torch, under the GIL. Left to its first operator, that would
        # reset the number below, and after a fork it would race with the other workers.
        torch.get_num_threads()
        if torch_threads is not None:
            torch.set_num_threads(allowed_torch_threads(min(share, torch_threads)))

    finished: list[_Batch] = []

    def team_size() -> int:
        return threads // min(workers, len(batches) - len(finished))

    def work(batch: _Batch) -> _Result:
        with team(team_size, stop, torch_threads), torch.no_grad():
            result = run(batch)
        finished.append(batch)
        return result

    pool = ThreadPoolExecutor(workers, "accel_pipelines", start_worker)
    try:
        futures = [pool.submit(work, batch) for batch in batches]
        pending = set(futures)
        while pending:
            # Windows delivers Ctrl-C only between waits.
            done, pending = wait(pending, timeout=0.5, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
            if stop.is_set():
                raise CancelledError
        return [future.result() for future in futures]
    except BaseException:
        stop.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        if torch_threads is not None:  # A worker's number also became the default of new threads.
            torch.set_num_threads(callers_torch_threads)
