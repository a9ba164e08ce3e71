"""What near matches add to a job's time, and what they gain as a prompted model's examples."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

from rapidfuzz import fuzz, process

from accel_pipelines import evaluate, import_memory, pipeline, translate_file
from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.evaluation.scores import Metric
from accel_pipelines.memory.exchange.spreadsheets import write_table
from accel_pipelines.memory.near_index import NearEntries
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.translate.near_matches import similarity
from benchmarks.adaptation.debian import Pair, train_and_test
from benchmarks.adaptation.gain import argument_parser
from benchmarks.corpus import spread_of


def memory_of(pairs: Iterable[Pair], language: str, folder: Path) -> Path:
    write_table(table := folder / "pairs.tsv", table, ["en", language], pairs)
    start, memory = time.monotonic(), folder / "memory"
    added, seconds = import_memory(memory, table)["added"], time.monotonic() - start
    print(f"{added:,} entries: {seconds:.0f} s to import, {memory.stat().st_size / 1e6:,.0f} MB.")
    return memory


def _with_mixtures(pairs: Sequence[Pair], count: int) -> Iterator[Pair]:
    """The others are halves of two sources, so that buckets are as crowded as a domain's own. They
    come last, since the index prefers the newest."""
    yield from pairs
    generator, words = random.Random(0), [source.split() for source, _ in pairs]
    for number in range(count - len(pairs)):
        one, other = generator.sample(words, 2)
        yield " ".join(one[: len(one) // 2 + 1] + other[len(other) // 2 :]), f"Text {number}"


def cost(arguments: argparse.Namespace, train: list[Pair], test: list[Pair], folder: Path) -> None:
    language, sources = arguments.language, [source for source, _ in test]
    memory = memory_of(_with_mixtures(train, arguments.entries), language, folder)
    (file := folder / "in.txt").write_text("\n".join(sources), encoding="utf-8")
    pipe = pipeline(f"translation_en_to_{language}", arguments.model, precision="int8", num_beams=1)

    def seconds(**options: Any) -> float:
        with closing(TranslationMemory(memory)) as opened:
            opened.run("DELETE FROM sentences")
        start = time.perf_counter()
        translate_file(
            pipe, file, folder / "out.txt", memory=memory, overwrite=True, progress=False, **options
        )
        return time.perf_counter() - start

    ratios, review = list[tuple[float, float]](), folder / "sheet.csv"
    seconds(review=review)
    for _ in range(arguments.rounds):
        with patch.object(NearEntries, "nearest", lambda *_: []):
            without = seconds(review=review)
        ratios.append((seconds(near_matches=True) / seconds(), seconds(review=review) / without))
    for title, own in zip(
        ["--near-matches", "The sheet's"], zip(*ratios, strict=True), strict=True
    ):
        print(f"{title}, to without: {spread_of(own)}")

    real = [source for source, _ in train]
    best = {text: process.extract(text, real, scorer=fuzz.ratio)[0][0] for text in sources}
    scores = {text: similarity(text, own) for text, own in best.items()}
    with closing(TranslationMemory(memory)) as opened:
        near = NearEntries(opened)
        for low, high in (0.7, 0.8), (0.8, 0.9), (0.9, 1.1):
            found = [
                any(each.score > score - 0.05 for each in near.nearest(text, "en", language, 1))
                for text, score in scores.items()
                if low <= score < high
            ]
            print(
                f"From {low:.0%}: {statistics.mean(found):.0%} of {len(found)} get as near a one."
            )


def examples(
    arguments: argparse.Namespace, train: list[Pair], test: list[Pair], folder: Path
) -> None:
    """Of the texts that have a near entry, since the others' prompts do not change."""
    language = arguments.language
    with closing(TranslationMemory(memory := memory_of(train, language, folder))) as opened:
        served = [pair for pair in test if NearEntries(opened).nearest(pair[0], "en", language, 1)]
    print(f"{len(served)} of {len(test)} texts have a near entry.")
    pipe = pipeline(f"translation_en_to_{language}", arguments.model, precision="int8")
    without, shown = (
        evaluate(pipe, *zip(*served, strict=True), memory=own).results[0] for own in (None, memory)
    )
    pairs = [TextPair(*each) for each in served]
    for name, metric in ("chrF", Metric.chrf(pairs)), ("BLEU", Metric.bleu(pairs, language)):
        before, after = (metric.counts(each.outputs) for each in (without, shown))
        print(f"{name}: {metric.score(before):.1f}, {metric.difference(after, before)}")
    print(f"Time: {without.texts_per_second / shown.texts_per_second:.2f} times as long.")
    print(f"Flags: {without.flags} without, and {shown.flags} with them.")


def main() -> None:
    parts = {part.__name__: part for part in (cost, examples)}
    add = (parser := argument_parser(__doc__)).add_argument
    add("part", choices=parts)
    add("--entries", type=int, default=1_000_000, help="in cost")
    add("--tested", type=int, default=2000)
    add("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    domain, language, is_cost = arguments.domain, arguments.language, arguments.part == "cost"
    split = train_and_test(domain, language, arguments.keep, 10**6, arguments.tested, is_cost)
    with tempfile.TemporaryDirectory() as place:
        parts[arguments.part](arguments, *split, Path(place))


if __name__ == "__main__":
    main()
