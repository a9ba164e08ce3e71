"""Paged attention with pages of one token, over a KV cache of [2, slots, padded heads].

Queries arrive already scaled. Keys, and then values, stream past four at a time.
"""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.attention.kv_layout import pad_heads, unpad_heads
from accel_pipelines.kernels.cpu.attention.varlen import biased_softmax
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    Vec,
    load,
    multiply_add,
    reduce_sum4,
    store,
)
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4, Vec4, load_vec4, prefetch_vec4, store_vec4

_AHEAD = 8  # Rows that are fetched before their turn.


class BatchArrays(NamedTuple):
    """What attention reads of a `Batch`."""

    positions: Array
    prompt_starts: Array
    write_slots: Array
    sequence_ids: Array
    slot_table: Array
    source_slots: Array
    source_lengths: Array


@helper
def _dot(left: Vec4, right: Vec4) -> Vec:
    sums = multiply_add(left[1], right[1], left[0] * right[0])
    return multiply_add(left[3], right[3], multiply_add(left[2], right[2], sums))


@helper
def _add_weighted(sums: Vec4, values: Vec4, weight: float) -> Vec4:
    return (
        multiply_add(values[0], weight, sums[0]), multiply_add(values[1], weight, sums[1]),
        multiply_add(values[2], weight, sums[2]), multiply_add(values[3], weight, sums[3]),
    )  # fmt: skip


@helper
def _fetch(cache: Array, route: Array, place: int, at: int) -> Vec4:
    prefetch_vec4(cache, route[np.uintp(place + _AHEAD)] + at)
    return load_vec4(cache, route[np.uintp(place)] + at)


@helper
def _score(queries: Array, cache: Array, route: Array, count: int, scores: Array) -> None:
    width, heads, stride = queries.shape[1], scores.shape[1], scores.shape[2]
    padded_dim = width // heads
    for place in range(0, count, 4):
        head = offset = 0
        for vec4 in range(width // VEC4):
            at = vec4 * VEC4
            a, b = _fetch(cache, route, place, at), _fetch(cache, route, place + 1, at)
            c, d = _fetch(cache, route, place + 2, at), _fetch(cache, route, place + 3, at)
            for index in range(len(queries)):
                query = load_vec4(queries, index * width + at)
                totals = reduce_sum4(_dot(query, a), _dot(query, b), _dot(query, c), _dot(query, d))
                target = (index * heads + head) * stride + place
                if offset:
                    totals = totals + load(scores, target, target + 4)
                store(scores, target, target + 4, totals)
            head, offset = (head + 1, 0) if offset + VEC4 == padded_dim else (head, offset + VEC4)


@helper
def _mix(weights: Array, cache: Array, route: Array, count: int, mixed: Array) -> None:
    width, heads = mixed.shape[1], weights.shape[1]
    padded_dim = width // heads
    for place in range(0, count, 4):
        head = offset = 0
        for vec4 in range(width // VEC4):
            at = vec4 * VEC4
            a, b = _fetch(cache, route, place, at), _fetch(cache, route, place + 1, at)
            c, d = _fetch(cache, route, place + 2, at), _fetch(cache, route, place + 3, at)
            for index in range(len(mixed)):
                own = weights[np.uintp(index), np.uintp(head), np.uintp(place) :]
                sums = _add_weighted(load_vec4(mixed, index * width + at), a, own[0])
                sums = _add_weighted(_add_weighted(sums, b, own[1]), c, own[2])
                store_vec4(mixed, index * width + at, _add_weighted(sums, d, own[3]))
            head, offset = (head + 1, 0) if offset + VEC4 == padded_dim else (head, offset + VEC4)


@routine
def _attend(
    queries: Array, cache: Array, slots: Array, upcoming: Array, heads: int, bias: Array, out: Array
) -> None:
    """The rows of `out` share their `slots`, and whatever comes next reads the `upcoming` ones."""
    count, width = len(slots), cache.shape[2]
    whole = (count + 3) // 4 * 4  # The last slot repeats, with a weight of zero.
    route = np.empty(2 * whole + _AHEAD, np.int64)  # where each key starts, then each value
    for place in range(whole):
        route[place] = slots[min(place, count - 1)] * width
        route[whole + place] = route[place] + cache.shape[1] * width
    for place in range(_AHEAD):
        route[2 * whole + place] = upcoming[min(place, len(upcoming) - 1)] * width

    padded = np.empty((len(out), width), np.float32)
    scores = np.empty((len(out), heads, (count + LANES - 1) // LANES * LANES), np.float32)
    for index in range(len(out)):
        pad_heads(queries[index], heads, out.shape[1] // heads, padded[index])
    _score(padded, cache, route, count, scores)
    for index in range(len(out)):
        for head in range(heads):
            biased_softmax(scores[index, head], count, bias, head, count - 1)
    padded[:] = 0.0
    _mix(scores, cache, route[whole:], count, padded)
    for index in range(len(out)):
        unpad_heads(padded[index], heads, out[index])


@routine
def paged_attention(
    queries: Array,
    cache: Array,
    batch: BatchArrays,
    entries: tuple[int, int],
    heads: int,
    bias: Array,
    out: Array,
) -> None:
    """Each of a range of entries attends to its sequence's slots, up to its own."""
    for entry in range(*entries):
        slots = batch.slot_table[batch.sequence_ids[entry], : batch.positions[entry] + 1]
        upcoming = batch.slot_table[batch.sequence_ids[min(entry + 1, entries[1] - 1)]]
        rows = slice(entry, entry + 1)
        _attend(queries[rows], cache, slots, upcoming, heads, bias, out[rows])


@routine
def cross_attention(
    queries: Array,
    cache: Array,
    batch: BatchArrays,
    prompts: tuple[int, int],
    heads: int,
    out: Array,
) -> None:
    """The entries of each of a range of prompts share one reading of its source."""
    no_bias = np.empty((0, 0), np.float32)
    for prompt in range(*prompts):
        slots = batch.source_slots[prompt, : batch.source_lengths[prompt]]
        upcoming = batch.source_slots[min(prompt + 1, prompts[1] - 1)]
        rows = slice(batch.prompt_starts[prompt], batch.prompt_starts[prompt + 1])
        _attend(queries[rows], cache, slots, upcoming, heads, no_bias, out[rows])
