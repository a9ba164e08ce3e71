"""One timed run of one contender, in a process of its own. It gets samples, and gives text."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

_RATE, _WINDOW = 16_000, 30
_CHUNKED, _TIMED = ("chunked", "timed chunks"), ("timed chunks", "sequential")
Transcribe = Callable[[Sequence[Any]], list[str]]


@dataclass(frozen=True)
class Setup:
    contender: str
    model: str
    precision: str
    cores: int
    mode: str  # "clips", "alone", "chunked", "timed chunks" or "sequential"
    beams: int
    stride: float | None = None  # of our chunks, in seconds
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
        return partial(_in_windows, pipe, setup.beams)
    options: dict[str, Any] = {"generate_kwargs": {"num_beams": setup.beams, "language": "en"}}
    if setup.mode in _CHUNKED:
        options |= {"chunk_length_s": _WINDOW, "stride_length_s": setup.stride}
    if setup.mode in _TIMED:
        options["return_timestamps"] = True
    return lambda audio: [each["text"] for each in pipe(list(audio), **options)]


def _in_windows(pipe: Any, beams: int, audio: Sequence[Any]) -> list[str]:
    """What the command does between reading and writing, with its fallback."""
    from accel_pipelines.jobs.speech.listener import WINDOWS_PER_CORE
    from accel_pipelines.jobs.speech.recognizer import Recognizer
    from accel_pipelines.jobs.speech.verdicts import NO_SPEECH
    from accel_pipelines.jobs.speech.windows import windows

    recognizer = Recognizer(pipe, beams, False)
    every = [(each.samples, "en") for each in windows(audio[:1], recognizer.longest_window)]
    size = WINDOWS_PER_CORE * recognizer.threads
    batches = (recognizer.recognize(every[at : at + size]) for at in range(0, len(every), size))
    segments = (each for batch in batches for window in batch for each in window)
    return [" ".join(each.text for each in segments if each.verdict != NO_SPEECH)]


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
        "without_timestamps": setup.mode not in _TIMED,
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

    def transcribe(audio: Sequence[Any]) -> list[str]:
        if setup.mode in _CHUNKED:
            audio = np.split(audio[0], range(_WINDOW * _RATE, len(audio[0]), _WINDOW * _RATE))
        with ThreadPoolExecutor(setup.workers) as pool:
            if not setup.batch_size:
                texts = list(pool.map(plain, audio))
            else:
                size = -(-len(audio) // setup.workers)
                shares = [audio[first : first + size] for first in range(0, len(audio), size)]
                texts = [text for share in pool.map(batched, shares) for text in share]
        return ["".join(texts)] if setup.mode in _CHUNKED else texts

    return transcribe


def _one_at_a_time(transcribe: Transcribe, audio: Sequence[Any]) -> list[str]:
    return [transcribe([each])[0] for each in audio]


def main() -> None:
    audio, setup = list(np.load(sys.argv[1]).values()), Setup(**json.loads(sys.argv[2]))
    transcribe = (faster_whisper if setup.contender == "faster-whisper" else pipeline)(setup)
    if setup.mode == "alone":
        transcribe = partial(_one_at_a_time, transcribe)
    transcribe([each[: 5 * _RATE] for each in audio[:2]])
    start = time.perf_counter()
    outputs = transcribe(audio)
    print(json.dumps(asdict(Run(time.perf_counter() - start, outputs))))


if __name__ == "__main__":
    main()
