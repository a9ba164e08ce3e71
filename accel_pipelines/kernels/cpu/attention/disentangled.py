"""DeBERTa's disentangled attention, in which queries and keys also meet their distance's vectors.

It is a kernel of its own, so that only such a model waits for it to compile.
"""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.attention.varlen import (
    PANEL_WIDTH,
    TILE_ROWS,
    HeadBuffers,
    biased_softmax,
    head_buffers,
    mix_values,
    multiply_panels,
    pack_head,
)
from accel_pipelines.kernels.cpu.jit import helper, large_kernel
from accel_pipelines.kernels.cpu.simd.vec import LANES
from accel_pipelines.kernels.cpu.sync import next_range
from accel_pipelines.kernels.descriptions import Heads
from accel_pipelines.parallel.team import ThreadContext


def packed_tables(keys: Array, queries: Array, heads: Heads) -> Array:
    """[buckets, inner] each, as [heads, 2, panels, head_dim, panel width]."""
    both = np.pad([keys, queries], ((0, 0), (0, -len(keys) % PANEL_WIDTH), (0, 0)))
    return both.reshape(2, -1, PANEL_WIDTH, *heads[:2]).transpose(3, 0, 1, 4, 2)


@helper
def _attend_head(
    qkv: Array, start: int, heads: Heads, tables: Array, buckets: Array, own: HeadBuffers,
    by_query: Array, by_key: Array, out: Array,
) -> None:  # fmt: skip
    """`buckets` are those of this sentence's distances, from 1 - length on."""
    length, last = len(qkv), len(qkv) - 1
    pack_head(qkv, start, heads, own)
    for top in range(0, length, TILE_ROWS):
        keys = qkv[top : top + TILE_ROWS, heads.num_heads * heads.head_dim + start :]
        met = buckets[top], buckets[last + top + len(keys) - 1] + 1
        multiply_panels(keys, tables[1], met, by_key[top:])
    for top in range(0, length, TILE_ROWS):
        queries = qkv[top : top + TILE_ROWS, start:]
        met = buckets[last - top - len(queries) + 1], buckets[2 * last - top] + 1
        multiply_panels(queries, tables[0], met, by_query)
        multiply_panels(queries, own.keys, (0, length), own.scores)
        for key in range(length):
            for row in range(len(queries)):
                bucket = np.uintp(buckets[np.uintp(last + key - top - row)])
                own.scores[row, key] += by_query[row, bucket] + by_key[key, bucket]
        for row in range(len(queries)):
            biased_softmax(own.scores[row], length, by_query[:0], 0, 0)
        mix_values(own, (0, length), heads.head_dim, out[top : top + TILE_ROWS, start:])


@large_kernel
def disentangled_attention(
    qkv: Array,
    starts: Array,
    heads: Heads,
    phases: Array,
    vectors: Array,
    out: Array,
    thread: ThreadContext,
) -> None:
    """The first of the `phases` is its own, whose vectors are `packed_tables` and the buckets.

    A team shares the heads.
    """
    phase, longest = phases[0], 0
    for index in range(len(starts) - 1):
        longest = max(longest, starts[index + 1] - starts[index])
    size = heads.num_heads * 2 * phase.panels * heads.head_dim * PANEL_WIDTH
    tables = vectors[phase.vectors_at :][:size].reshape(
        heads.num_heads, 2, phase.panels, heads.head_dim, PANEL_WIDTH
    )
    buckets = np.empty(2 * longest, np.int64)
    for at in range(len(buckets)):
        place = min(max(at + 1 - longest + phase.reach, 0), 2 * phase.reach)
        buckets[at] = vectors[phase.vectors_at + size + place]
    own = head_buffers(longest, heads.head_dim)
    # A spare cache line keeps the rows out of each other's cache sets.
    terms = np.empty((TILE_ROWS + longest, phase.panels * PANEL_WIDTH + LANES), np.float32)
    some_heads = next_range(thread, heads.num_heads, True)
    while some_heads[0] >= 0:
        for index in range(len(starts) - 1):
            first, stop = starts[index], starts[index + 1]
            for head in range(*some_heads):
                _attend_head(
                    qkv[first:stop], head * heads.head_dim, heads, tables[head],
                    buckets[longest - stop + first :], own, terms[:TILE_ROWS], terms[TILE_ROWS:],
                    out[first:stop],
                )  # fmt: skip
        some_heads = next_range(thread, heads.num_heads, False)
