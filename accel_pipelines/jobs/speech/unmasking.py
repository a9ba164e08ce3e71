"""Brings a voice out from under music. This is for the voice detector, never for Whisper."""

import torch
from torch import Tensor
from torch.nn import functional

from accel_pipelines.common.arrays import Array
from accel_pipelines.jobs.speech.windows import RATE

_SIZE, _HOP = 1024, 256  # samples
_HELD = 11  # hops. A note keeps its pitch for longer, and a voice does not.
_TAKEN, _LEFT = 1.25, 0.15  # of a held note
_LOWEST, _FALLS_FROM = 150, 600  # hertz, of a voice's usual spectrum
_LEVEL = 0.02


def unmasked(samples: Array) -> Array:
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
