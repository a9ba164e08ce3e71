"""The slots of prompts' tokens. Prompts that begin alike share those of their prefix."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.kv_cache import BLOCK, KVCache


class _Held(NamedTuple):
    tokens: Array
    slots: Array

    @property
    def blocks(self) -> Array:
        """Each run of a prompt's own slots begins a block, so none is missed."""
        return self.slots[self.slots % BLOCK == 0]


_NOTHING = _Held(np.empty(0, np.int64), np.empty(0, np.int64))


def common_length(first: Sequence[int] | Array, second: Sequence[int] | Array) -> int:
    shorter = min(len(first), len(second))
    differences = np.flatnonzero(np.not_equal(first[:shorter], second[:shorter]))
    return int(differences[0]) if len(differences) else shorter


class PrefixCache:
    """It holds those of the running prompts, and of the latest one even if that has ended."""

    def __init__(self, cache: KVCache, are_shared: bool) -> None:
        """Behind an encoder, equal tokens have other keys in each prompt."""
        self._cache, self._are_shared = cache, are_shared
        self._running: list[_Held] = []
        self._latest = _NOTHING

    def add(self, tokens: Array) -> tuple[Array, int]:
        """A further prompt's slots, and how many of them an earlier prompt fills."""
        if not len(tokens):
            self._running.append(_NOTHING)
            return _NOTHING.slots, 0
        others = [self._latest, *self._running] if self._are_shared else [_NOTHING]
        lengths = [common_length(tokens, other.tokens) for other in others]
        count = max(lengths)
        shared = _Held(tokens[:count], others[lengths.index(count)].slots[:count])
        self._cache.share(shared.blocks)
        self.forget_latest()
        [own] = self._cache.allocate_slots([len(tokens) - count])
        self._running.append(held := _Held(tokens, np.concatenate([shared.slots, own])))
        if self._are_shared:
            self._latest = held
            self._cache.share(held.blocks)
        return held.slots, count

    def keep(self, going: Array) -> None:
        for held in compress(self._running, ~going):
            if held is not _NOTHING:
                self._cache.free(held.blocks)
        self._running = list(compress(self._running, going))

    def forget_latest(self) -> None:
        self._cache.free(self._latest.blocks)
        self._latest = _NOTHING
