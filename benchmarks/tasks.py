"""Accelerators against the stock pipeline, which gets sorted input at its best batch size."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image

from accel_pipelines import pipeline
from accel_pipelines.cli.bench import agree
from accel_pipelines.cli.trial import answer_in
from accel_pipelines.dropin.loading.task_inference import in_transformers
from benchmarks.corpus import read_lines

CHECKPOINTS = {
    "translation_en_to_de": "google-t5/t5-small",
    "summarization": "google-t5/t5-small",
    "text2text-generation": "google/flan-t5-small",
    "text-classification": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "token-classification": "dslim/bert-base-NER",
    "question-answering": "distilbert/distilbert-base-cased-distilled-squad",
    "zero-shot-classification": "facebook/bart-large-mnli",
    "fill-mask": "FacebookAI/roberta-base",
    "feature-extraction": "sentence-transformers/all-MiniLM-L6-v2",
    "image-classification": "google/vit-base-patch16-224",
    "text-generation": "distilbert/distilgpt2",
}
_KEYWORDS: dict[str, dict[str, Any]] = {
    "zero-shot-classification": {"candidate_labels": ["politics", "sport"]},
    "text-generation": {"do_sample": False, "max_new_tokens": 16},
    "text2text-generation": {"max_new_tokens": 32},
}
_BATCH_SIZES = (1, 4, 8, 16, 32, 64)

Run = Callable[[list[Any]], list[Any]]


def inputs_for(task: str, lines: Sequence[str]) -> list[Any]:
    if task == "image-classification":
        pixels = np.random.default_rng(0).integers(256, size=(len(lines), 224, 224, 3))
        return [Image.fromarray(each) for each in pixels.astype(np.uint8)]
    if task == "question-answering":
        return [{"question": "Who is it about?", "context": line} for line in lines]
    return [f"{line} <mask>" if task == "fill-mask" else line for line in lines]


def timed(run: Run, inputs: list[Any]) -> tuple[float, list[Any]]:
    time.sleep(0.3)  # Until the last contender's threads have stopped spinning.
    start = time.perf_counter()
    results = run(inputs)
    return len(inputs) / (time.perf_counter() - start), results


def one_at_a_time(pipe: Any, inputs: list[Any]) -> list[Any]:
    return [pipe(each) for each in inputs]


def sorted_by_hand(stock: Any, lengths: list[int], batch_size: int, inputs: list[Any]) -> list[Any]:
    order = sorted(range(len(inputs)), key=lambda index: -lengths[index])
    results = stock([inputs[index] for index in order], batch_size=batch_size)
    return [result for _, result in sorted(zip(order, results, strict=True))]


def best_stock(task: str, lines: list[str], alone: bool) -> tuple[str, Run]:
    """Where transformers has dropped the task, its model runs under our pipeline."""
    make = transformers.pipeline if in_transformers(task) else partial(pipeline, accelerator="none")
    stock = make(task, CHECKPOINTS[task], **_KEYWORDS.get(task, {}))
    if alone or task == "text-generation":  # GPT-2 has no token to pad with.
        return "stock", partial(one_at_a_time, stock) if alone else stock
    lengths = [len(stock.tokenizer.tokenize(line)) if stock.tokenizer else 0 for line in lines]
    inputs = inputs_for(task, lines)
    stock(inputs[:2])
    speeds: dict[int, float] = {}
    for size in _BATCH_SIZES:
        speeds[size] = timed(partial(sorted_by_hand, stock, lengths, size), inputs)[0]
        if size >= len(inputs) or speeds[size] < 0.9 * max(speeds.values()):
            break
    size = max(speeds, key=speeds.__getitem__)
    return f"stock, batch {size}", partial(sorted_by_hand, stock, lengths, size)


def compare(task: str, lines: list[str], arguments: argparse.Namespace) -> None:
    inputs = inputs_for(task, lines)
    runs = {} if arguments.no_stock else dict([best_stock(task, lines, arguments.alone)])
    for name in arguments.contenders:
        accelerator, _, precision = name.partition(":")
        options = {"accelerator": accelerator, "precision": precision or None, "fallback": False}
        pipe = pipeline(task, CHECKPOINTS[task], **options, **_KEYWORDS.get(task, {}))
        runs[name] = partial(one_at_a_time, pipe) if arguments.alone else pipe
    for run in runs.values():
        run(inputs[:8])

    speeds: dict[str, list[float]] = {name: [] for name in runs}
    answers: dict[str, list[Any]] = {}
    for _ in range(arguments.rounds):
        for name, run in runs.items():
            speed, results = timed(run, inputs)
            speeds[name].append(speed)
            answers[name] = [answer_in(result, task) for result in results]
    first = next(iter(runs))
    for name, own in speeds.items():
        ratios = np.divide(own, speeds[first])
        same = np.mean(list(map(agree, answers[name], answers[first])))
        print(
            f"| {task} | {name} | {statistics.median(own):.1f} | {np.median(ratios):.2f} "
            f"({ratios.min():.2f} to {ratios.max():.2f}) | {same:.1%} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with en.txt")
    parser.add_argument("--tasks", nargs="+", choices=CHECKPOINTS, default=list(CHECKPOINTS))
    parser.add_argument("--contenders", nargs="+", default=["auto"], help="accelerator[:precision]")
    parser.add_argument("--lines", type=int, help="all of them by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="one input in each call")
    parser.add_argument("--no-stock", action="store_true", help="compare with the first contender")
    arguments = parser.parse_args()
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    print("| Task | | Inputs/s | To the first | Same answers |\n|---|---|---|---|---|")
    for task in arguments.tasks:
        compare(task, read_lines(arguments.data / "en.txt", arguments.lines), arguments)


if __name__ == "__main__":
    main()
