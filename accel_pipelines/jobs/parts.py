"""A finished shard's translations, in one ZIP file. docs/stored-formats.md describes the format."""

import io
import json
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from accel_pipelines.common.wording import Option
from accel_pipelines.errors import ResumeError, newer_format
from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.outputs import flags_of
from accel_pipelines.jobs.planning.options import Shard
from accel_pipelines.jobs.report import Tally
from accel_pipelines.translate.units import Translation

FORMAT_VERSION = 1
_FACTS, _RECORDS = "facts.json", "records.jsonl"
_DAMAGE = BadZipFile, EOFError, zlib.error, LookupError, NotImplementedError, TypeError, ValueError


@dataclass(frozen=True)
class PartFacts:
    """All as JSON has them."""

    shard: str
    records: list[int]  # the first one's number in the input, and that after the last
    input: dict[str, Any]
    settings: dict[str, Any]
    routes: dict[str, list[list[str]]]
    models: dict[str, dict[str, Any]]  # by pair
    surroundings: dict[str, Any]
    tally: dict[str, Any]
    used_terms: list[list[str | None]]
    unmatched_patterns: list[str]


class PartWriter:
    """Implements `Destination`."""

    def __init__(self, draft: Path) -> None:
        self._files, self.tally = ExitStack(), Tally()
        self._zip = self._files.enter_context(ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1))
        member = self._zip.open(_RECORDS, "w", force_zip64=True)
        self._records = self._files.enter_context(io.TextIOWrapper(member, "ascii", newline="\n"))

    @property
    def rows(self) -> int:
        return self.tally.rows

    def write(self, entry: Entry, translations: Sequence[Translation]) -> None:
        self._records.write(json.dumps([each.as_json() for each in translations]) + "\n")
        self.tally.rows += entry.record.rows
        self.tally.count(entry, translations, flags_of(entry.record, translations))

    def flush(self) -> None:
        """Nobody reads it before it is whole."""

    def finish(self, facts: PartFacts) -> None:
        self._records.close()
        self._zip.writestr(_FACTS, json.dumps({"format_version": FORMAT_VERSION, **vars(facts)}))
        self._files.close()

    def close(self) -> None:
        """After a failure, whose error should stand."""
        with suppress(OSError):
            self._files.close()


class Part:
    def __init__(self, file: Path, shard: Shard) -> None:
        self.file, self.shard = file, shard
        with self._opened() as archive:
            stored = dict(json.loads(archive.read(_FACTS)))
            if (version := stored.pop("format_version")) > FORMAT_VERSION:
                raise ResumeError(newer_format(file, version, FORMAT_VERSION))
            self.facts = PartFacts(**stored)
            self.records = range(*self.facts.records)
        if self.facts.shard != str(shard):
            raise ResumeError(f"{file} holds shard {self.facts.shard}, and not {shard}. Delete it.")

    def verify(self) -> None:
        with self._opened() as archive:
            if name := archive.testzip():
                raise BadZipFile(f"{name} fails its checksum")

    def translations(self) -> Generator[list[Translation], None, None]:
        """Each record's. The checksum is known only at the end."""
        with self._opened() as archive, archive.open(_RECORDS) as member:
            for _, line in zip(self.records, io.TextIOWrapper(member, "ascii"), strict=True):
                yield list(map(Translation.from_json, json.loads(line)))

    @contextmanager
    def _opened(self) -> Iterator[ZipFile]:
        try:
            with ZipFile(self.file) as archive:
                yield archive
        except ResumeError:
            raise
        except _DAMAGE as error:
            raise self.damage(error) from None

    def damage(self, cause: object) -> ResumeError:
        return ResumeError(
            f"The part of shard {self.shard}, {self.file}, is damaged ({cause}). Run that shard "
            f"again with {Option.RESTART}."
        )
