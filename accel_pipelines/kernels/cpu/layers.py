"""Norms, linear layers and embeddings as scriptable modules over the operators."""

import torch
from torch import Tensor, nn

import accel_pipelines.kernels.cpu.ops  # noqa: F401 - registers the operators
from accel_pipelines.kernels.cpu.gemm.formats import WeightFormat
from accel_pipelines.kernels.cpu.gemm.packing import affine_of, pack, packed_shape, prologue_code
from accel_pipelines.kernels.cpu.gemm.quantization import rotation_of
from accel_pipelines.kernels.cpu.store import WeightStore
from accel_pipelines.kernels.descriptions import Activation, Linear, Norm, Positions


class FusedPrologue(nn.Module):
    """A norm or an activation on its own."""

    def __init__(self, prologue: Norm | Activation) -> None:
        super().__init__()
        (self.kind, self.epsilon), self.affine = prologue_code(prologue), affine_of(prologue)
        self.halves = 2 if isinstance(prologue, Activation) and prologue.gated else 1

    def forward(self, x: Tensor) -> Tensor:
        width = x.shape[1] // self.halves
        return torch.ops.accel_pipelines.prologue(x, self.affine, self.kind, self.epsilon, width)


class FusedLinear(nn.Module):
    def __init__(self, linear: Linear, weight_format: WeightFormat, store: WeightStore) -> None:
        super().__init__()
        self.outputs, self.inputs = linear.weight.shape
        self.prologue, self.epsilon = prologue_code(linear.prologue)
        self.affine, self.rotation = affine_of(linear.prologue), rotation_of(linear)
        panels, _, panel_width, _ = shape = packed_shape(linear.weight, weight_format)
        self.weights = store.allocate(weight_format.storage, *shape)
        self.epilogue = store.allocate(torch.float32, 3, panels * panel_width)
        if not store.is_filled:
            pack(linear, weight_format, self.weights, self.epilogue)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return torch.ops.accel_pipelines.linear(
            x, residual, self.weights, self.epilogue, self.affine,
            self.prologue, self.epsilon, self.rotation, self.inputs, self.outputs,
        )  # fmt: skip


class FusedEmbedding(nn.Module):
    def __init__(
        self,
        table: Tensor,
        width: int,
        scale: float,
        positions: Positions | None,
        store: WeightStore,
    ) -> None:
        super().__init__()
        self.table, self.scale = table, scale
        self.first, self.unpositioned_token, rows = 0, -1, 0
        if positions is not None:
            self.first, self.unpositioned_token = positions.first, positions.unpositioned_token
            rows = positions.table.shape[0]
        self.by_position = store.allocate(torch.float32, rows, width)
        if positions is not None and not store.is_filled:
            self.by_position.copy_(positions.table[:])

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return torch.ops.accel_pipelines.embed(
            tokens, positions, self.table, self.scale, self.by_position,
            self.first, self.unpositioned_token,
        )  # fmt: skip
