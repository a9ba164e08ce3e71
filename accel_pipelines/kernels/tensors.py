"""The host's arrays as a torch module takes them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.runtime import Values


def on_device(array: Values, device: torch.device) -> Tensor:
    """On a CPU it shares a contiguous array's memory. A tensor is there already."""
    if isinstance(array, Tensor):
        return array
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor if device.type == "cpu" else tensor.to(device, non_blocking=True)


def device_batch(batch: Batch, device: torch.device) -> Batch:
    return Batch._make(on_device(field, device) for field in batch)


@dataclass(frozen=True)
class ModuleForward:
    """Implements `Forward` on a torch module."""

    module: nn.Module
    device: torch.device

    def __call__(
        self,
        batch: Batch,
        cache: Values = None,
        output_rows: Array | None = None,
        cross_queries: Values = None,
        states: Values = None,
    ) -> Tensor:
        cache, rows, queries, states = (
            None if each is None else on_device(each, self.device)
            for each in (cache, output_rows, cross_queries, states)
        )
        return self.module(device_batch(batch, self.device), cache, cache, rows, queries, states)
