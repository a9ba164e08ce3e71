"""The KV cache's layout: a slot holds its heads in turn, each padded to whole Vec4s."""

from accel_pipelines.kernels.cpu.jit import Array, helper, kernel
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, store
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4, load_padded_vec4, store_vec4


@helper
def pad_heads(row: Array, heads: int, head_dim: int, padded: Array) -> None:
    room = len(padded) // heads
    for head in range(heads):
        stop = (head + 1) * head_dim
        for offset in range(0, room, VEC4):
            vec4 = load_padded_vec4(row, head * head_dim + offset, stop)
            store_vec4(padded, head * room + offset, vec4)


@helper
def unpad_heads(padded: Array, heads: int, row: Array) -> None:
    room, head_dim = len(padded) // heads, len(row) // heads
    for head in range(heads):
        start = head * head_dim
        for offset in range(0, head_dim, LANES):
            at = head * room + offset
            store(row, start + offset, start + head_dim, load(padded, at, at + LANES))


@kernel
def write_cache(source: Array, heads: int, target: Array, start: int) -> None:
    """Both are [layers, 2, slots, width], and contiguous along the width."""
    layers, halves, slots, width = source.shape
    for slot in range(slots):
        for layer in range(layers):
            for half in range(halves):
                row = source[layer, half, slot]
                pad_heads(row, heads, width // heads, target[layer, half, start + slot])
