"""The KV cache's layout: a slot holds its heads in turn, each padded to whole Vec4s."""

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper, kernel
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, store
from accel_pipelines.kernels.cpu.simd.vec4 import (
    VEC4,
    load_padded_vec4,
    prefetch_vec4,
    store_vec4,
    vec4_stride,
)
from accel_pipelines.kernels.descriptions import Heads


def vec4s_in_a_slot(heads: Heads) -> int:
    return heads.num_heads // heads.group * ((heads.head_dim + VEC4 - 1) // VEC4)


@helper
def head_stride(cache: Array, head_dim: int) -> int:
    return (head_dim + VEC4 - 1) // VEC4 * vec4_stride(cache)


@helper
def pad_heads(row: Array, step: int, head_dim: int, padded: Array) -> None:
    """Fill `padded` with heads that start every `step` values in `row`."""
    start = at = 0
    while at < len(padded):
        for offset in range(0, head_dim, VEC4):
            store_vec4(padded, at, load_padded_vec4(row, start + offset, start + head_dim))
            at += vec4_stride(padded)
        start += step


@helper
def unpad_heads(padded: Array, step: int, head_dim: int, row: Array) -> None:
    start = 0
    for at in range(0, len(padded), (head_dim + VEC4 - 1) // VEC4 * VEC4):
        for offset in range(0, head_dim, LANES):
            values = load(padded, at + offset, at + offset + LANES)
            store(row, start + offset, start + head_dim, values)
        start += step


@helper
def write_slots(source: Array, first: int, heads: Heads, cache: Array, slots: Array) -> None:
    """Each row's key and value, from column `first` on, into `cache`, [2, slots, padded heads]."""
    num_heads, head_dim, group = heads
    for entry in range(len(slots)):
        upcoming = slots[min(entry + 1, len(slots) - 1)]
        for half in range(2):
            for at in range(0, cache.shape[2], vec4_stride(cache)):
                prefetch_vec4(cache[half, upcoming], at)
            row = source[entry, first + half * (num_heads // group) * head_dim :]
            pad_heads(row, head_dim, head_dim, cache[half, slots[entry]])


@kernel
def write_layers(source: Array, heads: Heads, cache: Array, slots: Array) -> None:
    """`source` is [entries, layers * 2 * kv_inner], and `cache` [layers, 2, slots, padded]."""
    for layer in range(len(cache)):
        write_slots(source, layer * (source.shape[1] // len(cache)), heads, cache[layer], slots)
