"""The tokens so far, of sequences that may differ in their lengths and limits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array


class Sequences(NamedTuple):
    tokens: Array = np.empty((0, 1), np.int64)  # [rows, longest], padded on the left with -1
    lengths: Array = np.empty(0, np.int64)
    limits: Array = np.empty(0, np.int64)

    def with_new(self, start_token: int, limits: Sequence[int]) -> "Sequences":
        longest = self.lengths.max(initial=1)
        new = np.full((len(limits), longest), -1)
        new[:, -1] = start_token
        return Sequences(
            np.concatenate([self.tokens[:, -longest:], new]),
            np.concatenate([self.lengths, np.ones(len(limits), np.int64)]),
            np.concatenate([self.limits, limits]),
        )

    def rows(self, rows: Array) -> "Sequences":
        return Sequences(self.tokens[rows], self.lengths[rows], self.limits[rows])

    def continued(self, tokens: Array) -> "Sequences":
        longer = np.concatenate([self.tokens, tokens[:, None]], axis=1)
        return Sequences(longer, self.lengths + 1, self.limits)

    def tokens_of(self, row: int) -> list[int]:
        return self.tokens[row, -self.lengths[row] :].tolist()
