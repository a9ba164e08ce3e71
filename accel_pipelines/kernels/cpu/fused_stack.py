"""A stack as one module: its schedule, and all of its weights in a few flat arrays."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.attention.kv_layout import vec4s_in_a_slot
from accel_pipelines.kernels.cpu.gates import pack_embeddings
from accel_pipelines.kernels.cpu.gemm.formats import BFLOAT16, BFLOAT16_WEIGHTS, FLOAT32
from accel_pipelines.kernels.cpu.gemm.packing import pack, packed_shape
from accel_pipelines.kernels.cpu.launch import PackedStack
from accel_pipelines.kernels.cpu.layers import FusedModule
from accel_pipelines.kernels.cpu.phases import PHASE, Operation, X
from accel_pipelines.kernels.cpu.planning import Buffer, Operand, Step, mixer_steps, stack_steps
from accel_pipelines.kernels.cpu.runtime import CpuRuntime
from accel_pipelines.kernels.cpu.simd.vec import LANES
from accel_pipelines.kernels.cpu.workspace import allocate
from accel_pipelines.kernels.descriptions import Attention, DeltaNet, Heads, LayerEmbeddings, Stack

_TOKENS_AT_ONCE = 256


def packed_stack(
    stack: Stack, runtime: CpuRuntime, mixer: Attention | DeltaNet | None = None
) -> PackedStack:
    """All of it, or one of its mixers alone, which then reads `x` and fills the scratch buffer."""
    planes = runtime.planes(stack.cache_shape)
    if mixer is None:
        steps = list(stack_steps(stack, planes))
    else:
        steps = list(mixer_steps(mixer, Operand(Buffer.X), planes))
    phases = _phases_of(steps)
    rotaries = list(dict.fromkeys(filter(None, (step.rotary for step in steps))))
    firsts = list(accumulate((len(each.frequencies) for each in rotaries), initial=0))
    for phase, step in zip(phases, steps, strict=True):
        if step.rotary is not None:
            phase["rotary_at"] = firsts[rotaries.index(step.rotary)]
            phase["frequencies"] = len(step.rotary.frequencies)
    turns = [(value, each.scale) for each in rotaries for value in each.frequencies.tolist()]
    return PackedStack(
        phases.view(np.uint8),
        *_packed_weights(steps, phases, runtime),
        _padded_bias(stack).numpy(),
        _embeddings_table(None if mixer else stack.layer_embeddings, runtime),
        np.array(turns, np.float32).reshape(-1, 2).T.copy(),
        np.empty((0, 2, 0, 0), runtime.vec4_layout(has_outliers=False)[0]),
    )


def _in_lines(floats: int) -> int:
    return (floats + LANES - 1) // LANES * LANES


def _phases_of(steps: Sequence[Step]) -> Array:
    """Each buffer gets the room of its largest operand."""
    sizes = dict.fromkeys((each for each in Buffer if each != Buffer.X), 0)
    for step in steps:
        if step.target.buffer in sizes:
            sizes[step.target.buffer] = max(
                sizes[step.target.buffer], _in_lines(step.target.floats)
            )
    offsets = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False)) | {Buffer.X: X}
    phases = np.zeros(len(steps), PHASE)
    for phase, step in zip(phases, steps, strict=True):
        for name, value in {"operation": step.operation, "rows_each": 1, **step.fields}.items():
            phase[name] = value
        for name in "source", "target", "side":
            if (operand := getattr(step, name)) is not None:
                phase[f"{name}_at"], phase[f"{name}_floats"] = (
                    offsets[operand.buffer],
                    operand.floats,
                )
    return phases


def _packed_weights(
    steps: Sequence[Step], phases: Array, runtime: CpuRuntime
) -> tuple[Array, Array]:
    """`StackArrays`' weights and vectors. It notes in the phases where each part lies."""
    weights_at = vectors_at = 0
    for phase, step in zip(phases, steps, strict=True):
        phase["vectors_at"] = vectors_at
        vectors_at += _in_lines(sum(each.numel() for each in step.vectors))
        if step.matrices:
            phase["is_float32"] = (own := runtime.format_for(step.matrices[0])) is FLOAT32
        if step.operation == Operation.MULTIPLY:
            panels, phase["depth"], panel_width, _ = shape = packed_shape(step.matrices[0], own)
            size, phase["panels"] = len(step.matrices) * math.prod(shape), panels
            vectors_at += len(step.matrices) * 3 * panels * panel_width
            if phase["is_float32"]:
                phase["weights_at"], vectors_at = vectors_at, vectors_at + size
            else:
                phase["weights_at"], weights_at = weights_at, weights_at + size

    weights = allocate(runtime.format.storage, weights_at)
    vectors = allocate(np.float32, vectors_at + 2 * int(phases["inputs"].max()))  # for any affine
    vectors[vectors_at:] = 0.0
    for phase, step in zip(phases, steps, strict=True):
        room = vectors[phase["vectors_at"] :]
        if step.operation == Operation.MULTIPLY:
            own, count = runtime.format_for(step.matrices[0]), len(step.matrices)
            panels, _, panel_width, _ = shape = packed_shape(step.matrices[0], own)
            packed = (vectors if phase["is_float32"] else weights)[phase["weights_at"] :]
            epilogues = _first(room, (count, 3, panels * panel_width))
            parts = zip(step.matrices, _first(packed, (count, *shape)), epilogues, strict=True)
            for linear, own_panels, epilogue in parts:
                pack(linear, own, own_panels, epilogue)
        elif step.vectors:
            values = torch.cat([each.flatten().cpu() for each in step.vectors]).numpy()
            room[: _in_lines(len(values))] = np.pad(values, (0, -len(values) % LANES))
    return weights, vectors


def _embeddings_table(own: LayerEmbeddings | None, runtime: CpuRuntime) -> Array:
    dtype, length = runtime.vec4_layout(has_outliers=False)
    dtype = BFLOAT16.storage if runtime.format is BFLOAT16_WEIGHTS else dtype
    if own is None:
        return np.empty((0, 0), dtype)
    (tokens, total), width = own.table.shape, own.norm.weight.shape[0]
    table = allocate(dtype, tokens, vec4s_in_a_slot(Heads(total // width, width)) * length)
    for first in range(0, tokens, _TOKENS_AT_ONCE):
        rows = own.table[first : first + _TOKENS_AT_ONCE].to("cpu", torch.float32)
        pack_embeddings(rows.contiguous().numpy(), width, table[first:])
    return table


class FusedStack(FusedModule):
    def forward(
        self,
        x: Tensor,
        batch: Batch,
        self_kv: Tensor | None = None,
        cross_kv: Tensor | None = None,
        output_rows: Tensor | None = None,
        cross_queries: Tensor | None = None,
        states: Tensor | None = None,
    ) -> Tensor:
        return torch.ops.accel_pipelines.layers(
            x, list(batch), output_rows, cross_queries, self_kv, cross_kv, states,
            [
                self.schedule, self.weights, self.vectors, self.bias, self.layer_embeddings,
                self.rotaries, self.no_cache,
            ],
        )  # fmt: skip


class FusedMixer(FusedModule):
    """One block's mixer alone, for an `UnfusedStack`."""

    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        return torch.ops.accel_pipelines.mixer(
            projected, list(batch), cache,
            [
                self.schedule, self.weights, self.vectors, self.bias, self.layer_embeddings,
                self.rotaries, self.no_cache,
            ],
        )  # fmt: skip


def _padded_bias(stack: Stack) -> Tensor:
    """The relative position bias, as `biased_softmax` reads it."""
    if stack.relative_position_bias is None:
        return torch.empty(0, 0, dtype=torch.float32, device="cpu")
    bias = stack.relative_position_bias.to("cpu", torch.float32)
    return nn.functional.pad(bias, (LANES, LANES), "replicate").contiguous()


def _first(flat: Array, shape: tuple[int, ...]) -> Array:
    return flat[: math.prod(shape)].reshape(shape)
