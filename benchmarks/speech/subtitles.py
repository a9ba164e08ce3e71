"""`transcribe` and faster-whisper on recordings with known times, in turns. Linux only.

faster-whisper has vad_filter and word_timestamps, and its segments count as cues. Our time includes
reading and writing the files.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from accel_pipelines.parallel.cores import usable_cores
from benchmarks.corpus import spread_of
from benchmarks.speech.contenders import SUBTITLES, Run, Setup, run
from benchmarks.speech.corpus import RATE, word_error_rate
from benchmarks.speech.speed import converted, tuned
from benchmarks.speech.timing_corpus import KINDS, TimedRecording, plain_words, timed_recording

_ON_TIME, _FAR = 0.3, 1.0  # seconds
_Cues = Sequence[tuple[float, float, str]]


def start_errors(cues: _Cues, recording: TimedRecording) -> list[float]:
    """Of the cues whose first word is one of the recording's."""
    words = [(start if not at else None, word) for start, _, text in cues
             for at, word in enumerate(plain_words(text))]  # fmt: skip
    ours, known = ([word for _, word in each] for each in (words, recording.words))
    blocks = SequenceMatcher(None, ours, known, autojunk=False).get_matching_blocks()
    pairs = (
        (words[a + at], recording.words[b + at]) for a, b, size in blocks for at in range(size)
    )
    return [start - true for (start, _), (true, _) in pairs if start is not None]


def seconds_far_from_speech(cues: _Cues, recording: TimedRecording) -> float:
    times = np.concatenate([[], *(np.arange(start, end, 0.01) for start, end, _ in cues)])
    starts, ends = np.array(recording.speech).T
    is_near = (times[:, None] >= starts - _FAR) & (times[:, None] <= ends + _FAR)
    return float((~is_near.any(1)).sum() / 100)


def quality(outputs: Sequence[str], recordings: Sequence[TimedRecording]) -> list[str]:
    pairs = list(zip(map(json.loads, outputs), recordings, strict=True))
    cues = [cue for own, _ in pairs for cue in own]
    errors = np.abs([error for each in pairs for error in start_errors(*each)])
    far = sum(seconds_far_from_speech(*each) for each in pairs)
    texts = [" ".join(text for *_, text in own) for own, _ in pairs]
    return [
        f"{100 * (errors <= _ON_TIME).mean():.1f}% of {len(errors)} ({len(cues)} in all)",
        f"{100 * far / sum(end - start for start, end, _ in cues):.2f}%",
        f"{word_error_rate(texts, [each.text for each in recordings]):.2f}%",
        str(sum(text[-1:].isalnum() for *_, text in cues)),
    ]


def measure(arguments: argparse.Namespace, folder: Path) -> None:
    recordings = [
        timed_recording(kind, arguments.minutes, arguments.seed, folder) for kind in KINDS
    ]
    audio = [each.samples for each in recordings]
    ours = Setup("transcribe", arguments.model, "int8", usable_cores(), SUBTITLES, arguments.beams)
    peer = replace(ours, contender="faster-whisper", model=converted(ours.model, "int8", folder))
    setups = ours, tuned(peer, [each[: 75 * RATE] for each in audio[:2]])
    results: tuple[list[Run], list[Run]] = [], []
    for turn in range(arguments.rounds):
        for setup, runs in list(zip(setups, results, strict=True))[:: -1 if turn % 2 else 1]:
            runs.append(run(setup, audio))
    print("| | Seconds | Start on time | Far from speech | Word errors | End in mid-phrase |")
    print("|---" * 6 + "|")
    for setup, runs in zip(setups, results, strict=True):
        seconds = f"{statistics.median(each.seconds for each in runs):.1f}"
        print(
            "|", " | ".join([setup.contender, seconds, *quality(runs[0].outputs, recordings)]), "|"
        )
    ratios = [theirs.seconds / own.seconds for own, theirs in zip(*results, strict=True)]
    print(f"To faster-whisper: {spread_of(ratios)}, with {setups[1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--beams", type=int, default=5)
    parser.add_argument("--minutes", type=float, default=4, help="of each of the four recordings")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for converted models and tuning")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(arguments, arguments.keep or Path(folder))


if __name__ == "__main__":
    main()
