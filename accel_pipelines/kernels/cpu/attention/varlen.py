"""Varlen attention: sentences lie end to end, so that no padding enters a sum.

Queries arrive already scaled. `bias` is empty, or by head and distance, with LANES repeats of the
furthest at both ends.
"""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.attention.blocked import BLOCKED_FROM
from accel_pipelines.kernels.cpu.gemm.instructions import FLOAT32_TILE
from accel_pipelines.kernels.cpu.gemm.microkernel import multiply_tile
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.rowwise import copy_row
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    exp,
    keep_first,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from accel_pipelines.kernels.descriptions import Heads

_PANEL_WIDTH, _TILE_ROWS = FLOAT32_TILE.width, FLOAT32_TILE.rows


@helper
def biased_softmax(scores: Array, count: int, bias: Array, head: int, query_position: int) -> None:
    """Add the bias, and take the softmax. Zeros fill up the last vector."""
    best, distances = splat(-np.inf), bias.shape[1]
    for at in range(0, count, LANES):
        values = load(scores, at, at + LANES)
        if len(bias):
            first = min(max(distances // 2 + at - query_position, 0), distances - LANES)
            first += head * distances
            values = values + load(bias, first, first + LANES)
        values = keep_first(values, count - at, -np.inf)
        store(scores, at, at + LANES, values)
        best = maximum(best, values)
    peak, sums = reduce_max(best), splat(0.0)
    for at in range(0, count, LANES):
        values = exp(load(scores, at, at + LANES) - peak)
        store(scores, at, at + LANES, values)
        sums = sums + values
    inverse = np.float32(1.0) / reduce_sum(sums)
    for at in range(0, count, LANES):
        store(scores, at, at + LANES, load(scores, at, at + LANES) * inverse)


@helper
def _pack_head(qkv: Array, start: int, heads: Heads, keys: Array, values: Array) -> None:
    head_dim, inner = heads.head_dim, heads.num_heads * heads.head_dim
    for position in range(len(qkv)):
        row = qkv[position]
        panel, column = position // _PANEL_WIDTH, position % _PANEL_WIDTH
        for feature in range(head_dim):
            keys[panel, feature, column] = row[inner + start + feature]
        for panel in range(len(values)):
            done = panel * _PANEL_WIDTH
            count = min(_PANEL_WIDTH, head_dim - done)
            copy_row(row[2 * inner + start + done :], values[panel, position], count)


@routine
def varlen_attention(
    qkv: Array,
    starts: Array,
    heads: Heads,
    some_heads: tuple[int, int],
    bias: Array,
    out: Array,
) -> None:
    """Every token of a short sentence attends to that, in a range of the heads.

    qkv: [tokens, 3 * inner]. starts: [sentences + 1]. out: [tokens, inner].
    """
    head_dim, longest = heads.head_dim, 0
    for index in range(len(starts) - 1):
        longest = max(longest, min(starts[index + 1] - starts[index], BLOCKED_FROM))
    key_panels, value_panels = (
        (longest + _PANEL_WIDTH - 1) // _PANEL_WIDTH,
        (head_dim + _PANEL_WIDTH - 1) // _PANEL_WIDTH,
    )
    keys = np.zeros((key_panels, head_dim, _PANEL_WIDTH), np.float32)
    values = np.zeros((value_panels, longest, _PANEL_WIDTH), np.float32)
    scores = np.empty((_TILE_ROWS, key_panels * _PANEL_WIDTH), np.float32)
    mixed = np.empty((_TILE_ROWS, value_panels * _PANEL_WIDTH), np.float32)

    for index in range(len(starts) - 1):
        first, length = starts[index], starts[index + 1] - starts[index]
        sentence = qkv[first : first + length]
        if length >= BLOCKED_FROM:
            continue
        for head in range(*some_heads):
            start = head * head_dim
            _pack_head(sentence, start, heads, keys, values)
            for top in range(0, length, _TILE_ROWS):
                queries = sentence[top : top + _TILE_ROWS, start:]
                rows = len(queries)
                for panel in range((length + _PANEL_WIDTH - 1) // _PANEL_WIDTH):
                    multiply_tile(queries, keys[panel], scores[:, panel * _PANEL_WIDTH :], 0, 64)
                for row in range(rows):
                    biased_softmax(scores[row], length, bias, head, top + row)
                for panel in range(value_panels):
                    target = mixed[:, panel * _PANEL_WIDTH :]
                    multiply_tile(scores[:rows], values[panel, :length], target, 0, 64)
                for row in range(rows):
                    copy_row(mixed[row], out[first + top + row, start:], head_dim)
