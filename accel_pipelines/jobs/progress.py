"""A bar on a terminal, and plain lines in a log."""

import sys
import time

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 15


class Progress:
    """The rate is that of this run, without the rows that an earlier one did."""

    def __init__(self, total: int | None, resumed: int, shown: bool, unit: str = "rows") -> None:
        self._unit = unit
        self._total, self._resumed, self._done = total, resumed, resumed
        self._start = self._last_line = time.monotonic()
        self._in_log = shown and not sys.stderr.isatty()
        hidden = not shown or self._in_log
        self._bar = tqdm(total=total, initial=resumed, unit=f" {unit}", smoothing=0, disable=hidden)
        if self._in_log:
            print(
                self._count() + f", {resumed:,} from an earlier run" * bool(resumed),
                file=sys.stderr,
            )

    def reach(self, done: int, resumed: int = 0) -> None:
        """`resumed` is for a job that finds its earlier work only as it goes."""
        self._resumed = self._bar.initial = max(self._resumed, resumed)
        done = max(min(done, self._total or done), self._resumed)
        self._bar.update(done - self._done)
        self._done, now = done, time.monotonic()
        if self._in_log and done > self._resumed and now > self._last_line + _SECONDS_BETWEEN_LINES:
            self._last_line, rate = now, (done - self._resumed) / (now - self._start)
            left = (
                f", {tqdm.format_interval((self._total - done) / rate)} left" if self._total else ""
            )
            print(f"{self._count()}, {rate:,.1f} {self._unit}/s{left}", file=sys.stderr, flush=True)

    def close(self) -> None:
        self._bar.close()

    def _count(self) -> str:
        return f"{self._done:,}{f' of {self._total:,}' if self._total else ''} {self._unit}"
