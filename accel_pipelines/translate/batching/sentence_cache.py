"""The models' answers so far, on disk, so that no sentence is translated twice."""

import json
import sqlite3
from collections.abc import Sequence
from functools import cache
from operator import itemgetter

from accel_pipelines.common.digests import digest
from accel_pipelines.translate.model import Output, QualitySignals
from accel_pipelines.translate.tasks import Answer, Request

SCHEMA = """CREATE TABLE IF NOT EXISTS sentences (
    key BLOB PRIMARY KEY, text TEXT, cut INTEGER, has_unknown INTEGER
) WITHOUT ROWID"""
# Stopped jobs and memories hold keys with these, which no text for a model has.
_END_OF_PAIR, _TASK_MARKS = "\x1e", {"translate": "", "score": "\x1d", "align": "\x1d\x1c"}
_KEYS_AT_ONCE = 64  # sqlite3 keeps 128 statements compiled.


def temporary_database() -> sqlite3.Connection:
    """SQLite holds a few megabytes of it in memory, and the rest in a file without a name."""
    database = sqlite3.connect("", check_same_thread=False)
    database.execute(SCHEMA)
    return database


@cache
def _query_for(keys: int) -> str:
    marks = ",".join("?" * keys)
    return f"SELECT key, text, cut, has_unknown FROM sentences WHERE key IN ({marks})"


class StoredOutputs:
    """The table, by any key."""

    def __init__(self, database: sqlite3.Connection, scope: str = "") -> None:
        """A `scope` keeps several models' outputs apart."""
        self._database, self._scope = database, scope

    def get(self, key: str) -> Output | None:
        return self.all_of([key])[0]

    def all_of(self, keys: Sequence[str]) -> list[Output | None]:
        digests, found = [digest(self._scope + key) for key in keys], {}
        for first in range(0, len(keys), _KEYS_AT_ONCE):
            own = digests[first : first + _KEYS_AT_ONCE]
            for key, text, cut, has_unknown in self._database.execute(_query_for(len(own)), own):
                found[key] = Output(text, bool(cut), bool(has_unknown))
        return list(map(found.get, digests))

    def add(self, keys: Sequence[str], outputs: Sequence[Output]) -> None:
        rows = [(digest(self._scope + key), *own) for key, own in zip(keys, outputs, strict=True)]
        rows.sort(key=itemgetter(0))  # so that each page is visited once
        self._database.executemany("INSERT INTO sentences VALUES (?, ?, ?, ?)", rows)
        self.save()

    def save(self) -> None:
        self._database.commit()


class SentenceCache:
    """Scores and links are stored as JSON, in an output's text."""

    def __init__(self, table: StoredOutputs) -> None:
        self._table = table

    def known(self, requests: Sequence[Request]) -> dict[Request, Answer]:
        pairs = zip(requests, self._read(requests), strict=True)
        return {each: _as_answer(each, stored) for each, stored in pairs if stored is not None}

    def add(self, requests: Sequence[Request], answers: Sequence[Answer]) -> None:
        outputs = [x if isinstance(x, Output) else Output(json.dumps(x or None)) for x in answers]
        self._write(requests, outputs)

    def save(self) -> None:
        self._table.save()

    def _read(self, requests: Sequence[Request]) -> list[Output | None]:
        return self._table.all_of(list(map(_key_with_pair, requests)))

    def _write(self, requests: Sequence[Request], outputs: Sequence[Output]) -> None:
        self._table.add(list(map(_key_with_pair, requests)), outputs)


def _as_answer(request: Request, stored: Output) -> Answer:
    if request.task == "translate":
        return stored
    values = json.loads(stored.text) or []
    return QualitySignals(*values) if request.task == "score" else values


def key_of(request: Request) -> str:
    """Within one model's answers."""
    return request.query.key + _TASK_MARKS[request.task] + request.translation


def _key_with_pair(request: Request) -> str:
    return request.pair + _END_OF_PAIR + key_of(request) if request.pair else key_of(request)
