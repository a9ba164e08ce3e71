"""Finds the stretches of speech in a stream of sound."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from accel_pipelines.common.arrays import Array
from accel_pipelines.jobs.speech.silero import FRAME, speech_probabilities
from accel_pipelines.jobs.speech.windows import SILENT, Stretch, levels_of

BLOCK = 320 * FRAME
# In frames of 32 ms:
_RUN_UP = 32  # Each block starts afresh, since the detector's state can stick after long music.
_PADDING, _SHORTEST_PAUSE, _SHORTEST_SPEECH, _LEVELLED_OVER = 6, 12, 3, 31
_STARTS, _GOES_ON, _SURE, _CERTAIN = 0.4, 0.2, 0.7, 0.99  # probabilities
_LONGEST_BLIP = 20  # frames. Music makes such ones, in which the detector is never sure.
_USUAL_LEVEL = 0.1
_ABOVE_CROSSTALK, ECHO = 2.5, 14  # a factor; the frames that an echo may come late


def speech_in(blocks: Iterable[Array], longest: int, crosstalk: float = 0) -> Iterator[Stretch]:
    """Each block is [channels, samples], and all but the last have `BLOCK` samples. The first
    channel is heard, and has that share of any other's sound."""
    held, first = np.empty(0, np.float32), 0
    start: int | None = None  # of the open stretch's speech
    end, place, peak = 0, 0, 0.0
    padding = _PADDING * FRAME

    def stretch(start: int, end: int, stop: int) -> Stretch:
        begin = max(start - padding, first)
        return Stretch(
            begin, held[begin - first : stop - first], start - begin, stop - end, peak >= _CERTAIN
        )

    def is_speech(start: int) -> bool:
        return end - start >= (_SHORTEST_SPEECH if peak >= _SURE else _LONGEST_BLIP) * FRAME

    for samples, probabilities in _judged(blocks, crosstalk):
        held = np.concatenate([held, samples])
        for probability in probabilities.tolist():
            if start is None and probability >= _STARTS:
                start, peak = place, probability
            place = min(place + FRAME, first + len(held))
            if start is not None and probability >= _GOES_ON:
                end, peak = place, max(peak, probability)
            if start is not None and len((own := stretch(start, end, place)).samples) > longest:
                done, rest = own.cut_to_fit(longest)
                yield done
                held, start = held[rest.first - first :], rest.first
                first, end = start, max(end, start)
            elif start is not None and place - end >= _SHORTEST_PAUSE * FRAME:
                if is_speech(start):
                    yield stretch(start, end, end + padding)
                start = None
        kept = max((place if start is None else start) - padding, first)
        held, first = held[kept - first :], kept
    if start is not None and is_speech(start):
        yield stretch(start, end, min(end + padding, place))


def _judged(blocks: Iterable[Array], crosstalk: float) -> Iterator[tuple[Array, Array]]:
    before = np.empty(0, np.float32)
    for block in blocks:
        whole = np.pad(block, ((0, 0), (0, -block.shape[1] % FRAME)))
        sound = np.concatenate([before, whole[0]])
        probabilities = speech_probabilities(_levelled(sound))[len(before) // FRAME :]
        for other in whole[1:]:
            leak = _ABOVE_CROSSTALK * crosstalk * with_echo(levels_of(other, FRAME))
            probabilities[levels_of(whole[0], FRAME) < leak] = 0
        yield block[0], probabilities
        before = sound[-_RUN_UP * FRAME :]


def with_echo(levels: Array) -> Array:
    """For each frame, the highest level that it may echo."""
    return sliding_window_view(np.pad(levels, (ECHO, 0), "edge"), ECHO + 1).max(1)


def _levelled(sound: Array) -> Array:
    """The detector misses faint speech, so each second is raised to a usual level."""
    levels = np.pad(levels_of(sound, FRAME), _LEVELLED_OVER - 1, "edge")
    peaks = sliding_window_view(levels, _LEVELLED_OVER).max(1)
    smooth = sliding_window_view(peaks, _LEVELLED_OVER).mean(1)
    gains = np.maximum(_USUAL_LEVEL / np.maximum(smooth, SILENT), 1)
    return (sound.reshape(-1, FRAME) * gains[:, None]).astype(np.float32).ravel()
