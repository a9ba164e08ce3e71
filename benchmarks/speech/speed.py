"""faster-whisper and accel_pipelines on the same audio, in turns. Linux only.

Both are told the language, have no voice detection and no temperature fallback, and are timed from
the samples on. faster-whisper gets the best of its back end, workers and batch size.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import ctranslate2

from accel_pipelines.parallel.cores import usable_cores
from benchmarks.corpus import spread_of
from benchmarks.speech.contenders import CHUNKS, SEQUENTIAL, Run, Setup, run
from benchmarks.speech.corpus import RATE, clips, recording, word_error_rate

_WORK = {  # (mode, precision, beams)
    "greedy": ("clips", "int8", 1),
    "beams": ("clips", "int8", 5),
    "chunks": (CHUNKS, "int8", 1),
    "sequential": (SEQUENTIAL, "int8", 1),
    "alone": ("alone", "int8", 1),
    "float32": ("clips", "float32", 1),
}


def converted(model: str, precision: str, folder: Path) -> str:
    if not (path := folder / f"{Path(model).name}-{precision}").exists():
        files = ["tokenizer.json", "preprocessor_config.json"]
        converter = ctranslate2.converters.TransformersConverter(model, copy_files=files)
        converter.convert(str(path), quantization=precision)
    return str(path)


def tuned(setup: Setup, audio: Sequence[Any]) -> Setup:
    """One setting at a time, on part of the work. It is kept, also for other models."""
    name = f"{setup.mode}-{setup.precision}-{setup.beams}-{setup.cores}.json"
    if (file := Path(setup.model).with_name(name)).exists():
        return replace(Setup(**json.loads(file.read_text())), model=setup.model)
    mkl = {"CT2_USE_MKL": "1"}
    choices: dict[str, Sequence[Any]] = {
        "environment": [{"CT2_USE_MKL": "0"}, mkl, mkl | {"CT2_PACKED_GEMM": "1"}]
    }
    if setup.mode not in ("alone", SEQUENTIAL):
        choices |= {"workers": sorted({1, setup.cores}), "batch_size": [0, 2, 4, 8]}
        setup = replace(setup, workers=setup.cores, batch_size=4)
    few, many = (
        audio[:count] if len(audio) > 1 else [audio[0][: count * 30 * RATE]] for count in (2, 8)
    )
    for name, values in choices.items():
        tried = [Setup(**asdict(setup) | {name: value}) for value in values]
        seconds = [run(each, few if name == "environment" else many).seconds for each in tried]
        print(f"  {name} {values}: {[round(each, 2) for each in seconds]} s", file=sys.stderr)
        setup = tried[seconds.index(min(seconds))]
    file.write_text(json.dumps(asdict(setup)))
    return setup


def measure(name: str, arguments: argparse.Namespace, folder: Path) -> None:
    mode, precision, beams = _WORK[name]
    work = clips({"clips": 32, "alone": 8}[mode]) if mode in ("clips", "alone") else [recording(10)]
    audio, references = [each.samples for each in work], [each.text for each in work]
    ours = Setup("accel_pipelines", arguments.model, precision, arguments.cores, mode, beams)
    peer = replace(ours, contender="faster-whisper", model=converted(ours.model, precision, folder))
    setups = [ours, best := tuned(peer, audio)]
    results: list[list[Run]] = [[], []]
    for turn in range(arguments.rounds):
        for setup, runs in list(zip(setups, results, strict=True))[:: -1 if turn % 2 else 1]:
            runs.append(run(setup, audio))
    cells = (
        name,
        spread_of([theirs.seconds / own.seconds for own, theirs in zip(*results, strict=True)]),
        " / ".join(f"{statistics.median(each.seconds for each in own):.1f}" for own in results),
        " / ".join(f"{word_error_rate(own[0].outputs, references):.1f}" for own in results),
        f"{best.workers} workers, batch {best.batch_size}, {best.environment}",
    )
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--work", nargs="+", choices=_WORK, default=list(_WORK))
    parser.add_argument("--keep", type=Path, help="a folder for converted models and tuning")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cores", type=int, default=usable_cores())
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    print("| Work | To faster-whisper | Seconds | Word errors, % | Its best settings |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.work:
            measure(name, arguments, arguments.keep or Path(folder))


if __name__ == "__main__":
    main()
