"""A whole stack in one call, so that Python has no part in it.

The schedule is a row of phases, each with its operation code. The hidden state `x` changes in
place, and a block's results pass through three buffers: `inputs`, `projected` and `attended`.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.attention.kv_layout import write_slots
from accel_pipelines.kernels.cpu.attention.paged import cross_attention, paged_attention
from accel_pipelines.kernels.cpu.attention.rotary import NO_NORMS, transform_heads
from accel_pipelines.kernels.cpu.attention.varlen import varlen_attention
from accel_pipelines.kernels.cpu.gemm.formats import group_of, panel_width_of
from accel_pipelines.kernels.cpu.gemm.linear import multiply_chunk, prepare_chunk
from accel_pipelines.kernels.cpu.jit import large_kernel, routine
from accel_pipelines.kernels.cpu.rowwise import add_row, apply_prologue
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.kernels.descriptions import Heads
from accel_pipelines.parallel.team import CHUNKS, ThreadContext


class Operation(IntEnum):
    # A linear layer is two phases: a team shares the rows to prepare them, and then the panels.
    PREPARE_X = 0  # inputs = prologue(x)
    PREPARE_PROJECTED = 1
    PREPARE_ATTENDED = 2
    PROJECT = 3  # projected = product(inputs)
    ADD = 4  # x += product(inputs)
    NORM = 5  # x = norm(x)
    ADD_NORMED = 6  # x += norm(projected)
    # The rest read `projected`, and all but the first fill `attended`.
    WRITE_KV = 7  # A phase of its own, since an entry may attend to another's new key.
    VARLEN_ATTENTION = 8
    PAGED_ATTENTION = 9
    CROSS_ATTENTION = 10


PHASE = np.dtype(
    [
        ("operation", np.int64),
        ("layer", np.int64),
        ("projected", np.int64),  # the width of what that buffer holds
        ("prologue", np.int64),
        ("epsilon", np.float64),
        ("rotation", np.int64),  # int8's
        ("inputs", np.int64),
        ("panels", np.int64),
        ("weights_at", np.int64),
        ("vectors_at", np.int64),  # a norm's [gain, shift], or a product's epilogue
        # For paged attention.
        ("query_scale", np.float64),
        ("rotary", np.int64),  # its place in `rotations`, or -1
        ("head_norms", np.int64),
        ("window", np.int64),
        ("soft_cap", np.float64),
    ]
)
_FEWEST_ENTRIES = 4  # for each chunk. With fewer, a team shares the heads.


class StackArrays(NamedTuple):
    weights: Array  # every packed matrix, end to end
    vectors: Array  # the same for what stays float32
    heads: Heads
    bias: Array


class Activations(NamedTuple):
    x: Array  # [entries, width]
    inputs: Array  # flat, since its width and the next one's change from phase to phase
    projected: Array
    attended: Array  # [entries, inner]
    rotations: Array


@routine
def _attention_chunk(
    phase: Any,
    stack: StackArrays,
    batch: Batch,
    cache: Array,
    projected: Array,
    own: Activations,
    chunk: int,
    chunks: int,
) -> None:
    heads, out = stack.heads, own.attended
    first, last = entries = chunk_range(len(projected), chunk, chunks)
    if phase.operation == Operation.WRITE_KV.value:
        count = 0 if phase.head_norms == NO_NORMS else 2
        norms = stack.vectors[phase.vectors_at :][: count * 2 * heads.head_dim]
        norms = norms.reshape(count, 2, heads.head_dim)
        transform_heads(projected, entries, heads, phase, norms, own.rotations)
        slots = batch.write_slots[first:last]
        write_slots(projected[first:last], out.shape[1], heads, cache, slots)
    elif phase.operation == Operation.PAGED_ATTENTION.value:
        key_heads = 0, heads.num_heads // heads.group
        if len(projected) < _FEWEST_ENTRIES * chunks:
            entries, key_heads = (0, len(projected)), chunk_range(key_heads[1], chunk, chunks)
        paged_attention(projected, cache, batch, entries, heads, key_heads, phase, stack.bias, out)
    elif phase.operation == Operation.CROSS_ATTENTION.value:
        count, key_heads = len(batch.source_lengths), (0, heads.num_heads // heads.group)
        prompts = chunk_range(count, chunk, chunks)
        if count < _FEWEST_ENTRIES * chunks and count % chunks:
            prompts, key_heads = (0, count), chunk_range(key_heads[1], chunk, chunks)
        cross_attention(projected, cache, batch, prompts, heads, key_heads, out)
    else:
        some_heads = chunk_range(heads.num_heads, chunk, chunks)
        varlen_attention(projected, batch.prompt_starts, heads, some_heads, stack.bias, out)


@routine
def _dense_chunk(
    phase: Any, stack: StackArrays, projected: Array, own: Activations, chunk: int, chunks: int
) -> None:
    x, operation, vectors = own.x, phase.operation, stack.vectors[phase.vectors_at :]
    prologue = phase.prologue, phase.inputs, phase.epsilon, phase.rotation
    panel_width, group = panel_width_of(stack.weights), group_of(stack.weights)
    depth, outputs = (phase.inputs + group - 1) // group, phase.panels * panel_width
    packed = stack.weights[phase.weights_at : phase.weights_at + outputs * depth * group]
    packed = packed.reshape(phase.panels, depth, panel_width, group)
    if operation == Operation.PROJECT.value or operation == Operation.ADD.value:
        residual, out = (x, x) if operation == Operation.ADD.value else (x[:0], projected)
        epilogue = vectors[: 3 * outputs].reshape(3, outputs)
        multiply_chunk(own.inputs, prologue, packed, epilogue, residual, out, chunk, chunks)
        return

    affine = vectors[: 2 * x.shape[1]].reshape(2, x.shape[1])
    if operation < Operation.PROJECT.value:
        source = (x, projected, own.attended)[operation]
        prepare_chunk(source, prologue, affine, packed, own.inputs, chunk, chunks)
        return
    rows = x if operation == Operation.NORM.value else projected
    for row in range(*chunk_range(len(x), chunk, chunks)):
        apply_prologue(rows[row], rows[row], phase.prologue, affine, phase.epsilon)
        if operation == Operation.ADD_NORMED.value:
            add_row(rows[row], x[row])


@large_kernel
def run_stack(
    phases: Array,
    stack: StackArrays,
    batch: Batch,
    self_kv: Array,
    cross_kv: Array,
    own: Activations,
    thread: ThreadContext,
) -> None:
    """The caches are [layers, 2, slots, padded heads]."""
    index, chunk = take_work(thread, len(phases))
    while index >= 0:
        phase, chunks, entries = phases[index], thread.sync[CHUNKS], len(own.x)
        projected = own.projected[: entries * phase.projected].reshape(entries, phase.projected)
        if phase.operation < Operation.WRITE_KV.value:
            _dense_chunk(phase, stack, projected, own, chunk, chunks)
        else:
            cache = cross_kv if phase.operation == Operation.CROSS_ATTENTION.value else self_kv
            _attention_chunk(phase, stack, batch, cache[phase.layer], projected, own, chunk, chunks)
        index, chunk = next_work(thread, len(phases))
