"""Attention over each sentence's true length, so that no padding enters a sum.

Queries arrive already scaled. `bias` is [heads, 2 * reach + 1] by distance, or empty.
"""

import numpy as np

from accel_pipelines.kernels.jit import Array, helper, kernel
from accel_pipelines.kernels.lanes import (
    LANES,
    four_totals,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
)
from accel_pipelines.kernels.rows import copy_row, softmax_row
from accel_pipelines.kernels.tile import TILES, multiply_tile

_PANEL_WIDTH, _TILE_ROWS = TILES[4].width, TILES[4].rows


@helper
def _weigh(scores: Array, count: int, bias: Array, head: int, query_position: int) -> None:
    if len(bias):
        reach = bias.shape[1] // 2
        for key in range(count):
            scores[key] += bias[head, min(max(key - query_position, -reach), reach) + reach]
    softmax_row(scores, count)


@helper
def _pack_head(qkv: Array, start: int, head_width: int, keys: Array, values: Array) -> None:
    inner = qkv.shape[1] // 3
    for position in range(len(qkv)):
        row = qkv[position]
        panel, column = position // _PANEL_WIDTH, position % _PANEL_WIDTH
        for feature in range(head_width):
            keys[panel, feature, column] = row[inner + start + feature]
        for panel in range(len(values)):
            done = panel * _PANEL_WIDTH
            count = min(_PANEL_WIDTH, head_width - done)
            copy_row(row[2 * inner + start + done :], values[panel, position], count)


@kernel
def attend_within(
    qkv: Array, lengths: Array, heads: int, bias: Array, out: Array, part: int, parts: int
) -> None:
    """Every token attends to its own sentence, in one of `parts` ranges of the heads."""
    head_width = out.shape[1] // heads
    longest = lengths.max()
    key_panels, value_panels = -(-longest // _PANEL_WIDTH), -(-head_width // _PANEL_WIDTH)
    keys = np.zeros((key_panels, head_width, _PANEL_WIDTH), np.float32)
    values = np.zeros((value_panels, longest, _PANEL_WIDTH), np.float32)
    scores = np.empty((_TILE_ROWS, key_panels * _PANEL_WIDTH), np.float32)
    mixed = np.empty((_TILE_ROWS, value_panels * _PANEL_WIDTH), np.float32)

    first = 0
    for length in lengths:
        sentence = qkv[first : first + length]
        for head in range(heads * part // parts, heads * (part + 1) // parts):
            start = head * head_width
            _pack_head(sentence, start, head_width, keys, values)
            for top in range(0, length, _TILE_ROWS):
                queries = sentence[top : top + _TILE_ROWS, start:]
                rows = len(queries)
                for panel in range(-(-length // _PANEL_WIDTH)):
                    multiply_tile(queries, keys[panel], scores[:, panel * _PANEL_WIDTH :], 0, 64)
                for row in range(rows):
                    _weigh(scores[row], length, bias, head, top + row)
                for panel in range(value_panels):
                    target = mixed[:, panel * _PANEL_WIDTH :]
                    multiply_tile(scores[:rows], values[panel, :length], target, 0, 64)
                for row in range(rows):
                    copy_row(mixed[row], out[first + top + row, start:], head_width)
        first += length


@helper
def _score(queries: Array, keys: Array, values: Array, slots: Array, scores: Array) -> None:
    """Four keys at a time, while the next four keys and these four values are fetched."""
    count, inner, heads = len(slots), keys.shape[1], scores.shape[1]
    head_width, line = inner // heads, 64 // keys.itemsize
    for position in range(0, count, 4):
        a, b = slots[position] * inner, slots[min(position + 1, count - 1)] * inner
        c = slots[min(position + 2, count - 1)] * inner
        d = slots[min(position + 3, count - 1)] * inner
        for head in range(heads):
            start, stop = head * head_width, (head + 1) * head_width
            for ahead in range(4):
                upcoming = slots[min(position + 4 + ahead, count - 1)] * inner
                current = slots[min(position + ahead, count - 1)] * inner
                at = start
                while at < stop:
                    prefetch(keys, upcoming + at)
                    prefetch(values, current + at)
                    at += line
            for index in range(len(queries)):
                sum_a = sum_b = sum_c = sum_d = splat(0.0)
                at = start
                while at < stop:
                    query, left = load(queries[index], at, stop), stop - at
                    sum_a = multiply_add(query, load(keys, a + at, a + at + left), sum_a)
                    sum_b = multiply_add(query, load(keys, b + at, b + at + left), sum_b)
                    sum_c = multiply_add(query, load(keys, c + at, c + at + left), sum_c)
                    sum_d = multiply_add(query, load(keys, d + at, d + at + left), sum_d)
                    at += LANES
                totals = four_totals(sum_a, sum_b, sum_c, sum_d)
                store(scores[index, head], position, position + LANES, totals)


@helper
def _mix(weights: Array, values: Array, slots: Array, out: Array, start: int, stop: int) -> None:
    """out[start:stop] is the weighted sum of those columns of the slots' values."""
    inner = values.shape[1]
    while start + 4 * LANES <= stop:
        sum_a = sum_b = sum_c = sum_d = splat(0.0)
        for position in range(len(slots)):
            weight, at = weights[position], slots[position] * inner + start
            end = at + 4 * LANES
            sum_a = multiply_add(load(values, at, end), weight, sum_a)
            sum_b = multiply_add(load(values, at + LANES, end), weight, sum_b)
            sum_c = multiply_add(load(values, at + 2 * LANES, end), weight, sum_c)
            sum_d = multiply_add(load(values, at + 3 * LANES, end), weight, sum_d)
        for sums in sum_a, sum_b, sum_c, sum_d:
            store(out, start, stop, sums)
            start += LANES
    for at in range(start, stop, LANES):
        sums = splat(0.0)
        for position in range(len(slots)):
            sums = multiply_add(load(values[slots[position]], at, stop), weights[position], sums)
        store(out, at, stop, sums)


@helper
def _attend(
    queries: Array, cache: Array, slots: Array, bias: Array, scores: Array, out: Array
) -> None:
    """Queries that share their slots fetch each key and value from memory once.

    cache: [2, all slots, inner]. scores: room for [queries, heads, slots + LANES].
    """
    count, heads = len(slots), scores.shape[1]
    head_width = out.shape[1] // heads
    _score(queries, cache[0], cache[1], slots, scores)
    for head in range(heads):
        for index in range(len(queries)):
            weights, start = scores[index, head], head * head_width
            _weigh(weights, count, bias, head, count - 1)
            _mix(weights, cache[1], slots, out[index], start, start + head_width)


@kernel
def attend_to_past(
    qkv: Array, cache: Array, slots: Array, heads: int, bias: Array, out: Array
) -> None:
    """Store each row's key and value in its last slot, and attend to all of its slots."""
    inner = out.shape[1]
    scores = np.empty((1, heads, slots.shape[1] + LANES), np.float32)
    for row in range(len(qkv)):
        for half in range(2):
            copy_row(qkv[row, (half + 1) * inner :], cache[half, slots[row, -1]], inner)
        _attend(qkv[row : row + 1], cache, slots[row], bias, scores, out[row : row + 1])


@kernel
def attend_to_source(queries: Array, memory: Array, spans: Array, heads: int, out: Array) -> None:
    """spans: [sentences, (start, length)] in `memory`. Each has equally many rows, together."""
    beams = len(queries) // len(spans)
    scores = np.empty((beams, heads, spans[:, 1].max() + LANES), np.float32)
    no_bias = np.empty((0, 0), np.float32)
    for sentence in range(len(spans)):
        slots = np.arange(spans[sentence, 0], spans[sentence, 0] + spans[sentence, 1])
        rows = slice(sentence * beams, (sentence + 1) * beams)
        _attend(queries[rows], memory, slots, no_bias, scores, out[rows])
