"""What the review sheet ranks worst, which inventions are flagged, and detection's accuracy.

The ranking was tuned on the first 500 lines, and is measured on the rest. The lines in
odd_lines.tsv are model-written, and their inventions model-labelled.
"""

import csv
import statistics
import tempfile
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accel_pipelines import translate_file, translate_texts
from accel_pipelines.languages.detection import evidence_of, shares_of
from benchmarks.corpus import argument_parser, chrf, read_lines
from benchmarks.parts import run_parts

# Each has a line and, if t5-small invented its translation with 4 beams, that translation.
ODD_LINES = Path(__file__).with_name("odd_lines.tsv")
LANGUAGES = "en", "de", "fr", "ro"
TUNED_ON = 500  # the first lines


def _gap(order: Sequence[int], outputs: Sequence[str], references: Sequence[str]) -> float:
    """How far the first tenth's chrF is below the rest's."""
    worst, rest = order[: len(order) // 10], order[len(order) // 10 :]
    low, high = (
        chrf([outputs[i] for i in own], [references[i] for i in own]) for own in (worst, rest)
    )
    return high - low


def ranking(pipe: Any, arguments: Namespace, beams: int) -> None:
    lines = read_lines(arguments.data / "en.txt")[TUNED_ON:]
    for language in arguments.targets:
        references = read_lines(arguments.data / f"{language}.txt")[TUNED_ON:]
        options: dict[str, Any] = {"tgt_lang": language, "num_beams": beams}
        with tempfile.TemporaryDirectory() as folder:
            source, target, sheet = (Path(folder, name) for name in ("a.txt", "b.txt", "c.csv"))
            source.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
            plain, ranked = (
                translate_file(
                    pipe, source, target, progress=False, overwrite=True, review=own, **options
                )
                for own in (None, sheet)
            )
            outputs = read_lines(target)
            with sheet.open(encoding="utf-8-sig", newline="") as stream:
                ours = [int(row["row"]) - 1 for row in csv.DictReader(stream)]
        scores = [each["score"] for each in pipe(lines, return_scores=True, **options)]
        theirs = sorted(ours, key=scores.__getitem__)
        print(
            f"To {language}, the worst tenth of {len(ours)} lines is below the rest by "
            f"{_gap(ours, outputs, references):.1f} chrF, and by mean log-probability "
            f"{_gap(theirs, outputs, references):.1f}. The job takes "
            f"{ranked.seconds / plain.seconds:.2f} times as long."
        )


def _flagged(pipe: Any, texts: Sequence[str], beams: int) -> tuple[list[str], dict[int, list[str]]]:
    flags: list[dict[str, Any]] = []
    outputs = list(translate_texts(pipe, texts, on_flag=flags.append, num_beams=beams))
    reasons: dict[int, list[str]] = {}
    for flag in flags:
        reasons.setdefault(flag["index"], []).append(flag["reason"])
    return outputs, reasons


def inventions(pipe: Any, arguments: Namespace, beams: int) -> None:
    """A label holds only for the very translation that it was given to."""
    rows = [line.partition("\t")[::2] for line in read_lines(ODD_LINES)]
    outputs, reasons = _flagged(pipe, [line for line, _ in rows], beams)
    invented = [at for at, (_, own) in enumerate(rows) if own == outputs[at]]
    print(f"Inventions flagged: {sum(at in reasons for at in invented)} of {len(invented)}")
    for at in set(invented) - reasons.keys():
        print(f"  missed: {rows[at]}")
    lines = read_lines(arguments.data / "en.txt")
    reasons = _flagged(pipe, lines, beams)[1]
    counts = Counter(reason for own in reasons.values() for reason in set(own))
    print(f"News lines flagged: {len(reasons)} of {len(lines)}: {dict(counts)}")


def detection(pipe: Any, arguments: Namespace, beams: int) -> None:
    evidence_of("The model loads.")
    start = time.perf_counter()
    found = {
        language: list(map(evidence_of, read_lines(arguments.data / f"{language}.txt")))
        for language in LANGUAGES
    }
    seconds = time.perf_counter() - start
    mixed = shares_of([each for own in found.values() for each in own[::8]])
    print(
        "| Language | In its own file | In a file of all four | With no file | Taken for another |"
    )
    for language, own in found.items():
        shares = [
            statistics.mean(each.language(known) == language for each in own)
            for known in (shares_of(own[::2]), mixed, {})
        ]
        alarms = sum(each.clearly_not(language) is not None for each in own)
        print("|", " | ".join([language, *(f"{each:.1%}" for each in shares), str(alarms)]), "|")
    print(f"{seconds / sum(map(len, found.values())) * 1000:.2f} ms for a line")


def main() -> None:
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--targets", nargs="+", choices=LANGUAGES[1:], default=["de"])
    run_parts(parser, [ranking, inventions, detection], "int8")


if __name__ == "__main__":
    main()
