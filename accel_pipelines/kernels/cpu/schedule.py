"""A whole stack in one call, so that Python has no part in it.

The schedule is a row of phases, each with its operation code. The hidden state `x` changes in
place, and a block's results pass through two buffers, `projected` and `attended`.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.attention.kv_layout import write_slots
from accel_pipelines.kernels.cpu.attention.paged import (
    BatchArrays,
    cross_attention,
    paged_attention,
)
from accel_pipelines.kernels.cpu.attention.varlen import varlen_attention
from accel_pipelines.kernels.cpu.gemm.formats import group_of, panel_width_of
from accel_pipelines.kernels.cpu.gemm.linear import linear_chunk
from accel_pipelines.kernels.cpu.jit import kernel, routine
from accel_pipelines.kernels.cpu.rowwise import apply_prologue
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.kernels.descriptions import Heads, Mixer
from accel_pipelines.parallel.team import CHUNKS, ThreadContext


class Operation(IntEnum):
    PROJECT = 0  # projected = linear(x)
    ADD_PROJECTED = 1  # x += linear(projected)
    ADD_ATTENDED = 2  # x += linear(attended)
    NORM = 3  # x = norm(x)
    # The rest read `projected`, and all but the first fill `attended`.
    WRITE_KV = 4  # A phase of its own, since an entry may attend to another's new key.
    VARLEN_ATTENTION = 5
    PAGED_ATTENTION = 6
    CROSS_ATTENTION = 7


MIXER_OPERATIONS = {
    Mixer.FEED_FORWARD: (),
    Mixer.VARLEN_ATTENTION: (Operation.VARLEN_ATTENTION,),
    Mixer.PAGED_ATTENTION: (Operation.WRITE_KV, Operation.PAGED_ATTENTION),
    Mixer.CROSS_ATTENTION: (Operation.CROSS_ATTENTION,),
}

PHASE = np.dtype(
    [
        ("operation", np.int64),
        ("layer", np.int64),
        ("projected", np.int64),  # the width of the block's projection
        ("prologue", np.int64),
        ("epsilon", np.float64),
        ("inputs", np.int64),
        ("panels", np.int64),
        ("weights_at", np.int64),
        ("vectors_at", np.int64),  # a norm's [2, width], and then the epilogue
    ]
)


class StackArrays(NamedTuple):
    weights: Array  # every packed matrix, end to end
    vectors: Array  # the same for what stays float32
    heads: Heads
    bias: Array


@routine
def _attention_chunk(
    operation: int,
    projected: Array,
    batch: BatchArrays,
    cache: Array,
    heads: Heads,
    bias: Array,
    out: Array,
    chunk: int,
    chunks: int,
) -> None:
    first, last = chunk_range(len(projected), chunk, chunks)
    if operation == Operation.WRITE_KV.value:
        slots, inner = batch.write_slots[first:last], heads.num_heads * heads.head_dim
        write_slots(projected[first:last], inner, heads, cache, slots)
    elif operation == Operation.PAGED_ATTENTION.value:
        paged_attention(projected, cache, batch, (first, last), heads.num_heads, bias, out)
    elif operation == Operation.CROSS_ATTENTION.value:
        prompts = chunk_range(len(batch.source_lengths), chunk, chunks)
        cross_attention(projected, cache, batch, prompts, heads.num_heads, out)
    else:
        some_heads = chunk_range(heads.num_heads, chunk, chunks)
        varlen_attention(projected, batch.prompt_starts, heads, some_heads, bias, out)


@routine
def _dense_chunk(
    phase: Any,
    stack: StackArrays,
    x: Array,
    projected: Array,
    attended: Array,
    chunk: int,
    chunks: int,
) -> None:
    width, vectors = x.shape[1], stack.vectors[phase.vectors_at :]
    affine = vectors[: 2 * width].reshape(2, width)
    if phase.operation == Operation.NORM.value:
        for row in range(*chunk_range(len(x), chunk, chunks)):
            apply_prologue(x[row], x[row], phase.prologue, affine, phase.epsilon)
        return

    panel_width, group = panel_width_of(stack.weights), group_of(stack.weights)
    depth, outputs = (phase.inputs + group - 1) // group, phase.panels * panel_width
    packed = stack.weights[phase.weights_at : phase.weights_at + outputs * depth * group]
    epilogue = vectors[2 * width : 2 * width + 3 * outputs].reshape(3, outputs)
    source, residual, out = x, x[:0], projected
    if phase.operation == Operation.ADD_PROJECTED.value:
        source, residual, out = projected, x, x
    elif phase.operation == Operation.ADD_ATTENDED.value:
        source, residual, out = attended, x, x
    linear_chunk(
        source, (phase.prologue, phase.inputs, phase.epsilon), affine,
        packed.reshape(phase.panels, depth, panel_width, group), epilogue, residual, out,
        chunk, chunks,
    )  # fmt: skip


@kernel
def run_stack(
    phases: Array,
    stack: StackArrays,
    batch: BatchArrays,
    self_kv: Array,
    cross_kv: Array,
    x: Array,
    flat_projected: Array,
    attended: Array,
    thread: ThreadContext,
) -> None:
    """x: [entries, width]. attended: [entries, inner]. Caches: [layers, 2, slots, padded heads]."""
    index, chunk = take_work(thread, len(phases))
    while index >= 0:
        phase, chunks = phases[index], thread.sync[CHUNKS]
        projected = flat_projected[: len(x) * phase.projected].reshape(len(x), phase.projected)
        if phase.operation < Operation.WRITE_KV.value:
            _dense_chunk(phase, stack, x, projected, attended, chunk, chunks)
        else:
            cache = cross_kv if phase.operation == Operation.CROSS_ATTENTION.value else self_kv
            _attention_chunk(
                phase.operation, projected, batch, cache[phase.layer], stack.heads, stack.bias,
                attended, chunk, chunks,
            )  # fmt: skip
        index, chunk = next_work(thread, len(phases))


@kernel
def run_attention(
    operations: Array,
    projected: Array,
    batch: BatchArrays,
    cache: Array,
    heads: Heads,
    bias: Array,
    out: Array,
    thread: ThreadContext,
) -> None:
    """One block's mixer alone, on one layer's cache."""
    index, chunk = take_work(thread, len(operations))
    while index >= 0:
        operation, chunks = operations[index], thread.sync[CHUNKS]
        _attention_chunk(operation, projected, batch, cache, heads, bias, out, chunk, chunks)
        index, chunk = next_work(thread, len(operations))
