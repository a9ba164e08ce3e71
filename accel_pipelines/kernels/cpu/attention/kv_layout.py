"""The KV cache's layout: a slot holds its heads in turn, each padded to whole Vec4s."""

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper, kernel, routine
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, store
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4, load_padded_vec4, prefetch_vec4, store_vec4
from accel_pipelines.kernels.descriptions import Heads


def padded_width(heads: Heads) -> int:
    return heads.num_heads * ((heads.head_dim + VEC4 - 1) // VEC4) * VEC4


@helper
def pad_heads(row: Array, heads: int, head_dim: int, padded: Array) -> None:
    padded_dim = len(padded) // heads
    for head in range(heads):
        stop = (head + 1) * head_dim
        for offset in range(0, padded_dim, VEC4):
            vec4 = load_padded_vec4(row, head * head_dim + offset, stop)
            store_vec4(padded, head * padded_dim + offset, vec4)


@helper
def unpad_heads(padded: Array, heads: int, row: Array) -> None:
    padded_dim, head_dim = len(padded) // heads, len(row) // heads
    for head in range(heads):
        start = head * head_dim
        for offset in range(0, head_dim, LANES):
            at = head * padded_dim + offset
            store(row, start + offset, start + head_dim, load(padded, at, at + LANES))


@routine
def write_slots(source: Array, first: int, heads: Heads, cache: Array, slots: Array) -> None:
    """Each row's key and value, from column `first` on, into `cache`, [2, slots, padded heads]."""
    num_heads, head_dim = heads
    for entry in range(len(slots)):
        upcoming = slots[min(entry + 1, len(slots) - 1)]
        for half in range(2):
            for at in range(0, cache.shape[2], VEC4):
                prefetch_vec4(cache[half, upcoming], at)
            row = source[entry, first + half * num_heads * head_dim :]
            pad_heads(row, num_heads, head_dim, cache[half, slots[entry]])


@kernel
def write_layers(source: Array, heads: Heads, cache: Array, slots: Array) -> None:
    """`source` is [entries, layers * 2 * inner], and `cache` [layers, 2, slots, padded heads]."""
    for layer in range(len(cache)):
        write_slots(source, layer * 2 * heads[0] * heads[1], heads, cache[layer], slots)
