"""The threads that the current thread's kernels may use, and the signal that stops them."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

_BYTES_PER_PART = 1_000_000  # Less work than this is done before another thread has woken.


class _Crew(threading.local):
    stop: threading.Event | None = None
    assistants: ThreadPoolExecutor | None = None
    size: int = 1


_crew = _Crew()


@contextmanager
def crew(size: int, stop: threading.Event) -> Iterator[None]:
    """Let this thread's large kernels spread over `size` threads, until `stop` is set."""
    with ThreadPoolExecutor(max(size - 1, 1), "accel_pipelines") as assistants:
        _crew.stop, _crew.assistants, _crew.size = stop, assistants, size
        try:
            yield
        finally:
            _crew.stop, _crew.assistants, _crew.size = None, None, 1


def crew_size() -> int:
    """Zero outside a crew."""
    return 0 if _crew.stop is None else _crew.size


def stop_signal() -> threading.Event | None:
    return _crew.stop


def check_stop() -> None:
    if _crew.stop is not None and _crew.stop.is_set():
        raise CancelledError


def run_in_parts(kernel: Callable[..., None], work: int, *arguments: object) -> None:
    """Call `kernel(*arguments, part, parts)` for each part. `work` is about the bytes it reads.

    Parts write separate results, so their number changes no bit.
    """
    check_stop()
    parts = min(_crew.size, work // _BYTES_PER_PART)
    if parts < 2 or _crew.assistants is None:
        kernel(*arguments, 0, 1)
        return
    others = [_crew.assistants.submit(kernel, *arguments, part, parts) for part in range(1, parts)]
    kernel(*arguments, 0, parts)
    for other in others:
        other.result()
