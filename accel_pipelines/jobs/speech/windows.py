"""Cuts a stream of sound at its pauses, into windows that Whisper can read side by side."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array

RATE = 16_000
_FRAME = RATE // 50
_PAUSE_FRAMES = 25  # Half a second of quiet is more often between sentences than within one.
_SILENT = 1e-4  # of full scale, which is three steps of 16-bit audio
_QUIET = 0.03  # of a stretch's loudest frame


class Window(NamedTuple):
    start: float  # in seconds
    samples: Array

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / RATE

    def sounding(self, start: float, end: float) -> tuple[float, float] | None:
        """These times without the quiet at both ends. None if all between them is silent."""
        first, last = (max(round((each - self.start) * RATE), 0) for each in (start, end))
        levels = _levels(self.samples[first:last])
        if levels.max(initial=0) < _SILENT:
            return None
        heard = np.flatnonzero(levels >= _QUIET * levels.max())
        return start + heard[0] * _FRAME / RATE, start + (heard[-1] + 1) * _FRAME / RATE


def windows(pieces: Iterable[Array], longest: int) -> Iterator[Window]:
    """Each has `longest` samples at most, and ends in the quietest place of its last third."""
    held: list[Array] = []
    count = start = 0
    for piece in pieces:
        held.append(np.nan_to_num(piece, posinf=0.0, neginf=0.0))
        count += len(piece)
        while count > longest:
            samples, earliest = np.concatenate(held), longest * 2 // 3
            cut = earliest + _quietest(samples[earliest:longest])
            yield Window(start / RATE, samples[:cut])
            held, count, start = [samples[cut:]], count - cut, start + cut
    if count:
        yield Window(start / RATE, np.concatenate(held))


def _levels(samples: Array) -> Array:
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    return frames.std(axis=1)


def _quietest(samples: Array) -> int:
    """The last of equals, so that windows are long."""
    levels = np.convolve(_levels(samples), np.hanning(_PAUSE_FRAMES), "valid")
    return int(len(levels) - 1 - levels[::-1].argmin() + _PAUSE_FRAMES // 2) * _FRAME
