"""A stack as one module: its schedule, and all of its weights in two flat arrays."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.gemm.formats import WeightFormat
from accel_pipelines.kernels.cpu.gemm.packing import affine_of, pack, packed_shape, prologue_code
from accel_pipelines.kernels.cpu.layers import batch_arrays, padded_bias
from accel_pipelines.kernels.cpu.schedule import MIXER_OPERATIONS, PHASE, Operation
from accel_pipelines.kernels.cpu.store import WeightStore
from accel_pipelines.kernels.descriptions import Activation, Block, Linear, Mixer, Norm, Stack


def _operations(block: Block) -> Iterator[tuple[Operation, Linear | Norm | None]]:
    yield Operation.PROJECT, block.inputs
    for operation in MIXER_OPERATIONS[block.mixer]:
        yield operation, None
    attends = block.mixer != Mixer.FEED_FORWARD
    yield Operation.ADD_ATTENDED if attends else Operation.ADD_PROJECTED, block.output
    if block.norm_after is not None:
        yield Operation.NORM, block.norm_after


class FusedStack(nn.Module):
    def __init__(
        self, stack: Stack, weight_format: WeightFormat, store: WeightStore, no_cache: Tensor
    ) -> None:
        """`no_cache` stands in for a cache of the same type, so that one kernel serves all."""
        super().__init__()
        self.heads, self.bias, self.no_cache = list(stack.heads), padded_bias(stack), no_cache
        steps = [(block, *step) for block in stack.blocks for step in _operations(block)]
        width = stack.blocks[0].inputs.weight.shape[1]

        phases, weights_at, vectors_at = np.zeros(len(steps), PHASE), 0, 0
        for phase, (block, operation, part) in zip(phases, steps, strict=True):
            phase["operation"], phase["layer"] = operation, block.layer
            phase["projected"] = block.inputs.weight.shape[0]
            phase["weights_at"], phase["vectors_at"] = weights_at, vectors_at
            phase["prologue"], phase["epsilon"] = prologue_code(_prologue_of(part))
            vectors_at += 0 if part is None else 2 * width
            if isinstance(part, Linear):
                panels, _, panel_width, _ = shape = packed_shape(part.weight, weight_format)
                phase["inputs"], phase["panels"] = part.weight.shape[1], panels
                weights_at += math.prod(shape)
                vectors_at += 3 * panels * panel_width

        self.schedule = torch.from_numpy(phases.view(np.uint8))
        self.weights = store.allocate(weight_format.storage, weights_at)
        self.vectors = store.allocate(torch.float32, vectors_at)
        if not store.is_filled:
            self.vectors.zero_()
            for phase, (_, _, part) in zip(phases, steps, strict=True):
                weights = self.weights[int(phase["weights_at"]) :]
                vectors = self.vectors[int(phase["vectors_at"]) :]
                affine = affine_of(_prologue_of(part)).flatten()
                vectors[: len(affine)] = affine
                if isinstance(part, Linear):
                    panels, _, panel_width, _ = shape = packed_shape(part.weight, weight_format)
                    epilogue = _first(vectors[2 * width :], (3, panels * panel_width))
                    pack(part, weight_format, _first(weights, shape), epilogue)

    def forward(
        self, x: Tensor, batch: Batch, self_kv: Tensor | None = None, cross_kv: Tensor | None = None
    ) -> Tensor:
        return torch.ops.accel_pipelines.layers(
            x, batch_arrays(batch), batch.output_rows,
            self.no_cache if self_kv is None else self_kv,
            self.no_cache if cross_kv is None else cross_kv,
            self.schedule, self.weights, self.vectors, self.heads, self.bias,
        )  # fmt: skip


def _prologue_of(part: Linear | Norm | None) -> Norm | Activation | None:
    return part.prologue if isinstance(part, Linear) else part


def _first(flat: Tensor, shape: tuple[int, ...]) -> Tensor:
    return flat[: math.prod(shape)].view(shape)
