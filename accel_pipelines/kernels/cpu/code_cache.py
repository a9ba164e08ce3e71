"""The kernels' machine code on disk, keyed by a hash of all their sources.

Numba's own index notices a change only in a kernel's own file, and trusts whatever it reads.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba

from accel_pipelines.common.imports import sources_digest

# What a later Numba raises if it has moved or changed the internals that we use.
LACKING_INTERNALS = ImportError, AttributeError, TypeError, ValueError
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_SOURCES_DIGEST = sources_digest("kernels", "parallel")


class _CodeFiles:
    """A checksummed file for each signature and CPU. A missing or damaged one is compiled again."""

    def __init__(self, folder: str, kernel_name: str, features: Sequence[str]) -> None:
        from numba.core.serialize import dumps

        self._folder, self._name, self._dumps = Path(folder), kernel_name, dumps
        self._features = features  # Numba's own key lacks those that LLVM does not find.

    def load(self, key: object) -> Any:
        with suppress(OSError):
            content = self._file(key).read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(code).digest() == checksum:
                return pickle.loads(code)
        return None

    def save(self, key: object, compiled: object) -> None:
        code, unfinished = self._dumps(compiled), self._folder / f"{uuid.uuid4().hex}.unfinished"
        try:
            unfinished.write_bytes(hashlib.sha256(code).digest() + code)
            os.replace(unfinished, self._file(key))
        finally:
            unfinished.unlink(missing_ok=True)
        for file in self._folder.glob(f"{self._name}-*.nbc"):
            if _SOURCES_DIGEST not in file.name:
                file.unlink(missing_ok=True)

    def _file(self, key: object) -> Path:
        variant = hashlib.sha256(
            repr((key, self._features, numba.__version__, sys.version)).encode()
        )
        return self._folder / f"{self._name}-{_SOURCES_DIGEST}-{variant.hexdigest()[:16]}.nbc"


def with_caching(compile_: Callable[[], Any], features: Sequence[str]) -> Any:
    """Each process compiles for itself if nothing can be written, or Numba's cache has changed."""
    with suppress(RuntimeError, *LACKING_INTERNALS):  # The first is for no writable folder.
        dispatcher = compile_()
        dispatcher.enable_caching()
        cache = dispatcher._cache
        if {"load", "save"} <= {*dir(cache._cache_file)}:
            cache._cache_file = _CodeFiles(cache.cache_path, dispatcher.__name__, features)
            cache._guard_against_spurious_io_errors = lambda: suppress(OSError, *LACKING_INTERNALS)
            cache.load_overload = partial(_load, cache)
            return dispatcher
    return compile_()


def _load(cache: Any, signature: object, context: object) -> Any:
    """Numba's own first imports and registers all that it can compile, which takes 0.3 s."""
    with cache._guard_against_spurious_io_errors():
        from numba.core.runtime import rtsys

        rtsys.initialize(context)
        return cache._load_overload(signature, context)
    return None


def is_cached(kernel: Any) -> bool:
    """Whether what it compiles is kept."""
    return isinstance(getattr(getattr(kernel, "_cache", None), "_cache_file", None), _CodeFiles)
