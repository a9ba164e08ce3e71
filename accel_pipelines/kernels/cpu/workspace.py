"""Aligned buffers that a thread reuses. Touching fresh pages is slow, above all in a VM."""

import math
import weakref

import numpy as np
from numpy.typing import DTypeLike

from accel_pipelines.common.arrays import Array
from accel_pipelines.parallel.workers import thread_buffers

CACHE_LINE = 64
_MOST_SPARE = 2**26  # bytes


def allocate(dtype: DTypeLike, *shape: int) -> Array:
    """Aligned memory from NumPy, which asks the system for huge pages where torch does not."""
    block = _block(math.prod(shape) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, block)


def reuse_array(purpose: str, count: int) -> Array:
    """float32 values that are this thread's until it asks for the same purpose again, or idles."""
    return np.ndarray(count, np.float32, _kept_block(purpose, 4 * count, may_grow=True))


def lease(dtype: DTypeLike, planes: int, rows: int, width: int) -> Array:
    """[planes, 2, `rows` or more, width]: the thread's last lease again, once nothing holds it."""
    row_bytes = planes * 2 * width * np.dtype(dtype).itemsize
    last = getattr(thread_buffers, "last_lease", None)
    if last is not None and last() is not None:
        vars(thread_buffers).pop("leased", None)
    block = _kept_block("leased", rows * row_bytes)
    # With all the rows that fit, each plane starts where it did before, on pages already touched.
    rows = len(block) // row_bytes
    array = np.frombuffer(block[: rows * row_bytes].data, dtype)  # Its views keep it alive.
    thread_buffers.last_lease = weakref.ref(array)
    return array.reshape(planes, 2, rows, width)


def _kept_block(purpose: str, size: int, may_grow: bool = False) -> Array:
    blocks = vars(thread_buffers)
    if purpose not in blocks or len(blocks[purpose]) < size:
        # Spare room costs nothing until it is touched, and a new block would be touched anew.
        blocks[purpose] = _block(size + (min(4 * size, _MOST_SPARE) if may_grow else 0))
    return blocks[purpose]


def _block(size: int) -> Array:
    block = np.empty(size + CACHE_LINE, np.uint8)
    start = -block.ctypes.data % CACHE_LINE
    return block[start : start + size]
