"""Speech with transcripts: the prompts in Debian's asterisk-core-sounds-en and -en-g722.

They are Asterisk's, under CC BY-SA 3.0.
"""

import gzip
import random
import re
import wave
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jiwer
import numpy as np
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.recordings import samples_of

RATE = 16_000
_SOUNDS = Path("/usr/share/asterisk/sounds/en")
_TRANSCRIPTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")
_FEWEST_WORDS, _PAUSE_SECONDS = 5, 0.4


@dataclass(frozen=True)
class Clip:
    samples: Array
    text: str


@cache
def clips(count: int | None = None) -> list[Clip]:
    """Those that are sentences, and fit one window, in a fixed random order."""
    content = gzip.decompress(_TRANSCRIPTS.read_bytes()).decode(errors="replace")
    found = []
    for name, text in re.findall(r"^([\w/-]+): *([^\[\](<\n]+)$", content, re.MULTILINE):
        if len(text.split()) >= _FEWEST_WORDS and (file := _SOUNDS / f"{name}.g722").exists():
            found.append(Clip(samples_of(str(file), RATE), text))
    random.Random(0).shuffle(found)
    return [clip for clip in found if len(clip.samples) <= 30 * RATE][:count]


def recording(minutes: float) -> Clip:
    """Whole clips, with pauses between them. They repeat if there are too few."""
    pause, every = np.zeros(int(_PAUSE_SECONDS * RATE), np.float32), clips()
    parts: list[Array] = []
    texts: list[str] = []
    while sum(map(len, parts)) < minutes * 60 * RATE:
        clip = every[len(texts) % len(every)]
        parts += [clip.samples, pause]
        texts.append(clip.text)
    return Clip(np.concatenate(parts), " ".join(texts))


def write_wav(samples: Array, name: str) -> None:
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())


def word_error_rate(outputs: Sequence[str], references: Sequence[str]) -> float:
    """In percent, after Whisper's own normalisation of English."""
    normalized = EnglishTextNormalizer({})
    return 100 * jiwer.wer(list(map(normalized, references)), list(map(normalized, outputs)))
