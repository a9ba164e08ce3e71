"""int8 or int4 against llama.cpp and CTranslate2, which write as many tokens as we do.

Install llama-cpp-python from its source package, which holds the converter and is built for this
CPU: conda-forge's llama.cpp has no AVX. The peers' workers, batch size, back end, flash attention
and unified cache are tuned for each model and work.

The folder of --keep holds the converted models, and in trials, times and references what the peers
gave. Delete those three for another CPU or another version of a peer. A model named by its size has
random weights and SmolLM2's tokenizer, and needs transformers 5.
"""

import json
import statistics
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.parallel.cores import usable_cores
from benchmarks.corpus import spread_of
from benchmarks.decoders.contenders import Run, Setup, run
from benchmarks.decoders.peers import PEERS, converted, in_the_running, tuned
from benchmarks.decoders.work import Work, argument_parser, passages, translations
from benchmarks.kept import file_for
from benchmarks.limit import best_rate, memory_bandwidth
from benchmarks.sized import DECODER_SIZES, OUTPUT_TOKENS, saved_model

_MOST_TUNED_LINES, _TRIALS_SHORTER = 64, 4
_BYTES = {"int8": 1, "int4": 4.375 / 8}  # for each weight


def limit_of(work: Work, model: str, precision: str, cores: int) -> float:
    """The products' time, but for one prompt's steps that of reading the weights."""
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(model)
        built = transformers.AutoModelForCausalLM.from_config(config)
    linears = [each for each in built.modules() if isinstance(each, torch.nn.Linear)]
    output, every = built.lm_head.weight.numel(), sum(each.weight.numel() for each in linears)
    if chosen := getattr(config, "num_experts_per_tok", 0):
        experts = (own for name, own in built.named_parameters() if "conv" not in name)
        every += sum(chosen * own[0].numel() for own in experts if own.ndim == 3)
    count, rate = len(work.prompts), best_rate("int8", cores) / 2
    read = sum(map(len, work.prompts)) - (count - 1) * len(work.prefix)
    steps = sum(work.new_tokens) - count
    prefill = (read * (every - output) + count * output) / rate
    stored = every * _BYTES[precision]
    return prefill + steps * (stored / memory_bandwidth(cores) if work.alone else every / rate)


def _earlier_runs(file: Path) -> tuple[dict[str, Any], dict[str, list[Run]]]:
    if not file.exists():
        sys.exit("These peers have not run on these token counts, so leave out --only-ours.")
    settings, runs = json.loads(file.read_text())
    return settings, {label: [Run(**each) for each in own] for label, own in runs.items()}


def _at_their_best(setups: Sequence[Setup], work: Work, arguments: Namespace) -> dict[str, Setup]:
    every = max(len(work.prompts) // _MOST_TUNED_LINES, 1)
    sample = work.only(slice(None, None, every)).shortened(_TRIALS_SHORTER)
    if arguments.fastest:
        setups = in_the_running(setups, sample, arguments.keep)
    return {PEERS[str(each.precision)]: tuned(each, sample, arguments.keep) for each in setups}


def compare(name: str, work: Work, setups: Sequence[Setup], arguments: Namespace) -> None:
    cores = usable_cores()
    ours = Setup("accel_pipelines", arguments.model, arguments.precision, cores)
    our_runs = [run(ours, work)]
    counted = replace(work, new_tokens=list(map(len, our_runs[0].outputs)))
    assert work.may_end or counted == work
    file = file_for(arguments.keep, "times", setups, counted)
    if arguments.only_ours:
        settings, runs = _earlier_runs(file)
        our_runs += [run(ours, work) for _ in range(1, arguments.rounds)]
    else:
        peers = _at_their_best(setups, counted, arguments)
        settings, runs = {label: setup.settings for label, setup in peers.items()}, {}
        for round_ in range(arguments.rounds):
            our_runs += [run(ours, work)] if round_ else []
            for label, setup in peers.items():
                runs.setdefault(label, []).append(result := run(setup, counted))
                assert list(map(len, result.outputs)) == counted.new_tokens, label
        file.write_text(json.dumps([settings, runs], default=asdict))

    limit = limit_of(counted, arguments.model, arguments.precision, cores)
    for label, own in ({"ours": our_runs} | runs).items():
        seconds = statistics.median(times := [each.seconds for each in own])
        is_earlier = arguments.only_ours and label in runs
        times = [seconds] * len(our_runs) if is_earlier else times
        ratios = [theirs / our.seconds for theirs, our in zip(times, our_runs, strict=True)]
        cells = (
            name, label + ", from an earlier run" * is_earlier, f"{seconds:.1f}",
            f"{sum(counted.new_tokens) / seconds:.1f}", spread_of(ratios) if label in runs else "",
            f"{limit / seconds:.0%}", f"{max(each.megabytes for each in own) * 2**20 / 1e9:.2f}",
            settings.get(label, f"{len(work.prefix)} tokens shared"),
        )  # fmt: skip
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    names = ["batch", "translate", "alone"]
    add = parser.add_argument
    add("--work", nargs="*", choices=names, default=names, help="with none, it only converts")
    add("--precision", choices=QUANTIZED, default="int8", help="ours")
    add("--rounds", type=int, default=3)
    usual = ["int8", "Q8_0", "Q4_0"]
    add("--peers", nargs="+", choices=PEERS, default=usual, help="int8 is CTranslate2")
    add("--fastest", action="store_true", help="drop a peer that is far behind in a short trial")
    add("--only-ours", action="store_true", help="take the peers' times from their last run")
    arguments = parser.parse_args()
    is_random = arguments.model in DECODER_SIZES
    arguments.model = saved_model(arguments.model, arguments.keep)
    setups = converted(arguments.peers, arguments, usable_cores())
    if not arguments.work:
        return
    transformers.utils.logging.set_verbosity_error()
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(arguments.model)
    lines = translations(tokenizer, arguments.data, arguments.lines)
    if is_random:
        lines = replace(lines, new_tokens=[OUTPUT_TOKENS] * len(lines.texts), may_end=False)
    works = {
        "batch": passages(tokenizer, arguments.data, 16),
        "translate": lines,
        "alone": replace(passages(tokenizer, arguments.data, 3), alone=True),
    }
    print(f"{arguments.model}, {usable_cores()} cores, median of {arguments.rounds} rounds\n")
    print("| Work | | Seconds | New tokens/s | Ours to it | Of the limit | Peak GB | |")
    print("|---" * 8 + "|")
    for name in arguments.work:
        compare(name, works[name], setups, arguments)


if __name__ == "__main__":
    main()
