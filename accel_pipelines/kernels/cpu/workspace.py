"""Aligned buffers that a thread reuses. Touching fresh pages is slow, above all in a VM."""

import math
import weakref

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.parallel.workers import thread_buffers

CACHE_LINE = 64
_MOST_SPARE = 2**26  # bytes
NUMPY_TYPES = {
    torch.float32: np.float32, torch.int16: np.int16, torch.uint16: np.uint16, torch.int8: np.int8,
    torch.int32: np.int32,
}  # fmt: skip


def allocate(dtype: torch.dtype, *shape: int) -> Tensor:
    """Aligned memory from NumPy, which asks the system for huge pages where torch does not."""
    block = _block(math.prod(shape) * dtype.itemsize)
    return torch.from_numpy(np.ndarray(shape, NUMPY_TYPES[dtype], block))


def reuse_array(purpose: str, count: int) -> Array:
    """float32 values that are this thread's until it asks for the same purpose again, or idles."""
    return np.ndarray(count, np.float32, _kept_block(purpose, 4 * count, may_grow=True))


def lease(dtype: torch.dtype, planes: int, rows: int, width: int) -> Tensor:
    """[planes, `rows` or more, width]: the thread's last lease again, once nothing holds that."""
    row_bytes, last = planes * width * dtype.itemsize, getattr(thread_buffers, "last_lease", None)
    if last is not None and last() is not None:
        vars(thread_buffers).pop("leased", None)
    block = _kept_block("leased", rows * row_bytes)
    # With all the rows that fit, each plane starts where it did before, on pages already touched.
    array: Array = np.ndarray((planes, len(block) // row_bytes, width), NUMPY_TYPES[dtype], block)
    thread_buffers.last_lease = weakref.ref(array)
    return torch.from_numpy(array)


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
