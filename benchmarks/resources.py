"""How translation uses the cores, and how long it holds the GIL. Linux only."""

import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import transformers
from numba.core.dispatcher import Dispatcher

from accel_pipelines import LengthLimitWarning, pipeline
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.dispatcher import _Queue
from accel_pipelines.engine.engine import Engine
from accel_pipelines.parallel.cores import usable_cores
from benchmarks.contenders import Setup, run
from benchmarks.corpus import TASK, argument_parser, decoding, read_lines, spread_of

_SAMPLES_A_SECOND = 500


def cores(arguments: Namespace) -> None:
    texts, most = read_lines(arguments.data / "en.txt", arguments.lines), usable_cores()
    for beams in arguments.beams:
        setups = [
            Setup("accel_pipelines", arguments.model, "int8", count, TASK, settings=decoding(beams))
            for count in (1, most)
        ]
        turns = [[run(setup, texts) for setup in setups] for _ in range(arguments.rounds)]
        speed = spread_of([all_.speed / one.speed for one, all_ in turns])
        further = statistics.median(all_.megabytes - one.megabytes for one, all_ in turns)
        print(
            f"{beams} beams: {most} cores give {speed} times one, and each further worker takes "
            f"{further / (most - 1):.0f} MB",
            flush=True,
        )


def gil(arguments: Namespace) -> None:
    texts = read_lines(arguments.data / "en.txt", arguments.lines)
    pipe = pipeline(TASK, arguments.model, precision="int8", threads=1, fallback=False)
    for beams in arguments.beams:
        pipe(texts[:2], **decoding(beams))
        share = _share_with_the_gil(partial(pipe, texts, **decoding(beams)))
        print(f"{beams} beams: the GIL is held for {share:.1%} of the call")

    # As on many cores, where a team shares each batch.
    in_one_batch = partial(Engine, config=EngineConfig(most_batches=1))
    with patch("accel_pipelines.dropin.accelerators.engine.Engine", in_one_batch):
        shared = pipeline(TASK, arguments.model, precision="int8", fallback=False)
    for beams in arguments.beams:
        shared(texts[:2], **decoding(beams))
        share = _share_with_the_gil(partial(shared, texts, **decoding(beams))) / usable_cores()
        print(f"{beams} beams, with one batch on {usable_cores()} cores: {share:.1%} for each")

    # As a check on the samples, an upper bound. Some of torch's own code runs without the GIL too.
    free: list[float] = []
    working: list[float] = []
    setattr(_Queue, "_work", _timed(_Queue._work, working))  # noqa: B010 - mypy forbids `=`
    for name, module in list(sys.modules.items()):
        for member, value in vars(module).items() if name.startswith("accel_pipelines") else ():
            if isinstance(value, Dispatcher) and value.targetoptions.get("nogil"):
                setattr(module, member, _timed(value, free))
    for beams in arguments.beams:
        free.clear()
        working.clear()
        start = time.perf_counter()
        pipe(texts, **decoding(beams))
        outside = 1 - sum(working) / (time.perf_counter() - start)
        print(
            f"{beams} beams: {1 - sum(free) / sum(working):.1%} of a worker's time is outside the "
            f"kernels, and {outside:.1%} of the call is outside the workers"
        )


def _share_with_the_gil(call: Callable[[], object]) -> float:
    """py-spy needs the right to read this process. A sample that it fails to read counts too."""
    with tempfile.NamedTemporaryFile() as stacks:
        command = [
            f"{Path(sys.executable).parent}/py-spy", "record", "--gil", "--nonblocking",
            f"--rate={_SAMPLES_A_SECOND}", f"--pid={os.getpid()}", f"--output={stacks.name}",
        ]  # fmt: skip
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as spy:
            assert spy.stdout is not None
            spy.stdout.readline()  # It has begun.
            seconds: list[float] = []
            _timed(call, seconds)()
            spy.send_signal(signal.SIGINT)
            (counts,) = re.findall(r"Samples: (\d+) Errors: (\d+)", spy.stdout.read())
    return sum(map(int, counts)) / _SAMPLES_A_SECOND / seconds[0]


def _timed(function: Callable[..., Any], times: list[float]) -> Callable[..., Any]:
    def timed(*args: Any) -> Any:
        start = time.perf_counter()
        result = function(*args)
        times.append(time.perf_counter() - start)
        return result

    return timed


def main() -> None:
    parts = {part.__name__: part for part in (cores, gil)}
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--lines", type=int, help="all of them by default")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    warnings.simplefilter("ignore", LengthLimitWarning)
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
