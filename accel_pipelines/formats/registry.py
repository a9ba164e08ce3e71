"""The formats by name, and by a file's suffix."""

import gzip
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path, PurePath
from typing import IO, Any, cast

from accel_pipelines.formats import plain
from accel_pipelines.formats.base.document_reader import Parse, read_document
from accel_pipelines.formats.base.lines import TextWriter
from accel_pipelines.formats.base.records import ReadOptions, Record, Writer
from accel_pipelines.formats.base.source_document import LARGEST_DOCUMENT
from accel_pipelines.formats.json import json_file, jsonl
from accel_pipelines.formats.office.package import LARGEST_ARCHIVE
from accel_pipelines.formats.tabular import parquet, tables


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    read: Callable[[IO[bytes], str, ReadOptions], Iterator[Record]]
    has_columns: bool = False
    writer: Callable[[IO[bytes]], Writer] = TextWriter
    is_generic: bool = False  # Its suffix does not say that a file has text for people.
    is_document: bool = False  # In a folder, such a file is passed over if it cannot be translated.
    has_keys: bool = False  # An update can fill an existing target.
    is_bilingual: bool = False  # It holds the sources too, so it can be filled in place.
    has_many_languages: bool = False
    unit: str = "row"  # what messages call a record

    @property
    def is_dataset(self) -> bool:
        return self.has_columns and not self.is_document


def on_use(name: str) -> Callable[..., Any]:
    """A function of this package's. To import every format would slow each start."""
    module, _, function = f"{__package__}.{name}".rpartition(".")
    return lambda *given, **named: getattr(import_module(module), function)(*given, **named)


def _document(
    suffixes: str,
    parse: str | Parse,
    largest: int = LARGEST_DOCUMENT,
    unit: str = "text",
    **others: bool,
) -> Format:
    read = partial(read_document, on_use(parse) if isinstance(parse, str) else parse, largest)
    return Format(
        tuple(suffixes.split()), read, writer=TextWriter, is_document=True, unit=unit, **others
    )


def _with_keys(suffixes: str, parse: str, outline: str, **kinds: bool) -> Format:
    kind = "bilingual" if kinds.get("is_bilingual") else "monolingual"
    fill = on_use(f"takeover.filling.parse_{kind}")
    filling = partial(fill, on_use(f"software.{parse}"), on_use(f"takeover.{outline}"))
    return _document(suffixes, filling, LARGEST_DOCUMENT, "string", has_keys=True, **kinds)


FORMATS = {
    "text": Format((".txt", ".text"), plain.read, unit="line"),
    "jsonl": Format((".jsonl", ".ndjson"), jsonl.read, True),
    "json": Format((".json",), json_file.read, True, is_generic=True),
    "csv": Format((".csv",), tables.read_csv, True),
    "tsv": Format((".tsv", ".tab"), tables.read_tsv, True),
    "parquet": Format((".parquet", ".pq"), parquet.read, True, parquet.ParquetWriter),
    "srt": Format((".srt",), on_use("subtitles.reader.read_srt"), unit="cue"),
    "vtt": Format((".vtt",), on_use("subtitles.reader.read_webvtt"), unit="cue"),
    "ass": Format(
        (".ass", ".ssa"), on_use("subtitles.reader.read_substation"), is_document=True, unit="cue"
    ),
    "markdown": _document(".md .markdown", "markup.mdx.parse_markdown"),
    "mdx": _document(".mdx", "markup.mdx.parse"),
    "ipynb": _document(".ipynb", "markup.notebook.parse"),
    "html": _document(".html .htm .xhtml", "markup.html_text.parse"),
    "docx": _document(".docx .docm .dotx", "office.word.parse", LARGEST_ARCHIVE),
    "pptx": _document(
        ".pptx .pptm .potx .ppsx", "office.drawings.parse_presentation", LARGEST_ARCHIVE
    ),
    "xlsx": _document(
        ".xlsx .xlsm .xltx", "office.workbook.parse", LARGEST_ARCHIVE, has_columns=True
    ),
    "epub": _document(".epub", "office.epub.parse", LARGEST_ARCHIVE),
    "po": _with_keys(".po .pot", "po.parse", "outlines.of_po", is_bilingual=True),
    "xliff": _with_keys(".xlf .xliff", "xliff.parse", "outlines.of_xliff", is_bilingual=True),
    "messages": _with_keys("", "json_messages.parse", "outlines.of_messages", is_generic=True),
    "arb": _with_keys(".arb", "json_messages.parse_arb", "outlines.of_messages"),
    "android": _with_keys(".xml", "android.parse", "outlines.of_android", is_generic=True),
    "strings": _with_keys(".strings", "apple_strings.parse", "outlines.of_apple_strings"),
    "xcstrings": _with_keys(
        ".xcstrings",
        "string_catalog.parse",
        "outlines.of_string_catalog",
        is_bilingual=True,
        has_many_languages=True,
    ),
    "properties": _with_keys(".properties", "properties.parse", "outlines.of_properties"),
    "qt": _with_keys(".ts", "qt.parse", "outlines.of_qt", is_bilingual=True),
    "yaml": _with_keys(".yml .yaml", "yaml_messages.parse", "yaml_outline.of_yaml"),
    "resx": _with_keys(".resx .resw", "resx.parse", "outlines.of_resx"),
}


def unit_of(formats: Iterable[str]) -> str:
    first, *others = {FORMATS[name].unit for name in formats} or {"row"}
    return "item" if others else first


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
