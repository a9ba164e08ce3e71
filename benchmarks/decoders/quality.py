"""The default against stock `generate`, and what int8, int4 and Q8_0 lose against float32."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.parallel.cores import usable_cores
from benchmarks.corpus import chrf, read_lines
from benchmarks.decoders.contenders import Setup, run
from benchmarks.decoders.peers import converted
from benchmarks.decoders.work import Work, argument_parser, passages, translations
from benchmarks.kept import file_for, remembered
from benchmarks.quality import bootstrap_interval

Outputs = list[list[int]]

_LLAMA_SETTINGS = {"workers": 1, "batch_size": 8, "flash": False, "unified": False}
_STOCK_SETTINGS = {"batch_size": 50}
_SHORT_PROMPT, _SHORT_OUTPUT, _SCORED_PASSAGE = 12, 24, 128
_NEAR_TIE = 1e-3  # between two logits


def _ours(work: Work, precision: str | None, arguments: Namespace) -> Outputs:
    return run(Setup("accel_pipelines", arguments.model, precision, usable_cores()), work).outputs


def _reference(setup: Setup, work: Work, keep: Path) -> Outputs:
    file = file_for(keep, "references", setup.contender, setup.model, work)
    return remembered(file, lambda: run(setup, work).outputs)


def _stock(work: Work, arguments: Namespace) -> Outputs:
    setup = Setup("stock", arguments.model, "float32", usable_cores(), _STOCK_SETTINGS)
    return _reference(setup, work, arguments.keep)


def _q8_0(work: Work, arguments: Namespace) -> Outputs:
    [setup] = converted(["Q8_0"], arguments, usable_cores())
    return _reference(replace(setup, settings=_LLAMA_SETTINGS), work, arguments.keep)


def against_stock(work: Work, arguments: Namespace) -> None:
    expected = _stock(work, arguments)
    if arguments.only_references:
        return
    pairs = zip(work.prompts, _ours(work, None, arguments), expected, strict=True)
    differing = [(prompt, ours, theirs) for prompt, ours, theirs in pairs if ours != theirs]
    print(
        f"{len(expected) - len(differing)} of {len(expected)} outputs are stock's, which have "
        f"{sum(map(len, expected))} tokens",
        flush=True,
    )
    if differing:
        model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
        for each in differing:
            print(f"  prompt {work.prompts.index(each[0])}: {_fork(model, *each)}", flush=True)


@torch.no_grad()
def _fork(model: Any, prompt: list[int], ours: list[int], theirs: list[int]) -> str:
    forks = (at for at, pair in enumerate(zip(ours, theirs, strict=False)) if len({*pair}) > 1)
    if (at := next(forks, None)) is None:
        return f"no near-tie: it ends after {len(ours)} tokens, and stock's after {len(theirs)}"
    logits = model(torch.tensor([prompt + ours[:at]])).logits[0, -1]
    gap = abs(logits[ours[at]] - logits[theirs[at]])
    return f"{'a' if gap < _NEAR_TIE else 'no'} near-tie: token {at}'s logits differ by {gap:.1e}"


def top_1(work: Work, expected: Outputs, arguments: Namespace) -> None:
    """`expected` is float32's best token after each prefix of the forced outputs."""

    def hits(found: Outputs) -> Any:
        return (np.concatenate(found) == np.concatenate(expected)).astype(float)

    theirs = hits(_q8_0(work, arguments)) if arguments.converter else None
    print(f"Top-1 agreement with float32, on {sum(map(len, expected))} tokens:")
    if theirs is not None:
        print(f"  {theirs.mean():.2%} in Q8_0", flush=True)
    if arguments.only_references:
        return
    ours = hits(_ours(work, "int8", arguments))
    print(f"  {ours.mean():.2%} in int8")
    if theirs is not None:
        points = 100 * (ours - theirs)
        margin = 1.96 * points.std() / len(points) ** 0.5
        print(f"  int8 is {points.mean():+.2f} points from Q8_0, give or take {margin:.2f} at 95%")


def _forcing(work: Work, outputs: Sequence[list[int]]) -> Work:
    return replace(work, forced=list(outputs), new_tokens=list(map(len, outputs)))


def on_translations(tokenizer: Any, arguments: Namespace) -> None:
    work = translations(tokenizer, arguments.data, arguments.lines)
    if "stock" in arguments.parts:
        against_stock(work, arguments)
    precisions = [each for each in arguments.parts if each in QUANTIZED]
    if not precisions or arguments.only_references:
        return
    exact = _ours(work, None, arguments)
    references = read_lines(arguments.data / "fr.txt", arguments.lines)
    baseline = tokenizer.batch_decode(exact, skip_special_tokens=True)
    print(f"chrF is {(score := chrf(baseline, references)):.2f}")
    for precision in precisions:
        texts = tokenizer.batch_decode(_ours(work, precision, arguments), skip_special_tokens=True)
        low, high = bootstrap_interval(texts, baseline, references)
        change = chrf(texts, references) - score
        print(f"  {change:+.2f} ({low:+.2f} to {high:+.2f}) in {precision}", flush=True)
    if "int8" in precisions:
        top_1(_forcing(work, exact), exact, arguments)


def on_news(tokenizer: Any, arguments: Namespace) -> None:
    """It costs much less: prompts are short, and every token that is read is scored too."""
    if "stock" in arguments.parts:
        work = passages(tokenizer, arguments.data, arguments.lines, _SHORT_PROMPT, _SHORT_OUTPUT)
        against_stock(replace(work, may_end=True), arguments)
    if "int8" in arguments.parts:
        count = max(arguments.tokens // _SCORED_PASSAGE, 1)
        whole = passages(tokenizer, arguments.data, count, _SCORED_PASSAGE + 1)
        starts = replace(whole, prompts=[own[:1] for own in whole.prompts])
        work = _forcing(starts, [own[1:] for own in whole.prompts])
        top_1(work, _stock(work, arguments), arguments)


def main() -> None:
    parser, parts = argument_parser(__doc__), ["stock", "int8"]
    works = {"translate": on_translations, "news": on_news}
    add = parser.add_argument
    add("--parts", nargs="+", choices=[*parts, "int4"], default=parts, help="int4 is for chrF")
    add("--work", choices=works, default="translate")
    add("--tokens", type=int, default=2560, help="of news, for the top-1 agreement")
    add("--only-references", action="store_true", help="keep stock's and Q8_0's tokens, and stop")
    arguments = parser.parse_args()
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    works[arguments.work](transformers.AutoTokenizer.from_pretrained(arguments.model), arguments)


if __name__ == "__main__":
    main()
