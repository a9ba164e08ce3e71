"""The benchmark text, and the score that outputs get on it."""

import argparse
import statistics
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import sacrebleu

TASK = "translation_en_to_de"
PREFIX = "translate English to German: "
MAX_LENGTH = 300


def argument_parser(description: str | None, model: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder with en.txt and de.txt, line by line")
    parser.add_argument("--model", default=model)
    parser.add_argument("--beams", type=int, nargs="+", default=[1, 4])
    return parser


def read_lines(file: Path, count: int | None = None) -> list[str]:
    """`count` lines spread evenly over the file, or all of them."""
    with file.open(encoding="utf-8-sig") as stream:
        lines = [line.rstrip("\n") for line in stream]
    count = min(count or len(lines), len(lines))
    return [lines[index * len(lines) // count] for index in range(count)]


def read_articles(folder: Path, count: int) -> list[str]:
    """documents.txt names the article of each line."""
    lines = zip(read_lines(folder / "documents.txt"), read_lines(folder / "en.txt"), strict=True)
    articles = groupby(lines, key=lambda pair: pair[0])
    return [" ".join(line for _, line in article) for _, article in articles][:count]


def decoding(beams: int) -> dict[str, int]:
    return {"num_beams": beams, "max_length": MAX_LENGTH, "early_stopping": beams > 1}


def spread_of(ratios: Sequence[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def chrf(outputs: Sequence[str], references: Sequence[str]) -> float:
    return float(sacrebleu.corpus_chrf(outputs, [references]).score)
