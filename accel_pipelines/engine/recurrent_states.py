"""A recurrent state for each sequence, beside the slot table. It is copied when it is written.

Each entry names the state that it continues and the one that it leaves, so beams share one until
they go on. A prefill steps token by token, since a chunked one would give other bits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array, starts_of
from accel_pipelines.engine.prefix_cache import common_length
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.models.model import Model

_EMPTY = 0  # the state before any token
_MOST_SNAPSHOTS = 4
_FEWEST_SAVED = 8  # tokens. Copying a state costs less than reading one, but takes memory.
_LOOK_AHEAD = 32  # prompts


class _Snapshot(NamedTuple):
    tokens: Array
    state: int


class RecurrentStates:
    """Beams and prompts hold the same state until they go on. Each but the last of its holders
    then leaves its result in a new one, so the entries must run in the order that they are asked.
    """

    def __init__(self, model: Model) -> None:
        self._runtime, self._shape = model.runtime, model.state_shape
        self._values: Values = None
        self._holders = [1]  # by state
        self._of_sequences: list[int] = []
        self._snapshots: list[_Snapshot] = []  # where shared prefixes end, the latest used last

    @property
    def values(self) -> Values:
        """With room for all that has been asked for."""
        if self._values is None or len(self._values) < len(self._holders):
            larger = self._runtime.empty(2 * len(self._holders), *self._shape)
            if self._values is None:
                larger[_EMPTY] = 0.0
            else:
                larger[: len(self._values)] = self._values
            self._values = larger
        return self._values

    def add(self, tokens: Array, cached: int, upcoming: Sequence[Array], sequences: int) -> Array:
        """Further sequences after the `tokens`, of which the first `cached` have their keys.

        Returns the state ids of those tokens that must be read, which are the last ones.
        """
        known, state = self._longest_snapshot(tokens[:cached])
        self._holders[state] += 1
        ids = np.empty((2, len(tokens) - known), np.int64)
        shared = [cached, *(common_length(tokens, other) for other in upcoming[:_LOOK_AHEAD])]
        if saved := _best_snapshot(known, shared):
            state = self._advance(state, ids[:, : saved - known])
            self._keep_snapshot(tokens[:saved], state)
        state = self._advance(state, ids[:, max(saved - known, 0) :])
        self._holders[state] += sequences - 1
        self._of_sequences += [state] * sequences
        return ids

    def step(self, counts: Array | None) -> Array:
        """The state ids for `counts` further entries of each sequence, or else for one."""
        starts = np.arange(len(self._of_sequences) + 1) if counts is None else starts_of(counts)
        ids = np.empty((2, starts[-1]), np.int64)
        for index, state in enumerate(self._of_sequences):
            self._of_sequences[index] = self._advance(
                state, ids[:, starts[index] : starts[index + 1]]
            )
        return ids

    def select(self, parents: Array) -> None:
        before, self._of_sequences = self._of_sequences, [self._of_sequences[n] for n in parents]
        for state in before:
            self._holders[state] -= 1
        for state in self._of_sequences:
            self._holders[state] += 1

    def _advance(self, state: int, ids: Array) -> int:
        """One of its holders goes on by the entries of `ids`, which it fills."""
        if not ids.size:
            return state
        own = state
        if self._holders[state] > 1:
            if 0 not in self._holders:
                self._holders.append(0)
            own = self._holders.index(0)
            self._holders[state], self._holders[own] = self._holders[state] - 1, 1
        ids[:], ids[0, 0] = own, state
        return own

    def _longest_snapshot(self, tokens: Array) -> tuple[int, int]:
        """Its length and its state."""
        usable = [
            (len(own.tokens), index)
            for index, own in enumerate(self._snapshots)
            if common_length(own.tokens, tokens) == len(own.tokens)
        ]
        if not usable:
            return 0, _EMPTY
        self._snapshots.append(best := self._snapshots.pop(max(usable)[1]))
        return len(best.tokens), best.state

    def _keep_snapshot(self, tokens: Array, state: int) -> None:
        self._holders[state] += 1
        self._snapshots.append(_Snapshot(tokens, state))
        if len(self._snapshots) > _MOST_SNAPSHOTS:
            self._holders[self._snapshots.pop(0).state] -= 1


def _best_snapshot(known: int, shared: Sequence[int]) -> int:
    """The length that saves most for prompts that have `shared` tokens in common, or 0."""
    lengths = sorted((each for each in shared if each >= known + _FEWEST_SAVED), reverse=True)
    savings = ((count * (length - known), length) for count, length in enumerate(lengths, 1))
    return max(savings, default=(0, 0))[1]
