"""The thread team that shares the current thread's kernel calls, and its stop signal."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel_pipelines.parallel.cores import (
    allowed_torch_threads,
    set_torch_threads,
    torch_thread_count,
)
from accel_pipelines.parallel.signals import StopSignal
from accel_pipelines.parallel.workers import Worker

_BYTES_PER_CHUNK = 500_000  # Less work than this is done before another thread has woken.
MOST_CHUNKS = 16  # With more, a small matrix's chunks are over before all have met.

# The counters in a kernel call's sync state, which `kernels.cpu.sync` reads.
CHUNKS, CALL, TAKEN, DONE, LAST_TURN, FAILED = range(6)


class ThreadContext(NamedTuple):
    """A thread's place in one call of a kernel."""

    sync: NDArray[np.int64]
    epoch: NDArray[np.int64]  # the number of the team's latest call that has begun
    is_leader: bool
    passed: NDArray[np.int64]  # this thread's own count of the phases of kernels that it has left
    is_outermost: bool = True  # or else another kernel has called this one


class _Team(threading.local):
    def __init__(self) -> None:
        self.stop: StopSignal | None = None
        self.size: Callable[[], int] | None = None
        self.torch_threads: int | None = None
        self.helpers: list[Worker] = []
        self.epoch = np.zeros(1, np.int64)


_team = _Team()


@contextmanager
def team(
    size: Callable[[], int], stop: StopSignal, torch_threads: int | None = None
) -> Iterator[None]:
    """Let this thread's large kernels spread over `size()` threads, until `stop` is set."""
    _team.stop, _team.size, _team.torch_threads = stop, size, torch_threads
    try:
        yield
    finally:
        _team.stop = _team.size = _team.torch_threads = None
        _team.epoch += 1
        while _team.helpers:
            _team.helpers.pop().release(as_helper=True)


@contextmanager
def stopping_on(stop: StopSignal) -> Iterator[None]:
    """For a caller's thread, whose calls then raise `CancelledError` once that is set."""
    _team.stop = stop
    try:
        yield
    finally:
        _team.stop = None


def team_size() -> int:
    """Zero outside a team."""
    return _team.size() if _team.size else 0


def stop_signal() -> StopSignal | None:
    return _team.stop


def check_stop() -> None:
    if _team.stop is not None and _team.stop.is_set():
        raise CancelledError


def lend_team_to_torch() -> None:
    """Give torch's operators the cores that have joined the team, where it has a cap for them."""
    if _team.torch_threads is not None:
        count = allowed_torch_threads(min(team_size(), _team.torch_threads))
        if count > torch_thread_count():
            set_torch_threads(count)


def run_in_team(kernel: Callable[..., None], work: int, *arguments: object) -> None:
    """Call `kernel(*arguments, thread)` in several threads. `work` is about the bytes read.

    Chunks write separate results, so their number changes no bit. The leading call returns when all
    chunks are done, and does those itself that no helper wakes in time for.
    """
    check_stop()
    chunks = max(min(team_size(), work // _BYTES_PER_CHUNK, MOST_CHUNKS), 1)
    sync, epoch = np.zeros(FAILED + 1, np.int64), _team.epoch
    sync[CHUNKS] = chunks
    if chunks == 1:
        kernel(*arguments, ThreadContext(sync, epoch, True, np.zeros(1, np.int64)))
        return
    sync[CALL] = epoch[0] + 1
    errors: list[BaseException] = []

    def take_work(is_leader: bool) -> None:
        try:
            kernel(*arguments, ThreadContext(sync, epoch, is_leader, np.zeros(1, np.int64)))
        except BaseException as error:
            errors.append(error)
            sync[FAILED] = 1

    while len(_team.helpers) < chunks - 1:
        _team.helpers.append(Worker.acquire(as_helper=True))
    for helper in _team.helpers[: chunks - 1]:
        helper.submit(partial(take_work, False))
    take_work(True)
    if errors:
        _team.epoch += 1
        for helper in _team.helpers:  # One may still be writing to this thread's buffers.
            helper.wait()
        raise errors[0]
