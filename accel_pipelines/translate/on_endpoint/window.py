"""How many requests may be in flight. As in TCP, it grows with replies and halves on pushback."""

import threading
import time

from accel_pipelines.parallel.signals import StopSignal

FIRST_REQUESTS, MOST_REQUESTS = 16, 256
CHECK_EVERY = 0.1  # seconds


class RequestWindow:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._size, self._in_flight = float(FIRST_REQUESTS), 0
        self._shrunk_at: float | None = None
        self._paused_until = 0.0

    def enter(self, stop: StopSignal) -> None:
        """Waits for a place. Once `stop` is set it gives one at once, which is not for sending."""
        with self._changed:
            while self._is_closed() and not stop.is_set():
                self._changed.wait(CHECK_EVERY)
            self._in_flight += 1

    def leave(self) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify(2)  # The window may have grown too.

    def grow(self) -> None:
        """It doubles in each round trip until the first pushback, and then gains one."""
        with self._changed:
            step = 1 if self._shrunk_at is None else 1 / self._size
            self._size = min(self._size + step, MOST_REQUESTS)

    def shrink(self, sent: float, pause: float) -> None:
        """Only once for all the requests that were in flight together."""
        with self._changed:
            now = time.monotonic()
            self._paused_until = max(self._paused_until, now + pause)
            if self._shrunk_at is None or sent > self._shrunk_at:
                self._size, self._shrunk_at = max(min(self._size, self._in_flight) / 2, 1), now

    def _is_closed(self) -> bool:
        return self._in_flight >= int(self._size) or time.monotonic() < self._paused_until
