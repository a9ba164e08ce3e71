"""Parquet, through pyarrow."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from accel_pipelines.common.imports import install_command
from accel_pipelines.jobs.formats.lines import LONGEST_RECORD, too_large
from accel_pipelines.jobs.formats.records import Cell, Reading, Record

_BATCH_ROWS, _GROUP_BYTES = 512, 2**24
# A file's codec, and the name that writes it. Snappy stands in for any other, such as Hadoop's
# LZ4, which pyarrow only reads.
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"} | {
    name: name for name in ("GZIP", "BROTLI", "LZ4", "ZSTD")
}


@dataclass(frozen=True)
class _Plan:
    schema: Any  # the output's
    targets: list[str]
    options: dict[str, Any]  # the writer's


def _arrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ValueError(f"Parquet needs pyarrow. Run: {install_command('parquet')}") from None
    return pyarrow


def read(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    arrow = _arrow()
    if not stream.seekable():
        raise ValueError("Parquet cannot be read from a pipe. Name its file.")
    if reading.in_folder and not stream.read(1):
        return
    try:
        # Spark's timestamps run from the year 1 to 9999, which nanoseconds cannot hold.
        file = arrow.parquet.ParquetFile(
            stream, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        yield from _records(file, name, reading)
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{name} is damaged, or is not Parquet: {error}") from None


def _records(file: Any, name: str, reading: Reading) -> Iterator[Record]:
    names = file.schema_arrow.names
    sources = reading.chosen(names, name)
    plan, number = _plan(file, sources, name, reading), 0
    yield Record(None, None, repr(names), lambda _: plan, rows=0)
    for whole in file.iter_batches(_BATCH_ROWS, use_threads=False):
        batch = whole if reading.limit is None else whole.slice(0, reading.limit - number)
        # Each row bears its part of the batch, which stays in memory until all are written.
        share = _size_of(whole) // max(len(batch), 1)
        for texts in zip(*(batch.column(index).to_pylist() for index in sources), strict=True):
            number += 1
            if any(len(text or "") > LONGEST_RECORD for text in texts):
                raise too_large(f"A text in row {number} of {name}")
            named = zip(sources, texts, strict=True)
            cells = [Cell(names[index], text) for index, text in named if text is not None]
            render = partial(_render, batch, texts)
            yield Record(None, number, repr(texts), render, cells, further_size=share)
        if number == reading.limit:
            return


def _plan(file: Any, sources: Sequence[int], name: str, reading: Reading) -> _Plan:
    arrow, schema = _arrow(), file.schema_arrow
    names, targets = schema.names, []
    for source in map(schema.field, sources):
        kind = source.type.value_type if arrow.types.is_dictionary(source.type) else source.type
        if kind not in (arrow.string(), arrow.large_string(), arrow.string_view(), arrow.null()):
            raise ValueError(f"The column {source.name!r} of {name} holds {kind}, and not text.")
        targets.append(reading.new_name(source.name, names, name))
        new, at = arrow.field(targets[-1], kind), schema.get_field_index(targets[-1])
        schema = schema.append(new) if at < 0 else schema.set(at, new)
    codec = file.metadata.row_group(0).column(0).compression if file.num_row_groups else "SNAPPY"
    options = {
        "compression": _CODECS.get(codec, "SNAPPY"),
        "use_deprecated_int96_timestamps": any(c.physical_type == "INT96" for c in file.schema),
    }
    try:
        arrow.parquet.ParquetWriter(arrow.BufferOutputStream(), schema, **options).close()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"pyarrow reads {name}, but cannot write its like: {error}") from None
    return _Plan(_without_pandas_types(schema, targets), targets, options)


def _without_pandas_types(schema: Any, names: Sequence[str]) -> Any:
    """pandas would read a replaced column as the type that the old one had."""
    if b"pandas" not in (schema.metadata or {}):
        return schema
    notes = schema.pandas_metadata
    notes["columns"] = [each for each in notes["columns"] if each["name"] not in names]
    return schema.with_metadata({**schema.metadata, b"pandas": json.dumps(notes)})


def _size_of(batch: Any) -> int:
    """Without its dictionaries, which batches share."""
    return sum(getattr(column, "indices", column).nbytes for column in batch.columns)


def _render(batch: Any, texts: Sequence[str | None], translations: Sequence[str]) -> Any:
    translated = iter(translations)
    return batch, [None if text is None else next(translated) for text in texts]


class ParquetWriter:
    """Is given the plan, and then each row's batch and new values."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._arrow = stream, _arrow()
        self._rows: list[list[str | None]] = []
        self._batches: list[Any] = []
        self._size = 0
        self._file: Any = None

    def write(self, rendered: Any) -> None:
        if isinstance(rendered, _Plan):
            self._plan = rendered
            self._file = self._arrow.parquet.ParquetWriter(
                self._stream, rendered.schema, **rendered.options
            )
            return
        batch, values = rendered
        self._rows.append(values)
        if len(self._rows) == len(batch):
            self._add(batch)

    def close(self) -> None:
        self._write_group()
        if self._file is not None:
            self._file.close()

    def _add(self, batch: Any) -> None:
        schema, columns = self._plan.schema, dict(enumerate(batch.columns))
        for target, values in zip(self._plan.targets, zip(*self._rows, strict=True), strict=True):
            at = schema.get_field_index(target)
            columns[at] = self._arrow.array(values, schema.field(at).type)
        self._batches.append(self._arrow.record_batch(list(columns.values()), schema=schema))
        self._rows, self._size = [], self._size + _size_of(self._batches[-1])
        if self._size > _GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        if self._batches:
            self._file.write_table(self._arrow.Table.from_batches(self._batches))
        self._batches, self._size = [], 0
