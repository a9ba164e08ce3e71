"""What bfloat16 and int8 lose against float32: chrF, and top-1 agreement under teacher forcing."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import sacrebleu
import transformers

from accel_pipelines import pipeline
from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.first_pass_fitting import with_first_pass
from accel_pipelines.engine.kv_cache import KVCache
from accel_pipelines.engine.request import Prompt
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.models.builder import build_model
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.cores import usable_cores
from benchmarks.corpus import PREFIX, TASK, argument_parser, chrf, decoding, read_lines

Pair = tuple[list[int], list[int]]


def bootstrap_interval(
    outputs: Sequence[str], baseline: Sequence[str], references: Sequence[str]
) -> tuple[float, float]:
    """The 95% interval of the chrF difference, over 1,000 paired resamples of the lines."""
    metric = sacrebleu.CHRF()
    counts = np.array(
        [metric._extract_corpus_statistics(texts, [references]) for texts in (outputs, baseline)]
    )
    differences = []
    for lines in np.random.default_rng(0).integers(len(outputs), size=(1000, len(outputs))):
        ours, base = (metric._compute_score_from_stats(each[lines].sum(0)) for each in counts)
        differences.append(ours.score - base.score)
    low, high = np.percentile(differences, [2.5, 97.5])
    return low, high


def _agreeing_steps(model: Model, pairs: Sequence[Pair]) -> int:
    sources, targets = zip(*pairs, strict=True)
    state = DecodeState(model, KVCache(model, 0), rows=1)
    state.add([Prompt(0, source, 0) for source in sources])
    counts = np.array([len(target) - 1 for target in targets])
    logits = state.forward(np.concatenate([target[:-1] for target in targets]), counts)
    return int((logits.argmax() == np.concatenate([target[1:] for target in targets])).sum())


def top_1_agreement(model: Any, precision: str, pairs: Sequence[Pair]) -> float:
    """The share of float32's greedy tokens that are also the best here, after the same prefix."""
    built = with_first_pass(build_model(bind_module(model), CpuKernels(precision)), usable_cores())
    batches = [pairs[first : first + 8] for first in range(0, len(pairs), 8)]
    with ThreadPoolExecutor(usable_cores()) as pool:
        agreeing = sum(pool.map(partial(_agreeing_steps, built), batches))
    return agreeing / sum(len(target) - 1 for _, target in pairs)


def main() -> None:
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--precisions", nargs="+", default=["bfloat16", "int8"])
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    texts, references = (read_lines(arguments.data / name) for name in ("en.txt", "de.txt"))
    exact = pipeline(TASK, arguments.model, precision="float32", fallback=False)
    sources = exact.tokenizer([PREFIX + text for text in texts]).input_ids
    print(f"{arguments.model}, {len(texts)} lines\n")
    print("| Beams | Precision | chrF | Difference (95% interval) | Top-1 agreement |")
    print("|---" * 5 + "|")

    for beams in arguments.beams:
        records = exact(texts, return_tensors=True, **decoding(beams))
        targets = [record["translation_token_ids"].tolist() for record in records]
        baseline = exact.tokenizer.batch_decode(
            targets, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        base_score = chrf(baseline, references)
        print(f"| {beams} | float32 | {base_score:.2f} | | |", flush=True)
        for precision in arguments.precisions:
            pipe = pipeline(TASK, arguments.model, precision=precision, fallback=False)
            outputs = [record["translation_text"] for record in pipe(texts, **decoding(beams))]
            score = chrf(outputs, references)
            low, high = bootstrap_interval(outputs, baseline, references)
            pairs = list(zip(sources, targets, strict=True))
            top_1 = f"{top_1_agreement(exact.model, precision, pairs):.2%}" if beams == 1 else ""
            print(
                f"| {beams} | {precision} | {score:.2f} "
                f"| {score - base_score:+.2f} ({low:+.2f} to {high:+.2f}) | {top_1} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
