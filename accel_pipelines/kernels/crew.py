"""The threads that the current thread's kernels may use, and the signal that stops them."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

_BYTES_PER_PART = 500_000  # Less work than this is done before another thread has woken.
_MOST_PARTS = 16  # Each part prepares all the rows for itself, so more would gain nothing.

# The places on a board, where the threads in one kernel keep count. `tickets` reads it.
PARTS, TAKEN, DONE, FAILED = range(4)


class _Crew(threading.local):
    stop: threading.Event | None = None
    assistants: ThreadPoolExecutor | None = None
    size: Callable[[], int] | None = None


_crew = _Crew()


@contextmanager
def crew(size: Callable[[], int], stop: threading.Event) -> Iterator[None]:
    """Let this thread's large kernels spread over `size()` threads, until `stop` is set."""
    with ThreadPoolExecutor(_MOST_PARTS - 1, "accel_pipelines") as assistants:
        _crew.stop, _crew.assistants, _crew.size = stop, assistants, size
        try:
            yield
        finally:
            _crew.stop = _crew.assistants = _crew.size = None


def crew_size() -> int:
    """Zero outside a crew."""
    return _crew.size() if _crew.size else 0


def stop_signal() -> threading.Event | None:
    return _crew.stop


def check_stop() -> None:
    if _crew.stop is not None and _crew.stop.is_set():
        raise CancelledError


def run_in_parts(kernel: Callable[..., None], work: int, *arguments: object) -> None:
    """Call `kernel(*arguments, board, leads)` in several threads. `work` is about the bytes read.

    Parts write separate results, so their number changes no bit. The leading call returns when all
    parts are done, and does those itself that no assistant wakes in time for.
    """
    check_stop()
    parts = max(min(crew_size(), work // _BYTES_PER_PART, _MOST_PARTS), 1)
    board = np.zeros(FAILED + 1, np.int64)
    board[PARTS] = parts
    if parts == 1 or _crew.assistants is None:
        kernel(*arguments, board, True)
        return
    errors: list[BaseException] = []

    def take_part(leads: bool) -> None:
        try:
            kernel(*arguments, board, leads)
        except BaseException as error:
            errors.append(error)
            board[FAILED] = 1

    for _ in range(1, parts):
        _crew.assistants.submit(take_part, False)
    take_part(True)
    if errors:
        raise errors[0]
