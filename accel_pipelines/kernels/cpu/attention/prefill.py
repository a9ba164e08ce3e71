"""Blocked attention for the later tokens of a long prompt, whose keys come from the KV cache."""

from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.attention.blocked import (
    BLOCK,
    PAIRED,
    PackedHead,
    View,
    blocked_attention,
    empty_head,
    pack_keys,
)
from accel_pipelines.kernels.cpu.attention.paged import BatchArrays, is_blocked
from accel_pipelines.kernels.cpu.jit import routine
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4, load_vec4, prefetch_vec4, store_vec4
from accel_pipelines.kernels.descriptions import Heads


@routine
def _pack_slots(cache: Array, slots: Array, key_head: int, head_dim: int, head: PackedHead) -> None:
    padded_dim = (head_dim + VEC4 - 1) // VEC4 * VEC4
    rows, own = np.empty((2, PAIRED, padded_dim), np.float32), cache[:, :, key_head * padded_dim :]
    for first in range(0, len(slots), PAIRED):
        count = min(PAIRED, len(slots) - first)
        for row in range(count):
            upcoming = slots[min(first + row + PAIRED, len(slots) - 1)]
            for half in range(2):
                for at in range(0, padded_dim, VEC4):
                    prefetch_vec4(own[half, upcoming], at)
                    store_vec4(rows[half, row], at, load_vec4(own[half, slots[first + row]], at))
        pack_keys(rows[0, :count, :head_dim], rows[1, :count, :head_dim], first, head)


@routine
def prefill_attention(
    queries: Array,
    cache: Array,
    batch: BatchArrays,
    heads: Heads,
    some_heads: tuple[int, int],
    phase: Any,
    bias: Array,
    word: Array,
    out: Array,
) -> None:
    """For the entries that `paged_attention` leaves, in a range of the query heads."""
    (_, head_dim, group), view = heads, View(1, phase.window, phase.soft_cap)
    first, sequences = 0, batch.sequence_ids
    while first < len(out):
        stop = first
        while stop < len(out) and is_blocked(batch, stop) and sequences[stop] == sequences[first]:
            stop += 1
        if stop > first:
            earliest = max(batch.positions[first] + 1 - view.window, 0) if view.window else 0
            seen = slice(earliest // BLOCK * BLOCK, batch.positions[stop - 1] + 1)
            slots = batch.slot_table[sequences[first], seen]
            packed = empty_head(len(slots), head_dim, word)
            for head in range(*some_heads):
                if head == some_heads[0] or head % group == 0:
                    _pack_slots(cache, slots, head // group, head_dim, packed)
                own, own_bias = slice(head * head_dim, (head + 1) * head_dim), bias[head : head + 1]
                blocked_attention(
                    queries[first:stop, own], packed, len(slots), view, own_bias.ravel(),
                    out[first:stop, own],
                )  # fmt: skip
        first = max(stop, first + 1)
