"""A bar on a terminal, plain lines in a log, and advice for a long job."""

import sys
import time
from collections.abc import Callable, Iterable

from tqdm import tqdm

from accel_pipelines.common.simd import has_fast_int8
from accel_pipelines.common.wording import Option, amount
from accel_pipelines.dropin.accelerators.names import ENGINE
from accel_pipelines.translate.model import STORED_NAMES, TranslationModel

_SECONDS_BETWEEN_LINES = 15, 300  # at first, and at most. A night's log stays short.
LONG_JOB = 300  # seconds
_SECONDS_TO_JUDGE = 20


def int8_advice(models: Iterable[TranslationModel]) -> str | None:
    """The gains are t5-small's, by the instructions that int8's products have."""
    usual = {"accelerator": STORED_NAMES[ENGINE], "precision": "float32"}.items()
    on_cpu = (each.description() for each in models if each.device_type == "cpu")
    if not (has_fast_int8() and any(usual <= each.items() for each in on_cpu)):
        return None
    from accel_pipelines.kernels.cpu.jit import CPU_FEATURES  # The engine has imported Numba.

    speed = "faster"  # No Arm CPU was timed.
    if "avx2" in CPU_FEATURES:
        is_slowed = "avx512f" in CPU_FEATURES and "avx512vnni" not in CPU_FEATURES
        speed = f"about {1.5 if is_slowed else 2.5} times as fast"
    return (
        f"This job runs in float32. On this CPU, {Option.PRECISION('int8')} would be {speed}, and "
        "would word some sentences differently."
    )


class Progress:
    """The rate is that of this run, without the rows that an earlier one did."""

    def __init__(
        self,
        total: int | None,
        resumed: int,
        shown: bool,
        unit: str,
        advice: Callable[[], str | None] | None = None,
    ) -> None:
        """`advice` is asked for once, when the job proves to be long."""
        self._unit, self._advice = unit, advice if shown else None
        self._total, self._resumed, self._done = total, resumed, resumed
        self.seconds_left = 0.0  # Without a total, as many as have passed.
        self._start = self._last_line = time.monotonic()
        self._in_log = shown and not sys.stderr.isatty()
        hidden = not shown or self._in_log
        self._bar = tqdm(
            total=total, initial=resumed, unit=f" {unit}s", smoothing=0, miniters=0, disable=hidden
        )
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
        if done == self._resumed or not (seconds := now - self._start):
            return
        rate = (done - self._resumed) / seconds
        left = (self._total - done) / rate if self._total else 0
        self.seconds_left = left if self._total else seconds
        first, most = _SECONDS_BETWEEN_LINES
        if self._in_log and now > self._last_line + min(max(first, seconds / 10), most):
            self._last_line = now
            rest = f", {tqdm.format_interval(left)} left" if self._total else ""
            print(
                f"{self._count()}, {rate:,.1f} {self._unit}s/s{rest}", file=sys.stderr, flush=True
            )
        if self._advice and seconds > _SECONDS_TO_JUDGE and seconds + left > LONG_JOB:
            advice, self._advice = self._advice(), None
            if advice:
                self._bar.write(advice, file=sys.stderr)

    def close(self) -> None:
        self._bar.close()

    def _count(self) -> str:
        whole = amount(self._total or self._done, self._unit)
        return f"{self._done:,} of {whole}" if self._total else whole
