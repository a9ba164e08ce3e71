"""One timed run of one contender, in a process of its own. It gets samples, and gives text."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

_RATE, _WINDOW = 16_000, 30
CHUNKS, SEQUENTIAL, SUBTITLES = "chunks", "sequential", "subtitles"  # the modes with times
_CUE = re.compile(r"(?s)(\S+) --> (\S+)\n(.*?)\n\n")
Transcribe = Callable[[Sequence[Any]], list[str]]


@dataclass(frozen=True)
class Setup:
    contender: str
    model: str
    precision: str
    cores: int
    mode: str  # "clips", "alone", or one with times
    beams: int
    workers: int = 1  # The rest are faster-whisper's.
    batch_size: int = 0  # of its batched pipeline, or 0 for its plain one
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    seconds: float
    outputs: list[str]


def run(setup: Setup, audio: Sequence[Any]) -> Run:
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *audio)
        done = subprocess.run(
            [sys.executable, "-m", __spec__.name, file.name, json.dumps(asdict(setup))],
            env=os.environ | setup.environment,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{setup} failed:\n{done.stderr}")
    return Run(**json.loads(done.stdout))


def pipeline(setup: Setup) -> Transcribe:
    import accel_pipelines

    own: dict[str, Any] = {"precision": setup.precision, "threads": setup.cores}
    pipe = accel_pipelines.pipeline("automatic-speech-recognition", setup.model, **own)
    if setup.contender == "transcribe":
        return partial(_subtitles, pipe, setup.beams)
    options: dict[str, Any] = {"generate_kwargs": {"num_beams": setup.beams, "language": "en"}}
    if setup.mode == CHUNKS:
        options["chunk_length_s"] = _WINDOW
    if setup.mode in (CHUNKS, SEQUENTIAL):
        options["return_timestamps"] = True
    return lambda audio: [each["text"] for each in pipe(list(audio), **options)]


def _subtitles(pipe: Any, beams: int, audio: Sequence[Any]) -> list[str]:
    """Each recording's cues as JSON. Writing and reading its files counts against us."""
    from accel_pipelines import transcribe_file
    from benchmarks.speech.corpus import write_wav

    def seconds(clock: str) -> float:
        hours, minutes, rest = map(float, clock.replace(",", ".").split(":"))
        return 3600 * hours + 60 * minutes + rest

    with tempfile.TemporaryDirectory() as folder:
        for at, samples in enumerate(audio):
            write_wav(samples, f"{folder}/{at}.wav")
        report = transcribe_file(
            pipe, folder, folder, src_lang="en", num_beams=beams, progress=False
        )
        cues = (_CUE.findall(Path(name).read_text()) for name in report.outputs)
        return [json.dumps([(seconds(a), seconds(b), text) for a, b, text in own]) for own in cues]


def faster_whisper(setup: Setup) -> Transcribe:
    """With the pipeline's defaults: no fallback, no thresholds and no earlier text as a prompt."""
    sys.modules["torch"] = None  # type: ignore[assignment]  # Its threads must not take part.
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(
        setup.model, "cpu", compute_type=setup.precision, num_workers=setup.workers,
        cpu_threads=setup.cores // setup.workers,
    )  # fmt: skip
    options = {
        "language": "en", "beam_size": setup.beams, "temperature": 0.0, "vad_filter": False,
        "condition_on_previous_text": False, "no_speech_threshold": None,
        "log_prob_threshold": None, "compression_ratio_threshold": None, "max_new_tokens": 256,
        "without_timestamps": setup.mode not in (CHUNKS, SEQUENTIAL),
    }  # fmt: skip

    def plain(samples: Any) -> str:
        return "".join(segment.text for segment in model.transcribe(samples, **options)[0])

    def batched(pieces: Sequence[Any]) -> list[str]:
        ends = np.cumsum([0, *map(len, pieces)]) / _RATE
        spans = [{"start": start, "end": end} for start, end in pairwise(ends)]
        segments, _ = BatchedInferencePipeline(model).transcribe(
            np.concatenate(pieces), clip_timestamps=spans, batch_size=setup.batch_size, **options
        )
        texts = [""] * len(pieces)
        for segment in segments:
            texts[np.searchsorted(ends, segment.start + 0.01) - 1] += segment.text
        return texts

    def subtitles(samples: Any) -> str:
        """With its own defaults, which have a fallback as ours do."""
        own = {"language": "en", "beam_size": setup.beams, "without_timestamps": False}
        own |= {"vad_filter": True, "word_timestamps": True}
        way = model.transcribe
        if setup.batch_size:
            way = partial(BatchedInferencePipeline(model).transcribe, batch_size=setup.batch_size)
        return json.dumps([(each.start, each.end, each.text) for each in way(samples, **own)[0]])

    def transcribe(audio: Sequence[Any]) -> list[str]:
        if setup.mode == CHUNKS:
            audio = np.split(audio[0], range(_WINDOW * _RATE, len(audio[0]), _WINDOW * _RATE))
        with ThreadPoolExecutor(setup.workers) as pool:
            if setup.mode == SUBTITLES:
                texts = list(pool.map(subtitles, audio))
            elif not setup.batch_size:
                texts = list(pool.map(plain, audio))
            else:
                size = -(-len(audio) // setup.workers)
                shares = [audio[first : first + size] for first in range(0, len(audio), size)]
                texts = [text for share in pool.map(batched, shares) for text in share]
        return ["".join(texts)] if setup.mode == CHUNKS else texts

    return transcribe


def _one_at_a_time(transcribe: Transcribe, audio: Sequence[Any]) -> list[str]:
    return [transcribe([each])[0] for each in audio]


def main() -> None:
    audio, setup = list(np.load(sys.argv[1]).values()), Setup(**json.loads(sys.argv[2]))
    transcribe = (faster_whisper if setup.contender == "faster-whisper" else pipeline)(setup)
    if setup.mode == "alone":
        transcribe = partial(_one_at_a_time, transcribe)
    transcribe([each[: (20 if setup.mode == SUBTITLES else 5) * _RATE] for each in audio[:2]])
    start = time.perf_counter()
    outputs = transcribe(audio)
    print(json.dumps(asdict(Run(time.perf_counter() - start, outputs))))


if __name__ == "__main__":
    main()
