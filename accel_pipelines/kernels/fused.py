"""Layers on the fused CPU kernels. `plain` has a twin of each."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

import accel_pipelines.kernels.ops  # noqa: F401 - registers the operators
from accel_pipelines.kernels.chunks import CHUNK
from accel_pipelines.kernels.heads import write_cache
from accel_pipelines.kernels.joined import JoinedLayers
from accel_pipelines.kernels.lanes import LANES
from accel_pipelines.kernels.memory import reuse
from accel_pipelines.kernels.packing import STORAGE, pack
from accel_pipelines.kernels.screen import Int8Screen
from accel_pipelines.kernels.spec import Activation, CacheShape, Layer, Norm, Screen, Transform
from accel_pipelines.kernels.tile import TILES

# Most of int8's error is in the output layer, so its best candidates are computed again.
RESCORED_CANDIDATES = 16


def _own_copy(tensor: Tensor | None, width: int = 0) -> Tensor:
    """A view would keep the whole checkpoint in memory."""
    if tensor is None:
        return torch.empty(0, width, dtype=torch.float32)
    return tensor.to("cpu", torch.float32, copy=True).contiguous()


def describe(before: Norm | Activation | None) -> tuple[int, Tensor, float]:
    """As the kernels take it: (transform, affine, epsilon)."""
    if not isinstance(before, Norm):
        return int(before.function if before else Transform.NONE), _own_copy(None), 0.0
    transform = Transform.RMS_NORM if before.bias is None else Transform.LAYER_NORM
    shift = torch.zeros_like(before.weight) if before.bias is None else before.bias
    return int(transform), _own_copy(torch.stack([before.weight, shift])), before.epsilon


class FusedNorm(nn.Module):
    def __init__(self, norm: Norm) -> None:
        super().__init__()
        self.transform, self.affine, self.epsilon = describe(norm)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.transform(
            x, self.affine, self.transform, self.epsilon, x.shape[1]
        )


class FusedLinear(nn.Module):
    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        before: Norm | Activation | None,
        dtype: torch.dtype,
        logits: bool = False,
    ) -> None:
        super().__init__()
        self.logits = logits
        self.outputs, self.inputs = weight.shape
        self.transform, self.affine, self.epsilon = describe(before)
        panel_width = TILES[dtype.itemsize].width
        self.weights, self.columns = pack(weight, bias, dtype, panel_width, self.transform)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return torch.ops.accel_pipelines.linear(
            x, residual, self.weights, self.columns, self.affine,
            self.transform, self.epsilon, self.inputs, self.outputs, self.logits,
        )  # fmt: skip


class RescoredOutput(nn.Module):
    def __init__(self, rough: FusedLinear, table: Tensor) -> None:
        super().__init__()
        self.rough = rough
        self.table = table.flatten(1)
        self.bias = rough.columns[0]
        self.count = RESCORED_CANDIDATES

    def forward(self, x: Tensor) -> Tensor:
        logits = self.rough(x)
        torch.ops.accel_pipelines.rescore(logits, x, self.table, self.bias, self.count)
        return logits


class FusedEmbedding(nn.Module):
    def __init__(self, table: Tensor, scale: float, positions: Tensor) -> None:
        super().__init__()
        self.table = table
        self.scale = scale
        self.positions = positions

    def forward(self, tokens: Tensor, places: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.embed(
            tokens, places, self.table, self.scale, self.positions
        )


class FusedAttention(nn.Module):
    def __init__(self, heads: int, distance_bias: Tensor | None) -> None:
        super().__init__()
        self.heads = heads
        if distance_bias is not None:
            distance_bias = nn.functional.pad(distance_bias.float(), (LANES, LANES), "replicate")
        self.bias = _own_copy(distance_bias)

    def within(self, qkv: Tensor, lengths: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.attend_within(qkv, lengths, self.heads, self.bias)

    def to_past(self, qkv: Tensor, cache: Tensor, slots: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.attend_to_past(qkv, cache, slots, self.heads, self.bias)

    def to_source(self, queries: Tensor, memory: Tensor, spans: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.attend_to_source(queries, memory, spans, self.heads)


class FusedKernels:
    """Implements `Kernels` for one model."""

    def __init__(self, precision: str) -> None:
        self.device = torch.device("cpu")
        self._dtype = STORAGE[precision]
        # Embeddings, keys and values are bfloat16 in both of the lower precisions.
        self.cache_dtype = STORAGE["float32" if precision == "float32" else "bfloat16"]
        self._tables: dict[int, Tensor] = {}  # by the address of the weight they came from

    @property
    def emulated(self) -> bool:
        return TILES[self._dtype.itemsize].emulated

    def norm(self, norm: Norm) -> nn.Module:
        return FusedNorm(norm)

    def linear(
        self, weight: Tensor, bias: Tensor | None, before: Norm | Activation | None = None
    ) -> nn.Module:
        return FusedLinear(weight, bias, before, self._dtype)

    def embedding(self, table: Tensor, scale: float, positions: Tensor | None) -> nn.Module:
        return FusedEmbedding(self._table(table), scale, _own_copy(positions, table.shape[1]))

    def output(self, weight: Tensor, bias: Tensor | None) -> nn.Module:
        layer = FusedLinear(weight, bias, None, self._dtype, logits=True)
        if self._dtype == torch.int8:
            return RescoredOutput(layer, self._table(weight))
        self._tables[weight.data_ptr()] = layer.weights
        return layer

    def screen(self, weight: Tensor, bias: Tensor | None) -> Screen | None:
        if self._dtype != torch.float32 or TILES[1].emulated:
            return None
        bias = weight.new_zeros(len(weight)) if bias is None else bias
        return Int8Screen(self._table(weight, TILES[4].width), _own_copy(bias))

    def attention(self, heads: int, distance_bias: Tensor | None) -> nn.Module:
        return FusedAttention(heads, distance_bias)

    def join(
        self, count: int, make_layer: Callable[[int], Layer], attention: nn.Module
    ) -> nn.Module | None:
        return JoinedLayers(count, make_layer, attention)

    def empty_cache(self, purpose: str, shape: CacheShape, slots: int) -> Tensor:
        width = shape.heads * -(-shape.head_width // CHUNK) * CHUNK
        return reuse(purpose, self.cache_dtype, shape.layers, 2, slots, width)

    def write_cache(self, target: Tensor, shape: CacheShape, start: int, source: Tensor) -> None:
        write_cache(source.numpy(), shape.heads, target.numpy(), start)

    def _table(self, weight: Tensor, panel_width: int = 1) -> Tensor:
        if weight.data_ptr() not in self._tables:
            self._tables[weight.data_ptr()], _ = pack(weight, None, self.cache_dtype, panel_width)
        return self._tables[weight.data_ptr()]
