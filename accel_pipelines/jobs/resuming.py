"""How a run takes up the work of earlier ones, which another release may have done."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from accel_pipelines import migrations
from accel_pipelines.common.digests import checksum_of
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import ResumeError, warn
from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.outputs import Destination
from accel_pipelines.jobs.planning.paths import Paths
from accel_pipelines.jobs.state import State
from accel_pipelines.translate.batching.sentence_cache import SentenceCache, StoredOutputs
from accel_pipelines.translate.text_translator import TextTranslator


class Fingerprint:
    def __init__(self, source: Path, paths: Paths, settings: Mapping[str, Any]) -> None:
        self._source = source
        # Later releases may read the files that this one passes over.
        self._files: dict[str, str | None] = {
            file.relative_to(source).as_posix(): None for file in paths.passed_over
        }
        if paths.resumable:
            self._files |= {d.key: checksum_of(d.source) for d in paths.documents if d.source}
        self._records = hashlib.sha256(ascii(settings).encode())

    def taking_in(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            units = [each[:2] for each in (*entry.record.units, *entry.record.annotations)]
            self._records.update(json.dumps([entry.content, units]).encode())
            yield entry

    def as_fact(self) -> dict[str, Any]:
        return {"files": self._files, "records": self._records.hexdigest()}

    def has_the_files_of(self, fact: Mapping[str, Any]) -> bool:
        """Whether the user has left the input alone since `fact` was stored."""
        if "files" not in fact:
            return migrations.is_input_older(fact["saved"], self._source, self._files)
        before = fact["files"]
        return before.keys() == self._files.keys() and all(
            checksum == self._files[key]
            for key, checksum in before.items()
            if checksum and self._files[key]
        )


class Resumption:
    """Stored records serve only an input that is read exactly as before, since equal content
    may now give other units. Any other is translated from its start, out of the stored sentences.
    """

    def __init__(
        self, state: State, fingerprint: Fingerprint, read: Callable[[], Iterator[Entry]]
    ) -> None:
        self._state, self._fingerprint, self._read = state, fingerprint, read
        self._stored = state.input
        self._is_as_before = self._stored == fingerprint.as_fact()
        self._change: str | None = None

    def replay(self, remaining: Iterator[Entry], outputs: Destination) -> int:
        """Writes the stored records, if they serve. Returns the rows that are known to be done."""
        rows, entries = 0, remaining if self._is_as_before else self._read()
        for number in range(1, self._state.stored_records + 1):
            entry = next(entries, None)
            translations = self._state.stored(number, entry.content) if entry else None
            if entry is None or translations is None:
                self._change = f"has changed at {entry.place}" if entry else "has become shorter"
                if self._is_as_before or not self._fingerprint.has_the_files_of(self._stored):
                    raise self._refusal()
                break
            rows += entry.record.rows
            if self._is_as_before:
                outputs.write(entry, translations)
        return rows

    def settle(self, translator: TextTranslator | None) -> None:
        """Call it once the model is accepted, so that a refused run leaves the records."""
        if self._change:
            # By its time alone, any older file would pass for the job's input.
            if "files" not in self._stored and not self._has_a_stored_sentence(translator):
                raise self._refusal()
            warn(
                f"As this release reads it, the input that the job had done {self._change}. The "
                "job goes through it again, and reuses the sentences done so far."
            )
        if not self._is_as_before:
            self._state.start_records(self._fingerprint.as_fact())

    def _has_a_stored_sentence(self, translator: TextTranslator | None) -> bool:
        if translator is None:  # Such a state is from a release that had one pair for each job.
            return False
        cache = SentenceCache(StoredOutputs(self._state.database))
        texts = (unit.text for entry in self._read() for unit in entry.record.units)
        return any(cache.known(next(translator.translate(text), [])) for text in texts)

    def _refusal(self) -> ResumeError:
        return ResumeError(
            f"The unfinished job cannot resume, as the input that it had done {self._change}. "
            f"Change that back, or pass {Option.RESTART} to start again, which reuses the "
            "sentences done so far."
        )
