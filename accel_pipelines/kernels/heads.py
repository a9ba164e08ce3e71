"""How a cache holds a key or a value: head by head, each padded to whole chunks."""

from accel_pipelines.kernels.chunks import CHUNK, load_padded_chunk, store_chunk
from accel_pipelines.kernels.jit import Array, helper, kernel
from accel_pipelines.kernels.lanes import LANES, load, store


@helper
def pad_heads(row: Array, heads: int, head_width: int, padded: Array) -> None:
    room = len(padded) // heads
    for head in range(heads):
        stop = (head + 1) * head_width
        for offset in range(0, room, CHUNK):
            chunk = load_padded_chunk(row, head * head_width + offset, stop)
            store_chunk(padded, head * room + offset, chunk)


@helper
def unpad_heads(padded: Array, heads: int, row: Array) -> None:
    room, head_width = len(padded) // heads, len(row) // heads
    for head in range(heads):
        start = head * head_width
        for offset in range(0, head_width, LANES):
            at = head * room + offset
            store(row, start + offset, start + head_width, load(padded, at, at + LANES))


@kernel
def write_cache(source: Array, heads: int, target: Array, start: int) -> None:
    """Both are [layers, 2, slots, width], and contiguous along the width."""
    layers, halves, slots, width = source.shape
    for slot in range(slots):
        for layer in range(layers):
            for half in range(halves):
                row = source[layer, half, slot]
                pad_heads(row, heads, width // heads, target[layer, half, start + slot])
