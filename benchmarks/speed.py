"""Stock `generate`, CTranslate2 and accel_pipelines on the same text, in turns. Linux only.

A model named by its size has random weights, and the real one's max_length. It ends at token 32,
which the scheduler does not know. The limit is the time that all matrix products would take on the
plain microkernel, if they never waited for memory. Quicker loops and the first pass do less than
that, so a share can pass 100%.
"""

import os
import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import transformers

from accel_pipelines.parallel.cores import usable_cores
from benchmarks import peer
from benchmarks.contenders import Run, Setup, run
from benchmarks.corpus import (
    PREFIX,
    TASK,
    argument_parser,
    chrf,
    decoding,
    read_articles,
    read_lines,
    spread_of,
)
from benchmarks.sized import MAX_LENGTHS, OUTPUT_TOKENS, SIZES, saved_model

_AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+sse2",
    "ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}  # fmt: skip
_OWN_SETTINGS = (
    "num_beams", "min_length", "max_length", "length_penalty", "no_repeat_ngram_size",
    "early_stopping", "forced_bos_token_id",
)  # fmt: skip


def our_setups(arguments: Namespace, model: str) -> list[Setup]:
    """One for each number of beams."""
    base = Setup("accel_pipelines", model, "float32", arguments.cores, alone=arguments.alone)
    if arguments.articles:
        own = transformers.GenerationConfig.from_pretrained(model).to_diff_dict()
        settings = {name: own[name] for name in _OWN_SETTINGS if name in own}
        return [replace(base, task="summarization", settings=settings)]
    if arguments.model in SIZES:
        length = {"min_length": OUTPUT_TOKENS, "max_length": MAX_LENGTHS[arguments.model]}
        return [replace(base, settings=decoding(beams) | length) for beams in arguments.beams]
    base = replace(base, task=TASK, prefix=PREFIX)
    return [replace(base, settings=decoding(beams)) for beams in arguments.beams]


def baselines(arguments: Namespace, ours: Setup) -> list[Setup]:
    """Another version or accelerator, and all with a limit that tells where outputs end."""
    others = [replace(ours, checkout=str(arguments.against))] if arguments.against else []
    others += [replace(ours, accelerator=name) for name in arguments.accelerators]
    if arguments.model not in SIZES or not arguments.known_length:
        return others
    known = ours.settings | {"max_length": OUTPUT_TOKENS + 1}
    return others + [replace(each, settings=known) for each in (ours, *others)]


def describe(setup: Setup) -> str:
    if setup.contender == "ctranslate2":
        return peer.describe(setup)
    return f"max_length {setup.settings.get('max_length')} {setup.checkout or setup.accelerator}"


def compare(
    setups: Sequence[Setup], texts: Sequence[str], references: Sequence[str], rounds: int
) -> None:
    """If the first setup is stock `generate`, it runs once, and all are checked against it."""
    results: list[tuple[Setup, list[Run]]] = [(setup, []) for setup in setups]
    for turn in range(rounds):
        # In a virtual machine, memory that the run before has just freed is quicker to touch.
        for setup, runs in results[:: -1 if turn % 2 else 1]:
            if turn == 0 or setup.contender != "stock":
                runs.append(run(setup, texts))

    def median_speed(runs: Sequence[Run]) -> float:
        return statistics.median(each.speed for each in runs)

    for setup, runs in results:
        rivals = [
            others
            for rival, others in results
            if rival.contender == "ctranslate2" and rival.precision == setup.precision
        ]
        best = max(rivals, key=median_speed, default=[])
        if setup.contender == "ctranslate2" and runs is not best:
            continue
        ours = (
            next(
                own
                for each, own in results
                if (each.contender, each.precision) == ("accel_pipelines", setup.precision)
            )
            if setup.contender != "stock"
            else runs
        )
        ratios = [own.speed / theirs.speed for own, theirs in zip(ours, runs, strict=True)]
        share = statistics.median(each.share_of_limit for each in runs)
        same = sum(a == b for a, b in zip(runs[0].outputs, results[0][1][0].outputs, strict=True))
        cells = (
            setup.settings["num_beams"], setup.precision, setup.contender,
            f"{median_speed(runs):.3g}",
            spread_of(ratios) if runs is not ours else "",
            f"{share:.0%}" if share else "",
            f"{max(each.megabytes for each in runs):.0f}",
            f"{chrf(runs[0].outputs, references):.1f}" if references else "",
            f"{same / len(texts):.1%}" if setups[0].contender == "stock" else "",
            describe(setup),
        )  # fmt: skip
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure(arguments: Namespace, folder: Path) -> None:
    texts, references = (
        read_lines(arguments.data / name, arguments.lines) for name in ("en.txt", "de.txt")
    )
    if arguments.articles:
        texts = read_articles(arguments.data, arguments.articles)
    if arguments.articles or arguments.model in SIZES:
        references = []

    isas, is_intel = peer.this_cpu()
    if arguments.avx2:
        isas = isas[:1]
        os.environ.update(_AVX2_ONLY)
    packages = ("torch", "transformers", "numba", "ctranslate2")
    about = Path("/proc/cpuinfo").read_text().split("model name")[1]
    name = about.splitlines()[0].partition(": ")[2]
    print(f"{name}, {arguments.cores} cores")
    print(", ".join(f"{package} {version(package)}" for package in packages))
    print(f"{arguments.model}, {len(texts)} texts, median of {arguments.rounds} rounds\n")
    print("| Beams | Precision | | Texts/s | Ours to it | Of the limit | Peak MB | chrF", end="")
    print(" | Same text | |\n" + "|---" * 10 + "|")

    model = saved_model(arguments.model, folder)
    for base in our_setups(arguments, model):
        batch = 16 if base.settings["num_beams"] > 1 else 32
        setups = [] if arguments.no_stock else [replace(base, contender="stock", batch_size=batch)]
        for precision in arguments.precisions:
            ours, rivals = replace(base, precision=precision), []
            if not arguments.no_peer:
                print(f"Tuning CTranslate2: {precision}, {base.settings}", file=sys.stderr)
                path = peer.converted(model, precision, folder)
                rival = replace(ours, contender="ctranslate2", model=path)
                rivals = peer.tuned(rival, texts, isas, is_intel)
            setups += [*rivals[:1], ours, *rivals[1:], *baselines(arguments, ours)]
        compare(setups, texts, references, arguments.rounds)


def main() -> None:
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.epilog = f"--model also takes {' and '.join(SIZES)}."
    add = parser.add_argument
    add("--precisions", nargs="+", default=["float32", "int8"])
    add("--lines", type=int, default=200)
    add("--articles", type=int, help="summarize this many, with the model's own settings")
    add("--alone", action="store_true", help="one text in each call, and the median latency")
    add("--avx2", action="store_true", help="hold every library to AVX2")
    add("--no-stock", action="store_true")
    add("--no-peer", action="store_true", help="leave CTranslate2 out")
    add("--accelerators", nargs="+", default=[], help="to compare with the default, such as ipex")
    add("--against", type=Path, help="a checkout of another version, to compare with")
    add(
        "--known-length", action="store_true", help="compare with a limit of a sized model's length"
    )
    add("--keep", type=Path, help="a folder for converted models and tuning, on this machine")
    add("--rounds", type=int, default=3)
    add("--cores", type=int, default=usable_cores())
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    with tempfile.TemporaryDirectory() as folder:
        measure(arguments, arguments.keep or Path(folder))


if __name__ == "__main__":
    main()
