"""Lasting worker threads. Each keeps its buffers from call to call, and frees them when long idle.

A thread ends only with the process. One that ends takes MKL's lock, even after `join` has returned,
and a process that was forked at that moment would wait for the lock for ever.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 10.0
thread_buffers = threading.local()


class Worker:
    """It belongs to whoever acquired it, until it is released."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="accel_pipelines", daemon=True)
        self._thread.start()

    @staticmethod
    def acquire(as_helper: bool = False) -> "Worker":
        """Helpers need no buffers, so they come from the other end of the idle ones."""
        try:
            worker = _idle.popleft() if as_helper else _idle.pop()
        except IndexError:
            return Worker()
        if hasattr(os, "sched_setaffinity"):  # As a new thread would inherit it.
            with suppress(OSError):
                os.sched_setaffinity(worker._thread.native_id or 0, os.sched_getaffinity(0))
        return worker

    def release(self, as_helper: bool = False) -> None:
        (_idle.appendleft if as_helper else _idle.append)(self)

    def submit(self, task: Callable[[], object]) -> None:
        """Tasks run in order, and must not raise."""
        self._tasks.put(task)

    def wait(self) -> None:
        """Until the tasks so far are done."""
        done = threading.Event()
        self.submit(done.set)
        done.wait()

    def _serve(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        try:
            task = self._tasks.get(timeout=_IDLE_SECONDS)
        except Empty:
            vars(thread_buffers).clear()
            task = self._tasks.get()
        if task is not None:
            task()
        return task is not None

    def _retire(self) -> None:
        self._tasks.put(None)
        self._thread.join()


_idle: deque[Worker] = deque()  # Its operations are atomic, so no lock can be held across a fork.


def retire_idle_workers() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop()._retire()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
