"""The CPU back end: makes the fused modules from their descriptions."""

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.cpu.attention.kv_layout import padded_width, write_layers
from accel_pipelines.kernels.cpu.fused_stack import FusedAttention, FusedStack
from accel_pipelines.kernels.cpu.gemm.formats import (
    BFLOAT16,
    BFLOAT16_WEIGHTS,
    COARSE_INT8,
    FLOAT32,
    FORMATS,
    INT8,
    WeightFormat,
)
from accel_pipelines.kernels.cpu.gemm.packing import pack, packed_shape
from accel_pipelines.kernels.cpu.layers import (
    FusedEmbedding,
    FusedLinear,
    FusedPrologue,
)
from accel_pipelines.kernels.cpu.on_arrays import ArrayDecoder, ArrayLogits
from accel_pipelines.kernels.cpu.output_layer import CpuOutputLayer, pruned_argmax_of, rescoring
from accel_pipelines.kernels.cpu.store import WeightStore
from accel_pipelines.kernels.cpu.workspace import lease
from accel_pipelines.kernels.descriptions import (
    Activation,
    Block,
    Heads,
    Linear,
    Norm,
    Positions,
    Stack,
    Weight,
)
from accel_pipelines.kernels.interface import HostDecoder
from accel_pipelines.kernels.output import OutputLayer


class CpuKernels:
    """Implements `Kernels`."""

    def __init__(
        self, precision: str, store: WeightStore | None = None, bfloat16_weights: bool = False
    ) -> None:
        """`bfloat16_weights` promises that every matrix is one, so float32 need not widen them."""
        self.device = torch.device("cpu")
        self._format, self._store = FORMATS[precision], store or WeightStore()
        # Embeddings, keys and values are bfloat16 in both of the lower precisions.
        self._float_format = FLOAT32 if self._format is FLOAT32 else BFLOAT16
        self._table_format = self._float_format
        if bfloat16_weights and self._format is FLOAT32:
            self._format = self._table_format = BFLOAT16_WEIGHTS

    @property
    def emulated(self) -> bool:
        return self._format.tile.emulated

    def norm(self, norm: Norm) -> nn.Module:
        return FusedPrologue(norm)

    def activation(self, activation: Activation) -> nn.Module:
        return FusedPrologue(activation)

    def linear(self, linear: Linear) -> nn.Module:
        return FusedLinear(linear, self._format_for([linear]), self._store)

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
            table = self.table(linear.weight)
            return CpuOutputLayer(rescoring(layer, table), table)
        return CpuOutputLayer(ArrayLogits(layer), layer.weights, pruned_argmax_of(layer))

    def stack(self, stack: Stack) -> nn.Module:
        linears = [each for block in stack.blocks for each in (block.inputs, block.output)]
        return FusedStack(stack, self._format_for(linears), self._store, self._no_cache(stack))

    def host_decoder(
        self, embedding: nn.Module, first: nn.Module, stack: nn.Module, last: nn.Module
    ) -> HostDecoder | None:
        if isinstance(embedding, FusedEmbedding) and isinstance(stack, FusedStack):
            return ArrayDecoder(embedding, first, stack, last)
        return None

    def attention(self, block: Block, stack: Stack) -> nn.Module:
        return FusedAttention(block, stack, self._format, self._store, self._no_cache(stack))

    def slot_bytes(self, layers: int, heads: Heads) -> int:
        return layers * 2 * padded_width(heads) * self._float_format.storage.itemsize

    def empty_cache(self, layers: int, heads: Heads, slots: int) -> Tensor:
        planes = lease(self._float_format.storage, layers * 2, slots, padded_width(heads))
        return planes.unflatten(0, [layers, 2])

    def write_cache(self, cache: Tensor, heads: Heads, slots: Tensor, source: Tensor) -> None:
        write_layers(source.numpy(), heads, cache.numpy(), slots.numpy())

    def _format_for(self, linears: list[Linear]) -> WeightFormat:
        suit = all(each.may_be_coarse and each.weight.shape[1] % 8 == 0 for each in linears)
        return COARSE_INT8 if suit and self._format is INT8 else self._format

    def _no_cache(self, stack: Stack) -> Tensor:
        layers = stack.blocks[-1].layer + 1
        return torch.empty(layers, 2, 0, 0, dtype=self._float_format.storage, device="cpu")
