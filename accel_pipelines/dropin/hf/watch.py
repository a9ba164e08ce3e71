"""Notices that a model was trained, edited, adapted, hooked, converted or configured."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from torch import Tensor, nn

from accel_pipelines.dropin.hf.checksums import Checksums
from accel_pipelines.dropin.hf.customization import SETTINGS
from accel_pipelines.dropin.hf.patching import replacement
from accel_pipelines.models.kinds import kind_of

_call = threading.local()  # `read` has each watch that has read in this one, with what it skipped.


@contextmanager
def one_call() -> Iterator[None]:
    """Within it, a watch reads all the values only once, however often it is asked."""
    outer, _call.read = getattr(_call, "read", None), set()
    try:
        yield
    finally:
        _call.read = outer


class ModelWatch:
    """The structure and torch's counts of writes are cheap. The values take a pass over them."""

    def __init__(self, model: object) -> None:
        self._modules = list(model.modules()) if isinstance(model, nn.Module) else []
        config = getattr(model, "config", None)
        # The engine's options are read on each call, and those of a twin only when it is made.
        has_twin = self._modules and hasattr(model, "can_generate") and kind_of(model) != "seq2seq"
        parts = (config, getattr(config, "text_config", None)) if has_twin else ()
        self._configs = [vars(each) for each in parts if each is not None]
        self._settings = [
            (own, name) for own in map(vars, self._modules) for name in SETTINGS & own.keys()
        ]
        self._tensors = [
            tensor
            for module in self._modules
            for tensor in chain(module._parameters.values(), module._buffers.values())
            if tensor is not None and type(tensor) in (Tensor, nn.Parameter)
        ]
        self._first = self._read()
        self._checksums: Checksums | None = None

    def include_values(self, threads: int) -> None:
        """From now on."""
        if self._checksums is None:
            checksums = Checksums(self._tensors)
            self._first_views, self._first_sums = self._views(), checksums.read(threads)
            _is_first_in_call(self, frozenset())
            self._checksums = checksums

    def changed(self) -> bool:
        return self._read() != self._first

    def values_changed(self, threads: int, shared: frozenset[int] = frozenset()) -> bool:
        """`shared` has the identities of tensors of which the asker holds no copy."""
        if self._checksums is None or not _is_first_in_call(self, shared):
            return False
        sums = self._checksums.read(threads, shared)
        return self._views() != self._first_views or not sums.items() <= self._first_sums.items()

    def _read(self) -> object:
        values = chain(
            *(each.items() for each in self._configs),
            ((name, own.get(name)) for own, name in self._settings),
        )
        return (
            [each for each in values if isinstance(each[1], int | float | str)],
            [_structure(module) for module in self._modules],
            [(each.data_ptr(), each.is_inference() or each._version) for each in self._tensors],
        )

    def _views(self) -> object:
        """Assigning a view to `.data` changes neither the address nor the memory."""
        return [(each.shape, each.stride(), each.dtype) for each in self._tensors]


def _is_first_in_call(watch: ModelWatch, skipped: frozenset[int]) -> bool:
    if (read := getattr(_call, "read", None)) is None:
        return True
    is_first = read.isdisjoint({(watch, skipped), (watch, frozenset())})
    read.add((watch, skipped))
    return bool(is_first)


def _structure(module: nn.Module) -> object:
    own = vars(module)
    members = chain(module._modules.values(), module._parameters.values(), module._buffers.values())
    return (
        *map(id, members), *module._forward_hooks, *module._forward_pre_hooks,
        "forward" in own and replacement(module, "forward") is not None, "generate" in own,
        # How peft switches and weighs adapters.
        own.get("_active_adapter"), own.get("_disable_adapters"), str(own.get("scaling")),
    )  # fmt: skip
