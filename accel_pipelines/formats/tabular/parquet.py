"""Parquet, through pyarrow."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from typing import IO, Any, NamedTuple

from accel_pipelines.common.imports import install_command
from accel_pipelines.formats.base.records import (
    FLAGS_COLUMN,
    MARK,
    BadRow,
    Keys,
    ReadOptions,
    Record,
    Values,
    matching,
)
from accel_pipelines.formats.datasets.key_paths import (
    Reach,
    leaves_in,
    path_of,
    value_at,
    with_wildcards,
)
from accel_pipelines.formats.datasets.nested import NestedRows, Placement, RowPlan, frame_of, put
from accel_pipelines.formats.datasets.offset_names import (
    names_a_context,
    names_an_answer,
    names_spans,
    objects_in,
    offsets_among,
)
from accel_pipelines.formats.datasets.standoff import beside
from accel_pipelines.formats.datasets.token_lists import names_tokens

_BATCH_ROWS, _GROUP_BYTES = 512, 2**24
# A file's codec, and the name that writes it. Snappy stands in for any other, such as Hadoop's
# LZ4, which pyarrow only reads.
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"} | {
    name: name for name in ("GZIP", "BROTLI", "LZ4", "ZSTD")
}


@dataclass(frozen=True)
class _OutputSchema:
    schema: Any  # the output's
    needed: list[str]  # the columns that are read
    tree: dict[str, Any]  # of what is written anew
    options: dict[str, Any]  # the writer's


class _ParquetRow(NamedTuple):
    batch: Any
    values: dict[str, Any]
    is_dropped: bool = False


def _arrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ValueError(f"Parquet needs pyarrow. Run: {install_command('parquet')}") from None
    return pyarrow


def read(stream: IO[bytes], name: str, read_options: ReadOptions) -> Iterator[Record]:
    arrow = _arrow()
    if not stream.seekable():
        raise ValueError("Parquet cannot be read from a pipe. Name its file.")
    if read_options.in_folder and not stream.read(1):
        return
    try:
        # Spark's timestamps run from the year 1 to 9999, which nanoseconds cannot hold.
        file = arrow.parquet.ParquetFile(
            stream, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        yield from _records(file, name, read_options)
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{name} is damaged, or is not Parquet: {error}") from None


def _records(file: Any, name: str, read_options: ReadOptions) -> Iterator[Record]:
    names = file.schema_arrow.names
    read_options = replace(read_options, columns=_columns(file.schema_arrow, name, read_options))
    plan, rows, number = _plan(file, name, read_options), NestedRows(name, read_options), 0
    yield Record(None, None, repr(names), lambda _: plan, rows=0, frame=repr(names))
    needed = names if read_options.is_output else plan.needed
    for whole in file.iter_batches(_BATCH_ROWS, use_threads=False):
        batch = whole if read_options.limit is None else whole.slice(0, read_options.limit - number)
        # Each row bears its part of the batch, which stays in memory until all are written.
        share = _size_of(whole) // max(len(batch), 1)
        columns = (batch.column(names.index(each)).to_pylist() for each in needed)
        plain = cache(partial(_plain_rows, batch))
        for at, values in enumerate(zip(*columns, strict=True)):
            number, row = number + 1, dict(zip(needed, values, strict=True))
            own, content = _planned(rows, row, f"Row {number} of {name}"), repr(values)
            render = partial(_render, batch, row, own.placements)
            dropped = _ParquetRow(batch, row, is_dropped=True)
            frame = frame_of(row, own) if read_options.is_output else ""
            yield Record(
                None, number, content, render, own.units, further_size=share,
                fields=partial(_fields, plain, at), frame=frame, annotations=own.annotations,
                render_with=render, dropped=dropped,
            )  # fmt: skip
        if number == read_options.limit:
            break
    rows.warn_of_idle_paths()


def _plain_rows(batch: Any) -> list[dict[str, object]]:
    """Only whole numbers and texts, which may tell a row from others."""
    types = _arrow().types
    tests = types.is_integer, types.is_string, types.is_large_string
    own = [at for at, each in enumerate(batch.schema) if any(test(each.type) for test in tests)]
    return batch.select(own).to_pylist() if own else [{}] * len(batch)


def _fields(rows: Callable[[], list[dict[str, object]]], at: int) -> Iterable[tuple[str, object]]:
    return rows()[at].items()


def _columns(schema: Any, name: str, read_options: ReadOptions) -> list[str]:
    """A flat one gets its very name."""
    from accel_pipelines.formats.tabular.arrow_nesting import sample_of

    names = schema.names
    paths = [path for path, _ in leaves_in(sample_of(_arrow().struct(schema)))]
    columns = list(read_options.columns or (paths[at] for at in read_options.chosen(paths, name)))
    for at, column in enumerate(columns):
        if matching(column, names):
            columns[at] = names[replace(read_options, columns=[column]).chosen(names, name)[0]]
    return columns


def _planned(rows: NestedRows, row: Any, place: str, any_item: bool = False) -> RowPlan:
    try:
        return rows.plan(row, place, any_item)
    except BadRow as error:
        raise ValueError(f"{place} {error}.") from None


def _plan(file: Any, name: str, read_options: ReadOptions) -> _OutputSchema:
    """From a row that stands for the schema."""
    from accel_pipelines.formats.tabular import arrow_nesting as nesting

    arrow, schema = _arrow(), file.schema_arrow
    kind = arrow.struct(schema)
    sample = nesting.sample_of(kind)
    as_replaced = replace(
        read_options, replace_columns=read_options.replace_columns or read_options.fills_columns
    )
    rows = NestedRows(name, as_replaced)
    placements = _planned(rows, sample, name, any_item=True).placements
    rows.check_paths()
    reaches = [Reach(sample, column, any_item=True) for column in read_options.columns]
    for keys, _, value in (leaf for reach in reaches for leaf in reach.leaves):
        if value != "":
            column = with_wildcards(path_of(keys))
            raise ValueError(f"The column {column!r} of {name} holds {value}, and not text.")
    for source, target, _, _ in placements:
        if target != source:
            kind = nesting.with_sibling(kind, source, str(target[-1]))
    used = [*(each.source for each in placements), *(k for each in reaches for k in each.tested)]
    written = [each.target for each in placements]
    fields = (
        [] if read_options.is_output else list(_annotation_fields(sample, placements, read_options))
    )
    for source, target in fields:
        kind = kind if target == source else nesting.with_sibling(kind, source, str(target[-1]))
        used, written = [*used, source], [*written, target]
    if any(source != ("label",) for source, _ in fields):  # They may point into any text.
        used += [(each,) for each in sample if sample[each] == "" or names_a_context(each)]
    if read_options.flagged == MARK:
        kind = nesting.with_field(kind, arrow.field(FLAGS_COLUMN, arrow.string()))
        written.append((FLAGS_COLUMN,))
    tree = nesting.tree_of(written)
    used += [each.target for each in placements if read_options.keeps_cells]
    needed = [each for each in nesting.tree_of(used) if each in sample]
    schema = arrow.schema(list(kind), schema.metadata)  # Given a struct, 16 drops the metadata.
    codec = file.metadata.row_group(0).column(0).compression if file.num_row_groups else "SNAPPY"
    options = {
        "compression": _CODECS.get(codec, "SNAPPY"),
        "use_deprecated_int96_timestamps": any(c.physical_type == "INT96" for c in file.schema),
    }
    try:
        arrow.parquet.ParquetWriter(arrow.BufferOutputStream(), schema, **options).close()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"pyarrow reads {name}, but cannot write its like: {error}") from None
    new = [str(each.target[0]) for each in placements if each.target[0] != each.source[0]]
    return _OutputSchema(_without_pandas_types(schema, new), needed, tree, options)


def _annotation_fields(
    sample: Any, placements: Sequence[Placement], read_options: ReadOptions
) -> Iterator[tuple[Keys, Keys]]:
    """The source and the target of each that an annotation may use. Only a row can prove one."""
    from accel_pipelines.formats.tabular.arrow_nesting import is_plain

    sources = {each.source for each in placements}
    for *_, (keys, members) in objects_in(sample):
        offsets = offsets_among(tuple(members))
        if read_options.replace_source:
            has_spans = offsets or (keys and any(map(names_spans, members)))
            numbers = {name for each in offsets for name in each}  # pandas may have floats there.
            for name, member in members.items():
                is_named = names_spans(name) or name.endswith("answers")
                is_named |= names_tokens(name) and member in ("", [""])
                is_flag = has_spans and member in (_arrow().bool_(), [_arrow().bool_()])
                if is_flag or ((has_spans or is_named) and is_plain(member, name in numbers)):
                    yield ((*keys, name),) * 2
        elif any((*keys, name) in sources for name in filter(names_an_answer, members)):
            for name in (name for each in offsets if each.are_of_answers for name in each if name):
                for target in filter(None, read_options.targets):
                    yield (*keys, name), beside((*keys, name), target)


def _without_pandas_types(schema: Any, names: Sequence[str]) -> Any:
    """pandas would read a replaced column as the type that the old one had."""
    if b"pandas" not in (schema.metadata or {}) or not names:
        return schema
    notes = schema.pandas_metadata
    notes["columns"] = [each for each in notes["columns"] if each["name"] not in names]
    return schema.with_metadata({**schema.metadata, b"pandas": json.dumps(notes)})


def _size_of(batch: Any) -> int:
    """Without its dictionaries, which batches share."""
    return sum(getattr(column, "indices", column).nbytes for column in batch.columns)


def _render(
    batch: Any,
    row: Any,
    places: Sequence[Placement],
    translations: Sequence[str],
    values: Values | None = None,
) -> _ParquetRow:
    put(row, places, translations)
    for keys, value in (values or {}).items():
        value_at(row, keys[:-1])[keys[-1]] = value
    return _ParquetRow(batch, row)


class ParquetWriter:
    """Is given the plan, and then each row's batch and new values."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._arrow = stream, _arrow()
        self._rows: list[_ParquetRow] = []
        self._batches: list[Any] = []
        self._size = 0
        self._file: Any = None

    def write(self, rendered: Any) -> None:
        if isinstance(rendered, _OutputSchema):
            self._plan = rendered
            self._file = self._arrow.parquet.ParquetWriter(
                self._stream, rendered.schema, **rendered.options
            )
            return
        self._rows.append(rendered)
        if len(self._rows) == len(rendered.batch):
            self._add(rendered.batch)

    def close(self) -> None:
        self._write_group()
        if self._file is not None:
            self._file.close()

    def _add(self, batch: Any) -> None:
        from accel_pipelines.formats.tabular.arrow_nesting import rebuilt

        schema = self._plan.schema
        columns = [*batch.columns, *[None] * (len(schema) - batch.num_columns)]
        for name, tree in self._plan.tree.items():
            at, values = schema.get_field_index(name), [row.values.get(name) for row in self._rows]
            columns[at] = rebuilt(columns[at], schema.field(at), values, tree)
        whole, start = self._arrow.record_batch(columns, schema=schema), 0
        for is_dropped, run in groupby(row.is_dropped for row in self._rows):
            count = len(list(run))
            self._batches += [] if is_dropped else [whole.slice(start, count)]
            start += count
        self._rows, self._size = [], self._size + _size_of(whole)
        if self._size > _GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        if self._batches:
            self._file.write_table(self._arrow.Table.from_batches(self._batches))
        self._batches, self._size = [], 0
