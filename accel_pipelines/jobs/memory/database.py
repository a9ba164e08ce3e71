"""The memory's SQLite file, which several jobs may use at once. docs/memory.md has the format."""

import errno
import hashlib
import os
import sqlite3
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from accel_pipelines.errors import newer_format

_FORMAT_VERSION = 1
_APPLICATION = int.from_bytes(b"ApTM", "big")
_SECONDS_TO_WAIT = 600  # for another job's import
_CACHE_KILOBYTES = 32_000
_SCHEMA = f"""
CREATE TABLE people (
    id INTEGER PRIMARY KEY, key BLOB, source_language TEXT, target_language TEXT, source TEXT,
    translation TEXT, is_imported INTEGER, time REAL
);
CREATE INDEX people_by_key ON people (key);
CREATE TABLE sentences (
    key BLOB PRIMARY KEY, text TEXT, cut INTEGER, has_unknown INTEGER
) WITHOUT ROWID;
CREATE TABLE outputs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT, relative_path TEXT, checksum TEXT, facts TEXT
);
CREATE INDEX outputs_by_path ON outputs (path);
CREATE INDEX outputs_by_relative_path ON outputs (relative_path);
CREATE TABLE rows (
    output INTEGER, number INTEGER, frame BLOB, identity BLOB, texts TEXT,
    PRIMARY KEY (output, number)
) WITHOUT ROWID;
CREATE TABLE cells (
    output INTEGER, number INTEGER, key BLOB, context BLOB, first_row INTEGER, places TEXT,
    target_language TEXT, source TEXT, origin TEXT, translation TEXT, PRIMARY KEY (output, number)
) WITHOUT ROWID;
CREATE INDEX cells_by_key ON cells (output, key);
CREATE TABLE assets (key BLOB PRIMARY KEY) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_FORMAT_VERSION}
"""


def digest(*texts: str, size: int = 16) -> bytes:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).digest()[:size]


class Memory:
    """Writers take turns, each for one short transaction. Readers wait for nobody."""

    def __init__(self, file: str | os.PathLike[str], creates: bool = True) -> None:
        self.file = Path(file)
        if not (self.file.is_file() or (creates and self.file.resolve().parent.is_dir())):
            missing = f"memory's folder, {self.file.parent}" if creates else f"memory, {self.file}"
            raise FileNotFoundError(f"The {missing}, does not exist.")
        with self._as_our_errors():
            self._database = sqlite3.connect(
                self.file, _SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False
            )
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        if self._is_new():
            with self.transaction():
                for statement in _SCHEMA.split(";") if self._is_new() else ():
                    self.run(statement)
        if self.one("PRAGMA application_id") != _APPLICATION:
            raise ValueError(f"{self.file} is another program's database, and no memory.")
        if (version := self.one("PRAGMA user_version")) > _FORMAT_VERSION:
            raise ValueError(newer_format(self.file, version, _FORMAT_VERSION))
        for attempts_left in reversed(range(100)):  # For this, SQLite does not wait its turn.
            try:
                self.run("PRAGMA journal_mode = WAL")
                break
            except TimeoutError:
                if not attempts_left:
                    raise
                time.sleep(0.05)
        self.run(f"PRAGMA cache_size = -{_CACHE_KILOBYTES}")
        self.run("PRAGMA synchronous = FULL")  # An edit is on disk before its file is replaced.

    def _is_new(self) -> bool:
        return not self.one("SELECT count(*) FROM sqlite_master")

    def close(self) -> None:
        self._database.close()

    def run(self, query: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._error_for(error) from None

    def one(self, query: str, *values: object) -> Any:
        rows = self.run(query, *values)
        return rows[0][0] if rows else None

    def each(self, query: str, *values: object) -> Generator[Any, None, None]:
        """For more rows than should be held at once."""
        with self._as_our_errors(), closing(self._database.execute(query, values)) as cursor:
            while rows := cursor.fetchmany(1000):
                yield from rows

    def run_for_all(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._database.executemany(query, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One within another is part of it."""
        if self._database.in_transaction:
            yield
            return
        with self._as_our_errors(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _as_our_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._error_for(error) from None

    def _error_for(self, error: sqlite3.DatabaseError) -> Exception:
        cause, message = str(error), f"Cannot use the memory {self.file}: {error}."
        if "locked" in cause:
            return TimeoutError(f"{message} Another program is writing to it.")
        if "readonly" in cause or "unable to open" in cause:
            return PermissionError(message)
        if "full" in cause or "I/O" in cause:
            return OSError(errno.ENOSPC if "full" in cause else errno.EIO, message)
        return ValueError(f"{self.file} is damaged, or is no memory ({error}).")
