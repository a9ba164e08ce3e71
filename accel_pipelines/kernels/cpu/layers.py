"""Packs norms, linear layers and embeddings, and makes scriptable modules of what is packed."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

import accel_pipelines.kernels.cpu.ops  # noqa: F401 - registers the operators
from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import WeightFormat
from accel_pipelines.kernels.cpu.gemm.packing import affine_of, pack, packed_shape, prologue_code
from accel_pipelines.kernels.cpu.gemm.quantization import scheme_of
from accel_pipelines.kernels.cpu.on_arrays import PackedEmbedding, PackedLinear, PackedPrologue
from accel_pipelines.kernels.cpu.workspace import allocate
from accel_pipelines.kernels.descriptions import Activation, Linear, Norm, Positions


def packed_prologue(prologue: Norm | Activation) -> PackedPrologue:
    halves = 2 if isinstance(prologue, Activation) and prologue.gated else 1
    return PackedPrologue(*prologue_code(prologue), affine_of(prologue).numpy(), halves)


def packed_linear(linear: Linear, weight_format: WeightFormat) -> PackedLinear:
    panels, _, panel_width, _ = shape = packed_shape(linear, weight_format)
    weights = allocate(weight_format.storage, *shape)
    pack(linear, weight_format, weights, epilogue := allocate(np.float32, 3, panels * panel_width))
    (outputs, inputs), affine = linear.weight.shape, affine_of(linear.prologue).numpy()
    kind, epsilon = prologue_code(linear.prologue)
    return PackedLinear(
        weights, epilogue, affine, kind, epsilon, scheme_of(linear), inputs, outputs
    )


def packed_embedding(
    table: Array, width: int, scale: float, positions: Positions | None
) -> PackedEmbedding:
    if positions is None:
        return PackedEmbedding(table, scale, allocate(np.float32, 0, width), 0, -1)
    by_position = allocate(np.float32, positions.table.shape[0], width)
    torch.from_numpy(by_position).copy_(positions.table[:])
    return PackedEmbedding(table, scale, by_position, positions.first, positions.unpositioned_token)


class FusedModule(nn.Module):
    """A packed layer's fields, with tensors over the memory of its arrays."""

    __jit_ignored_attributes__: ClassVar = ["_record"]

    def __init__(self, packed: Any) -> None:
        super().__init__()
        self._record: Any = type(packed)
        for name, value in packed._asdict().items():
            setattr(self, name, torch.from_numpy(value) if isinstance(value, np.ndarray) else value)

    def packed(self) -> Any:
        values = (getattr(self, name) for name in self._record._fields)
        return self._record._make(v.numpy() if isinstance(v, Tensor) else v for v in values)


class FusedPrologue(FusedModule):
    """A norm or an activation on its own."""

    halves: int

    def forward(self, x: Tensor) -> Tensor:
        width = x.shape[1] // self.halves
        return torch.ops.accel_pipelines.prologue(x, self.affine, self.kind, self.epsilon, width)


class FusedLinear(FusedModule):
    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return torch.ops.accel_pipelines.linear(
            x, residual, self.weights, self.epilogue, self.affine,
            self.prologue, self.epsilon, self.scheme, self.inputs, self.outputs,
        )  # fmt: skip


class FusedEmbedding(FusedModule):
    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.embed(
            tokens, positions, self.table, self.scale, self.by_position,
            self.first, self.unpositioned_token,
        )  # fmt: skip
