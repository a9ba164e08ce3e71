"""Length-sorted batches."""

from collections.abc import Sequence
from dataclasses import dataclass

_PADDING_SHARE = 1 / 16


@dataclass(frozen=True)
class BatchLimits:
    inputs: int
    tokens: int


def padded_batches(lengths: Sequence[int], limits: BatchLimits) -> list[list[int]]:
    """Indices in batches with little padding, longest first. One beyond the limits goes alone."""
    batches: list[list[int]] = []
    longest = padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        count = len(batches[-1]) + 1 if batches else 0
        padding += longest - lengths[index]
        if (
            not 0 < count <= limits.inputs
            or count * longest > limits.tokens
            or padding > limits.tokens * _PADDING_SHARE
        ):
            longest, padding = lengths[index], 0
            batches.append([])
        batches[-1].append(index)
    return batches
