"""Stock `generate`, CTranslate2 and accel_pipelines on the same text, in turns. Linux only."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path

import ctranslate2
import transformers

from accel_pipelines.threads import usable_cores
from benchmarks.contenders import Setup
from benchmarks.corpus import argument_parser, chrf, read_lines


@dataclass(frozen=True)
class Run:
    speed: float
    megabytes: float
    outputs: list[str]


def run(setup: Setup, texts: Sequence[str]) -> Run:
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.contenders"],
        input=json.dumps({"setup": asdict(setup), "texts": texts}),
        env=os.environ | setup.environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{setup} failed:\n{done.stderr}")
    return Run(**json.loads(done.stdout))


def tune(setup: Setup, texts: Sequence[str], cpu: str) -> list[Setup]:
    """CTranslate2's two best setups, from varying one setting at a time."""
    instruction_sets = [name for name in ("AVX2", "AVX512") if f" {name.lower()}" in cpu]
    choices: dict[str, Sequence[object]] = {
        "CT2_FORCE_CPU_ISA": instruction_sets,
        "CT2_USE_MKL": ["0", "1"],
        "CT2_PACKED_GEMM": ["0", "1"],
        "batch_size": [16, 32, 64, 128],
        "workers": sorted({1, max(setup.cores // 2, 1), setup.cores}),
    }
    first = {"CT2_USE_MKL": "1" if "GenuineIntel" in cpu else "0"}
    if instruction_sets:
        first["CT2_FORCE_CPU_ISA"] = instruction_sets[-1]
    tried: list[tuple[float, Setup]] = []
    setup = replace(setup, environment=first)
    for name, values in choices.items():
        if name == "CT2_PACKED_GEMM" and setup.environment["CT2_USE_MKL"] == "0":
            continue  # Only MKL packs.
        for value in values:
            if name.startswith("CT2_"):
                candidate = replace(setup, environment={**setup.environment, name: str(value)})
            else:
                candidate = Setup(**{**asdict(setup), name: value})
            if all(candidate != other for _, other in tried):
                tried.append((run(candidate, texts).speed, candidate))
                print(f"  {tried[-1][0]:6.1f}/s  {describe(candidate)}", file=sys.stderr)
        tried.sort(key=lambda trial: -trial[0])
        setup = tried[0][1] if tried else setup
    return [candidate for _, candidate in tried[:2]]


def describe(setup: Setup) -> str:
    variables = " ".join(f"{name}={value}" for name, value in setup.environment.items())
    return f"{setup.workers} workers, batch {setup.batch_size}, {variables}"


def compare(
    setups: Sequence[Setup], texts: Sequence[str], references: Sequence[str], rounds: int
) -> None:
    """The first setup is stock `generate`, against whose text all are checked."""
    turns = [[run(setup, texts) for setup in setups] for _ in range(rounds)]
    results = list(zip(setups, zip(*turns, strict=True), strict=True))

    def median_speed(runs: Sequence[Run]) -> float:
        return statistics.median(each.speed for each in runs)

    for setup, runs in results:
        rivals = [
            others
            for peer, others in results
            if peer.contender == "ctranslate2" and peer.precision == setup.precision
        ]
        best = max(rivals, key=median_speed)
        if setup.contender == "ctranslate2" and runs is not best:
            continue
        ratios = [ours.speed / theirs.speed for ours, theirs in zip(runs, best, strict=True)]
        same = sum(a == b for a, b in zip(runs[0].outputs, turns[0][0].outputs, strict=True))
        print(
            f"| {setup.beams} | {setup.precision} | {setup.contender} | {median_speed(runs):.1f} "
            f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) "
            f"| {max(each.megabytes for each in runs):.0f} "
            f"| {chrf(runs[0].outputs, references):.1f} | {same / len(texts):.1%} "
            f"| {describe(setup) if setup.contender == 'ctranslate2' else ''} |",
            flush=True,
        )


def main() -> None:
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--lines", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cores", type=int, default=usable_cores())
    arguments = parser.parse_args()
    texts, references = (
        read_lines(arguments.data / name, arguments.lines) for name in ("en.txt", "de.txt")
    )
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])

    cpu = Path("/proc/cpuinfo").read_text()
    packages = ("torch", "transformers", "numba", "ctranslate2")
    name = cpu.split("model name")[1].splitlines()[0].partition(": ")[2]
    print(f"{name}, {arguments.cores} cores")
    print(", ".join(f"{package} {version(package)}" for package in packages))
    print(f"{arguments.model}, {len(texts)} lines, median of {arguments.rounds} rounds\n")
    print("| Beams | Precision | | Lines/s | To CTranslate2 | Peak MB | chrF | Same text | |")
    print("|---" * 9 + "|")

    with tempfile.TemporaryDirectory() as folder:
        converted = {precision: f"{folder}/{precision}" for precision in ("float32", "int8")}
        for precision, path in converted.items():
            converter = ctranslate2.converters.TransformersConverter(arguments.model)
            converter.convert(path, quantization=precision)
            transformers.AutoTokenizer.from_pretrained(arguments.model).save_pretrained(path)
        for beams in arguments.beams:
            batch = 16 if beams > 1 else 32
            setups = [Setup("stock", arguments.model, "float32", beams, arguments.cores, batch)]
            for precision, path in converted.items():
                print(f"Tuning CTranslate2: {precision}, {beams} beams", file=sys.stderr)
                ours = Setup("accel_pipelines", arguments.model, precision, beams, arguments.cores)
                peer = replace(ours, contender="ctranslate2", model=path, workers=ours.cores)
                best, second = tune(peer, texts, cpu)
                setups += [best, ours, second]
            compare(setups, texts, references, arguments.rounds)


if __name__ == "__main__":
    main()
