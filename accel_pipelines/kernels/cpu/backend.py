"""The CPU back end: makes the fused modules from their descriptions."""

from copy import copy

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.cpu.attention.kv_layout import vec4s_in_a_slot, write_layers
from accel_pipelines.kernels.cpu.fused_stack import FusedAttention, FusedStack
from accel_pipelines.kernels.cpu.gemm.formats import (
    BFLOAT16,
    BFLOAT16_WEIGHTS,
    FLOAT32,
    FORMATS,
    INT8,
)
from accel_pipelines.kernels.cpu.gemm.packing import pack, packed_shape
from accel_pipelines.kernels.cpu.layers import FusedEmbedding, FusedLinear, FusedPrologue
from accel_pipelines.kernels.cpu.on_arrays import ArrayLinear, ArrayTransformer
from accel_pipelines.kernels.cpu.output_layer import (
    CpuOutputLayer,
    Int8OutputLayer,
    pruned_argmax_of,
)
from accel_pipelines.kernels.cpu.simd.vec4 import SCALED_VEC4, VEC4
from accel_pipelines.kernels.cpu.store import WeightStore
from accel_pipelines.kernels.cpu.workspace import lease
from accel_pipelines.kernels.descriptions import (
    Activation,
    Block,
    CacheShape,
    Heads,
    Linear,
    Norm,
    Positions,
    Stack,
    Weight,
)
from accel_pipelines.kernels.interface import HostTransformer
from accel_pipelines.kernels.output import OutputLayer


class CpuKernels:
    """Implements `Kernels`."""

    def __init__(
        self, precision: str, store: WeightStore | None = None, bfloat16_weights: bool = False
    ) -> None:
        """`bfloat16_weights` promises that every matrix is one, so float32 need not widen them."""
        self.device = torch.device("cpu")
        self._format, self._store = FORMATS[precision], store or WeightStore()
        # What is not int8 is bfloat16 in both of the lower precisions.
        self._float_format = FLOAT32 if self._format is FLOAT32 else BFLOAT16
        self._table_format = self._float_format
        if bfloat16_weights and self._format is FLOAT32:
            self._format = self._table_format = BFLOAT16_WEIGHTS

    @property
    def emulated(self) -> bool:
        return self._format.tile.emulated

    def with_own_memory(self) -> "CpuKernels":
        """For layers that are no part of what its store holds."""
        twin = copy(self)
        twin._store = WeightStore()
        return twin

    def norm(self, norm: Norm) -> nn.Module:
        return FusedPrologue(norm)

    def activation(self, activation: Activation) -> nn.Module:
        return FusedPrologue(activation)

    def linear(self, linear: Linear) -> nn.Module:
        return FusedLinear(linear, self._format, self._store)

    def table(self, weight: Weight) -> Tensor:
        shape = packed_shape(weight, self._table_format, panel_width=1)
        table = self._store.allocate(self._table_format.storage, *shape)
        if not self._store.is_filled:
            pack(Linear(weight), self._table_format, table)
        return table

    def embedding(
        self, table: Tensor, width: int, scale: float, positions: Positions | None
    ) -> nn.Module:
        return FusedEmbedding(table, width, scale, positions, self._store)

    def output_layer(self, linear: Linear) -> OutputLayer:
        layer = FusedLinear(linear, self._format, self._store)
        if self._format is INT8:
            return Int8OutputLayer(layer, self.table(linear.weight))
        return CpuOutputLayer(ArrayLinear(layer), layer.weights, pruned_argmax_of(layer))

    def stack(self, stack: Stack) -> nn.Module:
        return FusedStack(stack, self._format, self._store, self._no_cache(stack))

    def on_host(
        self, embedding: nn.Module, first: nn.Module, stack: nn.Module, last: nn.Module
    ) -> HostTransformer | None:
        if isinstance(embedding, FusedEmbedding) and isinstance(stack, FusedStack):
            return ArrayTransformer(embedding, first, stack, last)
        return None

    def attention(self, block: Block, stack: Stack) -> nn.Module:
        return FusedAttention(block, stack, self._format, self._store, self._no_cache(stack))

    def slot_bytes(self, shape: CacheShape) -> int:
        dtype, width = self._slot_layout(shape)
        return shape.layers * 2 * width * dtype.itemsize

    def empty_cache(self, shape: CacheShape, slots: int) -> Tensor:
        dtype, width = self._slot_layout(shape)
        return lease(dtype, shape.layers * 2, slots, width).unflatten(0, [shape.layers, 2])

    def write_cache(self, cache: Tensor, heads: Heads, slots: Tensor, source: Tensor) -> None:
        write_layers(source.numpy(), heads, cache.numpy(), slots.numpy())

    def _slot_layout(self, shape: CacheShape) -> tuple[torch.dtype, int]:
        if self._format is INT8 and not shape.has_outliers:
            return torch.int8, vec4s_in_a_slot(shape.heads) * SCALED_VEC4
        return self._float_format.storage, vec4s_in_a_slot(shape.heads) * VEC4

    def _no_cache(self, stack: Stack) -> Tensor:
        shape = CacheShape(stack.blocks[-1].layer + 1, stack.heads)
        return torch.empty(shape.layers, 2, 0, 0, dtype=self._slot_layout(shape)[0], device="cpu")
