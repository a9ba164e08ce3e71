"""The reference back end in plain torch, which is also the GPU path and what exports hold."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accel_pipelines.kernels.interface import (
    Activation,
    CacheShape,
    Layer,
    Norm,
    Prologue,
    PrunedArgmax,
)


class ReferenceNorm(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight)
        self.bias = None if bias is None else nn.Buffer(bias)
        self.epsilon = epsilon

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.epsilon) * self.weight
        return F.layer_norm(x, [x.shape[1]], self.weight, self.bias, self.epsilon)


class ReferenceActivation(nn.Module):
    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.function = {
            Prologue.RELU: nn.ReLU(),
            Prologue.GELU: nn.GELU(),
            Prologue.GELU_TANH: nn.GELU("tanh"),
            Prologue.SILU: nn.SiLU(),
        }[activation.function]
        self.gated = activation.gated

    def forward(self, x: Tensor) -> Tensor:
        if self.gated:
            gate, value = x.chunk(2, dim=1)
            return self.function(gate) * value
        return self.function(x)


class ReferenceLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, before: nn.Module) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight)
        self.bias = None if bias is None else nn.Buffer(bias)
        self.before = before

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = F.linear(self.before(x).to(self.weight.dtype), self.weight, self.bias).float()
        return y if residual is None else residual + y


class ReferenceEmbedding(nn.Module):
    def __init__(self, table: Tensor, scale: float, positions: Tensor | None) -> None:
        super().__init__()
        self.table = nn.Buffer(table)
        self.scale = scale
        self.positions = None if positions is None else nn.Buffer(positions)

    def forward(self, tokens: Tensor, position_ids: Tensor) -> Tensor:
        x = self.table[tokens].float() * self.scale
        if self.positions is not None:
            x = x + self.positions[position_ids]
        return x


def _padded(starts: Tensor, lengths: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    """Each sentence's indices as [sentences, longest], and which of them are real."""
    steps = torch.arange(longest, device=lengths.device)
    real = steps < lengths[:, None]
    return starts[:, None] + steps * real, real


class ReferenceAttention(nn.Module):
    def __init__(self, heads: int, relative_position_bias: Tensor | None) -> None:
        super().__init__()
        self.heads = heads
        self.bias = None if relative_position_bias is None else nn.Buffer(relative_position_bias)

    def varlen(self, qkv: Tensor, lengths: Tensor) -> Tensor:
        indices, real = _padded(lengths.cumsum(0) - lengths, lengths, int(lengths.max()))
        queries, keys, values = qkv[indices].chunk(3, dim=2)
        return self._attend(queries, keys, values, real, True)[real]

    def decode_self(self, qkv: Tensor, cache: Tensor, slots: Tensor) -> Tensor:
        query, key, value = qkv.chunk(3, dim=1)
        cache.index_copy_(1, slots[:, -1], torch.stack([key, value]).to(cache.dtype))
        real = torch.ones_like(slots, dtype=torch.bool)
        return self._attend(query[:, None], cache[0][slots], cache[1][slots], real, True)[:, 0]

    def decode_cross(self, queries: Tensor, memory: Tensor, spans: Tensor) -> Tensor:
        longest = int(spans[:, 1].max())  # Spans on the host spare a wait for the device.
        spans = spans.to(queries.device, non_blocking=True)
        indices, real = _padded(spans[:, 0], spans[:, 1], longest)
        grouped = queries.view(spans.shape[0], -1, queries.shape[1])
        keys, values = memory[0][indices], memory[1][indices]
        return self._attend(grouped, keys, values, real, False).flatten(0, 1)

    def _split(self, x: Tensor) -> Tensor:
        return x.float().unflatten(2, [self.heads, -1]).transpose(1, 2)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, real: Tensor, biased: bool
    ) -> Tensor:
        """All are [sentences, positions, inner]. The queries stand at the last positions."""
        scores = self._split(queries) @ self._split(keys).transpose(2, 3)
        if self.bias is not None:  # noqa: SIM102 - TorchScript must see this test alone
            if biased:
                reach = self.bias.shape[1] // 2
                positions = torch.arange(keys.shape[1], device=keys.device)
                distances = positions - positions[-queries.shape[1] :, None]
                scores = scores + self.bias[:, distances.clamp(-reach, reach) + reach]
        weights = scores.masked_fill(~real[:, None, None], float("-inf")).softmax(dim=-1)
        return (weights @ self._split(values)).transpose(1, 2).flatten(2)


class ReferenceKernels:
    """Implements `Kernels` for one model, on any device, in any floating-point precision."""

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self.device = device
        self.cache_dtype = dtype
        self._tables: dict[int, Tensor] = {}  # by the address of the weight they came from

    def norm(self, norm: Norm) -> nn.Module:
        return ReferenceNorm(self._copy(norm.weight), self._optional(norm.bias), norm.epsilon)

    def linear(
        self, weight: Tensor, bias: Tensor | None, before: Norm | Activation | None = None
    ) -> nn.Module:
        dtype = self.cache_dtype
        first: nn.Module = nn.Identity()
        if isinstance(before, Norm):
            first = self.norm(before)
        elif before is not None:
            first = ReferenceActivation(before)
            if dtype == torch.float16:  # T5's feed-forward outputs overflow it.
                dtype = torch.float32
        return ReferenceLinear(self._copy(weight, dtype), self._optional(bias, dtype), first)

    def embedding(self, table: Tensor, scale: float, positions: Tensor | None) -> nn.Module:
        return ReferenceEmbedding(self._table(table), scale, self._optional(positions))

    def output(self, weight: Tensor, bias: Tensor | None) -> nn.Module:
        bias = self._optional(bias, self.cache_dtype)
        return ReferenceLinear(self._table(weight), bias, nn.Identity())

    def screen(self, weight: Tensor, bias: Tensor | None) -> PrunedArgmax | None:
        return None

    def attention(self, heads: int, relative_position_bias: Tensor | None) -> nn.Module:
        return ReferenceAttention(heads, self._optional(relative_position_bias))

    def join(
        self, count: int, make_layer: Callable[[int], Layer], attention: nn.Module
    ) -> nn.Module | None:
        return None

    def empty_cache(self, purpose: str, shape: CacheShape, slots: int) -> Tensor:
        size = shape.layers, 2, slots, shape.heads * shape.head_dim
        return torch.empty(size, dtype=self.cache_dtype, device=self.device)

    def write_cache(self, target: Tensor, shape: CacheShape, start: int, source: Tensor) -> None:
        target[:, :, start : start + source.shape[2]] = source

    def _copy(self, tensor: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        return tensor.to(self.device, dtype, copy=True)

    def _optional(self, tensor: Tensor | None, dtype: torch.dtype = torch.float32) -> Tensor | None:
        return None if tensor is None else self._copy(tensor, dtype)

    def _table(self, weight: Tensor) -> Tensor:
        if weight.data_ptr() not in self._tables:
            self._tables[weight.data_ptr()] = self._copy(weight, self.cache_dtype)
        return self._tables[weight.data_ptr()]
