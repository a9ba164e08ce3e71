"""The model's outputs so far, on disk, so that no sentence is translated twice."""

import hashlib
import sqlite3
from collections.abc import Sequence

from accel_pipelines.pipelines.sentence_model import Output

SCHEMA = """CREATE TABLE IF NOT EXISTS sentences (
    key BLOB PRIMARY KEY, text TEXT, cut INTEGER, has_unknown INTEGER
) WITHOUT ROWID"""


def temporary_database() -> sqlite3.Connection:
    """SQLite holds a few megabytes of it in memory, and the rest in a file without a name."""
    database = sqlite3.connect("", check_same_thread=False)
    database.execute(SCHEMA)
    return database


class SentenceCache:
    def __init__(self, database: sqlite3.Connection, scope: str = "") -> None:
        """A `scope` keeps several models' outputs apart."""
        self._database, self._scope = database, scope

    def get(self, sentence: str) -> Output | None:
        query = "SELECT text, cut, has_unknown FROM sentences WHERE key = ?"
        row = self._database.execute(query, [_key(self._scope + sentence)]).fetchone()
        return row and Output(row[0], bool(row[1]), bool(row[2]))

    def add(self, sentences: Sequence[str], outputs: Sequence[Output]) -> None:
        rows = [
            (_key(self._scope + each), *output)
            for each, output in zip(sentences, outputs, strict=True)
        ]
        self._database.executemany("INSERT INTO sentences VALUES (?, ?, ?, ?)", rows)
        self.save()

    def save(self) -> None:
        self._database.commit()


def _key(sentence: str) -> bytes:
    return hashlib.sha256(sentence.encode()).digest()[:16]
