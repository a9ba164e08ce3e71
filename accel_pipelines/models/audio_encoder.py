"""The encoder that reads audio: two convolutions, each run as a linear layer, and a stack."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import Activation, Linear, Prologue, Stack, Weight
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.models.spec import STRIDE, TAPS

_GELU = Activation(Prologue.GELU)


@dataclass(frozen=True)
class BoundAudioEncoder:
    convolutions: tuple[Linear, Linear]  # each over its taps' frames, end to end
    positions: Weight
    stack: Stack


class AudioEncoder(nn.Module):
    def __init__(self, bound: BoundAudioEncoder, kernels: Kernels) -> None:
        super().__init__()
        self.first, self.second = map(kernels.linear, bound.convolutions)
        self.activation, self.stack = kernels.activation(_GELU), kernels.stack(bound.stack)
        self.positions = nn.Buffer(bound.positions[:].to(kernels.device, torch.float32, copy=True))
        self.taps, self.stride = TAPS, STRIDE

    def forward(self, features: Tensor, batch: Batch) -> Tensor:
        """One window, [mel bins, frames], to the hidden state before the final norm."""
        x = self.activation(self.first(self._with_neighbours(features.T, 1)))
        x = self.activation(self.second(self._with_neighbours(x, self.stride)))
        return self.stack(x.add_(self.positions[: x.shape[0]]), batch, None, None)

    def _with_neighbours(self, frames: Tensor, stride: int) -> Tensor:
        padded, width = nn.functional.pad(frames, [0, 0, 1, 1]).flatten(), frames.shape[1]
        return padded.unfold(0, self.taps * width, stride * width).contiguous()
