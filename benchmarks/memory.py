"""What the translation memory costs a job, and how quick an update is, with a large memory."""

import json
import random
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import transformers

from accel_pipelines import import_memory, pipeline, translate_file
from accel_pipelines.common.digests import digest
from accel_pipelines.memory.human_entries import HumanEntries
from accel_pipelines.memory.lookup import LastingCache
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.recorder import Recorder
from benchmarks.corpus import TASK, argument_parser, read_lines


def distinct_rows(lines: Sequence[str], count: int, seed: int) -> list[str]:
    """Runs of words from the text, each one sentence."""
    words, generator = re.findall("[A-Za-z]+", " ".join(lines)), random.Random(seed)
    rows: dict[str, None] = {}
    while len(rows) < count:
        start = generator.randrange(len(words))
        rows[" ".join(words[start : start + generator.randint(4, 12)]).lower()] = None
    return list(rows)


def write(file: Path, lines: Sequence[str]) -> None:
    as_json = file.suffix == ".jsonl"
    written = (json.dumps({"text": line}) if as_json else line for line in lines)
    file.write_text("".join(f"{line}\n" for line in written), encoding="utf-8")


def fill(memory: Path, lines: Sequence[str], entries: int) -> None:
    """That many of people's, and as many of another model's."""
    texts = (f"{line} {n}" for n in range(entries) for line in [lines[n % len(lines)]])
    write(table := memory.with_suffix(".tsv"), ["en\tde", *(f"{t}\t{t[::-1]}" for t in texts)])
    start = time.perf_counter()
    added = import_memory(memory, table)["added"]
    print(f"Importing {added:,} entries takes {time.perf_counter() - start:.0f} s.")
    rows = sorted((digest(str(n)), lines[n % len(lines)], 0, 0) for n in range(entries))
    with closing(TranslationMemory(memory)) as opened:
        opened.put("sentences", rows)


@contextmanager
def time_in(*methods: tuple[type, str]) -> Iterator[list[float]]:
    spent = [0.0]

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                spent[0] += time.perf_counter() - start

        return call

    patches = [patch.object(kind, name, timed(getattr(kind, name))) for kind, name in methods]
    for each in patches:
        each.start()
    yield spent
    for each in patches:
        each.stop()


def main() -> None:
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    pipe = pipeline(TASK, arguments.model, precision="int8", num_beams=1, fallback=False)
    news = read_lines(arguments.data / "en.txt")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fill(memory := folder / "memory", distinct_rows(news, 50_000, 1), arguments.entries)

        def job(file: str, lines: Sequence[str] = ()) -> tuple[Any, float]:
            """The time is the whole call's."""
            if lines:
                write(folder / file, lines)
            start, files = time.perf_counter(), (folder / file, folder / f"de.{file}")
            report = translate_file(pipe, *files, memory=memory, update=True, progress=False)
            return report, time.perf_counter() - start

        job("warm.txt", ["The model and the detector load."])
        lines = distinct_rows(news, arguments.rows, 0)
        for file, own in ("news.txt", news), ("short.txt", lines):
            with (
                time_in((LastingCache, "get"), (HumanEntries, "translation")) as lookups,
                time_in((LastingCache, "add"), (Recorder, "add"), (Recorder, "finish")) as writes,
            ):
                seconds = job(file, own)[1]
            shares = f"lookups {lookups[0] / seconds:.2%}, writing {writes[0] / seconds:.2%}"
            print(f"{len(own):,} new rows of {file} take {seconds:.1f} s: {shares}.")

        output = read_lines(folder / "de.short.txt")
        edits = {at: f"Von Hand {at}" for at in (len(lines) // 9, len(lines) // 2, len(lines) - 1)}
        write(folder / "de.short.txt", [edits.get(at, line) for at, line in enumerate(output)])
        changed = [
            f"{line} today" if at in range(1, 51, 10) else line for at, line in enumerate(lines)
        ]
        report, seconds = job("short.txt", changed := ["this line is new", *changed])
        kept = sum(read_lines(folder / "de.short.txt")[at + 1] == edits[at] for at in edits)
        print(
            f"5 changes, an insertion and 3 edits: {report.sentences} sentences translated, "
            f"{kept} edits kept, {report.rows / seconds:,.0f} rows/s."
        )
        job("short.jsonl", changed)
        for file in "short.txt", "short.jsonl":
            report, seconds = job(file)
            write(folder / "more.tsv", ["en\tde", f"Other than in {file}\tAnders"])
            import_memory(memory, folder / "more.tsv")
            later = job(file)[1]
            for each in file, f"de.{file}":  # With other bytes, both must be read and compared.
                (folder / each).write_bytes((folder / each).read_bytes().replace(b"\n", b"\r\n"))
            saved, longer = job(file)
            print(
                f"Rows/s with nothing to do in {file}: {report.rows / seconds:,.0f}, after an "
                f"import {report.rows / later:,.0f}, and with both files saved again "
                f"{saved.rows / longer:,.0f} ({saved.sentences} sentences)."
            )


if __name__ == "__main__":
    main()
