"""Fixed-shape data from texts and arrays in memory, and from a `datasets` dataset."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from accel_pipelines.xla.batches import BatchLayout
from accel_pipelines.xla.library import tensorflow
from accel_pipelines.xla.strategies import is_remote

_NOT_SCORED = -100
_LOSSES_NAME = {"label": "labels"}  # A model finds its loss's targets under this name.


def encode_texts(
    tokenizer: Any,
    texts: Sequence[Any],
    labels: Sequence[Any] | None = None,
    *,
    length: int,
    truncation: bool = False,
) -> dict[str, np.ndarray]:
    """Arrays of `length` tokens. `texts` may hold pairs, and `labels` numbers or target texts."""
    if isinstance(texts, str) or isinstance(labels, str):
        raise TypeError("texts and labels are lists, with an item for each row.")

    def encoded(keyword: str, given: Sequence[Any]) -> Mapping[str, Any]:
        options = {"padding": "max_length", "max_length": length, "truncation": truncation}
        rows = tokenizer(**{keyword: list(given)}, **options, verbose=False)
        for index, tokens in enumerate(rows["input_ids"]):
            if len(tokens) > length:
                raise ValueError(
                    f"The text at index {index} has {len(tokens)} tokens. Raise length={length}, "
                    "or pass truncation=True."
                )
        return rows

    features = dict(encoded("text", texts))
    if labels is not None and all(isinstance(label, str) for label in labels):
        targets = encoded("text_target", labels)
        features["labels"] = np.where(targets["attention_mask"], targets["input_ids"], _NOT_SCORED)
    elif labels is not None:
        features["labels"] = labels
    return checked_arrays(features)


def from_arrays(
    features: Any,
    batch_size: int,
    strategy: Any = None,
    *,
    training: bool = True,
    seed: int | None = None,
) -> Any:
    """A `tf.data.Dataset` of batches, with `batch_size` rows for each of the strategy's replicas.

    For training it is shuffled and the remainder is dropped. Otherwise all rows come, in order.
    `features` is a mapping, an array, or Keras's `(data, labels)`, with or without weights.
    """
    batching, arrays = BatchLayout.of(strategy, batch_size, training, seed), _structured(features)
    rows = tensorflow().data.Dataset.from_tensor_slices(arrays)
    return batching.batches(rows, len(rows))


def _structured(features: Any) -> Any:
    if isinstance(features, Mapping):
        return checked_arrays(features)
    if not isinstance(features, tuple):
        return checked_arrays({"data": features})["data"]
    parts = tuple(map(_structured, features))
    if len(counts := {len(array) for array in tensorflow().nest.flatten(parts)}) != 1:
        raise ValueError(f"The parts must have equally many rows, but have {sorted(counts)}.")
    return parts


def from_dataset(
    dataset: Any,
    columns: Sequence[str],
    batch_size: int,
    strategy: Any = None,
    *,
    training: bool = True,
    seed: int | None = None,
) -> Any:
    """As `from_arrays`, for columns of one shape. It reads rows through Python as it needs them."""
    tf, batching = tensorflow(), BatchLayout.of(strategy, batch_size, training, seed)
    if is_remote(batching.strategy):
        raise ValueError(
            "A remote TPU cannot run the Python that reads a dataset. Use write_records with a "
            "gs:// folder, and from_records."
        )
    if isinstance(dataset, Mapping) or not hasattr(dataset, "__len__"):
        raise TypeError("from_dataset takes one split of a dataset that is not streamed.")
    chosen, generator = dataset.select_columns(list(columns)), np.random.default_rng(seed)
    if chosen.format["type"] != "custom":  # A transform changes values, and a format only types.
        chosen = chosen.with_format(None)
    if not len(chosen):
        raise ValueError("The source has 0 rows.")
    first = checked_arrays(chosen[:1000])
    shapes = {name: tf.TensorSpec(each.shape[1:], each.dtype) for name, each in first.items()}

    def row_at(index: int) -> dict[str, np.ndarray]:
        row = {name: each[0] for name, each in checked_arrays(chosen[index : index + 1]).items()}
        for name, each in row.items():
            if each.shape != first[name].shape[1:]:
                raise ValueError(
                    f"The row at index {index} has {name!r} of shape {each.shape}, but the first "
                    f"{first[name].shape[1:]}. Pad them to one."
                )
        return row

    def read() -> Iterator[dict[str, np.ndarray]]:
        count = len(chosen)
        return map(row_at, generator.permutation(count).tolist() if training else range(count))

    rows = tf.data.Dataset.from_generator(read, output_signature=shapes)
    return batching.batches(rows, len(chosen), shuffled=True)


def checked_arrays(features: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """In the two types that a TPU computes with."""
    if "label" in features and "labels" in features:
        raise ValueError("'label' becomes 'labels', which is there already. Pass only one.")
    arrays = {}
    for name, values in features.items():
        try:
            array = np.asarray(values)
        except ValueError:
            raise ValueError(f"The rows of {name!r} differ in length. Pad them to one.") from None
        if array.dtype.kind not in "biuf" or not array.ndim:
            raise ValueError(
                f"{name!r} must hold numbers for each row. For texts, use encode_texts."
            )
        narrow = array.astype(np.float32 if array.dtype.kind == "f" else np.int32, copy=False)
        if array.dtype.kind != "f" and (narrow != array).any():
            raise ValueError(f"{name!r} has numbers that do not fit in 32 bits.")
        arrays[_LOSSES_NAME.get(name, name)] = narrow
    if len({len(array) for array in arrays.values()}) != 1:
        counts = {name: len(array) for name, array in arrays.items()}
        raise ValueError(f"The features must have equally many rows, but have {counts}.")
    return arrays
