"""The memory's SQLite file, which several jobs may use at once.

docs/stored-formats.md has the format.
"""

import errno
import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from accel_pipelines.common.wording import Option
from accel_pipelines.errors import ResumeError, newer_format, warn
from accel_pipelines.migrations import memory_row

FORMAT_VERSION = 2
_APPLICATION = int.from_bytes(b"ApTM", "big")
# Each row ends with a checksum.
_TABLES = {
    "people": """(
        id INTEGER PRIMARY KEY, key BLOB, source_language TEXT, target_language TEXT, source TEXT,
        translation TEXT, is_imported INTEGER, time REAL, context TEXT, shape BLOB, inline TEXT,
        crc INTEGER
    )""",
    "sentences": """(
        key BLOB PRIMARY KEY, text TEXT, cut INTEGER, has_unknown INTEGER, crc INTEGER
    ) WITHOUT ROWID""",
    "outputs": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT, relative_path TEXT, checksum TEXT,
        facts TEXT, crc INTEGER
    )""",
    "rows": """(
        output INTEGER, number INTEGER, frame BLOB, identity BLOB, texts TEXT, first_texts TEXT,
        crc INTEGER, PRIMARY KEY (output, number)
    ) WITHOUT ROWID""",
    "cells": """(
        output INTEGER, number INTEGER, key BLOB, features BLOB, first_row INTEGER, places TEXT,
        target_language TEXT, source TEXT, origin TEXT, translation TEXT, context TEXT,
        crc INTEGER, PRIMARY KEY (output, number)
    ) WITHOUT ROWID""",
    "assets": "(key BLOB PRIMARY KEY, crc INTEGER) WITHOUT ROWID",
}
_INDEXES = (
    "people_by_key ON people (key)",
    "people_by_shape ON people (shape) WHERE shape NOT NULL",
    "outputs_by_path ON outputs (path)",
    "outputs_by_relative_path ON outputs (relative_path)",
    "cells_by_key ON cells (output, key)",
)


def _crc_of(values: Sequence[object]) -> int:
    """Of values as SQLite returns them, so with no `bool`."""
    return zlib.crc32(ascii(tuple(values)).encode())


_SECONDS_TO_WAIT = 600  # for another job's import
_CACHE_KILOBYTES = 32_000
_SPILL_PAGES = 60_000  # A writer locks readers out only once its changes outgrow this.
_PAGE = 2000  # rows
_LARGEST_CHECKED = 30_000_000  # bytes


class DamagedMemoryError(ValueError):
    def __init__(self, file: Path, cause: object) -> None:
        super().__init__(
            f"The memory {file} is damaged, or is no memory ({cause}). Your outputs hold people's "
            "edits, so keep them. To rebuild it, run each job on the input that its output was "
            f"made from, with a new {Option.MEMORY}, and with {Option.REBUILD_MEMORY} in the place "
            f"of {Option.UPDATE}. An export saves the entries that can still be read."
        )


def _copied(file: Path, folder: Path) -> Path:
    """With the journals that a killed job has left, which SQLite then applies to the copy."""
    real = file.resolve()
    parts = {real.with_name(real.name + end): f"memory{end}" for end in ("", "-journal", "-wal")}

    def stamps() -> dict[Path, tuple[int, int]]:
        found = {each: each.stat() for each in parts if each.exists()}
        return {each: (own.st_size, own.st_mtime_ns) for each, own in found.items()}

    for each in (before := stamps()):
        shutil.copyfile(each, folder / parts[each])
    if stamps() != before:
        raise ResumeError(f"Another job is writing to the memory {file}. Try again after that.")
    return folder / parts[real]


class TranslationMemory:
    """Readers and writers take turns, so each keeps its turn short."""

    def __init__(
        self,
        file: str | os.PathLike[str],
        creates: bool = True,
        salvages: bool = False,
        copy_in: Path | None = None,
    ) -> None:
        """With `salvages`, a damaged row draws a warning and is left out. With a folder to
        `copy_in`, the file is neither locked nor changed."""
        self.file, self._salvages = Path(file), salvages
        if not (self.file.is_file() or (creates and self.file.resolve().parent.is_dir())):
            missing = f"memory's folder, {self.file.parent}" if creates else f"memory, {self.file}"
            raise FileNotFoundError(f"The {missing}, does not exist.")
        self._opened = _copied(self.file, copy_in) if copy_in else self.file
        with self.as_our_errors():
            self._database = sqlite3.connect(
                self._opened, _SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False
            )
        self._database.text_factory = lambda data: data.decode(errors="replace")
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        self.run(f"PRAGMA cache_size = -{_CACHE_KILOBYTES}")
        self.run(f"PRAGMA cache_spill = {_SPILL_PAGES}")
        self.run("PRAGMA synchronous = FULL")  # An edit is on disk before its file is replaced.
        if self._version() == FORMAT_VERSION:
            return
        self._leave_write_ahead_mode()
        with self.transaction():
            if (version := self._version()) < FORMAT_VERSION:  # Another job may have been quicker.
                self._make_tables(migrates=version == 1)
        if version == 1:
            self.run("VACUUM")

    def _version(self) -> int:
        """0 for a new file."""
        if not self.one("SELECT count(*) FROM sqlite_master"):
            return 0
        if self.one("PRAGMA application_id") != _APPLICATION:
            raise ValueError(f"{self.file} is another program's database, and no memory.")
        if (version := self.one("PRAGMA user_version")) > FORMAT_VERSION:
            raise ValueError(newer_format(self.file, version, FORMAT_VERSION))
        return version

    def _leave_write_ahead_mode(self) -> None:
        """That of version 1 needs shared memory, which the users of a network disk do not have."""
        for attempts_left in reversed(range(200)):  # For this, SQLite does not wait its turn.
            try:
                self.run("PRAGMA journal_mode = DELETE")
                return
            except TimeoutError:
                if not attempts_left:
                    raise
                time.sleep(0.05)

    def _make_tables(self, migrates: bool) -> None:
        for name, columns in _TABLES.items():
            if migrates:
                self.run(f"ALTER TABLE {name} RENAME TO old")
            self.run(f"CREATE TABLE {name} {columns}")
            if migrates:
                rows = self._database.execute("SELECT * FROM old")
                self.put(name, (memory_row(name, row) for row in rows))
                self.run("DROP TABLE old")
        for index in _INDEXES:
            self.run(f"CREATE INDEX {index}")
        self.run(f"PRAGMA application_id = {_APPLICATION}")
        self.run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def check_indexes(self) -> None:
        """A damaged one hides entries, which no checksum shows. A large file takes too long."""
        if self._opened.stat().st_size > _LARGEST_CHECKED:
            return
        if (finding := self.one("PRAGMA integrity_check(1)")) != "ok":
            raise DamagedMemoryError(self.file, " ".join(finding.split()))
        for table in "rows", "cells":  # The last one stays in order if its output's id grows.
            self.select(table, "output NOT IN (SELECT id FROM outputs)")

    def close(self) -> None:
        self._database.close()

    def put(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """Whole rows, which replace those with their primary keys."""
        checked = ((*row, _crc_of(row)) for row in rows)
        if first := next(checked, None):
            query = f"REPLACE INTO {table} VALUES ({', '.join('?' * len(first))})"
            with self.transaction(), self.as_our_errors():
                self._database.executemany(query, chain([first], checked))

    def select(self, table: str, condition: str, *values: object) -> list[Any]:
        """Whole rows, each checked."""
        return self._checked(table, self.run(f"SELECT * FROM {table} WHERE {condition}", *values))

    def scan(self, table: str, order: str, condition: str, *values: object) -> Iterator[Any]:
        """The same a page at a time, with no lock between pages. `order` is a column of unique
        numbers from 0 up."""
        query = f"SELECT {order}, * FROM {table} WHERE ({condition}) AND {order} > ? ORDER BY 1"
        last = -1
        while page := self.run(f"{query} LIMIT {_PAGE}", *values, last):
            yield from self._checked(table, [row[1:] for row in page])
            if not isinstance(page[-1][0], int) or page[-1][0] <= last:
                raise DamagedMemoryError(self.file, f"its {table} are out of order")
            last = page[-1][0]

    def _checked(self, table: str, rows: list[Any]) -> list[Any]:
        sound = [row[:-1] for row in rows if _crc_of(row[:-1]) == row[-1]]
        if len(sound) < len(rows):
            cause = f"an entry in its table `{table}` fails its checksum"
            if not (self._salvages or table == "sentences"):  # The model can make those again.
                raise DamagedMemoryError(self.file, cause)
            warn(f"The memory {self.file} is damaged: {cause}, and is not used.")
        return sound

    def run(self, query: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise self._error_for(error) from None

    def one(self, query: str, *values: object) -> Any:
        rows = self.run(query, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One within another is part of it."""
        if self._database.in_transaction:
            yield
            return
        with self.as_our_errors(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def as_our_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._error_for(error) from None

    def _error_for(self, error: Exception) -> Exception:
        cause, message = str(error), f"Cannot use the memory {self.file}: {error}."
        if "locked" in cause:
            return TimeoutError(f"{message} Another program is using it.")
        if "readonly" in cause or "unable to open" in cause:
            return PermissionError(message)
        if "full" in cause or "I/O" in cause:
            return OSError(errno.ENOSPC if "full" in cause else errno.EIO, message)
        return DamagedMemoryError(self.file, error)
