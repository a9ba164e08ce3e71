"""Where a model's packed weights lie."""

import torch
from torch import Tensor

from accel_pipelines.kernels.cpu.workspace import allocate


class WeightStore:
    """Fresh memory. A filled store hands back what the same allocations held in another run."""

    is_filled = False

    def allocate(self, dtype: torch.dtype, *shape: int) -> Tensor:
        return allocate(dtype, *shape)
