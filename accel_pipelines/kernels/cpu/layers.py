"""Norms, linear layers, embeddings and attention as scriptable modules over the operators."""

import torch
from torch import Tensor, nn

import accel_pipelines.kernels.cpu.ops  # noqa: F401 - registers the operators
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.gemm.formats import WeightFormat
from accel_pipelines.kernels.cpu.gemm.packing import affine_of, pack, packed_shape, prologue_code
from accel_pipelines.kernels.cpu.simd.vec import LANES
from accel_pipelines.kernels.cpu.store import WeightStore
from accel_pipelines.kernels.descriptions import Activation, Linear, Mixer, Norm, Positions, Stack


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
    def __init__(
        self, linear: Linear, weight_format: WeightFormat, store: WeightStore, logits: bool = False
    ) -> None:
        """With `logits`, the result lies in a buffer that the thread reuses."""
        super().__init__()
        self.logits = logits
        self.outputs, self.inputs = linear.weight.shape
        self.prologue, self.epsilon = prologue_code(linear.prologue)
        self.affine = affine_of(linear.prologue)
        panels, _, panel_width, _ = shape = packed_shape(linear.weight, weight_format)
        self.weights = store.allocate(weight_format.storage, *shape)
        self.epilogue = store.allocate(torch.float32, 3, panels * panel_width)
        if not store.is_filled:
            pack(linear, weight_format, self.weights, self.epilogue)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return torch.ops.accel_pipelines.linear(
            x, residual, self.weights, self.epilogue, self.affine,
            self.prologue, self.epsilon, self.inputs, self.outputs, self.logits,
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


def padded_bias(stack: Stack) -> Tensor:
    """The relative position bias, as `biased_softmax` reads it."""
    if stack.relative_position_bias is None:
        return torch.empty(0, 0, dtype=torch.float32, device="cpu")
    bias = stack.relative_position_bias.to("cpu", torch.float32)
    return nn.functional.pad(bias, (LANES, LANES), "replicate").contiguous()


def batch_arrays(batch: Batch) -> list[Tensor]:
    """In the order of `BatchArrays`."""
    return [
        batch.positions, batch.prompt_starts, batch.write_slots, batch.sequence_ids,
        batch.slot_table, batch.source_slots, batch.source_lengths,
    ]  # fmt: skip


class FusedAttention(nn.Module):
    """For an `UnfusedStack`."""

    def __init__(self, mixer: Mixer, stack: Stack, no_cache: Tensor) -> None:
        super().__init__()
        self.mixer, self.heads, self.bias = int(mixer), list(stack.heads), padded_bias(stack)
        self.no_cache = no_cache[0]

    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        return torch.ops.accel_pipelines.attention(
            self.mixer, projected, batch_arrays(batch), self.no_cache if cache is None else cache,
            self.heads, self.bias,
        )  # fmt: skip
