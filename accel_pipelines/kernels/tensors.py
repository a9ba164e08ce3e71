"""The host's arrays as a torch module takes them."""

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch


def on_device(array: Array, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor if device.type == "cpu" else tensor.to(device, non_blocking=True)


def device_batch(batch: Batch, device: torch.device) -> Batch:
    return Batch._make(on_device(field, device) for field in batch)
