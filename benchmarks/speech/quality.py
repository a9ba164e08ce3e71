"""Agreement with the stock pipeline, int8's word errors, and the command's memory. Linux only."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import transformers

from accel_pipelines import pipeline
from accel_pipelines.common.tasks import SPEECH_RECOGNITION
from benchmarks.corpus import spread_of
from benchmarks.speech.corpus import clips, recording, word_error_rate, write_wav


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"return_timestamps": True, "generate_kwargs": {"num_beams": arguments.beams}}


def agreement(arguments: argparse.Namespace) -> None:
    makers = pipeline, transformers.pipeline
    both = [make(SPEECH_RECOGNITION, arguments.model, **_options(arguments)) for make in makers]
    for name, work in ("clips", clips(100)), ("long recordings", [recording(arguments.minutes)]):
        pairs = list(zip(*(pipe([each.samples for each in work]) for pipe in both), strict=True))
        differing = [(ours, stock) for ours, stock in pairs if ours != stock]
        print(f"{len(pairs) - len(differing)} of {len(pairs)} {name} are as stock's", *differing)


def word_times(arguments: argparse.Namespace) -> None:
    options = _options(arguments) | {"return_timestamps": "word"}
    audio = [each.samples for each in [*clips(arguments.clips or 32), recording(arguments.minutes)]]
    ours, stock = (
        [word for each in make(SPEECH_RECOGNITION, arguments.model)(audio, **options)
         for word in each["chunks"]]
        for make in (pipeline, transformers.pipeline)
    )  # fmt: skip
    close = sum(
        one["text"] == other["text"]
        and all(
            abs(a - b) < 0.021 for a, b in zip(one["timestamp"], other["timestamp"], strict=True)
        )
        for one, other in zip(ours, stock, strict=False)
    )
    print(f"{close} of {len(stock)} words have stock's times, within a frame")


def word_speed(arguments: argparse.Namespace) -> None:
    audio = [each.samples for each in [*clips(arguments.clips or 16), recording(arguments.minutes)]]
    for precision in "float32", "int8":
        pipe, ratios = pipeline(SPEECH_RECOGNITION, arguments.model, precision=precision), []
        pipe(audio[:2], **_options(arguments) | {"return_timestamps": "word"})
        for turn in range(3):
            seconds = {}
            for kind in (True, "word")[:: -1 if turn % 2 else 1]:
                start = time.perf_counter()
                pipe(audio, **_options(arguments) | {"return_timestamps": kind})
                seconds[kind] = time.perf_counter() - start
            ratios.append(seconds[True] / seconds["word"])
        print(
            f"{precision}: with word times, {spread_of(ratios)} of the speed with segments' times"
        )


def errors(arguments: argparse.Namespace) -> None:
    for precision in "float32", "int8":
        pipe = pipeline(SPEECH_RECOGNITION, arguments.model, precision=precision)
        work = clips(arguments.clips)
        found = pipe([each.samples for each in work], num_beams=arguments.beams)
        rate = word_error_rate([each["text"] for each in found], [each.text for each in work])
        print(f"{precision}: {rate:.2f}% of the words are wrong in {len(work)} clips")


def memory(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for minutes in 0.1, 6, 60:  # The first run compiles the kernels and packs the weights.
            write_wav((own := recording(minutes)).samples, source := f"{folder}/{minutes}.wav")
            command = [
                sys.executable, "-m", "accel_pipelines", "transcribe", source,
                "-o", f"{source}.txt", "--quiet",
                "--model", arguments.model, "--precision", "int8", "--beams", str(arguments.beams),
            ]  # fmt: skip
            megabytes = _peak_megabytes(command)
            rate = word_error_rate([Path(f"{source}.txt").read_text()], [own.text])
            print(f"{minutes} minutes: {megabytes:.0f} MB at most, {rate:.1f}% of the words wrong")


def _peak_megabytes(command: list[str]) -> float:
    """From a small go-between, since a child's peak starts at its parent's size."""
    code = (
        "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", code, *command]).split()[-1]) / 1000


def main() -> None:
    parts = {part.__name__: part for part in (agreement, word_times, word_speed, errors, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--beams", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=10, help="of the recording to agree on")
    parser.add_argument("--clips", type=int, help="to count errors in; all of them by default")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
