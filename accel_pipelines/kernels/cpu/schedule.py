"""A whole stack in one call, so that Python has no part in it.

The schedule is a row of phases. The hidden state `x` changes in place, and all else that they
read and write lies in one scratch buffer.
"""

from typing import Any, NamedTuple

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.attention.kv_layout import write_slots
from accel_pipelines.kernels.cpu.attention.paged import cross_attention, paged_attention
from accel_pipelines.kernels.cpu.attention.rotary import transform_heads
from accel_pipelines.kernels.cpu.attention.varlen import varlen_attention
from accel_pipelines.kernels.cpu.delta_net import delta_net
from accel_pipelines.kernels.cpu.experts import (
    combine,
    gather,
    group,
    multiply_by_expert,
    route,
    routes_in,
)
from accel_pipelines.kernels.cpu.gates import apply_gates, gate_embeddings
from accel_pipelines.kernels.cpu.gemm.formats import group_of, panel_width_of
from accel_pipelines.kernels.cpu.gemm.linear import multiply_rows
from accel_pipelines.kernels.cpu.gemm.preparing import prepare_chunk, prepared_rows
from accel_pipelines.kernels.cpu.jit import borrowed, large_kernel, routine
from accel_pipelines.kernels.cpu.phases import Operation, X
from accel_pipelines.kernels.cpu.rowwise import add_row, apply_prologue, scale_row
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.kernels.descriptions import Heads
from accel_pipelines.parallel.team import CHUNKS, ThreadContext

_FEWEST_ENTRIES = 4  # for each chunk. With fewer, a team shares the heads.


class StackArrays(NamedTuple):
    weights: Array  # the packed matrices of the model's precision, end to end
    vectors: Array  # the same for all that stays float32
    bias: Array
    layer_embeddings: Array


class Memories(NamedTuple):
    """What earlier calls have left."""

    self_kv: Array  # [planes, 2, slots, padded heads]
    cross_kv: Array
    states: Array  # [states, layers, floats]


class Activations(NamedTuple):
    x: Array  # [entries, width]
    scratch: Array
    rotations: Array


class _Work(NamedTuple):
    """One chunk of one phase. The operands are [rows, width]."""

    source: Array
    target: Array
    side: Array  # flat
    vectors: Array
    entries: int
    chunk: int
    chunks: int


@routine
def _product_chunk(phase: Any, weights: Array, work: _Work) -> None:
    source, target, side, vectors, entries, chunk, chunks = work
    prologue, rows = (phase.prologue, phase.inputs, phase.epsilon, phase.scheme), len(target)
    panel_width, group = panel_width_of(weights), group_of(weights)
    depth, outputs = phase.depth, phase.panels * panel_width
    count = max(phase.experts, 1)
    packed = weights[phase.weights_at :][: count * outputs * depth * group]
    packed = packed.reshape(count, phase.panels, depth, panel_width, group)
    if phase.operation == Operation.PREPARE.value:
        affine = vectors[: 2 * phase.inputs].reshape(2, phase.inputs)
        prepare_chunk(source, prologue, affine, packed[0], target.reshape(-1), chunk, chunks)
        return
    inputs = prepared_rows(source.reshape(-1), len(source), phase.inputs, packed[0])
    if phase.operation == Operation.GATHER.value:
        by_pair = prepared_rows(target.reshape(-1), rows * phase.per_entry, phase.inputs, packed[0])
        places = routes_in(side, entries, phase).places
        gather(inputs, chunk_range(entries, chunk, chunks), places, by_pair)
        return
    epilogues = vectors[: count * 3 * outputs].reshape(count, 3, outputs)
    if phase.experts:
        starts = routes_in(side, entries, phase).starts
        multiply_by_expert(inputs, starts, prologue, packed, epilogues, target, chunk, chunks)
    else:
        own, panels = chunk_range(rows, 0, 1), chunk_range(phase.panels, chunk, chunks)
        residual = target if phase.target_at == X else target[:0]
        multiply_rows(inputs, own, prologue, packed[0], panels, epilogues[0], residual, target, 0)


@routine
def _rowwise_chunk(phase: Any, stack: StackArrays, tokens: Array, work: _Work) -> None:
    source, target, side, vectors, entries, chunk, chunks = work
    operation, some = phase.operation, chunk_range(entries, chunk, chunks)
    affine = vectors[: 2 * phase.inputs].reshape(2, phase.inputs)
    if operation == Operation.NORM.value:
        for row in range(*some):
            apply_prologue(source[row], source[row], phase.prologue, affine, phase.epsilon)
            if phase.scale != 1.0:
                scale_row(source[row], phase.scale)
            if phase.target_at != phase.source_at:
                add_row(source[row], target[row])
    elif operation == Operation.GATE.value:
        for row in range(*some):
            apply_gates(source[row, source.shape[1] - phase.inputs :], target[row])
    elif operation == Operation.GATE_EMBEDDINGS.value:
        projected, table = side.reshape(entries, phase.side_floats), stack.layer_embeddings
        gate_embeddings(source, projected, table, tokens, some, phase, affine, target)
    elif operation == Operation.ROUTE.value:
        route(source, some, phase, vectors, routes_in(side, entries, phase))
    elif operation == Operation.GROUP.value:
        if chunk == 0:
            group(routes_in(side, entries, phase))
    else:
        results = source.reshape(entries * phase.per_entry, target.shape[1])
        combine(results, some, routes_in(side, entries, phase), target)


@routine
def _mixer_chunk(
    phase: Any, bias: Array, batch: Batch, memories: Memories, rotations: Array, work: _Work
) -> None:
    projected, out, _, vectors, count, chunk, chunks = work
    operation, heads = phase.operation, Heads(phase.num_heads, phase.head_dim, phase.group)
    entries, key_heads = chunk_range(count, chunk, chunks), (0, heads.num_heads // heads.group)
    some_key_heads = chunk_range(key_heads[1], chunk, chunks)
    whole = memories.cross_kv if operation == Operation.CROSS_ATTENTION.value else memories.self_kv
    cache = whole[phase.layer : phase.layer + phase.planes]
    cache = cache.reshape(2, whole.shape[2], phase.planes * whole.shape[3])
    if operation == Operation.DELTA_NET.value:
        delta_net(projected, memories.states, batch.state_ids, some_key_heads, phase, vectors, out)
    elif operation == Operation.TRANSFORM_HEADS.value:
        if phase.head_norms or phase.frequencies or phase.growth_rate or phase.scale != 1.0:
            norms = vectors[: phase.head_norms * 2 * heads.head_dim]
            norms = norms.reshape(phase.head_norms, 2, heads.head_dim)
            transform_heads(projected, entries, batch.positions, heads, phase, norms, rotations)
        if phase.planes:
            own = slice(entries[0], entries[1])
            write_slots(projected[own], out.shape[1], heads, cache, batch.write_slots[own])
    elif operation == Operation.PAGED_ATTENTION.value:
        if count < _FEWEST_ENTRIES * chunks:
            entries, key_heads = (0, count), some_key_heads
        paged_attention(projected, cache, batch, entries, heads, key_heads, phase, bias, out)
    elif operation == Operation.CROSS_ATTENTION.value:
        count = len(batch.source_lengths)
        prompts = chunk_range(count, chunk, chunks)
        if count < _FEWEST_ENTRIES * chunks and count % chunks:
            prompts, key_heads = (0, count), some_key_heads
        cross_attention(projected, cache, batch, prompts, heads, key_heads, out)
    elif not phase.reach:
        some_heads = chunk_range(heads.num_heads, chunk, chunks)
        varlen_attention(projected, batch.prompt_starts, heads, some_heads, phase.window, bias, out)


@routine
def _operand(own: Activations, at: int, floats: int, rows_each: int) -> Array:
    entries = len(own.x)
    if at == X:
        return own.x
    part = own.scratch[entries * at : entries * (at + floats)]
    return part.reshape(entries * rows_each, floats // rows_each)


@large_kernel
def run_stack(
    phases: Array,
    stack: StackArrays,
    batch: Batch,
    memories: Memories,
    own: Activations,
    thread: ThreadContext,
) -> None:
    stack, batch, memories, own = borrowed((stack, batch, memories, own))
    index, chunk = take_work(thread, len(phases))
    while index >= 0:
        phase, entries = phases[index], len(own.x)
        work = _Work(
            _operand(own, phase.source_at, phase.source_floats, phase.rows_each),
            _operand(own, phase.target_at, phase.target_floats, phase.rows_each),
            own.scratch[entries * phase.side_at : entries * (phase.side_at + phase.side_floats)],
            stack.vectors[phase.vectors_at :],
            entries,
            chunk,
            thread.sync[CHUNKS],
        )
        if phase.operation >= Operation.DELTA_NET.value:
            _mixer_chunk(phase, stack.bias, batch, memories, own.rotations, work)
        elif phase.operation >= Operation.NORM.value:
            _rowwise_chunk(phase, stack, batch.tokens, work)
        elif phase.is_float32:
            _product_chunk(phase, stack.vectors, work)
        else:
            _product_chunk(phase, stack.weights, work)
        index, chunk = next_work(thread, len(phases))
