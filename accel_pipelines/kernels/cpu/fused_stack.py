"""A stack as one module: its schedule, and all of its weights in two flat arrays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.attention.rotary import NO_NORMS, NORMS_FIRST, NORMS_LAST
from accel_pipelines.kernels.cpu.gemm.formats import WeightFormat
from accel_pipelines.kernels.cpu.gemm.packing import affine_of, pack, packed_shape, prologue_code
from accel_pipelines.kernels.cpu.gemm.quantization import rotation_of
from accel_pipelines.kernels.cpu.layers import FusedModule
from accel_pipelines.kernels.cpu.on_arrays import PackedStack
from accel_pipelines.kernels.cpu.schedule import PHASE, Operation
from accel_pipelines.kernels.cpu.simd.vec import LANES
from accel_pipelines.kernels.cpu.workspace import allocate
from accel_pipelines.kernels.descriptions import (
    Activation,
    Block,
    Linear,
    Mixer,
    Norm,
    Rotary,
    Stack,
)


class _Phase(NamedTuple):
    block: Block
    operation: Operation
    linear: Linear | None = None
    prologues: Sequence[Norm | Activation | None] = ()


def _mixer_steps(block: Block) -> Iterator[_Phase]:
    if block.mixer == Mixer.PAGED_ATTENTION:
        yield _Phase(block, Operation.WRITE_KV, prologues=block.attention.head_norms or ())
    if block.mixer != Mixer.FEED_FORWARD:
        yield _Phase(block, Operation[block.mixer.name])


def _steps(block: Block) -> Iterator[_Phase]:
    inputs, output, attends = block.inputs, block.output, block.mixer != Mixer.FEED_FORWARD
    yield _Phase(block, Operation.PREPARE_X, inputs, [inputs.prologue])
    yield _Phase(block, Operation.PROJECT, inputs)
    yield from _mixer_steps(block)
    preparing = Operation.PREPARE_ATTENDED if attends else Operation.PREPARE_PROJECTED
    yield _Phase(block, preparing, output, [output.prologue])
    if block.output_norm is None:
        yield _Phase(block, Operation.ADD, output)
    else:
        yield _Phase(block, Operation.PROJECT, output)
        yield _Phase(block, Operation.ADD_NORMED, prologues=[block.output_norm])
    if block.norm_after is not None:
        yield _Phase(block, Operation.NORM, prologues=[block.norm_after])


def packed_stack(
    stack: Stack, weight_format: WeightFormat, no_cache: Array, mixer_of: Block | None = None
) -> PackedStack:
    """All of it, or one block's mixer alone, on one layer's cache."""
    steps = [step for block in stack.blocks for step in _steps(block)]
    if mixer_of is not None:
        steps = list(_mixer_steps(replace(mixer_of, layer=0)))
    rotaries = list(dict.fromkeys(filter(None, (s.block.attention.rotary for s in steps))))
    first = steps[0].block.inputs.weight
    projected, affine_size = first.shape[0], 2 * max(first.shape[1], 2 * stack.heads.head_dim)
    phases, weights_at, vectors_at = np.zeros(len(steps), PHASE), 0, 0
    for phase, step in zip(phases, steps, strict=True):
        _describe(phase, step, rotaries)
        phase["weights_at"], phase["vectors_at"] = weights_at, vectors_at
        vectors_at += affine_size if step.prologues else 0
        if step.linear is not None and not step.prologues:
            panels, _, panel_width, _ = shape = packed_shape(step.linear.weight, weight_format)
            phase["panels"] = panels
            weights_at += math.prod(shape)
            vectors_at += 3 * panels * panel_width
            if step.operation == Operation.PROJECT:
                projected = step.linear.weight.shape[0]
        phase["projected"] = projected
    weights, vectors = allocate(weight_format.storage, weights_at), allocate(np.float32, vectors_at)
    vectors.fill(0.0)
    for phase, step in zip(phases, steps, strict=True):
        _fill(step, weight_format, weights[phase["weights_at"] :], vectors[phase["vectors_at"] :])
    rows = [[*each.frequencies.tolist(), each.scale] for each in rotaries]
    return PackedStack(
        phases.view(np.uint8), weights, vectors, list(stack.heads), _padded_bias(stack).numpy(),
        np.array(rows, np.float32), no_cache,
    )  # fmt: skip


def _describe(phase: Any, step: _Phase, rotaries: list[Rotary]) -> None:
    phase["operation"], phase["layer"] = step.operation, step.block.layer
    phase["prologue"], phase["epsilon"] = prologue_code(next(iter(step.prologues), None))
    if step.linear is not None:
        phase["inputs"], phase["rotation"] = step.linear.weight.shape[1], rotation_of(step.linear)
    own = step.block.attention
    phase["query_scale"], phase["window"] = own.query_scale, own.window
    phase["soft_cap"] = own.soft_cap
    phase["rotary"] = rotaries.index(own.rotary) if own.rotary else -1
    order = NORMS_FIRST if own.norms_first else NORMS_LAST
    phase["head_norms"] = order if own.head_norms else NO_NORMS


def _fill(step: _Phase, weight_format: WeightFormat, weights: Array, vectors: Array) -> None:
    if step.prologues:
        affines = torch.cat([affine_of(each).flatten() for each in step.prologues])
        vectors[: len(affines)] = affines.numpy()
    elif step.linear is not None:
        panels, _, panel_width, _ = shape = packed_shape(step.linear.weight, weight_format)
        epilogue = _first(vectors, (3, panels * panel_width))
        pack(step.linear, weight_format, _first(weights, shape), epilogue)


class FusedStack(FusedModule):
    def forward(
        self,
        x: Tensor,
        batch: Batch,
        self_kv: Tensor | None = None,
        cross_kv: Tensor | None = None,
        output_rows: Tensor | None = None,
        cross_queries: Tensor | None = None,
    ) -> Tensor:
        return torch.ops.accel_pipelines.layers(
            x, list(batch), output_rows, cross_queries,
            self.no_cache if self_kv is None else self_kv,
            self.no_cache if cross_kv is None else cross_kv,
            self.schedule, self.weights, self.vectors, self.heads, self.bias, self.rotaries,
        )  # fmt: skip


class FusedAttention(FusedModule):
    """One block's mixer alone, on one layer's cache, for an `UnfusedStack`."""

    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        return torch.ops.accel_pipelines.attention(
            projected, list(batch), self.no_cache if cache is None else cache[None],
            self.schedule, self.weights, self.vectors, self.heads, self.bias, self.rotaries,
        )  # fmt: skip


def _padded_bias(stack: Stack) -> Tensor:
    """The relative position bias, as `biased_softmax` reads it."""
    if stack.relative_position_bias is None:
        return torch.empty(0, 0, dtype=torch.float32, device="cpu")
    bias = stack.relative_position_bias.to("cpu", torch.float32)
    return nn.functional.pad(bias, (LANES, LANES), "replicate").contiguous()


def _first(flat: Array, shape: tuple[int, ...]) -> Array:
    return flat[: math.prod(shape)].reshape(shape)
