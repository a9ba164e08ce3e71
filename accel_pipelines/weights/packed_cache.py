"""A packed model in a memory-mapped file, so that later starts pack nothing and share its pages.

An entry is a header, each of the model's arrays on a cache line, and then the objects around them.
"""

import io
import json
import mmap
import os
import pickle
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from accel_pipelines.common import cache_folder
from accel_pipelines.common.cache_folder import HEADER_BYTES, LIMIT_VARIABLE, NOT_CACHED
from accel_pipelines.common.imports import in_use, sources_digest
from accel_pipelines.kernels.cpu.gemm.formats import BFLOAT16_WEIGHTS, FORMATS
from accel_pipelines.kernels.cpu.gemm.instructions import INT8_PAIRS_CAN_SATURATE
from accel_pipelines.kernels.cpu.workspace import CACHE_LINE
from accel_pipelines.models.model import Model

FORMAT_VERSION = 2
_LOCK_SECONDS = 300  # Whoever holds it for longer was probably suspended.
_READ_AT_ONCE = 2**22
_LAYOUT = (
    [(each.tile.width, each.tile.emulated) for each in (*FORMATS.values(), BFLOAT16_WEIGHTS)],
    INT8_PAIRS_CAN_SATURATE,
    sources_digest("engine", "kernels", "models", "weights"),
)
_OTHER_CLASSES = ("numpy", "dtype"), ("collections", "OrderedDict")
_OWN_MODULES = tuple(
    f"accel_pipelines.{name}" for name in ("kernels.", "models.", "parallel.cores")
)


class _ModelWriter(pickle.Pickler):
    """It sets the arrays aside. Those over the same memory are stored once."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, protocol=4)
        self.pieces: list[memoryview] = []
        self.end = HEADER_BYTES
        self._offsets: dict[tuple[int, int], int] = {}

    def persistent_id(self, value: Any) -> object:
        if is_tensor := (torch := in_use("torch")) is not None and isinstance(value, torch.Tensor):
            value = value.numpy()  # Whisper's encoder is a module.
        if not isinstance(value, np.ndarray):
            return None
        content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        if (memory := (content.ctypes.data, len(content))) not in self._offsets:
            self._offsets[memory], padding = self.end, bytes(-len(content) % CACHE_LINE)
            self.pieces += [content.data, memoryview(padding)]
            self.end += len(content) + len(padding)
        return value.shape, value.dtype, self._offsets[memory], is_tensor

    def reducer_override(self, value: Any) -> Any:
        """Some releases of Python would store a call of `getattr`."""
        return (type(value), (value.value,)) if isinstance(value, Enum) else NotImplemented


class _ModelReader(pickle.Unpickler):
    """It makes only our own records, and arrays over the mapping."""

    def __init__(self, objects: bytes, mapping: mmap.mmap) -> None:
        super().__init__(io.BytesIO(objects))
        self._mapping = mapping

    def persistent_load(self, array: Any) -> object:
        shape, dtype, offset, is_tensor = array
        found = np.ndarray(shape, dtype, self._mapping, offset)
        return import_module("torch").from_numpy(found) if is_tensor else found

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(_OWN_MODULES) or (module, name) in _OTHER_CLASSES:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a model")


def cached_model(key: str) -> Model | None:
    """A file that was touched or copied since it was written is read through, and checked."""
    if not cache_folder.size_limit():
        return None
    file = _file_for(key)
    with suppress(OSError, KeyError, TypeError, pickle.UnpicklingError), file.open("rb") as stream:
        header, status = cache_folder.read_header(stream), os.fstat(stream.fileno())
        if status.st_size != header["bytes"]:
            return None
        if status.st_mtime != header["mtime"]:
            checksum = 0
            while block := stream.read(_READ_AT_ONCE):
                checksum = zlib.crc32(block, checksum)
            if checksum != header["crc32"]:
                return None
        # Nothing writes to it, but torch takes no read-only memory, and Numba would compile anew.
        mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
        if zlib.crc32(objects := mapping[header["objects_at"] :]) != header["objects_crc32"]:
            return None
        with suppress(OSError):
            os.utime(file, (time.time(), header["mtime"]))
        return _ModelReader(objects, mapping).load()
    return None


def through_cache(key: str, name: str, build: Callable[[], Model]) -> tuple[Model, tuple[str, ...]]:
    """The cached model, or else a new one, and a note if that could not be cached."""
    if not cache_folder.size_limit():
        return build(), ()
    if model := cached_model(key):
        return model, ()
    from filelock import FileLock  # A warm start spares its import.

    file = _file_for(key)
    with ExitStack() as held:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(file.with_name("lock"), timeout=_LOCK_SECONDS))
        except (OSError, NotImplementedError) as error:
            return build(), _not_cached(error)
        if model := cached_model(key):  # Another process has packed it meanwhile.
            return model, ()
        model = build()
        if model.shortlist is None:
            model.output_layer.prepare_argmax()  # It would need torch later.
        try:
            _write(file, model, name)
        except OSError as error:
            return model, _not_cached(error)
    return model, ()


def _file_for(key: str) -> Path:
    return cache_folder.file_for((FORMAT_VERSION, _LAYOUT, key), ".packed")


def _not_cached(error: Exception) -> tuple[str]:
    return (f"{NOT_CACHED}: {error}",)


def _write(file: Path, model: Model, name: str) -> None:
    writer = _ModelWriter(objects := io.BytesIO())
    writer.dump(model)
    pieces = [*writer.pieces, objects.getbuffer()]
    size, checksum = writer.end + len(pieces[-1]), 0
    if size > cache_folder.size_limit():
        raise OSError(f"their {size / 1e9:.2g} GB are more than {LIMIT_VARIABLE} allows")
    cache_folder.make_room(size)
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    written = int(time.time()) // 2 * 2 - 2  # Any file system holds it, and no later write has it.
    header = {
        "format_version": FORMAT_VERSION, "model": name[-300:], "bytes": size, "crc32": checksum,
        "mtime": written, "objects_at": writer.end, "objects_crc32": zlib.crc32(pieces[-1]),
    }  # fmt: skip
    with cache_folder.writing_whole(file) as stream:
        stream.writelines([json.dumps(header).encode().ljust(HEADER_BYTES), *pieces])
    os.utime(file, (time.time(), written))
