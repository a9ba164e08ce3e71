"""Blocked attention with an online softmax, for many queries that read the same keys.

One head's keys and values are packed as weights are, so both products run on the GEMM microkernel.
The lower precisions pack 16-bit integers, with a scale for each query, key and value. Blocks begin
at fixed positions, so a query's result depends only on the keys that it sees.

Their error is about 3e-4 of the result, and without VNNI, 8 bits would be little faster.
"""

from typing import Any, NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import is_quantized, panel_width_of, tile_rows
from accel_pipelines.kernels.cpu.gemm.microkernel import multiply_tile
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.rowwise import row_maximum
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    exp,
    load,
    maximum,
    multiply_add,
    prefetch,
    reduce_max,
    reduce_sum,
    rough_exp2,
    soft_cap,
    splat,
    store,
    store_pairs,
)

PAIRED = 2 * LANES  # the values that fill a vector of words, as 16-bit integers
BLOCK = 256  # keys
BLOCKED_FROM = 192  # Fewer keys would leave much of their one block empty.
_QUERIES_AT_ONCE = 120  # They all read a block while it is in the cache.
# The norm of a query or key, the sum of a block's weights, and a value's largest feature. So every
# product sums to 2**30 at most.
_LARGEST = np.float32(32000)
_TILES_AT_ONCE = 2  # They read a panel while it is in the first-level cache.
_AHEAD = 8  # rows
_ONE: Any = np.float32(1.0)
_LOG2_E: Any = np.float32(1 / np.log(2))
_LN_2 = np.float32(np.log(2))
_HALVED = np.float32(0.5) ** np.arange(80, dtype=np.float32)
_TINY = np.float32(1e-25)
_Buffers = tuple[Array, Array, Array, Array]


class View(NamedTuple):
    """What the rows see of their keys."""

    is_causal: int  # If so the last row sees them all, and each earlier row one fewer.
    window: int  # as in `Attention`
    soft_cap: float


class PackedHead(NamedTuple):
    keys: Array  # [panels of positions, depth, panel width]
    values: Array  # [blocks, panels of features, depth, panel width]
    scales: Array  # [2, positions]: of the keys, and of the values


@routine
def empty_head(count: int, head_dim: int, word: Array) -> PackedHead:
    """For `count` keys, in the format of the array `word`."""
    width, per_word = panel_width_of(word), 1 + is_quantized(word)
    blocks, padded_dim = (count + BLOCK - 1) // BLOCK, (head_dim + PAIRED - 1) // PAIRED * PAIRED
    return PackedHead(
        np.zeros((blocks * BLOCK // width, padded_dim // per_word, width), word.dtype),
        np.zeros((blocks, (head_dim + width - 1) // width, BLOCK // per_word, width), word.dtype),
        np.zeros((2, blocks * BLOCK), np.float32),
    )


@helper
def _prefetch_row(rows: Array, row: int) -> None:
    """A head's rows lie too far apart for the CPU to foresee them."""
    for at in range(0, rows.shape[1], LANES):
        prefetch(rows[min(row, len(rows) - 1)], at)


@helper
def _to_words(row: Array, size: int, words: Array) -> float:
    """A query or key of `size` features. Returns its scale."""
    if not is_quantized(words):
        for at in range(0, len(words), LANES):
            store(words, at, at + LANES, load(row, at, size))
        return _ONE
    squares = splat(0.0)
    for at in range(0, size, LANES):
        squares = multiply_add(load(row, at, size), load(row, at, size), squares)
    scale = np.sqrt(reduce_sum(squares)) / _LARGEST + _TINY
    inverse = _ONE / scale
    for at in range(0, len(words), LANES):
        low, high = load(row, 2 * at, size), load(row, 2 * at + LANES, size)
        store_pairs(words, at, low * inverse, high * inverse)
    return scale


@helper
def _value_scale(row: Array) -> float:
    largest = splat(0.0)
    for at in range(0, len(row), LANES):
        values = load(row, at, len(row))
        largest = maximum(maximum(values, 0.0 - values), largest) + values * 0.0  # keeps a NaN
    return reduce_max(largest) / _LARGEST + reduce_sum(largest) * np.float32(0.0) + _TINY


@routine
def pack_keys(keys: Array, values: Array, first: int, head: PackedHead) -> None:
    """[positions, head_dim] each, from the position `first` on, which `PAIRED` divides."""
    _pack(keys, values, first, head, np.empty(head.keys.shape[1], head.keys.dtype))


@helper
def _pack(keys: Array, values: Array, first: int, head: PackedHead, words: Array) -> None:
    (count, head_dim), width, scales = keys.shape, panel_width_of(head.keys), head.scales[:, first:]
    for row in range(count):
        _prefetch_row(keys, row + _AHEAD)
        _prefetch_row(values, row + _AHEAD)
        scales[0, row] = _to_words(keys[row], head_dim, words)
        scales[1, row] = _value_scale(values[row]) if is_quantized(words) else 1.0
        panel, column = divmod(first + row, width)
        for step in range(len(words)):
            head.keys[panel, step, column] = words[step]
    for row in range(count):
        block, place = divmod(first + row, BLOCK)
        partner = min(row + LANES, count - 1)  # One past the end has a weight of zero.
        for at in range(0, head_dim, LANES):
            panel, own = head.values[block, at // width], load(values[row], at, head_dim)
            if not is_quantized(words):
                store(panel[place], at % width, width, own)
            elif place % PAIRED < LANES:
                other = load(values[partner], at, head_dim) * (_ONE / scales[1, partner])
                target = panel[place // PAIRED * LANES + place % LANES]
                store_pairs(target, at % width, own * (_ONE / scales[1, row]), other)


@helper
def _finish_scores(
    scores: Array, seen: tuple[int, int], scales: Array, scale: float, cap: float, bias: Array,
    distance: int,
) -> float:  # fmt: skip
    """`distance` is from the query to the block's first key.

    The scores become powers of two. Returns the next whole number above the highest.
    """
    scale, cap = scale * _LOG2_E, cap * _LOG2_E
    best = other = splat(-np.inf)  # Two chains, since each comparison waits for the one before.
    for at in range(0, BLOCK, LANES):
        values = load(scores, at, at + LANES) * load(scales, at, at + LANES) * scale
        if cap:
            values = soft_cap(values, cap)
        if len(bias):
            start = min(max(len(bias) // 2 + distance + at, 0), len(bias) - LANES)
            values = multiply_add(load(bias, start, start + LANES), _LOG2_E, values)
        store(scores, at, at + LANES, values)
        best, other = other, maximum(best, values)
    if seen == (0, BLOCK):
        return np.ceil(reduce_max(maximum(best, other)))
    scores[: seen[0]], scores[max(seen[1], 0) :] = -np.inf, -np.inf
    return np.ceil(row_maximum(scores, BLOCK))


@helper
def _to_weights(scores: Array, peak: float, scales: Array, weights: Array) -> tuple[float, float]:
    """`scales` has those of the keys up to the row's last.

    Returns the softmax's denominator, and the scale of the weights.
    """
    total = scaled_total = splat(0.0)
    for at in range(0, BLOCK, LANES):
        if is_quantized(weights):
            values = rough_exp2(load(scores, at, at + LANES), peak)
            scaled = values * load(scales, at, len(scales))
            store(scores, at, at + LANES, scaled)
            scaled_total = scaled_total + scaled
        else:
            values = exp((load(scores, at, at + LANES) - peak) * _LN_2)
            store(weights, at, at + LANES, values)
        total = total + values
    if not is_quantized(weights):
        return reduce_sum(total), _ONE
    inverse = _LARGEST / reduce_sum(scaled_total)
    for at in range(0, BLOCK, PAIRED):
        low, high = load(scores, at, at + LANES), load(scores, at + LANES, at + PAIRED)
        store_pairs(weights, at // 2, low * inverse, high * inverse)
    return reduce_sum(total), _ONE / inverse


@helper
def _merge(found: Array, mixed: Array, running: Array, sums: Array) -> None:
    """Add one block's results to a row's. `found` is [peak, denominator, scale of `mixed`], and
    `running` the first two of those."""
    peak, gap = max(found[0], running[0]), abs(found[0] - running[0])
    smaller = _HALVED[int(gap) if gap < len(_HALVED) else -1]
    old, new = (_ONE, smaller) if found[0] < peak else (smaller, _ONE)
    running[0], running[1] = peak, running[1] * old + found[1] * new
    for at in range(0, len(sums), LANES):
        added = load(mixed, at, len(sums)) * (found[2] * new)
        store(sums, at, len(sums), multiply_add(load(sums, at, len(sums)), old, added))


@helper
def _seen(row: int, rows: int, count: int, view: View) -> tuple[int, int]:
    position, reach = count - rows + row, view.window - 1 if view.window else count
    return max(position - reach, 0), min(position + 1 + reach * (1 - view.is_causal), count)


@routine
def blocked_attention(
    queries: Array, head: PackedHead, count: int, view: View, bias: Array, out: Array
) -> None:
    """`queries` and `out` are [rows, head_dim], and the last row is at the last of `count` keys.

    `bias` is this head's, as `varlen_attention` takes it.
    """
    (rows, head_dim), (keys, values, _) = out.shape, head
    height, width = _TILES_AT_ONCE * tile_rows(keys), panel_width_of(keys)
    words = np.empty((_QUERIES_AT_ONCE, keys.shape[1]), keys.dtype)
    query_scales = np.empty(_QUERIES_AT_ONCE, np.float32)
    running = np.empty((_QUERIES_AT_ONCE, 2), np.float32)
    sums = np.empty((_QUERIES_AT_ONCE, head_dim), np.float32)
    scores, found = np.zeros((height, BLOCK), np.float32), np.empty((height, 3), np.float32)
    weights = np.zeros((height, values.shape[2]), keys.dtype)
    mixed = np.empty((height, values.shape[1] * width), np.float32)

    for first in range(0, rows, _QUERIES_AT_ONCE):
        some = min(_QUERIES_AT_ONCE, rows - first)
        for row in range(some):
            _prefetch_row(queries, first + row + _AHEAD)
            _prefetch_row(out, first + row)
            query_scales[row] = _to_words(queries[first + row], head_dim, words[row])
        running[:, 0], running[:, 1], sums[:] = -np.inf, 0.0, 0.0
        _attend_blocks(
            words[:some], query_scales, head, (first, rows, count), view, bias,
            (scores, found, weights, mixed), running, sums,
        )  # fmt: skip
        for row in range(some):
            inverse = _ONE / running[row, 1]
            for at in range(0, head_dim, LANES):
                store(out[first + row], at, head_dim, load(sums[row], at, head_dim) * inverse)


@helper
def _multiply(rows: Array, panel: Array, results: Array) -> None:
    for top in range(0, len(rows), tile_rows(panel)):
        multiply_tile(rows[top : top + tile_rows(panel)], panel, results[top:], 0, 1)


@helper
def _attend_blocks(
    words: Array, query_scales: Array, head: PackedHead, place: tuple[int, int, int], view: View,
    bias: Array, buffers: _Buffers, running: Array, sums: Array,
) -> None:  # fmt: skip
    (first, rows, count), height = place, len(buffers[0])
    for start in range(0, count, BLOCK):
        for top in range(0, len(words), height):
            _attend_block(
                words[top : top + height], query_scales[top:], head,
                (first + top, rows, count, start), view, bias, buffers, running[top:], sums[top:],
            )  # fmt: skip


@helper
def _attend_block(
    words: Array, query_scales: Array, head: PackedHead, place: tuple[int, int, int, int],
    view: View, bias: Array, buffers: _Buffers, running: Array, sums: Array,
) -> None:  # fmt: skip
    """A few queries meet one block. `place` is (first row, rows, keys, first key)."""
    (keys, values, scales), (scores, found, weights, mixed) = head, buffers
    (top, rows, count, start), width = place, panel_width_of(keys)
    reach = min(_seen(top + len(words) - 1, rows, count, view)[1] - start, BLOCK)
    unseen = max(_seen(top, rows, count, view)[0] - start, 0)
    if reach <= unseen:
        return
    for at in range(unseen // width * width, reach, width):
        _multiply(words, keys[(start + at) // width], scores[:, at:])
    for row in range(len(words)):
        first, stop = _seen(top + row, rows, count, view)
        seen, position = (max(first - start, 0), min(stop - start, BLOCK)), count - rows + top + row
        found[row, 0] = _finish_scores(
            scores[row], seen, scales[0, start:], query_scales[row], view.soft_cap, bias,
            start - position,
        )  # fmt: skip
    for row in range(len(words)):
        if found[row, 0] != -np.inf:
            own_scales = scales[1, start : _seen(top + row, rows, count, view)[1]]
            found[row, 1], found[row, 2] = _to_weights(
                scores[row], found[row, 0], own_scales, weights[row]
            )
    depth = (reach + PAIRED - 1) // PAIRED * PAIRED * values.shape[2] // BLOCK
    skipped = unseen // PAIRED * PAIRED * values.shape[2] // BLOCK
    for panel in range(values.shape[1]):
        own = values[start // BLOCK, panel, skipped:depth]
        _multiply(weights[: len(words), skipped:], own, mixed[:, panel * width :])
    for row in range(len(words)):
        if found[row, 0] != -np.inf:
            _merge(found[row], mixed[row], running[row], sums[row])
