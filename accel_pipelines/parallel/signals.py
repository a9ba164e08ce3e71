"""Signals between threads. Ctrl-C within a `threading.Event` can leave it locked for ever."""

import threading
from collections.abc import Callable


class Latch:
    """For one waiter."""

    def __init__(self) -> None:
        self.is_open, self._lock = False, threading.Lock()
        self._lock.acquire()

    def open(self) -> None:
        """Only once."""
        self.is_open = True
        self._lock.release()

    def wait(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        while not self.is_open:
            if not self._lock.acquire(timeout=0.5):  # Windows delivers Ctrl-C only between waits.
                meanwhile()


class StopSignal:
    """Its parent's stop counts too, and its own does not reach the parent."""

    def __init__(self, parent: "StopSignal | None" = None) -> None:
        self._parent, self._is_set = parent, False

    def set(self) -> None:
        self._is_set = True

    def is_set(self) -> bool:
        return self._is_set or (self._parent is not None and self._parent.is_set())
