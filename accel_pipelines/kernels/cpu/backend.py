"""The CPU back end: makes the fused modules from their descriptions."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.fused_stack import FusedMixer, FusedStack, packed_stack
from accel_pipelines.kernels.cpu.gemm.balancing import balanced
from accel_pipelines.kernels.cpu.gemm.formats import BFLOAT16, INT8
from accel_pipelines.kernels.cpu.gemm.packing import int8_table, pack, packed_shape
from accel_pipelines.kernels.cpu.gemm.sensitivity import in_four_bits, mostly_in_four_bits
from accel_pipelines.kernels.cpu.launch import PackedStack
from accel_pipelines.kernels.cpu.layers import (
    FusedEmbedding,
    FusedLinear,
    FusedModule,
    FusedPrologue,
    packed_embedding,
    packed_linear,
    packed_prologue,
)
from accel_pipelines.kernels.cpu.logits.best_tokens import PackedOutput
from accel_pipelines.kernels.cpu.on_arrays import (
    PackedEmbedding,
    PackedLinear,
    PackedPrologue,
    PackedTransformer,
)
from accel_pipelines.kernels.cpu.output_layer import CpuOutputLayer
from accel_pipelines.kernels.cpu.runtime import CpuRuntime
from accel_pipelines.kernels.cpu.workspace import allocate
from accel_pipelines.kernels.descriptions import (
    Activation,
    Attention,
    DeltaNet,
    Linear,
    Norm,
    Positions,
    Stack,
    Weight,
)
from accel_pipelines.kernels.output import OutputLayer
from accel_pipelines.kernels.runtime import Forward


class CpuKernels:
    """Implements `Kernels`."""

    is_cacheable = True

    def __init__(self, precision: str, bfloat16_weights: bool = False) -> None:
        self.device, self.runtime = torch.device("cpu"), CpuRuntime(precision, bfloat16_weights)
        self._format = self.runtime.format

    def norm(self, norm: Norm) -> nn.Module:
        return FusedPrologue(packed_prologue(norm))

    def activation(self, activation: Activation) -> nn.Module:
        return FusedPrologue(packed_prologue(activation))

    def linear(self, linear: Linear) -> nn.Module:
        linear = in_four_bits(linear) if self.runtime.precision == "int4" else linear
        return FusedLinear(packed_linear(linear, self.runtime.format_for(linear)))

    def table(self, weight: Weight) -> Array:
        if self.runtime.precision == "int4":
            return int8_table(weight)
        own = BFLOAT16 if self._format is INT8 else self._format
        table = allocate(own.storage, *packed_shape(Linear(weight), own, panel_width=1))
        pack(Linear(weight), own, table)
        return table

    def embedding(
        self, table: Array, width: int, scale: float, positions: Positions | None
    ) -> nn.Module:
        return FusedEmbedding(packed_embedding(table, width, scale, positions))

    def output_layer(self, linear: Linear) -> OutputLayer:
        linear = in_four_bits(linear) if self.runtime.precision == "int4" else linear
        layer = packed_linear(linear, self._format)
        if self._format is not INT8:
            return CpuOutputLayer(PackedOutput(layer), layer.weights)
        table = self.table(linear.weight)
        return CpuOutputLayer(PackedOutput(layer, table.reshape(len(table), -1)), table)

    def stack(self, stack: Stack) -> nn.Module:
        if self._format is INT8:
            stack = replace(stack, blocks=list(map(balanced, stack.blocks)))
        if self.runtime.precision == "int4":
            stack = replace(stack, blocks=list(map(mostly_in_four_bits, stack.blocks)))
        return FusedStack(packed_stack(stack, self.runtime))

    def mixer(self, own: Attention | DeltaNet, stack: Stack) -> nn.Module:
        return FusedMixer(packed_stack(stack, self.runtime, own))

    def on_host(
        self, embedding: nn.Module, first: nn.Module, stack: nn.Module, last: nn.Module
    ) -> Forward | None:
        if not isinstance(stack, FusedStack):
            return None
        modules = embedding, first, stack, last  # One that is not ours stands for no norm.
        parts: list[Any] = [m.packed() if isinstance(m, FusedModule) else None for m in modules]
        return PackedTransformer(*parts)


def modules_of(forward: Any) -> list[nn.Module]:
    """The reverse of `on_host`, over the same memory."""
    kinds = {
        PackedEmbedding: FusedEmbedding, PackedPrologue: FusedPrologue, PackedStack: FusedStack,
        PackedLinear: FusedLinear,
    }  # fmt: skip
    parts = forward.embedding, forward.first, forward.stack, forward.last
    return [nn.Identity() if part is None else kinds[type(part)](part) for part in parts]
