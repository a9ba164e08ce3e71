"""An uploaded file, or a piece of HTML, as the records of its format."""

import codecs
import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

from accel_pipelines.formats.base.lines import is_encoding
from accel_pipelines.formats.base.records import ReadOptions, Record
from accel_pipelines.formats.datasets.guessed_spans import judged_records
from accel_pipelines.formats.entries import Document, Entry
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.sniffing import format_in
from accel_pipelines.jobs.outputs import rendered
from accel_pipelines.parallel.team import check_stop
from accel_pipelines.server.fields import Upload
from accel_pipelines.server.limits import FILE_FACTOR, Limits, Refusal
from accel_pipelines.translate.units import Translation

# Nothing bounds what a Parquet file unpacks to.
SUFFIXES = sorted(s for name, each in FORMATS.items() if name != "parquet" for s in each.suffixes)
_EXPANSION = 2  # of an archive, over the limit of a file
_LEAST_CHARACTERS = 10  # that a row counts for


class ParsedUpload(NamedTuple):
    format: str
    records: list[Record]

    def written(self, translations: Sequence[Sequence[Translation]]) -> bytes:
        writer = FORMATS[self.format].writer(stream := io.BytesIO())
        with _as_a_refusal():
            for record, own in zip(self.records, translations, strict=True):
                writer.write(rendered(record, own))
        return stream.getvalue()


@contextmanager
def _as_a_refusal() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Refusal(400, str(error)) from None


def _read_options(target: str, columns: Sequence[str] = (), encoding: str = "utf-8") -> ReadOptions:
    return ReadOptions(columns, [target], encoding, None, None, False, True)


def parsed_html(text: str, target: str) -> ParsedUpload:
    """The mark outweighs any encoding that the text declares."""
    try:
        stream = io.BytesIO(codecs.BOM_UTF8 + text.encode())
    except UnicodeError:
        raise Refusal(400, "The HTML has half of a character, as when an emoji is cut.") from None
    with _as_a_refusal():
        return ParsedUpload(
            "html", list(FORMATS["html"].read(stream, "the HTML", _read_options(target)))
        )


def name_of(upload: Upload) -> PurePath:
    """Without the folders that some clients send."""
    return PurePath(PureWindowsPath(upload.name).name)


def parsed_file(
    upload: Upload, target: str, columns: Sequence[str], encoding: str, limits: Limits
) -> ParsedUpload:
    name, kind = name_of(upload), _format_of(upload, bool(columns))
    if columns and not FORMATS[kind].has_columns:
        raise Refusal(400, f"{name} has no columns. Leave out the field column.")
    if not is_encoding(encoding):
        raise Refusal(400, f"Unknown encoding {encoding!r}.")
    _check_size(upload, limits)
    records, size, most = [], 0, FILE_FACTOR * limits.characters
    read_options = _read_options(target, columns, encoding)
    with _as_a_refusal():
        read = FORMATS[kind].read(io.BytesIO(upload.data), str(name), read_options)
        for record in judged_records(read):
            check_stop()
            if record.problem:
                entry = Entry(Document(Path(name), None, kind), record, target)
                raise ValueError(entry.fault)
            size += max(sum(len(unit.text) for unit in record.units), _LEAST_CHARACTERS)
            if size > most:
                raise Refusal(413, f"{name} has more than {most:,} characters, which is the limit.")
            records.append(record)
    return ParsedUpload(kind, records)


def _format_of(upload: Upload, has_columns: bool) -> str:
    name = Path(name_of(upload))
    kind = name.suffix.lower() in SUFFIXES and format_in(name, has_columns, upload.data)
    if not kind:
        raise Refusal(400, f"The file's format is not supported. These are: {' '.join(SUFFIXES)}")
    return kind


def _check_size(upload: Upload, limits: Limits) -> None:
    if len(upload.data) > limits.file_bytes:
        raise limits.too_large(has_file=True)
    most = _EXPANSION * limits.file_bytes
    damage = zipfile.BadZipFile, NotImplementedError, ValueError  # Its reader will tell.
    with suppress(*damage), zipfile.ZipFile(io.BytesIO(upload.data)) as archive:
        if sum(each.file_size for each in archive.infolist()) > most:
            raise Refusal(413, f"The file unpacks to more than {most:,} bytes, which is the limit.")
