"""The default against stock `generate`, and what int8 and Q8_0 lose against it."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers

from accel_pipelines import pipeline
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import KVCache
from accel_pipelines.engine.request import Prompt
from accel_pipelines.parallel.cores import usable_cores
from benchmarks.corpus import chrf, read_lines
from benchmarks.decoders.contenders import Run, Setup, run
from benchmarks.decoders.peers import peer, tuned
from benchmarks.decoders.work import Work, argument_parser, translations
from benchmarks.quality import bootstrap_interval

_SCORED_AT_ONCE = 8
_LLAMA_SETTINGS = {"workers": 1, "batch_size": 8, "flash": False, "unified": False}


def against_stock(work: Work, exact: Run, arguments: Namespace) -> None:
    setup = Setup("stock", arguments.model, "float32", usable_cores())
    setup = tuned(setup, "translate", work.only(slice(None, None, 3)), arguments.keep)
    stock = run(setup, work)
    differing = [n for n, own in enumerate(exact.outputs) if own != stock.outputs[n]]
    print(
        f"{len(work.texts) - len(differing)} of {len(work.texts)} outputs are stock's, at "
        f"{stock.seconds / exact.seconds:.2f} times its speed with {setup.settings} "
        f"({exact.seconds:.0f} s), in {exact.megabytes:.0f} MB to its {stock.megabytes:.0f}"
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
    for index in differing:
        ours, theirs = exact.outputs[index], stock.outputs[index]
        fork = next(
            at for at, pair in enumerate(zip(ours, theirs, strict=False)) if len({*pair}) > 1
        )
        with torch.no_grad():
            logits = model(torch.tensor([work.prompts[index] + ours[:fork]])).logits[0, -1]
        print(
            f"  line {index}: the logits differ by {logits[ours[fork]] - logits[theirs[fork]]:.1e}"
        )


def best_in_int8(work: Work, model: str) -> list[int]:
    """The best token after each prefix of the forced outputs."""
    engine = pipeline("text-generation", model, precision="int8")._runner.serving({}).engine

    def best(first: int) -> list[int]:
        rows = slice(first, first + _SCORED_AT_ONCE)
        pairs = list(zip(work.prompts[rows], work.forced[rows], strict=True))
        slots = sum(len(prompt) + len(forced) + 16 for prompt, forced in pairs)
        state = DecodeState(engine.model, KVCache(engine.model, slots), rows=1)
        state.add([Prompt(0, (), 0, prompt_tokens=prompt) for prompt, _ in pairs])
        tokens = np.concatenate([[prompt[-1], *forced[:-1]] for prompt, forced in pairs])
        return state.forward(tokens, np.array([len(own) for _, own in pairs])).argmax().tolist()

    firsts = range(0, len(work.prompts), _SCORED_AT_ONCE)
    return engine.run_in_team(lambda: [token for first in firsts for token in best(first)])


def in_int8(work: Work, exact: Run, tokenizer: Any, arguments: Namespace) -> None:
    lowered = run(Setup("accel_pipelines", arguments.model, "int8", usable_cores()), work)
    references = read_lines(arguments.data / "fr.txt", arguments.lines)
    baseline, texts = (
        tokenizer.batch_decode(each.outputs, skip_special_tokens=True) for each in (exact, lowered)
    )
    low, high = bootstrap_interval(texts, baseline, references)
    score = chrf(baseline, references)
    print(
        f"chrF is {score:.2f}, and in int8 {chrf(texts, references) - score:+.2f} "
        f"({low:+.2f} to {high:+.2f})",
        flush=True,
    )
    forced = replace(work, forced=exact.outputs, new_tokens=list(map(len, exact.outputs)))
    expected = np.concatenate(exact.outputs)
    agreement = np.mean(best_in_int8(forced, arguments.model) == expected)
    print(f"Top-1 agreement on {len(expected)} tokens: {agreement:.2%} in int8", flush=True)
    if arguments.converter:
        setup = replace(peer("Q8_0", arguments, usable_cores()), settings=_LLAMA_SETTINGS)
        print(f"and {np.mean(np.concatenate(run(setup, forced).outputs) == expected):.2%} in Q8_0")


def main() -> None:
    parser, parts = argument_parser(__doc__), ["stock", "int8"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    work = translations(tokenizer, arguments.data, arguments.lines)
    exact = run(Setup("accel_pipelines", arguments.model, None, usable_cores()), work)
    if "stock" in arguments.parts:
        against_stock(work, exact, arguments)
    if "int8" in arguments.parts:
        in_int8(work, exact, tokenizer, arguments)


if __name__ == "__main__":
    main()
