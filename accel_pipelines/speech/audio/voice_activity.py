"""Finds the stretches of speech in a stream of sound."""

from collections.abc import Iterable, Iterator

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.speech.audio.silero import FRAME
from accel_pipelines.speech.audio.voicing import GOES_ON, STARTS, SURE, blocks_of, judged
from accel_pipelines.speech.audio.windows import RATE, Stretch

_PADDING, _SHORTEST_PAUSE, _SHORTEST_SPEECH = 6, 12, 3  # frames of 32 ms
_CERTAIN = 0.99  # a probability
_LONGEST_BLIP = 20  # frames. Music makes such ones, in which the detector is never sure.


def speech_in(
    blocks: Iterable[Array], longest: int, crosstalk: float = 0, threads: int = 1
) -> Iterator[Stretch]:
    """All but `longest` are as `judged` takes them."""
    held, first = np.empty(0, np.float32), 0
    start: int | None = None  # of the open stretch's speech
    end, place, peak = 0, 0, 0.0
    voiced: list[float] = []
    padding = _PADDING * FRAME

    def stretch(start: int, end: int, stop: int) -> Stretch:
        begin = max(start - padding, first)
        samples = held[begin - first : stop - first]
        return Stretch(begin, samples, start - begin, stop - end, peak >= _CERTAIN, tuple(voiced))

    def is_speech(start: int) -> bool:
        return end - start >= (_SHORTEST_SPEECH if peak >= SURE else _LONGEST_BLIP) * FRAME

    for samples, probabilities in judged(blocks, crosstalk, threads):
        held = np.concatenate([held, samples])
        for probability in probabilities.tolist():
            if start is None and probability >= STARTS:
                start, peak, voiced = place, probability, []
            if probability >= SURE:
                voiced.append(place / RATE)
            place = min(place + FRAME, first + len(held))
            if start is not None and probability >= GOES_ON:
                end, peak = place, max(peak, probability)
            if start is not None and place - max(start - padding, first) > longest:
                done, rest = stretch(start, end, place).cut_to_fit(longest)
                yield done
                held, start = held[rest.first - first :], rest.first
                first, end, voiced = start, max(end, start), list(rest.voiced)
            elif start is not None and place - end >= _SHORTEST_PAUSE * FRAME:
                if is_speech(start):
                    yield stretch(start, end, end + padding)
                start = None
        kept = max((place if start is None else start) - padding, first)
        held, first = held[kept - first :], kept
    if start is not None and is_speech(start):
        yield stretch(start, end, min(end + padding, place))


def with_voice(stretch: Stretch, threads: int) -> Stretch:
    """For one that `speech_in` did not find."""
    blocks = judged(blocks_of(stretch.samples), threads=threads)
    probabilities = np.concatenate([each for _, each in blocks])
    places = stretch.first + np.flatnonzero(probabilities >= SURE) * FRAME
    return stretch._replace(voiced=(places / RATE).tolist())
