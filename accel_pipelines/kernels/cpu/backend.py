"""The CPU back end: layers on the fused kernels. `kernels.reference` has each in plain torch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

import accel_pipelines.kernels.cpu.ops  # noqa: F401 - registers the operators
from accel_pipelines.kernels.cpu.attention.kv_layout import write_cache
from accel_pipelines.kernels.cpu.fused_stack import FusedStack
from accel_pipelines.kernels.cpu.gemm.microkernel import TILES
from accel_pipelines.kernels.cpu.gemm.packing import STORAGE, pack
from accel_pipelines.kernels.cpu.logits.pruned_argmax import Int8PrunedArgmax
from accel_pipelines.kernels.cpu.simd.vec import LANES
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4
from accel_pipelines.kernels.cpu.workspace import reuse
from accel_pipelines.kernels.interface import (
    Activation,
    CacheShape,
    Layer,
    Norm,
    Prologue,
    PrunedArgmax,
)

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
        return int(before.function if before else Prologue.NONE), _own_copy(None), 0.0
    transform = Prologue.RMS_NORM if before.bias is None else Prologue.LAYER_NORM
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
        self.weights, self.epilogue = pack(weight, bias, dtype, panel_width, self.transform)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return torch.ops.accel_pipelines.linear(
            x, residual, self.weights, self.epilogue, self.affine,
            self.transform, self.epsilon, self.inputs, self.outputs, self.logits,
        )  # fmt: skip


class RescoredOutput(nn.Module):
    def __init__(self, approximate: FusedLinear, table: Tensor) -> None:
        super().__init__()
        self.approximate = approximate
        self.table = table.flatten(1)
        self.bias = approximate.epilogue[0]
        self.count = RESCORED_CANDIDATES

    def forward(self, x: Tensor) -> Tensor:
        logits = self.approximate(x)
        torch.ops.accel_pipelines.rescore(logits, x, self.table, self.bias, self.count)
        return logits


class FusedEmbedding(nn.Module):
    def __init__(self, table: Tensor, scale: float, positions: Tensor) -> None:
        super().__init__()
        self.table = table
        self.scale = scale
        self.positions = positions

    def forward(self, tokens: Tensor, position_ids: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.embed(
            tokens, position_ids, self.table, self.scale, self.positions
        )


class FusedAttention(nn.Module):
    def __init__(self, heads: int, relative_position_bias: Tensor | None) -> None:
        super().__init__()
        self.heads = heads
        if relative_position_bias is not None:
            relative_position_bias = nn.functional.pad(
                relative_position_bias.float(), (LANES, LANES), "replicate"
            )
        self.bias = _own_copy(relative_position_bias)

    def varlen(self, qkv: Tensor, lengths: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.varlen_attention(qkv, lengths, self.heads, self.bias)

    def decode_self(self, qkv: Tensor, cache: Tensor, slots: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.decode_self_attention(
            qkv, cache, slots, self.heads, self.bias
        )

    def decode_cross(self, queries: Tensor, memory: Tensor, spans: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.decode_cross_attention(queries, memory, spans, self.heads)


class CpuKernels:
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

    def screen(self, weight: Tensor, bias: Tensor | None) -> PrunedArgmax | None:
        if self._dtype != torch.float32 or TILES[1].emulated:
            return None
        bias = weight.new_zeros(len(weight)) if bias is None else bias
        return Int8PrunedArgmax(self._table(weight, TILES[4].width), _own_copy(bias))

    def attention(self, heads: int, relative_position_bias: Tensor | None) -> nn.Module:
        return FusedAttention(heads, relative_position_bias)

    def join(
        self, count: int, make_layer: Callable[[int], Layer], attention: nn.Module
    ) -> nn.Module | None:
        return FusedStack(count, make_layer, attention)

    def empty_cache(self, purpose: str, shape: CacheShape, slots: int) -> Tensor:
        width = shape.heads * -(-shape.head_dim // VEC4) * VEC4
        return reuse(purpose, self.cache_dtype, shape.layers, 2, slots, width)

    def write_cache(self, target: Tensor, shape: CacheShape, start: int, source: Tensor) -> None:
        write_cache(source.numpy(), shape.heads, target.numpy(), start)

    def _table(self, weight: Tensor, panel_width: int = 1) -> Tensor:
        if weight.data_ptr() not in self._tables:
            self._tables[weight.data_ptr()], _ = pack(weight, None, self.cache_dtype, panel_width)
        return self._tables[weight.data_ptr()]
