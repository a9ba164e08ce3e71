"""How likely each frame of a stream is to hold a voice, be it faint or under music."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional

from accel_pipelines.common.arrays import Array
from accel_pipelines.parallel.pool import parallel_map
from accel_pipelines.speech.audio.silero import FRAME, speech_probabilities
from accel_pipelines.speech.audio.windows import RATE, SILENT, levels_of, runs_in

_SIZE, _HOP = 1024, 256  # samples
_HELD = 11  # hops. A note keeps its pitch for longer, and a voice does not.
_TAKEN, _LEFT = 1.25, 0.15  # of a held note
_LOWEST, _FALLS_FROM = 150, 600  # hertz, of a voice's usual spectrum
_LEVEL = 0.02


def _unmasked(samples: Array) -> Array:
    """Without held notes, and with a voice's balance of frequencies, so that no band drowns it."""
    window = torch.hann_window(_SIZE, dtype=torch.float32, device="cpu")
    spectrum = torch.stft(
        torch.from_numpy(samples), _SIZE, _HOP, window=window, pad_mode="constant",
        return_complex=True,
    )  # fmt: skip
    levels = torch.hypot(spectrum.real, spectrum.imag) + 1e-7
    held = _highest(-_highest(-levels))
    hertz = torch.linspace(0, RATE / 2, len(levels), dtype=torch.float32, device="cpu")[:, None]
    usual = hertz**2 / ((hertz**4 + _LOWEST**4) * (hertz**2 + _FALLS_FROM**2)).sqrt()
    gains = (1 - _TAKEN * held / levels).clamp(min=_LEFT) * (usual / levels.mean(1, keepdim=True))
    found = torch.istft(spectrum * gains, _SIZE, _HOP, window=window, length=len(samples))
    return (found * (_LEVEL / (found.std() + 1e-20))).numpy()


def _highest(levels: Tensor) -> Tensor:
    """Of the `_HELD` around each, in doubling steps."""
    levels, width = functional.pad(levels, (_HELD // 2,) * 2, "replicate"), 1
    while step := min(width, _HELD - width):
        levels, width = torch.maximum(levels[:, step:], levels[:, :-step]), width + step
    return levels


BLOCK, _BLOCKS_PER_CORE = 320 * FRAME, 4
STARTS, GOES_ON, SURE = 0.4, 0.2, 0.7  # probabilities
# In frames of 32 ms:
_RUN_UP = 32  # Each block starts afresh, since the detector's state can stick after long music.
_LEVELLED_OVER, _BESIDE_A_VOICE, _BETWEEN_NOTES = 31, 6, 4
_A_WORD, _DROWNED = 16, 24  # Under music, a phrase may seem to pause so long.
_BURIED = 0.5  # the mean probability of a word under music
_USUAL_LEVEL = 0.1
_MASKS = 0.3  # of the level of a block's speech. Softer sound would not hide more of it.
_ABOVE_CROSSTALK, ECHO = 2.5, 14  # a factor; the frames that an echo may come late


def judged(
    blocks: Iterable[Array], crosstalk: float = 0, threads: int = 1
) -> Iterator[tuple[Array, Array]]:
    """Samples, and their frames' probabilities. Each block is [channels, samples], and all but the
    last have `BLOCK` samples. The first channel is heard, and has that share of any other's."""
    before = nothing = np.empty((2, 0), np.float32)
    looks = chain(_looks(blocks, crosstalk, threads), [(nothing[0], nothing)])
    for (samples, own), (_, after) in pairwise(looks):
        found = _with_buried_phrases(*np.hstack([before, own, after]))
        yield samples, found[before.shape[1] :][: own.shape[1]]
        before = own


def blocks_of(samples: Array) -> Iterator[Array]:
    return (samples[None, at : at + BLOCK] for at in range(0, len(samples), BLOCK))


def _looks(
    blocks: Iterable[Array], crosstalk: float, threads: int
) -> Iterator[tuple[Array, Array]]:
    pairs = pairwise(chain([np.empty((1, 0), np.float32)], blocks))
    while some := list(islice(pairs, _BLOCKS_PER_CORE * threads)):
        # The detector's steps are too small to share, so each core takes whole blocks.
        yield from parallel_map(lambda pair: _look(*pair, crosstalk), some, threads, 1)


def _look(previous: Array, block: Array, crosstalk: float) -> tuple[Array, Array]:
    """Two rows of probabilities: for the sound as it is, and for what may lie under it."""
    before = previous[0, -_RUN_UP * FRAME :]
    whole = np.pad(block, ((0, 0), (0, -block.shape[1] % FRAME)))
    sound = np.concatenate([before, whole[0]])
    plain = speech_probabilities(_levelled(sound))
    both = np.stack([plain, _second_look(sound, plain)])[:, len(before) // FRAME :]
    for other in whole[1:]:
        leak = _ABOVE_CROSSTALK * crosstalk * with_echo(levels_of(other, FRAME))
        both[:, levels_of(whole[0], FRAME) < leak] = 0
    return block[0], both


def _second_look(sound: Array, plain: Array) -> Array:
    """At loud sound without a clear voice. Each run of it is judged afresh, since after speech the
    detector takes music for more of it."""
    levels, is_voice, found = levels_of(sound, FRAME), plain >= SURE, np.zeros_like(plain)
    softest = _MASKS * levels[is_voice].mean() if is_voice.any() else SILENT
    around = sliding_window_view(np.pad(is_voice, _BESIDE_A_VOICE), 2 * _BESIDE_A_VOICE + 1)
    runs = runs_in((levels > softest) & ~around.any(1), _BETWEEN_NOTES)
    if runs := [(first, last) for first, last in runs if last - first >= _BURIED * _A_WORD]:
        voices = _unmasked(sound)
        for first, last in runs:
            found[first:last] = speech_probabilities(voices[first * FRAME : last * FRAME])
    return found


def _with_buried_phrases(plain: Array, second: Array) -> Array:
    """A word that the second look finds brings in the whole phrase around it."""
    found, word = plain.astype(np.float64), np.ones(_A_WORD)
    for first, last in runs_in((second >= GOES_ON) | (plain >= SURE), _DROWNED):
        ends_a_word = np.convolve(second[first:last], word) >= _BURIED * _A_WORD
        if ends_a_word.any():
            is_in_a_word = np.convolve(ends_a_word, word, "valid") > 0
            found[first:last] = np.maximum(plain[first:last], np.where(is_in_a_word, SURE, STARTS))
    return found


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
