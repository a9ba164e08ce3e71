"""The formats by name, and by a file's suffix."""

import gzip
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from accel_pipelines.jobs.formats import json_file, jsonl, parquet, plain, subtitles, tables
from accel_pipelines.jobs.formats.lines import TextWriter
from accel_pipelines.jobs.formats.records import Reading, Record, Writer


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    read: Callable[[IO[bytes], str, Reading], Iterator[Record]]
    has_columns: bool = False
    writer: Callable[[IO[bytes]], Writer] = TextWriter
    is_generic: bool = False  # Its suffix does not say that a file has text for people.


FORMATS = {
    "text": Format((".txt", ".text"), plain.read),
    "jsonl": Format((".jsonl", ".ndjson"), jsonl.read, True),
    "json": Format((".json",), json_file.read, True, is_generic=True),
    "csv": Format((".csv",), tables.read_csv, True),
    "tsv": Format((".tsv", ".tab"), tables.read_tsv, True),
    "parquet": Format((".parquet", ".pq"), parquet.read, True, parquet.ParquetWriter),
    "srt": Format((".srt",), subtitles.read_srt),
    "vtt": Format((".vtt",), subtitles.read_webvtt),
}


def is_gzipped(path: PurePath | None) -> bool:
    """In `a.parquet.gz`, the suffix names the compression within the file."""
    name = path.name.lower() if path else ""
    return name.endswith(".gz") and not name[:-3].endswith(FORMATS["parquet"].suffixes)


def open_file(file: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(file)) if is_gzipped(file) else file.open("rb")


def suffix_of(path: PurePath) -> str:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).suffix.lower()


def format_of(path: PurePath | None) -> str | None:
    suffix = suffix_of(path) if path else ""
    return next((name for name, each in FORMATS.items() if suffix in each.suffixes), None)
