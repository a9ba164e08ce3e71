"""The `past_key_values` of a call that the engine served. Few callers read them."""

import threading
from collections.abc import Callable
from typing import Any, SupportsIndex

from transformers import DynamicCache

_STATE = frozenset(vars(DynamicCache()))  # Every method reads some of it.


class LazyCache(DynamicCache):
    """At its first use it becomes the cache that `compute` returns."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self._pending = compute, threading.RLock()

    def fill(self) -> None:
        if (pending := vars(self).get("_pending")) is None:
            return
        compute, lock = pending
        with lock:
            if "_pending" in vars(self):
                cache = compute()
                self.__dict__ |= cache.__dict__
                self.__class__ = type(cache)
                del self._pending

    def __getattr__(self, name: str) -> Any:
        if name not in _STATE:
            raise AttributeError(f"'DynamicCache' object has no attribute {name!r}")
        LazyCache.fill(self)  # Another thread may have changed its class.
        return getattr(self, name)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        LazyCache.fill(self)
        return self.__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return "DynamicCache(computed when it is read)"
