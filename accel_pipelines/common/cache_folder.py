"""The cache's folder: where it is, how large it may grow, and what it holds.

Any of its files may be removed at any time.
"""

import hashlib
import json
import math
import os
import re
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

from accel_pipelines.common.digests import checksum_of

_FOLDER_VARIABLE, LIMIT_VARIABLE = "ACCEL_PIPELINES_CACHE", "ACCEL_PIPELINES_CACHE_GB"
HEADER_BYTES = 4096
NOT_CACHED = "the packed weights are not cached, so each start packs them"
_DEFAULT_GIGABYTES = "20"
_MOST_MEMOS = 1000
_Value = TypeVar("_Value")


def root() -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE  # It would slow `--help` down.

    named = os.environ.get(_FOLDER_VARIABLE)
    return Path(os.path.expanduser(named)) if named else Path(HF_ASSETS_CACHE, "accel_pipelines")


def size_limit() -> int:
    """In bytes. Zero turns the cache off."""
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_GIGABYTES
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return round(float(text) * 1e9)
    raise ValueError(
        f"{LIMIT_VARIABLE} must be a number of gigabytes, or 0 for none, not {text!r}."
    )


def file_for(key: object, suffix: str) -> Path:
    name = hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
    return root() / "weights" / f"{name}{suffix}"


def stamp_of(file: Path) -> tuple[object, ...]:
    """It changes when the file does, and takes no reading."""
    real = file.resolve()
    status = real.stat()
    # The hub's cache names a file by its content, wherever it is copied.
    if real.parent.name == "blobs" and re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", real.name):
        return real.name, status.st_size, int(status.st_mtime)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def writing_whole(file: Path) -> Iterator[IO[bytes]]:
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_name(f"{uuid.uuid4().hex}{file.suffix}.unfinished")
    try:
        with unfinished.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(unfinished, file)
    finally:
        unfinished.unlink(missing_ok=True)


def remembered(key: object, compute: Callable[[], _Value]) -> _Value:
    """A small JSON value that takes long to find. `key` holds the stamps of the files behind it."""
    if (value := recalled(key)) is None:
        remember(key, value := compute())
    return value


def known_checksum(file: Path) -> str:
    """Its SHA-256, for which it is read only once, until it changes."""
    return remembered(("sha256", stamp_of(file)), lambda: checksum_of(file))


def recalled(key: object) -> Any:
    """None if it is unknown or damaged."""
    if size_limit():
        with suppress(OSError, ValueError, KeyError, TypeError):
            memo = json.loads(file_for(key, ".memo").read_bytes())
            return memo["value"] if memo["crc32"] == _checksum(memo["value"]) else None
    return None


def remember(key: object, value: object) -> None:
    memo = json.dumps({"value": value, "crc32": _checksum(value)})
    keep(file_for(key, ".memo"), memo.encode(), _MOST_MEMOS)


def _checksum(value: object) -> int:
    return zlib.crc32(json.dumps(value).encode())


def keep(file: Path, content: bytes, most: int) -> None:
    """If the cache is on and writable. The `most` newest files with its suffix stay."""
    if size_limit():
        with suppress(OSError):
            with writing_whole(file) as stream:
                stream.write(content)
            for old in sorted(_files(f"*{file.suffix}"), key=os.path.getmtime)[:-most]:
                old.unlink()


@dataclass(frozen=True)
class CacheEntry:
    """One model's packed weights."""

    file: Path
    model: str
    size: int
    last_used: float


def read_header(stream: IO[bytes]) -> dict[str, Any]:
    """Empty if it is damaged."""
    with suppress(ValueError, TypeError):
        return dict(json.loads(stream.read(HEADER_BYTES)))
    return {}


def entries() -> list[CacheEntry]:
    """The last used first."""
    found = []
    for file in _files("*.packed"):
        with suppress(OSError):  # It is gone, or another user's.
            status = file.stat()
            with file.open("rb") as stream:
                model = str(read_header(stream).get("model", "(damaged)"))
            found.append(CacheEntry(file, model, status.st_size, status.st_atime))
            with suppress(OSError):  # Reading the header is no use of the weights.
                os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    return sorted(found, key=lambda entry: -entry.last_used)


def make_room(size: int) -> None:
    """For one that holds the lock, so an unfinished entry is what a killed process left."""
    for file in _files("*.packed.unfinished"):
        file.unlink(missing_ok=True)
    for entry in entries():
        size += entry.size
        if size > size_limit():
            entry.file.unlink(missing_ok=True)


def clear() -> None:
    """A process that has mapped an entry keeps it."""
    for suffix in "packed", "memo", "tokenizer", "npy", "unfinished":
        for file in _files(f"*.{suffix}"):
            file.unlink(missing_ok=True)


def _files(pattern: str) -> list[Path]:
    return list((root() / "weights").glob(pattern))
