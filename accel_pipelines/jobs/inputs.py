"""A job's records, from all its documents in turn."""

import gzip
import io
import os
import stat
import sys
import zlib
from array import array
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import repeat
from typing import IO, Any

from accel_pipelines.errors import ResumeError, warn
from accel_pipelines.formats.base.records import ExistingTarget, ReadOptions
from accel_pipelines.formats.datasets.guessed_spans import judged_records
from accel_pipelines.formats.entries import Document, Entry, options_for
from accel_pipelines.formats.registry import FORMATS, is_gzipped
from accel_pipelines.parallel.prefetching import Prefetcher

_BLOCK = 8192


class _InputFile:
    """Each reading gives the bytes that the first gave, or stops before any that differ.

    The file may grow. Times are no guide: a file may be saved unchanged, or keep its time.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._stamp: tuple[int, ...] | None = None  # of a regular file, when first opened
        self._size = 0
        self._seen = array("Q")  # for each block, its length << 32 | its CRC; 0 until it is read

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(self._open())
            if stat.S_ISREG((status := os.fstat(stream.fileno())).st_mode):
                if self._stamp is None:
                    self._stamp, self._size = _stamp_of(status), status.st_size
                stream = stack.enter_context(io.BufferedReader(_Blocks(stream, self._block)))
            if is_gzipped(self._document.source):
                stream = stack.enter_context(gzip.open(stream))
            yield stream

    def has_changed(self) -> bool:
        """Whether the file now differs from what was read of it."""
        if self._stamp is None:
            return False
        try:
            with self._open() as file:
                if _stamp_of(status := os.fstat(file.fileno())) == self._stamp:
                    return False
                size = self._size
                for index in range(len(self._seen)):
                    self._block(file, index)
                return status.st_size != size
        except (OSError, ResumeError):
            return True

    def _open(self) -> IO[bytes]:
        try:
            return open(self._document.source or os.dup(sys.stdin.fileno()), "rb")
        except FileNotFoundError:
            raise self._error("was removed") from None

    def _block(self, file: IO[bytes], index: int) -> bytes:
        file.seek(start := index * _BLOCK)
        block = file.read(_BLOCK)
        self._seen.extend(repeat(0, index + 1 - len(self._seen)))
        length, checksum = divmod(self._seen[index], 2**32)
        is_short = len(block) < min(_BLOCK, self._size - start)
        if is_short or zlib.crc32(block[:length]) != checksum:
            raise self._error("changed")
        if block:
            self._seen[index] = len(block) << 32 | zlib.crc32(block)
            self._size = max(self._size, start + len(block))
        return block

    def _error(self, event: str) -> ResumeError:
        return ResumeError(
            f"The input, {self._document.name}, {event} while the job ran, so the job stopped. "
            "Once the input is as it should be, run the job again."
        )


def _stamp_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _Blocks(io.RawIOBase):
    """A file, read in whole blocks through a function."""

    def __init__(self, file: IO[bytes], read: Callable[[IO[bytes], int], bytes]) -> None:
        self._file, self._read, self._position = file, read, file.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._position = self._file.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        index, offset = divmod(self._position, _BLOCK)
        data = self._read(self._file, index)[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Inputs:
    def __init__(
        self,
        documents: Sequence[Document],
        read_options: ReadOptions,
        existing: Mapping[Document, ExistingTarget] | None = None,
    ) -> None:
        self._existing = existing or {}
        self._sources = {document: _InputFile(document) for document in documents}
        self._read_options, self._readings = read_options, ExitStack()

    @property
    def documents(self) -> list[Document]:
        return list(self._sources)

    def entries(self, skip_bad: bool = True) -> Iterator[Entry]:
        """A new reading, from the start. `close` ends it, wherever it was left."""
        return self._readings.enter_context(closing(self._entries(list(self._sources), skip_bad)))

    def arrivals(self, skip_bad: bool) -> Prefetcher[Entry]:
        """A pipe's one reading, as it comes."""
        entries = self._entries(list(self._sources), skip_bad)
        return self._readings.enter_context(closing(Prefetcher(entries)))

    def close(self) -> None:
        self._readings.close()

    def drop_unreadable(self, skip_bad: bool) -> dict[Document, Exception]:
        """The optional files that would stop the job, and with `skip_bad` any that would."""
        errors: dict[Document, Exception] = {}
        for document in [each for each in self._sources if skip_bad or each.is_optional]:
            try:
                for _ in self._entries([document], skip_bad):
                    pass
            except ResumeError:
                raise
            except (PermissionError, ValueError) as error:
                errors[document] = error
                del self._sources[document]
        return errors

    def warn_of_changes(self) -> None:
        for document, source in self._sources.items():
            if source.has_changed():
                warn(
                    f"The input, {document.name}, changed while the job ran. The output is of "
                    "the text as it was read."
                )

    def _entries(self, documents: list[Document], skip_bad: bool) -> Generator[Entry, None, None]:
        for document in documents:
            existing = self._existing.get(document)
            read_options = options_for(document, self._read_options)
            read_options = replace(read_options, existing=existing, output=document.target)
            with self._sources[document].open() as stream:
                records = FORMATS[document.format].read(stream, document.name, read_options)
                for record in judged_records(records):
                    entry = Entry(document, record, read_options.targets[0])
                    if record.problem and not skip_bad:
                        raise entry.error()
                    yield entry
