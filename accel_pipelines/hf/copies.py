"""Copies of a model that we may change, since the caller's stays as it is."""

import copy
from itertools import chain
from typing import Any

import torch
from torch import nn

from accel_pipelines.hf.patching import patches_in


def shared_copy(model: Any, dtype: torch.dtype | None = None) -> Any:
    """New modules, without patches, over the same weights, or over copies in another dtype."""
    shared: dict[int, Any] = {id(patch): None for patch in patches_in(model)}
    if dtype in (None, model.dtype):
        shared |= {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
    twin = copy.deepcopy(model, shared)
    for module in twin.modules():
        _drop_emptied_methods(module)
    return twin if dtype in (None, model.dtype) else twin.to(dtype)


def _drop_emptied_methods(module: nn.Module) -> None:
    for method in "forward", "generate":
        if vars(module).get(method, True) is None:
            delattr(module, method)
