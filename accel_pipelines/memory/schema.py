"""The memory's tables, in which each row ends with a checksum. docs/memory.md has the format."""

import zlib
from collections.abc import Sequence
from typing import Any

FORMAT_VERSION = 2
APPLICATION = int.from_bytes(b"ApTM", "big")
TABLES = {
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
INDEXES = (
    "people_by_key ON people (key)",
    "people_by_shape ON people (shape) WHERE shape NOT NULL",
    "outputs_by_path ON outputs (path)",
    "outputs_by_relative_path ON outputs (relative_path)",
    "cells_by_key ON cells (output, key)",
)
_NEW_COLUMNS = {"people": 3, "rows": 1, "cells": 1}  # before the checksum, since version 1


def from_version_1(table: str, row: tuple[Any, ...]) -> tuple[Any, ...]:
    if table == "cells":  # Its features ended with the row before, which is now looked up.
        row = (*row[:3], row[3][:8], *row[4:])
    return row + (None,) * _NEW_COLUMNS.get(table, 0)


def crc_of(values: Sequence[object]) -> int:
    """Of values as SQLite returns them, so with no `bool`."""
    return zlib.crc32(ascii(tuple(values)).encode())
