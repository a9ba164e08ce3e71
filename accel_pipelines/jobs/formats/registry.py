"""The formats by name, and by a file's suffix."""

import gzip
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from accel_pipelines.jobs.formats import json_file, jsonl, parquet, plain, subtitles, tables
from accel_pipelines.jobs.formats.documents import html_text
from accel_pipelines.jobs.formats.documents.draft import LARGEST_DOCUMENT, Draft
from accel_pipelines.jobs.formats.documents.reading import BytesWriter, DocumentReader, Parse
from accel_pipelines.jobs.formats.lines import TextWriter
from accel_pipelines.jobs.formats.office import drawings, epub, word, workbook
from accel_pipelines.jobs.formats.office.package import LARGEST_ARCHIVE
from accel_pipelines.jobs.formats.records import Reading, Record, Writer
from accel_pipelines.jobs.formats.software import (
    android,
    apple_strings,
    json_messages,
    po,
    properties,
    qt,
    string_catalog,
    xliff,
)


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    read: Callable[[IO[bytes], str, Reading], Iterator[Record]]
    has_columns: bool = False
    writer: Callable[[IO[bytes]], Writer] = TextWriter
    is_generic: bool = False  # Its suffix does not say that a file has text for people.
    is_document: bool = False  # In a folder, such a file is passed over if it cannot be translated.
    has_keys: bool = False  # An update can fill an existing target.
    is_bilingual: bool = False  # It holds the sources too, so it can be filled in place.


def _document(
    suffixes: str, parse: Parse, largest: int = LARGEST_DOCUMENT, **others: bool
) -> Format:
    read = DocumentReader(parse, largest)
    return Format(tuple(suffixes.split()), read, writer=BytesWriter, is_document=True, **others)


def _parse_markdown(data: bytes, name: str, reading: Reading) -> Draft:
    from accel_pipelines.jobs.formats.documents import markdown  # It would slow every start.

    return markdown.parse(data, name, reading)


_BILINGUAL = {"has_keys": True, "is_bilingual": True}
FORMATS = {
    "text": Format((".txt", ".text"), plain.read),
    "jsonl": Format((".jsonl", ".ndjson"), jsonl.read, True),
    "json": Format((".json",), json_file.read, True, is_generic=True),
    "csv": Format((".csv",), tables.read_csv, True),
    "tsv": Format((".tsv", ".tab"), tables.read_tsv, True),
    "parquet": Format((".parquet", ".pq"), parquet.read, True, parquet.ParquetWriter),
    "srt": Format((".srt",), subtitles.read_srt),
    "vtt": Format((".vtt",), subtitles.read_webvtt),
    "ass": Format((".ass", ".ssa"), subtitles.read_substation, is_document=True),
    "markdown": _document(".md .markdown", _parse_markdown),
    "html": _document(".html .htm .xhtml", html_text.parse),
    "docx": _document(".docx .docm .dotx", word.parse, LARGEST_ARCHIVE),
    "pptx": _document(".pptx .pptm .potx .ppsx", drawings.parse_presentation, LARGEST_ARCHIVE),
    "xlsx": _document(".xlsx .xlsm .xltx", workbook.parse, LARGEST_ARCHIVE, has_columns=True),
    "epub": _document(".epub", epub.parse, LARGEST_ARCHIVE),
    "po": _document(".po .pot", po.parse, **_BILINGUAL),
    "xliff": _document(".xlf .xliff", xliff.parse, **_BILINGUAL),
    "messages": _document("", json_messages.parse, is_generic=True, has_keys=True),
    "arb": _document(".arb", json_messages.parse_arb, has_keys=True),
    "android": _document(".xml", android.parse, is_generic=True, has_keys=True),
    "strings": _document(".strings", apple_strings.parse, has_keys=True),
    "xcstrings": _document(".xcstrings", string_catalog.parse, **_BILINGUAL),
    "properties": _document(".properties", properties.parse, has_keys=True),
    "qt": _document(".ts", qt.parse, **_BILINGUAL),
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
