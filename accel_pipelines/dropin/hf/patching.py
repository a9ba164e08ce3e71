"""Patches one method of one module with a faster one, and leaves its class and weights alone."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

from torch import nn

PATCHED_METHODS = "forward", "generate", "_apply"
is_within_a_patch = ContextVar("is_within_a_patch", default=False)


@contextmanager
def within_a_patch() -> Iterator[None]:
    """Here a model's own `generate` meets its own `forward`."""
    earlier = is_within_a_patch.set(True)
    try:
        yield
    finally:
        is_within_a_patch.reset(earlier)


class MethodPatch:
    """Set on the module in the method's place. It is copied and pickled with the module."""

    method: ClassVar[str] = "forward"

    def __init__(self, module: nn.Module) -> None:
        self.module: Any = module
        setattr(module, self.method, self)

    def remove(self) -> None:
        delattr(self.module, self.method)

    @property
    def original(self) -> Any:
        return getattr(type(self.module), self.method).__get__(self.module)

    @property
    def __signature__(self) -> inspect.Signature:
        """`Trainer` and `generate` choose their arguments by it."""
        return inspect.signature(self.original)

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments, without those that are None."""
        named = {}
        if args:
            names = self.__signature__.parameters
            if "args" in names and hasattr(self.module, "get_base_model"):  # peft passes them on.
                names = inspect.signature(
                    getattr(self.module.get_base_model(), self.method)
                ).parameters
            named = dict(zip(names, args, strict=False))
        return {name: value for name, value in (named | kwargs).items() if value is not None}


def replacement(module: nn.Module, method: str) -> Any:
    """What is set in the method's place, if anything. Once 4.57 has recorded a module's outputs,
    it leaves the module's own method there."""
    own = vars(module).get(method)
    if inspect.ismethod(own) and own.__self__ is module:
        return None if own.__func__ is getattr(type(module), method, None) else own
    return own


def patches_in(model: nn.Module) -> Iterator[MethodPatch]:
    for module in model.modules():
        for method in PATCHED_METHODS:
            if isinstance(patch := vars(module).get(method), MethodPatch):
                yield patch


def unpatched(module: Any, method: str) -> Any:
    """With any wrapper of the caller's, unless that has led here already."""
    own = getattr(module, method)
    if isinstance(own, MethodPatch) or is_within_a_patch.get():
        return getattr(type(module), method).__get__(module)
    return own
