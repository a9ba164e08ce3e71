"""Shortlists against the whole vocabulary: on a real model, and at mBART-50's size."""

import time
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import transformers

from accel_pipelines import LengthLimitWarning, build_shortlist, pipeline
from accel_pipelines.shortlist import commonest
from benchmarks.corpus import TASK, argument_parser, chrf, decoding, read_lines, spread_of
from benchmarks.sized import OUTPUT_TOKENS, sized_model


def speed_ups(
    pipes: Mapping[str, Any], texts: Sequence[str], rounds: int, **options: Any
) -> dict[str, tuple[str, list[Any]]]:
    """Each one's speed to the first's, in turns, and its outputs."""
    seconds: dict[str, list[float]] = {name: [] for name in pipes}
    outputs = {name: pipe(texts[:2], **options) for name, pipe in pipes.items()}
    for _ in range(rounds):
        for name, pipe in pipes.items():
            start = time.perf_counter()
            outputs[name] = pipe(texts, **options)
            seconds[name].append(time.perf_counter() - start)
    whole, results = next(iter(seconds.values())), {}
    for name, own in seconds.items():
        ratios = [theirs / ours for ours, theirs in zip(own, whole, strict=True)]
        results[name] = spread_of(ratios), outputs[name]
    return results


def real(arguments: Namespace, beams: int) -> None:
    """The lists come from the first half of the German text, and the second half is scored."""
    texts, references = (read_lines(arguments.data / name) for name in ("en.txt", "de.txt"))
    half = len(texts) // 2
    pipes = {"whole": pipeline(TASK, arguments.model, precision=arguments.precision)}
    for size in arguments.sizes:
        listed = build_shortlist(pipes["whole"].tokenizer, references[:half], size)
        pipes[f"{len(listed):,}"] = pipeline(
            TASK, arguments.model, precision=arguments.precision, shortlist=listed, fallback=False
        )
    results = speed_ups(pipes, texts[half:], arguments.rounds, **decoding(beams))
    for name, (speed, outputs) in results.items():
        score = chrf([each["translation_text"] for each in outputs], references[half:])
        print(f"| {arguments.model} | {beams} | {name} | {speed} | {score:.1f} |", flush=True)


def large(arguments: Namespace, beams: int) -> None:
    model, tokenizer = sized_model("mbart-50-size")
    options = {"tokenizer": tokenizer, "precision": arguments.precision, "fallback": False}
    lists = {"whole": None, "32,000": commonest(tokenizer, Counter(range(32_000)), 32_000)}
    pipes = {
        name: pipeline("text2text-generation", model, shortlist=listed, **options)
        for name, listed in lists.items()
    }
    texts = read_lines(arguments.data / "en.txt", 32)
    lengths = {"min_new_tokens": OUTPUT_TOKENS, "max_new_tokens": OUTPUT_TOKENS}
    results = speed_ups(pipes, texts, arguments.rounds, num_beams=beams, **lengths)
    for name, (speed, _) in results.items():
        print(f"| mBART-50's size | {beams} | {name} | {speed} | |", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (real, large)}
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 2000, 4000])
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    warnings.simplefilter("ignore", LengthLimitWarning)
    print("| Model | Beams | Tokens | Speed | chrF |\n" + "|---" * 5 + "|")
    for name in arguments.parts:
        for beams in arguments.beams:
            parts[name](arguments, beams)


if __name__ == "__main__":
    main()
