"""A job's records, from all its documents in turn."""

import gzip
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from accel_pipelines.errors import BadRowError
from accel_pipelines.jobs.formats.records import Reading, Record
from accel_pipelines.jobs.formats.registry import FORMATS, is_gzipped
from accel_pipelines.jobs.paths import Document


@dataclass(frozen=True)
class Entry:
    document: Document
    record: Record

    @property
    def content(self) -> str:
        return f"{self.document.key}\n{self.record.content}"

    @property
    def place(self) -> str:
        record = self.record
        where = f"line {record.line}" if record.line else f"row {record.row or 1}"
        return f"{where} of {self.document.name}"

    @property
    def size(self) -> int:
        return len(self.record.content) + self.record.further_size

    def error(self) -> BadRowError:
        return BadRowError(
            f"{self.place[0].upper()}{self.place[1:]} {self.record.problem}. Mend that, or pass "
            "--skip-bad to carry the row over untranslated."
        )


def entries(documents: list[Document], reading: Reading, skip_bad: bool) -> Iterator[Entry]:
    for document in documents:
        for record in _records(document, reading):
            entry = Entry(document, record)
            if record.problem and not skip_bad:
                raise entry.error()
            yield entry


def _records(document: Document, reading: Reading) -> Iterator[Record]:
    source = document.source
    opener: Any = gzip.open if is_gzipped(source) else open
    with opener(source or os.dup(sys.stdin.fileno()), "rb") as stream:
        yield from FORMATS[document.format].read(stream, document.name, reading)
