"""int8's packed weights in a memory-mapped file, so that later starts pack nothing and share pages.

An entry is a header, and then each of the model's allocations in turn, on a cache line.
"""

import json
import math
import mmap
import os
import time
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from accel_pipelines.common.imports import sources_digest
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.gemm.instructions import INT8_PAIRS_CAN_SATURATE, INT8_TILE
from accel_pipelines.kernels.cpu.store import WeightStore
from accel_pipelines.kernels.cpu.workspace import CACHE_LINE, NUMPY_TYPES
from accel_pipelines.models.binding import BoundModel
from accel_pipelines.models.builder import Model, build_model
from accel_pipelines.weights import cache_folder
from accel_pipelines.weights.cache_folder import HEADER_BYTES, LIMIT_VARIABLE
from accel_pipelines.weights.stored_model import files_unchanged, identity_of

FORMAT_VERSION = 1
_LOCK_SECONDS = 300  # Whoever holds it for longer was probably suspended.
_READ_AT_ONCE = 2**22
_LAYOUT = INT8_TILE.width, INT8_PAIRS_CAN_SATURATE, sources_digest("kernels", "models", "weights")


class _RecordingStore(WeightStore):
    def __init__(self) -> None:
        self.pieces: list[memoryview] = []

    def allocate(self, dtype: torch.dtype, *shape: int) -> Tensor:
        tensor = super().allocate(dtype, *shape)
        content = tensor.numpy().reshape(-1).view(np.uint8).data
        self.pieces += [content, memoryview(bytes(-len(content) % CACHE_LINE))]
        return tensor


class _MappedStore(WeightStore):
    is_filled = True

    def __init__(self, mapping: mmap.mmap) -> None:
        self._mapping, self._offset = mapping, HEADER_BYTES

    def allocate(self, dtype: torch.dtype, *shape: int) -> Tensor:
        array = np.frombuffer(self._mapping, NUMPY_TYPES[dtype], math.prod(shape), self._offset)
        self._offset += array.nbytes + -array.nbytes % CACHE_LINE
        return torch.from_numpy(array.reshape(shape))


def int8_model(stored: BoundModel, shortlist: Sequence[int]) -> tuple[Model, tuple[str, ...]]:
    """The model, and a note if its weights could not be cached."""

    def build(store: WeightStore) -> Model:
        with files_unchanged(stored):
            return build_model(stored, CpuKernels("int8", store), shortlist)

    if not cache_folder.size_limit():
        return build(WeightStore()), ()
    key = FORMAT_VERSION, _LAYOUT, identity_of(stored), tuple(shortlist)
    file = cache_folder.file_for(key, ".packed")
    if mapped := _open(file):
        return build(mapped), ()
    with ExitStack() as held:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(file.with_name("lock"), timeout=_LOCK_SECONDS))
        except (OSError, NotImplementedError) as error:
            return build(WeightStore()), _not_cached(error)
        if mapped := _open(file):  # Another process has packed them meanwhile.
            return build(mapped), ()
        model = build(store := _RecordingStore())
        try:
            _write(file, store.pieces, stored.weights.origin)
        except OSError as error:
            return model, _not_cached(error)
    return model, ()


def _not_cached(error: Exception) -> tuple[str]:
    return (f"the packed weights are not cached, so each start packs them: {error}",)


def _write(file: Path, pieces: Sequence[memoryview], model: str) -> None:
    size, checksum = HEADER_BYTES + sum(map(len, pieces)), 0
    if size > cache_folder.size_limit():
        raise OSError(f"their {size / 1e9:.2g} GB are more than {LIMIT_VARIABLE} allows")
    cache_folder.make_room(size)
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    written = int(time.time()) // 2 * 2 - 2  # Any file system holds it, and no later write has it.
    header = {
        "format_version": FORMAT_VERSION, "model": model[-300:], "bytes": size, "crc32": checksum,
        "mtime": written,
    }  # fmt: skip
    with cache_folder.writing_whole(file) as stream:
        stream.writelines([json.dumps(header).encode().ljust(HEADER_BYTES), *pieces])
    os.utime(file, (time.time(), written))


def _open(file: Path) -> _MappedStore | None:
    """A file that was touched or copied since it was written is read through, and checked."""
    with suppress(OSError, KeyError, TypeError), file.open("rb") as stream:
        header, status = cache_folder.read_header(stream), os.fstat(stream.fileno())
        if status.st_size != header["bytes"]:
            return None
        if status.st_mtime != header["mtime"]:
            checksum = 0
            while block := stream.read(_READ_AT_ONCE):
                checksum = zlib.crc32(block, checksum)
            if checksum != header["crc32"]:
                return None
        # Nothing writes to it, but torch takes no read-only memory.
        mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
        with suppress(OSError):
            os.utime(file, (time.time(), header["mtime"]))
        return _MappedStore(mapping)
    return None
