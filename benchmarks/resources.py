"""How translation uses a machine: cores, the GIL, memory and start-up. Linux only."""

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

import transformers
from numba.core.dispatcher import Dispatcher

from accel_pipelines import LengthLimitWarning, pipeline
from accel_pipelines.engine.engine import Engine
from accel_pipelines.parallel.cores import usable_cores
from benchmarks.contenders import Setup, run
from benchmarks.corpus import PREFIX, TASK, argument_parser, decoding, read_lines, spread_of
from benchmarks.sized import saved_model

_SAMPLES_A_SECOND = 500
_OURS = """
from accel_pipelines import pipeline
pipe = pipeline({task!r}, {model!r}, precision={precision!r}, fallback=False)
pipe("Good morning.", num_beams=4, max_length=20)
"""
_STOCK = """
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained({model!r})
model = AutoModelForSeq2SeqLM.from_pretrained({model!r})
inputs = tokenizer({prefix!r} + "Good morning.", return_tensors="pt")
tokenizer.decode(model.generate(**inputs, num_beams=4, max_length=20)[0])
"""
_REPORT = """
from benchmarks.contenders import megabytes
print(f"{megabytes('VmRSS'):.0f} MB once loaded, and {megabytes('VmHWM'):.0f} MB at the peak")
"""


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

    # As a check on the samples, an upper bound. Some of torch's own code runs without the GIL too.
    free: list[float] = []
    working: list[float] = []
    setattr(Engine, "_work", _timed(Engine._work, working))  # noqa: B010 - mypy forbids `=`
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


def memory(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = saved_model("mbart-50-size", arguments.keep or Path(folder))
        code = _OURS.format(task="text2text-generation", model=model, precision="int8") + _REPORT
        print("mBART-50's size in int8:", _python(code)[1], end="")


def start(arguments: Namespace) -> None:
    stock = _STOCK.format(model=arguments.model, prefix=PREFIX)
    for precision in "float32", "int8":
        ours = _OURS.format(task=TASK, model=arguments.model, precision=precision)
        with tempfile.TemporaryDirectory() as cache:
            first, _ = _python(ours, NUMBA_CACHE_DIR=cache)
            turns = [
                [_python(code, NUMBA_CACHE_DIR=cache)[0] for code in (ours, stock)]
                for _ in range(arguments.rounds)
            ]
        print(
            f"{precision}: {statistics.median(own for own, _ in turns):.1f} s to the first "
            f"translation, {spread_of([a / b for a, b in turns])} times stock; the very first run "
            f"takes {first:.0f} s",
            flush=True,
        )


def _python(code: str, **environment: str) -> tuple[float, str]:
    begun = time.perf_counter()
    code += "import os, sys; sys.stdout.flush(); os._exit(0)"  # Shutting down is not starting.
    output = subprocess.check_output(
        [sys.executable, "-c", code],
        env=os.environ | environment | {"HF_HUB_OFFLINE": "1"},
        stderr=subprocess.DEVNULL,
        text=True,
    )
    return time.perf_counter() - begun, output


def main() -> None:
    parts = {part.__name__: part for part in (cores, memory, start, gil)}
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--lines", type=int, help="all of them by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the large model")
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    warnings.simplefilter("ignore", LengthLimitWarning)
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
