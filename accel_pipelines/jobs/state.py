"""What a job has done so far, in one SQLite file. docs/stored-formats.md describes the format."""

import errno
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from accel_pipelines import migrations
from accel_pipelines.common.digests import digest
from accel_pipelines.common.imports import installed_version
from accel_pipelines.common.wording import Option, worded
from accel_pipelines.errors import ResumeError, newer_format, warn
from accel_pipelines.translate.batching import sentence_cache
from accel_pipelines.translate.model import REMOTE, STORED_NAMES
from accel_pipelines.translate.units import Translation

FORMAT_VERSION = 2  # Version 1 has fewer facts and fewer fields in a record, and is read as it is.
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE records (number INTEGER PRIMARY KEY, digest BLOB, translations TEXT);
{sentence_cache.SCHEMA};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_CACHE_KILOBYTES = 64_000  # A batch's sentences change a page each, which must not spill.
_DIGEST_BYTES = 12  # of a record's content
# SQLite gives one class to these, and to a missing table or a text that is not UTF-8.
_FAULTS_OF_THE_DISK = ("disk I/O", "is full", "is locked", "unable to open")


class State:
    """Implements `Journal`."""

    def __init__(self, file: Path, restarts: bool = False) -> None:
        self._file, self.restarts = file, restarts
        saved = file.stat().st_mtime if file.exists() else 0
        self.database = sqlite3.connect(file)
        self._discarded = False
        try:
            with _as_damage():
                self._open()
            if self.input is None:  # The first release did not store it.
                self.set_fact("input", {"saved": saved})
        except BaseException:
            self.database.close()
            raise
        self.stored_records: int = self._one("SELECT coalesce(max(number), 0) FROM records")

    def _open(self) -> None:
        # The job has a lock already, and network drives are slow to give SQLite its own.
        self.database.execute("PRAGMA locking_mode = EXCLUSIVE")
        self.database.execute(f"PRAGMA cache_size = -{_CACHE_KILOBYTES}")
        version = self._one("PRAGMA user_version")
        if version > FORMAT_VERSION:
            newer = newer_format(self._file, version, FORMAT_VERSION)
            raise ResumeError(f"{newer} Or delete the file to start again.")
        if not version:
            self.database.executescript(_SCHEMA)
        self._verify()
        self.database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")  # It must be writable.

    def _verify(self) -> None:
        """Now, since damage to the sentences would show only when one is looked up."""
        if (finding := self._one("PRAGMA integrity_check(1)")) != "ok":
            raise ValueError(" ".join(finding.split()))
        self._one("SELECT number, digest, translations FROM records")
        for text, *_ in self.database.execute("SELECT text, key, cut, has_unknown FROM sentences"):
            if not isinstance(text, str):
                raise ValueError("a sentence has no text")
        for name in "job", "model", "surroundings", "routes":
            if not isinstance(self.fact(name), dict | None):
                raise ValueError(f"its {name} is no object")
        match self.input:
            case None | {"files": dict()} | {"saved": int() | float()}:
                self.fact("publishing")
            case _:
                raise ValueError("its input is no fingerprint")

    def discard(self) -> None:
        self._discarded = True

    def close(self) -> None:
        """Saves what it can: on a full disk, the last commit stands."""
        with closing(self.database), suppress(sqlite3.Error):
            self.database.commit()
            self._discarded |= not self.has_work and not self.published
        if self._discarded:
            self._file.unlink()

    @property
    def has_work(self) -> bool:
        return bool(self._one("SELECT EXISTS (SELECT 1 FROM sentences)"))

    @property
    def published(self) -> list[str] | bool:
        """The checksums of the outputs that may have their names. Earlier releases stored True."""
        checksums = self.fact("publishing")
        return checksums if isinstance(checksums, list) else bool(checksums)

    def start_publishing(self, checksums: list[str] | bool) -> None:
        self.set_fact("publishing", checksums)

    @property
    def input(self) -> Any:
        """The fingerprint of what the records were read from."""
        return self.fact("input")

    def start_records(self, fingerprint: Mapping[str, Any]) -> None:
        self.database.execute("DELETE FROM records")
        self.set_fact("input", fingerprint)
        self.stored_records = 0

    def forget_records(self) -> None:
        """The model's outputs stay, since they do not depend on the input."""
        self.database.execute("DELETE FROM records")
        self.database.execute("DELETE FROM facts WHERE name IN ('job', 'routes')")
        self.database.execute("DELETE FROM facts WHERE name = 'publishing' AND value = 'true'")
        self.database.commit()
        self.stored_records = 0

    def agree(self, group: str, settings: Mapping[str, Any]) -> None:
        """Record the settings, unless work was done under others."""
        changes = changes_between(before := self.fact(group), settings)
        if changes and self.has_work and not self.restarts:
            if changes_between(migrations.model_settings(before, settings), settings):
                raise ResumeError(
                    f"The unfinished job in {self._file.parent} cannot resume, as {changes}. "
                    f"Change that back, or pass {Option.RESTART} to start again."
                )
            warn(f"The job resumes, but this release stores other settings: {changes}.")
        elif changes:
            self.database.execute("DELETE FROM sentences")
        self.set_fact(group, settings)

    def note_model(self, pair: str, description: Mapping[str, Any], device_type: str) -> None:
        self.agree(f"model for {pair}" if pair else "model", description)
        now = _environment(device_type)
        if self.has_work and (changes := changes_between(self.fact("surroundings"), now)):
            warn(f"The job resumes, but {changes}. Near-ties may now fall the other way.")
        self.set_fact("surroundings", now)

    @property
    def routes(self) -> dict[str, list[list[str]]]:
        """For each pair of languages, the models that it goes through."""
        return self.fact("routes") or {}

    def note_routes(self, routes: Mapping[str, object]) -> None:
        self.set_fact("routes", routes)

    def add(self, contents: Iterable[str], stored: Iterable[str]) -> None:
        """Records, with their translations. They are saved by the next commit."""
        rows = zip([digest(each, size=_DIGEST_BYTES) for each in contents], stored, strict=True)
        self.database.executemany("INSERT INTO records (digest, translations) VALUES (?, ?)", rows)

    def stored(self, number: int, content: str) -> list[Translation] | None:
        """A record's translations, or None if it has changed. `number` counts from 1."""
        query = "SELECT translations FROM records WHERE number = ? AND digest = ?"
        if (stored := self._one(query, number, digest(content, size=_DIGEST_BYTES))) is None:
            return None
        with _as_damage():
            return list(map(Translation.from_json, json.loads(stored)))

    def _one(self, query: str, *values: object) -> Any:
        row = self.database.execute(query, values).fetchone()
        return row and row[0]

    def fact(self, name: str) -> Any:
        return json.loads(self._one("SELECT value FROM facts WHERE name = ?", name) or "null")

    def set_fact(self, name: str, value: object) -> None:
        self.database.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))
        self.database.commit()


@contextmanager
def opened_state(file: Path, restart: bool) -> Iterator[State]:
    """SQLite's errors within the block become ours."""
    try:
        with closing(_open_state(file, restart)) as state:
            yield state
    except sqlite3.DatabaseError as error:
        if _is_damage(error, file):
            raise ResumeError(
                f"{file} is damaged ({error}). Delete it, or pass {Option.RESTART} to start again."
            ) from None
        number = errno.ENOSPC if "full" in str(error) else errno.EIO
        raise OSError(number, f"Cannot save the job's state in {file}: {error}") from None


def _open_state(file: Path, restart: bool) -> State:
    try:
        return State(file, restart)
    except sqlite3.DatabaseError as error:
        if not (restart and _is_damage(error, file)):
            raise
        warn(f"{file} is damaged ({error}), so the job starts again without its sentences.")
    for each in file.parent.glob(f"{file.name}*"):  # with its journal
        each.unlink()
    return State(file, restart)


def _is_damage(error: sqlite3.DatabaseError, file: Path) -> bool:
    if "readonly" in str(error):  # A damaged header can say so too.
        return os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
    return not any(fault in str(error) for fault in _FAULTS_OF_THE_DISK)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except ResumeError:
        raise
    except (IndexError, TypeError, ValueError) as error:
        raise sqlite3.DatabaseError(error) from None


def changes_between(before: Mapping[str, Any] | None, now: Mapping[str, Any]) -> str:
    if before is None:
        return ""
    return ", and ".join(
        f"{worded(name)} has changed from {_shown(name, before)} to {_shown(name, now)}"
        for name in dict.fromkeys([*before, *now])
        if before.get(name) != now.get(name)
    )


def _shown(name: str, settings: Mapping[str, Any]) -> str:
    value = settings.get(name)
    if name == "accelerator":
        value = {stored: own for own, stored in STORED_NAMES.items()}.get(str(value), value)
    return "the default" if value is None else f"{value!r:.80}"


_LIBRARIES = ("accel-pipelines", "torch", "transformers", "tokenizers", "numba", "sentencex")


def _environment(device_type: str) -> dict[str, str | None]:
    """What may change a result's last bits, though no setting did. A server's are not known."""
    if device_type == REMOTE:
        return {}
    from accel_pipelines.kernels.cpu.jit import CPU_NAME  # It imports Numba.

    versions = {f"the version of {name}": installed_version(name) for name in _LIBRARIES}
    return {"the CPU": CPU_NAME, "the device": device_type, **versions}
