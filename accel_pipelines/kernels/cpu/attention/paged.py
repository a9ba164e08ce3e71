"""Paged attention with pages of one token, over a KV cache of [2, slots, padded heads].

Queries arrive already scaled. Keys, and then values, stream past four at a time.
"""

from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.attention.blocked import BLOCKED_FROM, View
from accel_pipelines.kernels.cpu.attention.kv_layout import head_stride, pad_heads, unpad_heads
from accel_pipelines.kernels.cpu.attention.varlen import biased_softmax
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.simd.four_lanes import (
    add_four,
    four_dots,
    from_four,
    load_four,
    spread_four,
)
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    REGISTER_LANES,
    Vec,
    load,
    multiply_add,
    soft_cap,
    splat,
    store,
)
from accel_pipelines.kernels.cpu.simd.vec4 import (
    VEC4,
    Vec4,
    load_vec4,
    prefetch_vec4,
    store_vec4,
    vec4_scale,
    vec4_stride,
)
from accel_pipelines.kernels.descriptions import Heads

_AHEAD = 8  # Rows that are fetched before their turn.
_ENTRIES_AT_ONCE = 8
# Whether the registers hold four rows for all their readers. Otherwise each loads them again.
_FOUR_FIT = REGISTER_LANES == LANES
_QUERY_FLOATS = 4096  # that stay in the first-level cache while the slots pass


@helper
def is_blocked(batch: Batch, entry: int) -> bool:
    """By the entry alone, since the two kinds of attention differ in their last bits."""
    is_prompt = len(batch.is_prompt) > 0 and batch.is_prompt[entry] > 0
    return is_prompt and batch.positions[entry] >= BLOCKED_FROM


@helper
def follows(batch: Batch, entry: int) -> bool:
    """Whether it is the next token after the entry before."""
    is_same = batch.sequence_ids[entry] == batch.sequence_ids[entry - 1]
    return is_same and batch.positions[entry] == batch.positions[entry - 1] + 1


@helper
def _add_weighted(sums: Vec4, values: Vec4, weight: Vec) -> Vec4:
    return (
        multiply_add(values[0], weight, sums[0]), multiply_add(values[1], weight, sums[1]),
        multiply_add(values[2], weight, sums[2]), multiply_add(values[3], weight, sums[3]),
    )  # fmt: skip


@helper
def _four_starts(route: Array, place: int) -> tuple[int, int, int, int]:
    four = route[np.uintp(place) :]
    return four[0], four[1], four[2], four[3]


@helper
def _prefetch_four(cache: Array, starts: tuple[int, int, int, int], at: int) -> None:
    prefetch_vec4(cache, starts[0] + at)
    prefetch_vec4(cache, starts[1] + at)
    prefetch_vec4(cache, starts[2] + at)
    prefetch_vec4(cache, starts[3] + at)


@helper
def _load_four(
    cache: Array, starts: tuple[int, int, int, int], at: int
) -> tuple[Vec4, Vec4, Vec4, Vec4]:
    return (
        load_vec4(cache, starts[0] + at), load_vec4(cache, starts[1] + at),
        load_vec4(cache, starts[2] + at), load_vec4(cache, starts[3] + at),
    )  # fmt: skip


@helper
def _four_scales(cache: Array, starts: tuple[int, int, int, int], at: int) -> Vec:
    return from_four(
        vec4_scale(cache, starts[0] + at), vec4_scale(cache, starts[1] + at),
        vec4_scale(cache, starts[2] + at), vec4_scale(cache, starts[3] + at),
    )  # fmt: skip


@helper
def _score(queries: Array, cache: Array, route: Array, count: int, scores: Array) -> None:
    width, heads, stride = queries.shape[1], scores.shape[1], scores.shape[2]
    padded_dim = width // heads
    for place in range(0, count, 4):
        own, ahead = _four_starts(route, place), _four_starts(route, place + _AHEAD)
        head = offset = 0
        for vec4 in range(width // VEC4):
            at, stored = vec4 * VEC4, vec4 * vec4_stride(cache)
            _prefetch_four(cache, ahead, stored)
            held, scales = _load_four(cache, own, stored), _four_scales(cache, own, stored)
            for index in range(len(queries)):
                query = load_vec4(queries, index * width + at)
                a, b, c, d = held if _FOUR_FIT else _load_four(cache, own, stored)
                totals = four_dots(query, a, b, c, d)
                add_four(
                    scores, (index * heads + head) * stride + place, totals * scales, offset > 0
                )
            head, offset = (head + 1, 0) if offset + VEC4 == padded_dim else (head, offset + VEC4)


@helper
def _mix(weights: Array, cache: Array, route: Array, count: int, mixed: Array) -> None:
    width, heads, stride = mixed.shape[1], weights.shape[1], weights.shape[2]
    padded_dim = width // heads
    for place in range(0, count, 4):
        own, ahead = _four_starts(route, place), _four_starts(route, place + _AHEAD)
        head = offset = 0
        for vec4 in range(width // VEC4):
            at, stored = vec4 * VEC4, vec4 * vec4_stride(cache)
            _prefetch_four(cache, ahead, stored)
            held, scales = _load_four(cache, own, stored), _four_scales(cache, own, stored)
            for index in range(len(mixed)):
                first = (index * heads + head) * stride + place
                w, x, y, z = spread_four(load_four(weights, first) * scales)
                a, b, c, d = held if _FOUR_FIT else _load_four(cache, own, stored)
                sums = _add_weighted(load_vec4(mixed, index * width + at), a, w)
                sums = _add_weighted(_add_weighted(sums, b, x), c, y)
                store_vec4(mixed, index * width + at, _add_weighted(sums, d, z))
            head, offset = (head + 1, 0) if offset + VEC4 == padded_dim else (head, offset + VEC4)


@helper
def _to_weights(scores: Array, seen: tuple[int, int], cap: float, bias: Array, head: int) -> None:
    """Scores outside the `seen` range get a weight of zero, which changes no bit of a sum."""
    first, stop = seen
    if cap:
        for at in range(first, stop, LANES):
            store(scores, at, stop, soft_cap(load(scores, at, stop), cap))
    biased_softmax(scores[first:], stop - first, bias, head, stop - first - 1)
    for at in range(0, first, LANES):
        store(scores, at, first, splat(0.0))
    for at in range(first + (stop - first + LANES - 1) // LANES * LANES, len(scores), LANES):
        store(scores, at, len(scores), splat(0.0))


@helper
def _all_to_weights(
    scores: Array, count: int, first_head: int, group: int, view: View, bias: Array
) -> None:
    """`scores` is [rows * group, key heads, slots]."""
    rows = len(scores) // group
    for row in range(rows):
        stop = count - (rows - 1 - row) * view.is_causal
        seen = max(stop - view.window, 0) if view.window else 0, stop
        for member in range(group):
            for head in range(scores.shape[1]):
                own, query_head = scores[row * group + member, head], (first_head + head) * group
                _to_weights(own, seen, view.soft_cap, bias, query_head + member)


@helper
def _pad_queries(queries: Array, first_head: int, heads: Heads, padded: Array) -> None:
    """Each member of a group of query heads becomes a row, laid out as the keys are."""
    _, head_dim, group = heads
    for row in range(len(queries)):
        for member in range(group):
            own = queries[row, (first_head * group + member) * head_dim :]
            pad_heads(own, group * head_dim, head_dim, padded[row * group + member])


@helper
def _unpad_results(padded: Array, first_head: int, heads: Heads, out: Array) -> None:
    _, head_dim, group = heads
    for row in range(len(out)):
        for member in range(group):
            own = out[row, (first_head * group + member) * head_dim :]
            unpad_heads(padded[row * group + member], group * head_dim, head_dim, own)


@routine
def _attend(
    queries: Array,
    cache: Array,
    slots: Array,
    upcoming: Array,
    heads: Heads,
    key_heads: tuple[int, int],
    view: View,
    bias: Array,
    out: Array,
) -> None:
    """The rows of `out` share their `slots`, and whatever comes next reads the `upcoming` ones."""
    count, width, (_, head_dim, group) = len(slots), cache.shape[2], heads
    whole = (count + 3) // 4 * 4  # The last slot repeats, with a weight of zero.
    route = np.empty(2 * whole + _AHEAD, np.int64)  # where each key starts, then each value
    for place in range(whole):
        route[place] = slots[min(place, count - 1)] * width
        route[whole + place] = route[place] + cache.shape[1] * width
    for place in range(_AHEAD):
        route[2 * whole + place] = upcoming[min(place, len(upcoming) - 1)] * width

    readers, padded_dim = len(out) * group, (head_dim + VEC4 - 1) // VEC4 * VEC4  # of a key
    stride = (count + LANES - 1) // LANES * LANES + (LANES if view.window else 0)
    at_once = max(_QUERY_FLOATS // (readers * padded_dim), 1)
    for first in range(key_heads[0], key_heads[1], at_once):
        some, part = (
            min(at_once, key_heads[1] - first),
            cache[0, 0, first * head_stride(cache, head_dim) :],
        )
        padded = np.empty((readers, some * padded_dim), np.float32)
        scores = np.empty((readers, some, stride), np.float32)
        _pad_queries(queries, first, heads, padded)
        _score(padded, part, route, count, scores)
        _all_to_weights(scores, count, first, group, view, bias)
        padded[:] = 0.0
        _mix(scores, part, route[whole:], count, padded)
        _unpad_results(padded, first, heads, out)


@routine
def paged_attention(
    queries: Array,
    cache: Array,
    batch: Batch,
    entries: tuple[int, int],
    heads: Heads,
    key_heads: tuple[int, int],
    phase: Any,
    bias: Array,
    out: Array,
) -> None:
    """Each of a range of entries attends to its sequence's slots, up to its own.

    A few entries that follow each other share one reading of its slots.
    """
    (first, end), sequences, view = (
        entries,
        batch.sequence_ids,
        View(1, phase.window, phase.soft_cap),
    )
    while first < end:
        stop = first + 1
        if is_blocked(batch, first):
            first = stop
            continue
        last = min(first + _ENTRIES_AT_ONCE, end)
        while stop < last and follows(batch, stop) and not is_blocked(batch, stop):
            stop += 1
        earliest = max(batch.positions[first] + 1 - view.window, 0) if view.window else 0
        slots = batch.slot_table[sequences[first], earliest : batch.positions[stop - 1] + 1]
        upcoming, rows = batch.slot_table[sequences[min(stop, end - 1)]], slice(first, stop)
        _attend(queries[rows], cache, slots, upcoming, heads, key_heads, view, bias, out[rows])
        first = stop


@routine
def cross_attention(
    queries: Array,
    cache: Array,
    batch: Batch,
    prompts: tuple[int, int],
    heads: Heads,
    key_heads: tuple[int, int],
    out: Array,
) -> None:
    """The entries of each of a range of prompts share one reading of its source."""
    no_bias, view = np.empty((0, 0), np.float32), View(0, 0, 0.0)
    for prompt in range(*prompts):
        slots = batch.source_slots[prompt, : batch.source_lengths[prompt]]
        upcoming = batch.source_slots[min(prompt + 1, prompts[1] - 1)]
        rows = slice(batch.prompt_starts[prompt], batch.prompt_starts[prompt + 1])
        if rows.stop > rows.start:
            _attend(
                queries[rows], cache, slots, upcoming, heads, key_heads, view, no_bias, out[rows]
            )
