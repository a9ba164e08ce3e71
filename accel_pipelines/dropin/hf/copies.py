"""Copies of a model that we may change, since the caller's stays as it is."""

import copy
import gc
from collections.abc import Callable, Container, Mapping
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.dropin.hf.patching import PATCHED_METHODS, MethodPatch, patches_in
from accel_pipelines.errors import warn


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
    for method in PATCHED_METHODS:
        if vars(module).get(method, True) is None:
            delattr(module, method)


def shallow_copy(model: Any) -> Any:
    """With the same hooks. A replaced method is bound to its module, so then they all stay."""
    twin = copy.copy(model)
    if isinstance(model, nn.Module) and not any("forward" in vars(m) for m in model.modules()):
        twin._parameters, twin._buffers = dict(model._parameters), dict(model._buffers)
        twin._modules = {name: shallow_copy(child) for name, child in model._modules.items()}
    return twin


def copy_around(container: nn.Module, replacements: Mapping[int, nn.Module]) -> Any:
    """A shared copy in which some modules, by their identity, are replaced."""
    tensors = chain(container.parameters(), container.buffers())
    return copy.deepcopy(container, {id(tensor): tensor for tensor in tensors} | dict(replacements))


class CopyOnConversion(MethodPatch):
    """`to` converts a parameter in place, which would reach the model that shares it."""

    method = "_apply"

    def __init__(self, module: nn.Module, root: nn.Module) -> None:
        super().__init__(module)
        self._root = root

    @classmethod
    def guard(cls, twin: nn.Module, model: nn.Module) -> None:
        """Unless the two have modules in common, which cannot be kept apart."""
        if set(twin.modules()).isdisjoint(model.modules()):
            for module in twin.modules():
                cls(module, twin)

    def __call__(self, convert: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> Any:
        probes = (weight.new_empty(0) for weight in self.module.parameters(recurse=False))
        if any(convert(probe) is not probe for probe in probes):
            self._unshare()
        return self.original(convert, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy shares nothing, and a part's copy must not bring the whole model."""
        return partial, (type(self.module)._apply, self.module)

    def _unshare(self) -> None:
        """New parameters over the same memory, tied as the old ones were."""
        own = {id(weight): weight for weight in self._root.parameters()}
        if _has_an_optimizer(own):
            warn("An optimizer holds the shared weights, so the original model is converted too.")
        else:
            own = {key: nn.Parameter(old.detach(), old.requires_grad) for key, old in own.items()}
        for module in self._root.modules():
            if isinstance(vars(module).get(self.method), CopyOnConversion):
                delattr(module, self.method)
            for name, weight in list(module.named_parameters(recurse=False)):
                module._parameters[name] = own[id(weight)]


def _has_an_optimizer(weights: Container[int]) -> bool:
    """With new parameters, it would go on stepping the old ones."""
    gc.collect()
    optimizers = (
        each for each in gc.get_objects() if issubclass(type(each), torch.optim.Optimizer)
    )
    groups = (group for each in optimizers for group in getattr(each, "param_groups", ()))
    return any(id(weight) in weights for group in groups for weight in group["params"])
