"""Scores in the CPU's memory, behind the interface that search uses."""

from typing import TYPE_CHECKING

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.logits import sampling, top_k
from accel_pipelines.kernels.output import (
    Edits,
    Logits,
    TokenQuery,
    Truncation,
    best_of_whole_rows,
    nothing_to_sample,
)
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.parallel.team import run_in_team

if TYPE_CHECKING:
    from torch import Tensor


class CpuLogits:
    """Implements `Logits`, on scores that are written out whole."""

    def __init__(self, scores: Array) -> None:
        self._scores = scores

    @property
    def width(self) -> int:
        return int(self._scores.shape[1])

    def tensor(self) -> "Tensor":
        import torch

        return torch.from_numpy(self._scores)

    def take(self, indices: Array) -> Array:
        return self._scores.take(indices)

    def put(self, indices: Array, values: Array | float) -> None:
        self._scores.put(indices, values)

    def ban_rows(self, rows: Array) -> None:
        self._scores[rows] = -np.inf

    def ban_ranges(self, starts: Array, stops: Array) -> None:
        top_k.ban_ranges(self._scores, starts, stops)

    def maximum(self, stop: int) -> Array:
        return self._scores[:, :stop].max(axis=1)

    def log_sum_exp(self, start: int = 0) -> Array:
        return top_k.log_sum_exp(self._scores, start)

    def rows(self, rows: Array) -> Logits:
        return CpuLogits(self._scores[rows])

    def extended(self, hidden: Values, table: Array, tokens: Array, biases: Array) -> Logits:
        rows = table.reshape(len(table), -1)
        return CpuLogits(
            top_k.append_scores(self._scores, np.asarray(hidden), rows, tokens, biases)
        )

    def log_softmax(self) -> None:
        top_k.log_softmax(self._scores)

    def argmax(self) -> Array:
        return self.top_k(1)[1][:, 0]

    def top_k(self, k: int) -> tuple[Array, Array]:
        scores = self._scores
        shape, work = (len(scores), min(k, self.width)), scores[1:].nbytes  # A row is not shared.
        values, tokens = np.empty(shape, np.float32), np.zeros(shape, np.int64)
        run_in_team(top_k.top_k, work, scores, values, tokens)
        return values, tokens

    def best(self, query: TokenQuery, edits: Edits) -> tuple[Array, Array]:
        return best_of_whole_rows(self, query, edits)

    def soft_cap(self, cap: float) -> None:
        top_k.cap_softly(self._scores, float(cap))

    def truncate(self, truncation: Truncation) -> None:
        sampling.truncate(self._scores, truncation)

    def draw(self, totals: Array, uniforms: Array) -> tuple[Array, Array]:
        values, picks = sampling.draw(self._scores, totals, uniforms)
        if picks.min() < 0:
            raise nothing_to_sample()
        return values, picks
