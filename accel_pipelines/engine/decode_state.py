"""One batch on its way through the network: all that search sees of it."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.engine.model.builder import Model
from accel_pipelines.engine.search.protocols import not_finite
from accel_pipelines.kernels.cpu.jit import Array
from accel_pipelines.kernels.interface import PrunedArgmax
from accel_pipelines.parallel.team import check_stop, lend_team_to_torch

# On a CPU, about this many tokens' activations stay in the cache from layer to layer.
_ENCODER_TOKENS = {"cpu": 384}
_ENCODER_TOKENS_ELSEWHERE = 4096
_STEPS_TOGETHER = 8  # A sentence's keys of this many steps lie side by side, which reads faster.


def most_slots(rows: int, max_length: int) -> int:
    """What one sentence can take of the cache. Its first and last slots may stay unused."""
    return rows * (max_length + 2 * _STEPS_TOGETHER)


class DecodeState:
    """Implements `search.Steppable`, starting with one row for each source.

    Keys and values never move. Each step appends them to the cache, and each row lists the slots
    of its ancestors, so that reordering beams or dropping sentences touches only that list.
    """

    def __init__(self, network: Model, sources: Sequence[Sequence[int]], room: int) -> None:
        """`room` is the number of cache slots to begin with."""
        self._network = network
        lengths = np.array([len(source) for source in sources], np.int64)
        self._spans = np.stack([lengths.cumsum() - lengths, lengths], axis=1)
        self._memory = self._encode(np.fromiter(chain.from_iterable(sources), np.int64))
        self._cache = self._empty("cache", room)
        self._slots: Any = np.empty((len(sources), 0), np.int64)
        self._used = 0
        self._free: Array = np.empty((len(sources), 0), np.int64)  # set aside for each sentence

    def step(self, tokens: Any) -> Any:
        return self._checked(self._decode(tokens, self._network.decoder))

    def approximate_step(self, tokens: Array, screen: PrunedArgmax) -> tuple[Tensor, Array]:
        """The hidden states, and the screen's logits for them."""
        hidden = self._decode(tokens, self._network.decoder.hidden)
        return hidden, self._checked(screen.approximate_logits(hidden))

    def select(self, parents: Any, survivors: Array) -> None:
        self._slots = self._slots[parents]
        self._spans = self._spans[survivors]
        self._free = self._free[survivors]

    def _decode(self, tokens: Array, decoder: Callable[..., Tensor]) -> Tensor:
        self._slots = np.column_stack([self._slots, self._take_slots(len(tokens))])
        return self._run(decoder, self._tensor(tokens), self._tensor(self._slots))

    def _run(self, decoder: Callable[..., Tensor], tokens: Tensor, slots: Tensor) -> Tensor:
        check_stop()
        lend_team_to_torch()
        spans = torch.from_numpy(self._spans)  # On the host, which reads the longest from them.
        return decoder(tokens, self._memory, spans, self._cache, slots)

    def _take_slots(self, rows: int) -> Array:
        sentences = len(self._spans)
        beams = rows // sentences
        if self._free.shape[1] < beams:
            used, self._used = self._used, self._used + rows * _STEPS_TOGETHER
            self._free = np.arange(used, self._used).reshape(sentences, -1)
            if self._used > self._cache.shape[2]:
                larger = self._empty("cache", 2 * self._used)
                larger[:, :, :used] = self._cache[:, :, :used].clone()
                self._cache = larger
        taken, self._free = self._free[:, :beams], self._free[:, beams:]
        return taken.ravel()

    def _checked(self, logits: Tensor) -> Array:
        scores: Array = logits.cpu().numpy()
        # In float32 an overflow reaches every score, so one of each row tells.
        telling = scores.max(axis=1) if self._cache.dtype == torch.float16 else scores[:, 0]
        if not np.isfinite(telling).all():
            raise not_finite()
        return scores

    def _encode(self, tokens: Array) -> Tensor:
        network = self._network
        memory = self._empty("memory", len(tokens))
        limit = _ENCODER_TOKENS.get(network.kernels.device.type, _ENCODER_TOKENS_ELSEWHERE)
        boundaries = np.flatnonzero(np.diff(self._spans[:, 0] // limit)) + 1
        for spans in np.split(self._spans, boundaries):
            start, end = int(spans[0, 0]), int(spans[-1].sum())
            encoded = network.encoder(self._tensor(tokens[start:end]), self._tensor(spans[:, 1]))
            network.kernels.write_cache(memory, network.cache_shape, start, encoded)
        return memory

    def _empty(self, purpose: str, slots: int) -> Tensor:
        return self._network.kernels.empty_cache(purpose, self._network.cache_shape, slots)

    def _tensor(self, array: Array) -> Tensor:
        device = self._network.kernels.device
        return torch.from_numpy(np.ascontiguousarray(array)).to(device, non_blocking=True)


class DeviceDecodeState(DecodeState):
    """Tokens, parents and logits are tensors, which stay on the device."""

    def __init__(self, network: Model, sources: Sequence[Sequence[int]], room: int) -> None:
        super().__init__(network, sources, room)
        self._slots = self._tensor(self._slots)

    def step(self, tokens: Tensor) -> Tensor:
        new_slots = self._tensor(self._take_slots(len(tokens)))
        self._slots = torch.cat([self._slots, new_slots[:, None]], dim=1)
        return self._run(self._network.decoder, tokens, self._slots)
