"""Makes batch records from the host's arrays."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array, ranks_within, starts_of
from accel_pipelines.kernels.batch import Batch, HostBatch

_NO_ENTRIES, _NO_TABLE = np.empty(0, np.int64), np.empty((0, 0), np.int64)


def on_device(array: Array, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor if device.type == "cpu" else tensor.to(device, non_blocking=True)


def device_batch(
    batch: HostBatch, device: torch.device, cross_queries: Tensor | None = None
) -> Batch:
    fields: list[Any] = [on_device(f, device) if isinstance(f, np.ndarray) else f for f in batch]
    return Batch._make([*fields, cross_queries])


def encoder_batch(lengths: Array, device: torch.device) -> Batch:
    """For a stack alone, which needs no tokens."""
    return device_batch(source_batch(lengths, _NO_ENTRIES), device)


def source_batch(lengths: Array, tokens: Array, unpositioned_token: int = -1) -> HostBatch:
    """Whole prompts, end to end."""
    starts, positions = starts_of(lengths), ranks_within(lengths)
    if unpositioned_token >= 0:
        skipped = starts_of(tokens == unpositioned_token)
        positions -= skipped[:-1] - skipped[starts[:-1]].repeat(lengths)
    return HostBatch(
        tokens, positions, starts, int(lengths.max()), _NO_ENTRIES, _NO_ENTRIES, _NO_TABLE,
        _NO_TABLE, _NO_ENTRIES, None, _NO_ENTRIES,
    )  # fmt: skip
