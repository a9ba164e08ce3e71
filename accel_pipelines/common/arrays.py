"""NumPy arrays whose rows differ in length, and are padded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def widened(table: Array, width: int, fill: float) -> Array:
    """With at least `width` places on its last axis."""
    if table.shape[-1] >= width:
        return table
    wider = np.full((*table.shape[:-1], width), fill, table.dtype)
    wider[..., : table.shape[-1]] = table
    return wider


def with_rows(table: Array, rows: Sequence[Any], fill: float) -> Array:
    """`table`, and below it `rows` of any lengths."""
    longer = np.full(
        (len(table) + len(rows), max(table.shape[1], *map(len, rows))), fill, table.dtype
    )
    longer[: len(table), : table.shape[1]] = table
    for index, row in enumerate(rows, len(table)):
        longer[index, : len(row)] = row
    return longer


def starts_of(lengths: Array) -> Array:
    """Where each of these runs starts when they lie end to end, and then their sum."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def ranks_within(lengths: Array) -> Array:
    """For runs that lie end to end, each item's place in its own."""
    starts = starts_of(lengths)
    return np.arange(starts[-1]) - starts[:-1].repeat(lengths)
