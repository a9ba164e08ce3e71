"""The gated delta net in plain torch, a token at a time."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import DeltaNet
from accel_pipelines.kernels.reference.layers import ReferenceActivation


def _waves(state_ids: Tensor) -> list[list[int]]:
    """The entries in groups, each of which may read all its states before it writes any."""
    ids: list[list[int]] = state_ids.T.tolist()
    last_read: dict[int, int] = {}
    last_written: dict[int, int] = {}
    waves: list[list[int]] = []
    for entry, pair in enumerate(ids):
        read, written = pair[0], pair[1]
        wave = max(last_written.get(read, -1), last_written.get(written, -1)) + 1
        wave = max(wave, last_read.get(written, 0))
        last_read[read], last_written[written] = max(wave, last_read.get(read, 0)), wave
        if wave == len(waves):
            waves.append([entry])
        else:
            waves[wave].append(entry)
    return waves


class ReferenceDeltaNet(nn.Module):
    def __init__(self, own: DeltaNet, norm: nn.Module, device: torch.device) -> None:
        super().__init__()
        sizes, self.layer, self.norm = own.sizes, own.layer, norm
        self.key_heads, self.key_dim, self.value_heads, self.value_dim, self.taps = sizes
        self.widths = [sizes.channels, sizes.inner, sizes.value_heads, sizes.value_heads]
        self.convolution = nn.Buffer(own.convolution.to(device))
        self.activation = ReferenceActivation(own.activation)
        self.rates = nn.Buffer(own.rates.to(device))
        self.step_biases = nn.Buffer(own.step_biases.to(device))

    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        assert cache is not None
        inputs, gates, strengths, steps = projected.split(self.widths, dim=1)
        decays = (-self.rates * F.softplus(steps + self.step_biases)).exp()
        results = projected.new_empty(len(projected), self.value_heads, self.value_dim)
        for wave in _waves(batch.state_ids):
            rows = torch.tensor(wave, device=projected.device)
            before = cache[batch.state_ids[0][rows], self.layer]
            results[rows], after = self._step(inputs[rows], strengths[rows], decays[rows], before)
            cache[:, self.layer, : after.shape[1]].index_copy_(0, batch.state_ids[1][rows], after)
        return self.norm(results).flatten(1) * F.silu(gates)

    def _step(
        self, inputs: Tensor, strengths: Tensor, decays: Tensor, states: Tensor
    ) -> tuple[Tensor, Tensor]:
        size, (count, channels) = self.value_heads * self.key_dim * self.value_dim, inputs.shape
        history = states[:, size:][:, : (self.taps - 1) * channels]
        latest = torch.cat([history, inputs], dim=1).view(count, self.taps, channels)
        mixed = self.activation((latest * self.convolution).sum(1))
        width = self.key_heads * self.key_dim
        queries, keys = self._unit(mixed[:, :width]), self._unit(mixed[:, width : 2 * width])
        values = mixed[:, 2 * width :].unflatten(1, [self.value_heads, 1, -1])
        matrices = states[:, :size].unflatten(1, [self.value_heads, self.key_dim, -1])
        matrices = matrices * decays[:, :, None, None]
        matrices += keys.mT * (values - keys @ matrices) * strengths[:, :, None, None].sigmoid()
        after = torch.cat([matrices.flatten(1), latest[:, 1:].flatten(1)], dim=1)
        return (queries @ matrices)[:, :, 0] * self.key_dim**-0.5, after

    def _unit(self, x: Tensor) -> Tensor:
        """As [entries, value heads, 1, key_dim]."""
        x = x.unflatten(1, [self.key_heads, 1, -1])
        x = x * torch.rsqrt(x.square().sum(3, keepdim=True) + 1e-6)
        return x.repeat_interleave(self.value_heads // self.key_heads, dim=1)
