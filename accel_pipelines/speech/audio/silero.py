"""Silero's voice detector, from its package's weights, on many frames at once.

The package's own module takes one frame a call, and importing it sets torch's threads to one.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.imports import install_command

FRAME = 512  # samples
_CONTEXT, _HOP, _STRIDES = 64, 128, (1, 2, 2, 1)


@cache
def weights() -> dict[str, Tensor]:
    package = find_spec("silero_vad")
    file = Path(str(package and package.origin)).parent / "data" / "silero_vad_16k.safetensors"
    if not file.is_file():
        raise ValueError(f"transcribe needs silero-vad. Run: {install_command('speech')}")
    return load_file(file)


@torch.no_grad()
def speech_probabilities(samples: Array) -> Array:
    """For each whole frame of float32 at 16 kHz."""
    own = weights()
    sound = functional.pad(torch.from_numpy(samples), (_CONTEXT, 0))
    frames = functional.pad(sound.unfold(0, _CONTEXT + FRAME, FRAME), (0, _CONTEXT), "reflect")
    window = own["stft_conv.weight"][0, 0]  # The other filters are its Fourier basis.
    spectrum = torch.fft.rfft(frames.unfold(1, len(window), _HOP) * window)
    hidden = torch.hypot(spectrum.real, spectrum.imag)
    for layer, stride in enumerate(_STRIDES, 1):  # on [frames, steps, channels]
        patches = functional.pad(hidden, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
        weight, bias = own[f"conv{layer}.weight"], own[f"conv{layer}.bias"]
        hidden = functional.linear(patches, weight.flatten(1), bias).relu_()
    names = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
    start = [hidden.new_zeros(1, 1, hidden.shape[2])] * 2
    cell = [own[f"lstm_cell.{name}"] for name in names]
    hidden = torch.lstm(hidden, start, cell, True, 1, 0.0, False, False, False)[0][:, 0]
    scores = hidden.relu() @ own["final_conv.weight"].flatten() + own["final_conv.bias"]
    return scores.sigmoid().numpy()
