"""Reads an output as rows of translations, to compare with what a job wrote there."""

import gzip
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from accel_pipelines.common.digests import digest
from accel_pipelines.formats.base.records import ReadOptions, Record
from accel_pipelines.formats.registry import is_gzipped
from accel_pipelines.migrations import EARLIER_READERS, format_at


class OutputRow(NamedTuple):
    number: int  # from 0
    frame: bytes  # a digest of all but its translations, and empty if it has nothing else
    identity: bytes  # of its sources, its times or its key, and empty if it shows none
    texts: tuple[str, ...]
    first_texts: tuple[str, ...] | None = None  # of a stored one, as they were before any edit
    record: Record | None = None  # of one in a file

    @property
    def content(self) -> tuple[object, ...]:
        return self[1:4]

    @property
    def place(self) -> str:
        record = self.record
        return f"line {record.line}" if record and record.line else f"row {self.number + 1}"


def way_to_read(name: str, read_options: ReadOptions) -> dict[str, Any]:
    """As JSON values. `name` is the format's."""
    kept = "targets", "separator", "guard_formulas", "replace_source", "max_line_length"
    values = {each: getattr(read_options, each) for each in kept}
    if name in EARLIER_READERS:
        values["revision"] = len(EARLIER_READERS[name])
    return values | {
        "format": name,
        "columns": [*read_options.columns],
        "targets": [*read_options.targets],
    }


def identity_of(text: str) -> bytes:
    return digest(text, size=8) if text else b""


class OutputReader:
    def __init__(self, file: Path, name: Path, way: Mapping[str, Any]) -> None:
        """`file` may be the draft of the output of that `name`."""
        self._file, self._name, self._way = file, name, way
        self.rest = ""  # once it is read: a digest of what is in no row, such as the header

    def __iter__(self) -> Iterator[OutputRow]:
        way, rest, number = self._way, hashlib.sha256(), 0
        read_options = ReadOptions(
            way["columns"], way["targets"], way.get("encoding", "utf-8"), way["separator"], None,
            False, way["guard_formulas"], True, way["replace_source"], fills_columns=True,
            is_output=True,
        )  # fmt: skip
        read = format_at(way["format"], way.get("revision", 0)).read
        with gzip.open(self._file) if is_gzipped(self._name) else self._file.open("rb") as stream:
            for record in read(stream, str(self._name), read_options):  # type: ignore[arg-type]
                if record.rows:
                    yield _row(number, record)
                    number += 1
                else:
                    rest.update("".join(record.frame.split()).encode(errors="surrogatepass"))
        self.rest = rest.hexdigest()[:16]


def _row(number: int, record: Record) -> OutputRow:
    texts = tuple((unit.existing or "") if unit.target else unit.text for unit in record.units)
    identity = record.identity or "\0".join(unit.text for unit in record.units if unit.target)
    return OutputRow(number, identity_of(record.frame), identity_of(identity), texts, record=record)
