"""Input that comes in its own time, such as a pipe's."""

from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import Generic, TypeVar

from accel_pipelines.common.wording import thread_for

_Item = TypeVar("_Item")
_AHEAD = 64
# In seconds. A long pause is one that a busy machine does not make within a piped file.
_PAUSE, _LONG_PAUSE, _CHECK_EVERY = 0.004, 0.25, 0.5


class Prefetcher(Generic[_Item]):
    """A thread reads ahead, since no portable call says whether a reader would wait."""

    def __init__(self, items: Iterator[_Item]) -> None:
        self._queue: Queue[tuple[_Item] | BaseException] = Queue(_AHEAD)
        self._end: BaseException | None = None
        self._is_closed = False
        thread_for(self._read, items, daemon=True).start()

    def burst(self, pause: float = _LONG_PAUSE) -> Iterator[_Item]:
        """It waits for the first item, and ends at a pause of that many seconds."""
        has_begun = False
        while self._end is None:
            try:
                found = self._queue.get(timeout=pause if has_begun else _CHECK_EVERY)
            except Empty:  # Windows delivers Ctrl-C only between waits.
                if has_begun:
                    return
                continue
            if isinstance(found, BaseException):
                self._end = found
                if not (has_begun or isinstance(found, StopIteration)):
                    raise found
            else:
                has_begun = True
                yield found[0]

    def bursts(self, pause: float = _LONG_PAUSE) -> Iterator[Iterator[_Item]]:
        while self._end is None:
            yield self.burst(pause)
        if not isinstance(self._end, StopIteration):
            raise self._end

    def with_pauses(self) -> Iterator[_Item | None]:
        """None says that the next item must be waited for."""
        for burst in self.bursts(_PAUSE):
            yield None
            yield from burst

    def close(self) -> None:
        self._is_closed = True

    def _read(self, items: Iterator[_Item]) -> None:
        try:
            while not self._is_closed:
                self._put((next(items),))
        except BaseException as error:
            self._put(error)

    def _put(self, found: tuple[_Item] | BaseException) -> None:
        while not self._is_closed:
            with suppress(Full):
                return self._queue.put(found, timeout=_CHECK_EVERY)
