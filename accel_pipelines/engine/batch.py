"""Makes batch records from the host's arrays."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array, ranks_within, starts_of
from accel_pipelines.kernels.batch import Batch, HostBatch

_NO_ENTRIES = torch.from_numpy(np.empty(0, np.int64))
_NO_TABLE = torch.from_numpy(np.empty((0, 0), np.int64))


def on_device(array: Array, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor if device.type == "cpu" else tensor.to(device, non_blocking=True)


def decoder_batch(batch: HostBatch, device: torch.device, cross_queries: Tensor | None) -> Batch:
    fields: list[Any] = [on_device(f, device) if isinstance(f, np.ndarray) else f for f in batch]
    return Batch._make([*fields, cross_queries])


def encoder_batch(
    lengths: Array, device: torch.device, tokens: Array | None = None, unpositioned_token: int = -1
) -> Batch:
    """Whole prompts, end to end. A stack alone needs no `tokens`."""
    starts, positions = starts_of(lengths), ranks_within(lengths)
    if tokens is not None and unpositioned_token >= 0:
        skipped = starts_of(tokens == unpositioned_token)
        positions -= skipped[:-1] - skipped[starts[:-1]].repeat(lengths)
    return Batch(
        _NO_ENTRIES if tokens is None else on_device(tokens, device),
        on_device(positions, device),
        on_device(starts, device),
        int(lengths.max()),
        _NO_ENTRIES, _NO_ENTRIES, _NO_TABLE, _NO_TABLE, _NO_ENTRIES,
    )  # fmt: skip
