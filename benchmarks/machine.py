"""What a large machine gives: its GPU, AMX, and scaling over its cores. It downloads nothing.

The model has OPUS-MT's size and random weights, and each word of the texts is one token.
"""

import argparse
import operator
import random
import re
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import llvmlite.binding
import tokenizers
import torch
import transformers

from accel_pipelines.kernels.cpu.gemm.instructions import HAS_AMX
from accel_pipelines.parallel.cores import usable_cores
from benchmarks import contenders
from benchmarks.contenders import Setup, Translate
from benchmarks.corpus import spread_of
from benchmarks.sized import MAX_LENGTHS, OUTPUT_TOKENS, opus_mt_size

_WORDS = [f"w{number}" for number in range(30_000)]
_LINES_FOR_A_CORE = {1: 192, 4: 64}  # by beams: a few seconds' work
_LINES_FOR_A_GPU = {1: 4096, 4: 2048}
_STOCK_BATCHES = 512, 2048


def saved_model(folder: Path) -> str:
    vocabulary = {name: token for token, name in enumerate(["<pad>", "</s>", "<unk>", *_WORDS])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", vocabulary["</s>"])]
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="</s>", unk_token="<unk>",
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(folder / "opus-mt-size")  # fmt: skip
    transformers.set_seed(0)
    opus_mt_size().save_pretrained(folder / "opus-mt-size")
    return str(folder / "opus-mt-size")


def lines(count: int) -> list[str]:
    """With the lengths of news sentences: about 30 tokens, and a long tail."""
    choose = random.Random(0)
    lengths = (min(round(choose.lognormvariate(3.3, 0.5)), 150) for _ in range(count))
    return [" ".join(choose.choices(_WORDS, k=length)) for length in lengths]


def setup_for(model: str, beams: int, precision: str, cores: int, device: str = "cpu") -> Setup:
    settings = {
        "num_beams": beams, "early_stopping": beams > 1,
        "min_length": OUTPUT_TOKENS, "max_length": MAX_LENGTHS["opus-mt-size"],
    }  # fmt: skip
    return Setup("accel_pipelines", model, precision, cores, settings=settings, device=device)


def speed_of(translate: Translate, texts: Sequence[str]) -> float:
    start = time.perf_counter()
    translate(texts)
    return len(texts) / (time.perf_counter() - start)


def gpu(model: str, rounds: int) -> None:
    if not torch.cuda.is_available():
        return print("There is no GPU.")
    print(f"{torch.cuda.get_device_name()}, to `generate` on sorted batches of the best size\n")
    print("| Precision | Beams | To stock | Lines/s | Stock's batch | Same text |")
    print("|---" * 6 + "|")
    for precision in "float32", "float16":
        for beams, count in _LINES_FOR_A_GPU.items():
            setup, texts = setup_for(model, beams, precision, usable_cores(), "cuda"), lines(count)
            ours = contenders.accel_pipelines(setup)
            stocks = {n: contenders.stock(replace(setup, batch_size=n)) for n in _STOCK_BATCHES}
            found, expected, *_ = [translate(texts[:64]) for translate in (ours, *stocks.values())]
            same = statistics.fmean(map(operator.eq, found, expected))
            best = max(stocks, key=lambda size: speed_of(stocks[size], texts))
            pairs = [(speed_of(ours, texts), speed_of(stocks[best], texts)) for _ in range(rounds)]
            print(
                f"| {precision} | {beams} | {_compared(pairs)} | {best} | {same:.0%} |", flush=True
            )


def amx(model: str, rounds: int) -> None:
    if not HAS_AMX:
        return print("The kernels have no AMX here.")
    features = llvmlite.binding.get_host_cpu_features().flatten().replace("+amx", "-amx")
    setup, texts = setup_for(model, 4, "int8", 2), lines(2 * _LINES_FOR_A_CORE[4])
    both = setup, replace(setup, environment={"NUMBA_CPU_FEATURES": features})
    runs = [[contenders.run(each, texts) for each in both] for _ in range(rounds)]
    same = statistics.fmean(map(operator.eq, *(each.outputs for each in runs[0])))
    print("| With AMX to without, 4 beams on two cores | Lines/s | Same text |\n|---|---|---|")
    print(f"| {_compared([(a.speed, b.speed) for a, b in runs])} | {same:.0%} |", flush=True)


def cores(model: str, rounds: int) -> None:
    most = usable_cores()
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    print("| Beams | Cores | To one core | Lines/s |\n|---|---|---|---|")
    for beams, share in _LINES_FOR_A_CORE.items():
        ours = {n: contenders.accel_pipelines(setup_for(model, beams, "int8", n)) for n in counts}
        speeds = [
            {n: speed_of(ours[n], lines(n * share)) for n in counts} for _ in range(rounds + 1)
        ][1:]  # The first round touches the workers' memory.
        for count in counts:
            gain = spread_of([each[count] / each[1] for each in speeds])
            speed = statistics.median(each[count] for each in speeds)
            print(f"| {beams} | {count} | {gain} | {speed:.0f} |", flush=True)


def peer(model: str, rounds: int) -> None:
    from benchmarks.peer import converted, describe, this_cpu, tuned  # They need CTranslate2.

    folder = converted(model, "int8", Path(model).parent)
    print("| Beams | To CTranslate2 | Lines/s | Its settings |\n|---|---|---|---|")
    for beams, share in _LINES_FOR_A_CORE.items():
        setup = setup_for(model, beams, "int8", usable_cores())
        texts, ours = lines(setup.cores * share), contenders.accel_pipelines(setup)
        best = tuned(replace(setup, contender="ctranslate2", model=folder), texts, *this_cpu())[0]
        ours(texts[: 2 * setup.cores])  # The peer's process warms up on as many.
        pairs = [(speed_of(ours, texts), contenders.run(best, texts).speed) for _ in range(rounds)]
        print(f"| {beams} | {_compared(pairs)} | {describe(best)} |", flush=True)


def _compared(pairs: Sequence[tuple[float, float]]) -> str:
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    return f"{spread_of([a / b for a, b in pairs])} | {ours:.0f} / {theirs:.0f}"


def main() -> None:
    parts = {part.__name__: part for part in (gpu, amx, cores, peer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=["cores", "gpu", "amx"])
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpu)
    having = "with" if "amx_int8" in cpu else "without"
    print(f"{name[1] if name else 'A CPU'}, {usable_cores()} usable cores, {having} AMX")
    with tempfile.TemporaryDirectory() as folder:
        model = saved_model(Path(folder))
        for part in arguments.parts:
            print()
            parts[part](model, arguments.rounds)


if __name__ == "__main__":
    main()
