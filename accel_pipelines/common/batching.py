"""Length-sorted batches."""

from collections.abc import Sequence
from dataclasses import dataclass

_PADDING_SHARE = 1 / 16


@dataclass(frozen=True)
class BatchLimits:
    """An input counts as its length plus `reserve` against `tokens`."""

    inputs: int
    tokens: int
    reserve: int = 0


def plan_batches(lengths: Sequence[int], limits: BatchLimits, workers: int) -> list[list[int]]:
    """Indices in batches, longest first. An input beyond the limits gets a batch of its own."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    needed = len(_cut(order, lengths, limits, parts=1))
    # Equal shares of the work, in a number that leaves no worker idle in the last round.
    return _cut(order, lengths, limits, parts=-(-needed // workers) * workers)


def padded_batches(lengths: Sequence[int], limits: BatchLimits) -> list[list[int]]:
    """The same for inputs that are padded to their batch's longest, which wastes little."""
    batches: list[list[int]] = []
    longest = padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        count = len(batches[-1]) + 1 if batches else 0
        padding += longest - lengths[index]
        if (
            not 0 < count <= limits.inputs
            or count * (longest + limits.reserve) > limits.tokens
            or padding > limits.tokens * _PADDING_SHARE
        ):
            longest, padding = lengths[index], 0
            batches.append([])
        batches[-1].append(index)
    return batches


def _cut(
    order: Sequence[int], lengths: Sequence[int], limits: BatchLimits, parts: int
) -> list[list[int]]:
    batches: list[list[int]] = []
    remaining = sum(lengths)
    share, work = 0.0, 0
    for index in order:
        count = len(batches[-1]) + 1 if batches else 0
        if (
            not 0 < count <= limits.inputs
            or work + lengths[index] + count * limits.reserve > limits.tokens
            or work + lengths[index] / 2 > share
        ):
            share, work = remaining / max(parts - len(batches), 1), 0
            batches.append([])
        batches[-1].append(index)
        work += lengths[index]
        remaining -= lengths[index]
    return batches
