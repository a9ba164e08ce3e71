"""TFRecord shards of fixed-shape rows. docs/stored-formats.md describes the format."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from accel_pipelines.errors import newer_format
from accel_pipelines.xla.batches import BatchLayout
from accel_pipelines.xla.library import tensorflow
from accel_pipelines.xla.sources import checked_arrays

_FORMAT_VERSION = 1
_INDEX = "records.json"


def write_records(
    rows: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    folder: str | os.PathLike[str],
    shards: int = 8,
) -> int:
    """Write arrays by name, or any iterable of rows, such as a dataset. Returns the row count."""
    tf, folder = tensorflow(), os.fspath(folder)
    if shards < 1:
        raise ValueError(f"shards must be a whole number from 1 up, not {shards!r}.")
    if tf.io.gfile.exists(index_file := tf.io.gfile.join(folder, _INDEX)):
        raise FileExistsError(f"{folder} holds records already. Delete them, or take another.")
    if isinstance(rows, Mapping):
        arrays = checked_arrays(rows)
        rows = (dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True))
    tf.io.gfile.makedirs(folder)
    count, layout = 0, dict[str, Any]()
    files = _files(tf, folder, shards)
    with ExitStack() as stack:
        writers = [stack.enter_context(tf.io.TFRecordWriter(file)) for file in files]
        for count, row in enumerate(rows, 1):
            own = checked_arrays({name: [value] for name, value in row.items()})
            found = {name: [each.dtype.name, list(each.shape[1:])] for name, each in own.items()}
            if found != (layout := layout or found):
                raise ValueError(
                    f"The row at index {count - 1} has {found}, but the first {layout}."
                )
            writers[(count - 1) % shards].write(_example(tf, own))
    if not count:
        raise ValueError("There are no rows to write.")
    sizes = [tf.io.gfile.stat(file).length for file in files]
    index = {"format_version": _FORMAT_VERSION, "rows": count, "shards": sizes, "features": layout}
    with tf.io.gfile.GFile(index_file, "w") as stream:  # Last, so that it vouches for the shards.
        stream.write(json.dumps(index, indent=2) + "\n")
    return count


def from_records(
    folder: str | os.PathLike[str],
    batch_size: int,
    strategy: Any = None,
    *,
    training: bool = True,
    seed: int | None = None,
) -> Any:
    """As `from_arrays`, for a folder that `write_records` wrote."""
    tf, folder = tensorflow(), os.fspath(folder)
    batching = BatchLayout.of(strategy, batch_size, training, seed)
    batching.refuse_local([folder])
    count, files, layout = _read_index(tf, folder)
    stored = {"int32": tf.int64, "float32": tf.float32}
    features = {
        n: tf.io.FixedLenFeature(shape, stored[kind]) for n, (kind, shape) in layout.items()
    }

    def parsed(record: Any) -> dict[str, Any]:
        row = tf.io.parse_single_example(record, features)
        return {name: tf.cast(value, layout[name][0]) for name, value in row.items()}

    # One row from each shard in turn is the order that they were written in.
    rows = tf.data.Dataset.from_tensor_slices(files).interleave(tf.data.TFRecordDataset, len(files))
    return batching.batches(rows, count, parsed)


def _files(tf: Any, folder: str, shards: int) -> list[str]:
    return [tf.io.gfile.join(folder, f"{n:05}-of-{shards:05}.tfrecord") for n in range(shards)]


def _example(tf: Any, row: Mapping[str, np.ndarray]) -> bytes:
    example = tf.train.Example()
    for name, array in row.items():
        feature = example.features.feature[name]
        values = feature.float_list if array.dtype.kind == "f" else feature.int64_list
        values.value.extend(array.ravel().tolist())
    return bytes(example.SerializeToString())


def _read_index(tf: Any, folder: str) -> tuple[int, list[str], dict[str, Any]]:
    if not tf.io.gfile.exists(file := tf.io.gfile.join(folder, _INDEX)):
        raise FileNotFoundError(f"{folder} has no {_INDEX}, which write_records writes last.")
    with tf.io.gfile.GFile(file, "rb") as stream:
        try:
            index = json.loads(stream.read())
        except ValueError as error:
            raise ValueError(f"{file} is not JSON: {error}") from None
    match index:
        case {"format_version": int(version)} if version > _FORMAT_VERSION:
            raise ValueError(newer_format(file, version, _FORMAT_VERSION))
        case {"format_version": 1, "rows": int(count), "shards": [*sizes], "features": {**own}}:
            if sizes and own and all(map(_is_feature, own.values())):
                files = _whole_shards(tf, folder, sizes)
                return count, files, {str(name): each for name, each in own.items()}
    raise ValueError(f"{file} is damaged. Write the records again.")


def _is_feature(entry: object) -> bool:
    match entry:
        case ["int32" | "float32", [*shape]]:
            return all(isinstance(side, int) and side >= 0 for side in shape)
    return False


def _whole_shards(tf: Any, folder: str, sizes: list[Any]) -> list[str]:
    """TensorFlow would find a cut shard only during training, and not say which."""
    files = _files(tf, folder, len(sizes))
    for file, size in zip(files, sizes, strict=True):
        if not tf.io.gfile.exists(file):
            raise FileNotFoundError(f"The shard {file} is missing.")
        if (found := tf.io.gfile.stat(file).length) != size:
            raise ValueError(f"The shard {file} has {found} bytes, but {_INDEX} says {size!r}.")
    return files
