"""int8 against llama.cpp and CTranslate2, which write as many tokens for each prompt as we do."""

import statistics
from argparse import Namespace
from dataclasses import replace
from typing import Any

import torch
import transformers

from accel_pipelines.parallel.cores import usable_cores
from benchmarks.corpus import spread_of
from benchmarks.decoders.contenders import Run, Setup, run
from benchmarks.decoders.peers import PEERS, peer, tuned
from benchmarks.decoders.work import Work, argument_parser, passages, translations
from benchmarks.limit import best_rate, memory_bandwidth

_EVERY_TUNED_LINE = 3


def limit_of(work: Work, model: str, cores: int) -> float:
    """The products' time, but for one prompt's steps that of reading the weights."""
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(model)
        built = transformers.AutoModelForCausalLM.from_config(config)
    linears = [each for each in built.modules() if isinstance(each, torch.nn.Linear)]
    output, every = built.lm_head.weight.numel(), sum(each.weight.numel() for each in linears)
    count, rate = len(work.prompts), best_rate("int8", cores) / 2
    read = sum(map(len, work.prompts)) - (count - 1) * len(work.prefix)
    steps = sum(work.new_tokens) - count
    prefill = (read * (every - output) + count * output) / rate
    return prefill + steps * every / (memory_bandwidth(cores) if work.alone else rate)


def compare(name: str, work: Work, arguments: Namespace) -> None:
    cores = usable_cores()
    ours = Setup("accel_pipelines", arguments.model, "int8", cores)
    runs: dict[str, list[Run]] = {"ours": [run(ours, work)]}
    counted = replace(work, new_tokens=list(map(len, runs["ours"][0].outputs)))
    sample = counted.only(slice(None, None, _EVERY_TUNED_LINE if work.may_end else 1))
    peers = {
        label: tuned(peer(precision, arguments, cores), name, sample, arguments.keep)
        for label, precision in PEERS.items()
    }
    for round_ in range(arguments.rounds):
        runs["ours"] += [run(ours, work)] if round_ else []
        for label, setup in peers.items():
            runs.setdefault(label, []).append(result := run(setup, counted))
            assert list(map(len, result.outputs)) == counted.new_tokens, label

    limit = limit_of(counted, arguments.model, cores)
    for label, own in runs.items():
        seconds = statistics.median(each.seconds for each in own)
        ratios = [
            theirs.seconds / our.seconds for theirs, our in zip(own, runs["ours"], strict=True)
        ]
        cells = (
            name, label, f"{seconds:.1f}", f"{sum(counted.new_tokens) / seconds:.1f}",
            spread_of(ratios) if label in peers else "", f"{limit / seconds:.0%}",
            f"{max(each.megabytes for each in own) * 2**20 / 1e9:.2f}",
            peers[label].settings if label in peers else f"{len(work.prefix)} tokens shared",
        )  # fmt: skip
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    names = ["batch", "translate", "alone"]
    parser.add_argument("--work", nargs="+", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(arguments.model)
    works = {
        "batch": passages(tokenizer, arguments.data, 16, alone=False),
        "translate": translations(tokenizer, arguments.data, arguments.lines),
        "alone": passages(tokenizer, arguments.data, 3, alone=True),
    }
    print(f"{arguments.model}, {usable_cores()} cores, median of {arguments.rounds} rounds\n")
    print("| Work | | Seconds | New tokens/s | Ours to it | Of the limit | Peak GB | |")
    print("|---" * 8 + "|")
    for name in arguments.work:
        compare(name, works[name], arguments)


if __name__ == "__main__":
    main()
