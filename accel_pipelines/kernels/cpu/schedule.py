"""Many layers in one call, so that Python has no part in them.

A layer is two or three blocks, and the last is the feed-forward one. `schedule` has a row for each
phase: (layer, block, stage). The hidden state `x` changes in place.
"""

from enum import IntEnum
from typing import NamedTuple

from accel_pipelines.kernels.cpu.attention.paged import (
    decode_cross_attention,
    decode_self_attention,
)
from accel_pipelines.kernels.cpu.attention.varlen import varlen_attention_chunk
from accel_pipelines.kernels.cpu.gemm.linear import linear_chunk
from accel_pipelines.kernels.cpu.jit import Array, kernel, routine
from accel_pipelines.kernels.cpu.rowwise import apply_prologue
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.parallel.team import CHUNKS, ThreadContext


class Stage(IntEnum):
    INPUTS = 0
    OUTPUT = 1
    ATTENTION = 2
    NORM = 3


class Layers(NamedTuple):
    """Block b has the linear layers 2b and 2b + 1. Each array of theirs is [layers, ...]."""

    weights: tuple[Array, ...]
    epilogue: tuple[Array, ...]
    affines: tuple[Array, ...]
    shapes: Array  # [linear layers, (transform, inputs, outputs)]
    norms: Array  # [layers, blocks, 2, width], where a norm follows each block
    norm: int
    epsilon: float
    heads: int
    bias: Array


@routine
def _run_stage(
    layers: Layers,
    phase: Array,
    x: Array,
    projected: Array,
    attended: Array,
    chunk: int,
    chunks: int,
) -> None:
    """Any stage but attention, which goes from `projected` to `attended`."""
    layer, block, stage = phase
    if stage == Stage.NORM.value:
        for row in range(*chunk_range(len(x), chunk, chunks)):
            apply_prologue(x[row], x[row], layers.norm, layers.norms[layer, block], layers.epsilon)
        return
    index = 2 * block + stage
    source, residual, out = x, x[:0], projected
    if stage == Stage.OUTPUT.value:
        source, residual, out = projected if index + 1 == len(layers.shapes) else attended, x, x
    before = layers.shapes[index, 0], layers.shapes[index, 1], layers.epsilon
    linear_chunk(
        source, before, layers.affines[index][layer], layers.weights[index][layer],
        layers.epilogue[index][layer], residual, out, chunk, chunks,
    )  # fmt: skip


@kernel
def encode(
    layers: Layers,
    x: Array,
    projected: tuple[Array, ...],
    attended: Array,
    lengths: Array,
    schedule: Array,
    thread: ThreadContext,
) -> None:
    index, chunk = take_work(thread, len(schedule))
    while index >= 0:
        phase, chunks = schedule[index], thread.sync[CHUNKS]
        if phase[2] == Stage.ATTENTION.value:
            qkv = projected[0]
            varlen_attention_chunk(qkv, lengths, layers.heads, layers.bias, attended, chunk, chunks)
        else:
            _run_stage(layers, phase, x, projected[phase[1]], attended, chunk, chunks)
        index, chunk = next_work(thread, len(schedule))


@kernel
def decode(
    layers: Layers,
    x: Array,
    projected: tuple[Array, ...],
    attended: Array,
    memory: Array,
    spans: Array,
    cache: Array,
    slots: Array,
    schedule: Array,
    thread: ThreadContext,
) -> None:
    """`memory` and `cache` are [layers, 2, slots, padded heads]."""
    index, chunk = take_work(thread, len(schedule))
    while index >= 0:
        phase, chunks = schedule[index], thread.sync[CHUNKS]
        layer, block, stage = phase
        if stage != Stage.ATTENTION.value:
            _run_stage(layers, phase, x, projected[block], attended, chunk, chunks)
        elif block == 0:
            rows = slice(*chunk_range(len(x), chunk, chunks))
            qkv, out = projected[0][rows], attended[rows]
            decode_self_attention(qkv, cache[layer], slots[rows], layers.heads, layers.bias, out)
        else:
            first, last = chunk_range(len(spans), chunk, chunks)
            rows = slice(first * len(x) // len(spans), last * len(x) // len(spans))
            queries, out = projected[1][rows], attended[rows]
            decode_cross_attention(queries, memory[layer], spans[first:last], layers.heads, out)
        index, chunk = next_work(thread, len(schedule))
