"""Varlen attention: sentences lie end to end, so that no padding enters a sum.

Queries arrive already scaled. `bias` is empty, or by head and distance, with LANES repeats of the
furthest at both ends.
"""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.attention.blocked import BLOCKED_FROM
from accel_pipelines.kernels.cpu.gemm.instructions import FLOAT32_TILE
from accel_pipelines.kernels.cpu.gemm.microkernel import multiply_tile
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.linking import shared_routine
from accel_pipelines.kernels.cpu.rowwise import copy_row
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    exp,
    keep_first,
    load,
    maximum,
    prefetch,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from accel_pipelines.kernels.descriptions import Heads

PANEL_WIDTH, TILE_ROWS = FLOAT32_TILE.width, FLOAT32_TILE.rows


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


class HeadBuffers(NamedTuple):
    """One head of one sentence, and a tile of its queries."""

    keys: Array  # [panels of positions, head_dim, panel width]
    values: Array  # [panels of features, positions, panel width]
    scores: Array
    mixed: Array


@routine
def head_buffers(longest: int, head_dim: int) -> HeadBuffers:
    key_panels = (longest + PANEL_WIDTH - 1) // PANEL_WIDTH
    value_panels = (head_dim + PANEL_WIDTH - 1) // PANEL_WIDTH
    return HeadBuffers(
        np.zeros((key_panels, head_dim, PANEL_WIDTH), np.float32),
        np.zeros((value_panels, longest, PANEL_WIDTH), np.float32),
        np.empty((TILE_ROWS, key_panels * PANEL_WIDTH + LANES), np.float32),
        np.empty((TILE_ROWS, value_panels * PANEL_WIDTH), np.float32),
    )


@helper
def pack_head(qkv: Array, start: int, heads: Heads, own: HeadBuffers) -> None:
    """It also prefetches the next head, whose rows lie too far apart for the CPU to foresee."""
    head_dim, inner = heads.head_dim, heads.num_heads * heads.head_dim
    upcoming = start + head_dim if start + head_dim < inner else qkv.size
    for position in range(len(qkv)):
        row = qkv[position]
        panel, column = position // PANEL_WIDTH, position % PANEL_WIDTH
        for at in range(upcoming, upcoming + head_dim, LANES):
            for part in range(3):
                prefetch(row, part * inner + at)
        for feature in range(head_dim):
            own.keys[panel, feature, column] = row[np.uintp(inner + start + feature)]
        for panel in range(len(own.values)):
            done = panel * PANEL_WIDTH
            count = min(PANEL_WIDTH, head_dim - done)
            copy_row(row[2 * inner + start + done :], own.values[panel, position], count)


@helper
def multiply_panels(rows: Array, panels: Array, columns: tuple[int, int], out: Array) -> None:
    """A tile of rows, by the panels that hold a range of the columns."""
    for panel in range(columns[0] // PANEL_WIDTH, (columns[1] + PANEL_WIDTH - 1) // PANEL_WIDTH):
        multiply_tile(rows, panels[panel], out[:, panel * PANEL_WIDTH :], 0, 64)


@helper
def mix_values(own: HeadBuffers, seen: tuple[int, int], head_dim: int, out: Array) -> None:
    """By the weights in `own.scores`, of a range of the positions."""
    weights = own.scores[: len(out), seen[0] :]
    for panel in range(len(own.values)):
        values = own.values[panel, seen[0] : seen[1]]
        multiply_tile(weights, values, own.mixed[:, panel * PANEL_WIDTH :], 0, 64)
    for row in range(len(out)):
        copy_row(own.mixed[row], out[row], head_dim)
        for at in range(head_dim, 2 * head_dim, LANES):
            prefetch(out[row], at)


@helper
def _attend_head(
    qkv: Array, head: int, heads: Heads, window: int, bias: Array, own: HeadBuffers, out: Array
) -> None:
    length, start = len(qkv), head * heads.head_dim
    reach = window - 1 if window else length
    pack_head(qkv, start, heads, own)
    for top in range(0, length, TILE_ROWS):
        queries = qkv[top : top + TILE_ROWS, start:]
        first, stop = max(top - reach, 0), min(top + len(queries) + reach, length)
        multiply_panels(queries, own.keys, (first, stop), own.scores)
        for row in range(len(queries)):
            scores, position = own.scores[row], top + row
            for key in range(first, position - reach):
                scores[key] = -np.inf
            for key in range(position + reach + 1, stop):
                scores[key] = -np.inf
            biased_softmax(scores[first:], stop - first, bias, head, position - first)
        mix_values(own, (first, stop), heads.head_dim, out[top : top + TILE_ROWS, start:])


@shared_routine
def varlen_attention(
    qkv: Array,
    starts: Array,
    heads: Heads,
    some_heads: tuple[int, int],
    window: int,
    bias: Array,
    out: Array,
) -> None:
    """Every token of a short sentence attends to that, in a range of the heads.

    qkv: [tokens, 3 * inner]. starts: [sentences + 1]. out: [tokens, inner].
    """
    longest = 0
    for index in range(len(starts) - 1):
        longest = max(longest, min(starts[index + 1] - starts[index], BLOCKED_FROM))
    own = head_buffers(longest, heads.head_dim)
    for index in range(len(starts) - 1):
        first, stop = starts[index], starts[index + 1]
        if stop - first < BLOCKED_FROM:
            for head in range(*some_heads):
                _attend_head(qkv[first:stop], head, heads, window, bias, own, out[first:stop])
