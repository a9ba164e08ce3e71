"""Long recordings whose speech has known times, with pauses, noise and music between and under it.

The music is from Debian's asterisk-moh-opsound-g722.

A prompt's first word is timed by its sound, and the others by wav2vec2 on the clean prompt.
"""

import json
import re
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.recordings import samples_of
from benchmarks.speech.corpus import RATE, clips

_MUSIC = Path("/usr/share/asterisk/moh")
_FRAME, _LOUD, _SHORTEST_PAUSE = RATE // 100, 0.05, 0.25  # samples; of the loudest frame; seconds
_PAUSES = 0.3, 0.5, 0.8, 1.5, 3.0, 6.0, 8.0, 12.0
KINDS = "silence", "noise", "music", "faint"


@dataclass(frozen=True)
class TimedRecording:
    samples: Array
    text: str
    words: list[tuple[float, str]]  # each after its start
    speech: list[tuple[float, float]]  # between the pauses


def timed_recording(kind: str, minutes: float, seed: int, folder: Path) -> TimedRecording:
    """Noise is 15 dB under the speech. Music fills the long pauses, and goes on 15 dB lower under
    the speech. In `faint`, every other prompt is 35 dB lower."""
    choose = np.random.default_rng([seed, KINDS.index(kind)])
    every, parts, texts, words, speech, length = clips(), [], [], [], [], 0
    for count, at in enumerate(choose.permutation(len(every))):
        if length > minutes * 60 * RATE:
            break
        pause = np.zeros(int(RATE * (choose.choice(_PAUSES) if count else 12)), np.float32)
        start, clip = (length + len(pause)) / RATE, every[at]
        own = [(start + first, start + last) for first, last in _sounding(clip.samples)]
        speech += own
        heard = _timed_words(clip.samples, folder)
        words += [(start + time if n else own[0][0], word) for n, (time, word) in enumerate(heard)]
        texts.append(clip.text)
        parts += [pause, clip.samples * (0.018 if kind == "faint" and count % 2 else 1)]
        length += len(pause) + len(clip.samples)
    sound = np.concatenate([*parts, np.zeros(12 * RATE, np.float32)])
    level = float(np.concatenate(parts[1::2]).std())
    if kind == "noise":
        sound = sound + choose.normal(0, 0.18 * level, len(sound))
    elif kind == "music":
        sound = sound + level * _music(len(sound), speech)
    return TimedRecording(sound.astype(np.float32), " ".join(texts), words, speech)


def plain_words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def _timed_words(samples: Array, folder: Path) -> list[tuple[float, str]]:
    """By a CTC model, which shares nothing with Whisper, on the clean prompt."""
    if not (file := folder / f"words-{zlib.crc32(samples.tobytes())}.json").exists():
        chunks = _aligner()(samples, return_timestamps="word")["chunks"]
        file.write_text(json.dumps([(float(x["timestamp"][0]), x["text"].lower()) for x in chunks]))
    return json.loads(file.read_text())


@cache
def _aligner() -> Any:
    return transformers.pipeline("automatic-speech-recognition", "facebook/wav2vec2-base-960h")


def _sounding(samples: Array) -> list[tuple[float, float]]:
    levels = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME).std(1)
    times = np.flatnonzero(levels > _LOUD * levels.max()) * _FRAME / RATE
    runs = np.split(times, np.flatnonzero(np.diff(times) > _SHORTEST_PAUSE) + 1)
    return [(float(run[0]), float(run[-1]) + _FRAME / RATE) for run in runs]


def _music(length: int, speech: list[tuple[float, float]]) -> Array:
    tunes = [
        samples_of(str(file), RATE)[10 * RATE :][: 40 * RATE] for file in sorted(_MUSIC.iterdir())
    ]
    gains = np.ones(length // _FRAME + 1)
    for start, end in speech:
        gains[int(max(start - 1, 0) * RATE / _FRAME) : int((end + 1) * RATE / _FRAME)] = 0.18
    smooth = np.convolve(gains, np.ones(50) / 50, "same").repeat(_FRAME)[:length]
    return np.resize(np.concatenate([each / each.std() for each in tunes]), length) * smooth
