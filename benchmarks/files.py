"""`accel-pipelines translate`: its speed, its scaling, whole articles, spans and flags.

The strings in interface_strings.txt are model-written.
"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from itertools import count, groupby, islice
from pathlib import Path
from typing import Any

from accel_pipelines import translate_file, translate_texts
from benchmarks.corpus import argument_parser, chrf, read_lines
from benchmarks.parts import run_parts

STRINGS = Path(__file__).with_name("interface_strings.txt")  # with each protected span in ⟦ ⟧


def run_command(texts: Sequence[str], arguments: Namespace, beams: int) -> tuple[float, float]:
    """The seconds after start-up, and the peak memory in megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "lines.txt")
        source.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        command = [
            sys.executable, "-m", "accel_pipelines", "translate", source, "-o", f"{source}.de",
            "--model", arguments.model, "--from=en", "--to=de", f"--beams={beams}",
            f"--precision={arguments.precision}", "--json", "--quiet",
        ]  # fmt: skip
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            summary = json.load(process.stdout)
            return summary["seconds"], os.wait4(process.pid, 0)[2].ru_maxrss / 1024


def speed(pipe: Any, arguments: Namespace, beams: int) -> None:
    lines, ratios = read_lines(arguments.data / "en.txt"), []
    pipe(lines[:8], num_beams=beams)
    for _ in range(arguments.rounds):
        start = time.perf_counter()
        pipe(lines, num_beams=beams)
        seconds = time.perf_counter() - start
        ratios.append(seconds / run_command(lines, arguments, beams)[0])
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"Speed, to that of pipe(lines): {statistics.median(ratios):.2f} ({spread})")


def scaling(pipe: Any, arguments: Namespace, beams: int) -> None:
    """Each row is a run of words from the text, so that none repeats."""
    words, generator = " ".join(read_lines(arguments.data / "en.txt")).split(), random.Random(0)
    rows: dict[str, None] = {}
    while len(rows) < 10 * arguments.rows:
        start = generator.randrange(len(words))
        run = words[start : start + generator.randint(4, 12)]
        rows[re.sub(r"[.?!]", "", " ".join(run))] = None
    few, many = (run_command([*rows][:n], arguments, beams) for n in (arguments.rows, len(rows)))
    print(f"{arguments.rows:,} rows: {few[0]:.1f} s, {few[1]:.0f} MB")
    print(
        f"Ten times as many: {many[0] / few[0]:.2f} times that, {many[1] / few[1]:.2f} times that"
    )


def dry_run(pipe: Any, arguments: Namespace, beams: int) -> None:
    """On `--rows` lines of news, of which every fifth is a repeat."""
    texts = [each.split() for each in read_lines(arguments.data / "en.txt")]
    lines = (" ".join(words[:at] + words[at + 1 :]) for at in count(1) for words in texts)
    rows = list(islice(lines, arguments.rows * 4 // 5))
    rows += random.Random(0).choices(rows, k=arguments.rows - len(rows))
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "lines.txt"), Path(folder, "lines.de.txt")
        source.write_text("".join(f"{text}\n" for text in rows), encoding="utf-8")
        print(report := translate_file(pipe, source, target, dry_run=True, num_beams=beams))
        job, estimate = translate_file(pipe, source, target, num_beams=beams), report.estimate
        assert estimate
        print(
            f"The job took {job.seconds:,.0f} s. Estimated, to what it was: time "
            f"{estimate.seconds / job.seconds:.2f}, sentences "
            f"{(estimate.sentences - estimate.repeats) / job.sentences:.2f}, output "
            f"{estimate.output_bytes / target.stat().st_size:.2f}"
        )


def articles(pipe: Any, arguments: Namespace, beams: int) -> None:
    names = read_lines(arguments.data / "documents.txt")

    def joined(lines: Sequence[str]) -> list[str]:
        groups = groupby(zip(names, lines, strict=True), key=lambda pair: pair[0])
        return [" ".join(line for _, line in group) for _, group in groups]

    lines, references = (read_lines(arguments.data / name) for name in ("en.txt", "de.txt"))
    flags: list[dict[str, Any]] = []
    texts = [*lines, *joined(lines)]
    outputs = list(translate_texts(pipe, texts, on_flag=flags.append, num_beams=beams))
    plain = [each["translation_text"] for each in pipe(lines, num_beams=beams)]
    for name, own in (
        ("pipe(lines)", joined(plain)),
        ("line by line", joined(outputs[: len(lines)])),
        ("whole articles", outputs[len(lines) :]),
    ):
        print(f"chrF, {name}: {chrf(own, joined(references)):.2f}")
    _report([flag for flag in flags if flag["index"] < len(lines)], len(lines))


def spans(pipe: Any, arguments: Namespace, beams: int) -> None:
    marked = read_lines(STRINGS)
    texts = [re.sub("[⟦⟧]", "", each) for each in marked]
    wanted = [Counter(re.findall("⟦(.*?)⟧", each)) for each in marked]
    flags: list[dict[str, Any]] = []
    ours = list(translate_texts(pipe, texts, on_flag=flags.append, num_beams=beams))
    plain = [each["translation_text"] for each in pipe(texts, num_beams=beams)]
    for name, outputs in ("pipe(lines)", plain), ("translate_texts", ours):
        kept = sum(
            all(output.count(span) >= least for span, least in own.items())
            for own, output in zip(wanted, outputs, strict=True)
        )
        print(f"Strings with every span, {name}: {kept} of {len(texts)}")
    _report(flags, len(texts))


def _report(flags: Sequence[dict[str, Any]], total: int) -> None:
    """The flags themselves go to standard error, to be read."""
    for flag in flags:
        print(json.dumps(flag, ensure_ascii=False), file=sys.stderr)
    by_reason = Counter(reason for _, reason in {(each["index"], each["reason"]) for each in flags})
    print(f"Flagged: {len({each['index'] for each in flags})} of {total}: {dict(by_reason)}")


def main() -> None:
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--rows", type=int, default=10_000, help="in dry_run, and the fewer in scaling"
    )
    run_parts(parser, [speed, scaling, dry_run, articles, spans], "float32")


if __name__ == "__main__":
    main()
