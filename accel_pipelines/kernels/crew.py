"""The threads that the current thread's kernels may use, and the signal that stops them."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from accel_pipelines.threads import allowed_torch_threads

_BYTES_PER_PART = 500_000  # Less work than this is done before another thread has woken.
_MOST_PARTS = 16  # Each part prepares all the rows for itself, so more would gain nothing.

# The places on a board, where the threads in one kernel keep count. `tickets` reads it.
PARTS, CALL, TAKEN, DONE, FAILED = range(5)


class Seat(NamedTuple):
    """A thread's place in one call of a kernel."""

    board: NDArray[np.int64]
    bell: NDArray[np.int64]  # the number of the crew's latest call that has begun
    leads: bool


class _Crew(threading.local):
    def __init__(self) -> None:
        self.stop: threading.Event | None = None
        self.size: Callable[[], int] | None = None
        self.torch_threads: int | None = None
        self.assistants: list[ThreadPoolExecutor] = []
        self.bell = np.zeros(1, np.int64)


_crew = _Crew()


@contextmanager
def crew(
    size: Callable[[], int], stop: threading.Event, torch_threads: int | None = None
) -> Iterator[None]:
    """Let this thread's large kernels spread over `size()` threads, until `stop` is set."""
    _crew.stop, _crew.size, _crew.torch_threads = stop, size, torch_threads
    try:
        yield
    finally:
        _crew.stop = _crew.size = _crew.torch_threads = None
        _crew.bell += 1
        while _crew.assistants:
            _crew.assistants.pop().shutdown(cancel_futures=True)


def crew_size() -> int:
    """Zero outside a crew."""
    return _crew.size() if _crew.size else 0


def stop_signal() -> threading.Event | None:
    return _crew.stop


def check_stop() -> None:
    if _crew.stop is not None and _crew.stop.is_set():
        raise CancelledError


def lend_crew_to_torch() -> None:
    """Give torch's operators the cores that have joined the crew, where it has a cap for them."""
    if _crew.torch_threads is not None:
        count = allowed_torch_threads(min(crew_size(), _crew.torch_threads))
        if count > torch.get_num_threads():
            torch.set_num_threads(count)


def run_in_parts(kernel: Callable[..., None], work: int, *arguments: object) -> None:
    """Call `kernel(*arguments, seat)` in several threads. `work` is about the bytes read.

    Parts write separate results, so their number changes no bit. The leading call returns when all
    parts are done, and does those itself that no assistant wakes in time for.
    """
    check_stop()
    parts = max(min(crew_size(), work // _BYTES_PER_PART, _MOST_PARTS), 1)
    board, bell = np.zeros(FAILED + 1, np.int64), _crew.bell
    board[PARTS] = parts
    if parts == 1:
        kernel(*arguments, Seat(board, bell, True))
        return
    board[CALL] = bell[0] + 1
    errors: list[BaseException] = []

    def take_part(leads: bool) -> None:
        try:
            kernel(*arguments, Seat(board, bell, leads))
        except BaseException as error:
            errors.append(error)
            board[FAILED] = 1

    while len(_crew.assistants) < parts - 1:
        _crew.assistants.append(ThreadPoolExecutor(1, "accel_pipelines"))
    for assistant in _crew.assistants[: parts - 1]:
        assistant.submit(take_part, False)
    take_part(True)
    if errors:
        raise errors[0]
