"""The `bench` command: its rows, and their table."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from accel_pipelines.cli.samples import read_samples
from accel_pipelines.cli.table import print_table
from accel_pipelines.cli.trial import Measurement, Trial, attempt
from accel_pipelines.common.tasks import TEXT_GENERATION
from accel_pipelines.dropin.accelerators.names import AUTO
from accel_pipelines.dropin.accelerators.registry import ACCELERATORS

_SAME_DIRECTION = 0.999  # the cosine at which two feature vectors agree
_HEADINGS = ["accelerator", "precision", "used", "inputs/s", "to stock", "start-up", "MB", "same"]


@dataclass(frozen=True)
class _Result:
    accelerator: str
    precision: str | None
    used: str | None = None
    inputs_per_second: float | None = None
    speedup: float | None = None
    startup_seconds: float | None = None
    peak_megabytes: float | None = None
    agreement: float | None = None
    call: str | None = None
    error: str | None = None


def run(arguments: argparse.Namespace) -> int:
    rows = list(_rows(arguments, read_samples(arguments.input, arguments.limit)))
    worked = sorted((row for row in rows[1:] if not row.error), key=lambda row: -(row.speedup or 0))
    fastest = next(iter(worked), None)
    exact = next((row for row in worked if row.agreement == 1 and row.precision == "float32"), None)
    if arguments.json:
        calls = {"fastest": fastest and fastest.call, "fastest_exact": exact and exact.call}
        print(json.dumps({"rows": list(map(asdict, rows)), **calls}, indent=2))
        return int(not worked)
    print_table([_HEADINGS, *map(_cells, rows)])
    if fastest is not None and (fastest.speedup or 1) < 1:
        print("\nNone was faster than stock on this text.")
        return 0
    if exact is not None:
        print(f"\nThe fastest in float32 with the same answers:\n    {exact.call}")
    if fastest is not None and fastest is not exact:
        print(f"\nThe fastest, with {fastest.agreement:.1%} the same:\n    {fastest.call}")
    return int(not worked)


def _rows(arguments: argparse.Namespace, samples: Sequence[Any]) -> Iterator[_Result]:
    given = {name: vars(arguments)[name] for name in ("threads", "device")}
    common = {name: value for name, value in given.items() if value is not None}
    if arguments.task == TEXT_GENERATION:
        common["do_sample"] = False  # Samples could not be compared.
    common.update(arguments.set)
    if fixed := common.keys() & {"accelerator", "precision", "fallback"}:
        raise ValueError(f"--set cannot set {fixed.pop()}, which bench itself varies.")

    print(f"Trying stock on {len(samples)} inputs", file=sys.stderr)
    stock = attempt(Trial(arguments.task, arguments.model, common, stock=True), samples)
    if isinstance(stock, str):
        raise ValueError(f"The stock pipeline fails, so there is nothing to compare with: {stock}")
    yield _row("stock", stock, stock, None)

    on_cpu = common.get("device") in (None, -1, "cpu")
    precisions = ["float32", "bfloat16", "int8" if on_cpu else "float16"]
    for name in arguments.accelerator or [AUTO, *ACCELERATORS]:
        if name != AUTO and (obstacle := ACCELERATORS[name].obstacle()):
            yield _Result(name, None, error=obstacle)
            continue
        for precision in arguments.precision or precisions:
            print(f"Trying {name} in {precision}", file=sys.stderr)
            keywords = {"accelerator": name, "precision": precision, **common}
            trial = Trial(arguments.task, arguments.model, keywords)
            outcome = attempt(trial, samples)
            if isinstance(outcome, str):
                yield _Result(name, precision, error=outcome)
            else:
                yield _row(name, outcome, stock, _call(trial))


def _row(name: str, outcome: Measurement, stock: Measurement, call: str | None) -> _Result:
    agreeing = sum(map(agree, outcome.answers, stock.answers))
    return _Result(
        name,
        outcome.precision,
        outcome.used,
        outcome.inputs_per_second,
        outcome.inputs_per_second / stock.inputs_per_second,
        outcome.startup_seconds,
        outcome.peak_megabytes,
        agreeing / len(stock.answers),
        call,
    )


def agree(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, np.ndarray):
        lengths = np.linalg.norm(ours) * np.linalg.norm(theirs)
        return bool(ours @ theirs >= _SAME_DIRECTION * lengths)
    return bool(ours == theirs)


def _call(trial: Trial) -> str:
    keywords = {"model": trial.model, **trial.arguments}
    listed = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
    return f"pipeline({trial.task!r}, {listed})"


def _cells(row: _Result) -> list[str]:
    if row.error:
        return [row.accelerator, row.precision or "", row.error]
    return [
        row.accelerator,
        f"{row.precision}",
        f"{row.used}",
        f"{row.inputs_per_second:.1f}",
        f"{row.speedup:.2f}x",
        f"{row.startup_seconds:.1f} s",
        "" if row.peak_megabytes is None else f"{row.peak_megabytes:.0f}",
        f"{row.agreement:.1%}",
    ]
