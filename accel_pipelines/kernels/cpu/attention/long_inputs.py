"""Blocked attention for the entries that varlen and paged attention leave: long sentences, and the
later tokens of a long prompt. As a kernel of its own, it is compiled only once an input needs it.
"""

from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.attention.blocked import (
    BLOCK,
    BLOCKED_FROM,
    PAIRED,
    PackedHead,
    View,
    blocked_attention,
    empty_head,
    pack_keys,
)
from accel_pipelines.kernels.cpu.attention.kv_layout import head_stride
from accel_pipelines.kernels.cpu.attention.paged import follows, is_blocked
from accel_pipelines.kernels.cpu.gemm.formats import attention_type
from accel_pipelines.kernels.cpu.jit import large_kernel, routine
from accel_pipelines.kernels.cpu.simd.vec4 import (
    VEC4,
    load_vec4,
    prefetch_vec4,
    store_vec4,
    vec4_scale,
    vec4_stride,
)
from accel_pipelines.kernels.cpu.sync import next_range
from accel_pipelines.kernels.descriptions import Heads
from accel_pipelines.parallel.team import ThreadContext


@routine
def _pack_slots(cache: Array, slots: Array, key_head: int, head_dim: int, head: PackedHead) -> None:
    padded_dim = (head_dim + VEC4 - 1) // VEC4 * VEC4
    rows = np.empty((2, PAIRED, padded_dim), np.float32)
    own = cache[:, :, key_head * head_stride(cache, head_dim) :]
    for first in range(0, len(slots), PAIRED):
        count = min(PAIRED, len(slots) - first)
        for row in range(count):
            upcoming = slots[min(first + row + PAIRED, len(slots) - 1)]
            for half in range(2):
                for vec4 in range(padded_dim // VEC4):
                    stored, at = own[half, slots[first + row]], vec4 * vec4_stride(cache)
                    prefetch_vec4(own[half, upcoming], at)
                    (a, b, c, d), scale = load_vec4(stored, at), vec4_scale(stored, at)
                    scaled = a * scale, b * scale, c * scale, d * scale
                    store_vec4(rows[half, row], vec4 * VEC4, scaled)
        pack_keys(rows[0, :count, :head_dim], rows[1, :count, :head_dim], first, head)


@routine
def _attend_to_slots(
    queries: Array,
    cache: Array,
    batch: Batch,
    heads: Heads,
    some_heads: tuple[int, int],
    phase: Any,
    bias: Array,
    word: Array,
    out: Array,
) -> None:
    (_, head_dim, group), view = heads, View(1, phase.window, phase.soft_cap)
    first, sequences = 0, batch.sequence_ids
    while first < len(out):
        stop = first
        while (
            stop < len(out) and is_blocked(batch, stop) and (stop == first or follows(batch, stop))
        ):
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


@large_kernel
def attend_in_long_prompts(
    queries: Array,
    cache: Array,
    batch: Batch,
    heads: Heads,
    phases: Array,
    bias: Array,
    out: Array,
    thread: ThreadContext,
) -> None:
    """`phases` has the one of paged attention. A team shares the heads."""
    word = np.empty(0, attention_type(cache))
    some_heads = next_range(thread, heads.num_heads, True)
    while some_heads[0] >= 0:
        _attend_to_slots(queries, cache, batch, heads, some_heads, phases[0], bias, word, out)
        some_heads = next_range(thread, heads.num_heads, False)


@routine
def _attend_in_sentence(
    qkv: Array, heads: Heads, some_heads: tuple[int, int], view: View, bias: Array, word: Array,
    out: Array,
) -> None:  # fmt: skip
    head_dim, inner = heads.head_dim, out.shape[1]
    packed = empty_head(len(qkv), head_dim, word)
    for head in range(*some_heads):
        own, own_bias = slice(head * head_dim, (head + 1) * head_dim), bias[head : head + 1].ravel()
        pack_keys(qkv[:, inner:][:, own], qkv[:, 2 * inner :][:, own], 0, packed)
        blocked_attention(qkv[:, own], packed, len(qkv), view, own_bias, out[:, own])


@large_kernel
def attend_in_long_sentences(
    qkv: Array,
    cache: Array,
    starts: Array,
    heads: Heads,
    phases: Array,
    bias: Array,
    out: Array,
    thread: ThreadContext,
) -> None:
    """`cache` only tells the precision."""
    word, view = np.empty(0, attention_type(cache)), View(0, phases[0].window, 0.0)
    some_heads = next_range(thread, heads.num_heads, True)
    while some_heads[0] >= 0:
        for sentence in range(len(starts) - 1):
            rows = slice(starts[sentence], starts[sentence + 1])
            if rows.stop - rows.start >= BLOCKED_FROM:
                _attend_in_sentence(qkv[rows], heads, some_heads, view, bias, word, out[rows])
        some_heads = next_range(thread, heads.num_heads, False)
