"""Scores in the CPU's memory, behind the interface that search uses."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.logits import sampling, top_k
from accel_pipelines.kernels.cpu.logits.pruned_argmax import PrunedArgmax
from accel_pipelines.kernels.output import Logits, Truncation, nothing_to_sample
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.parallel.team import run_in_team

if TYPE_CHECKING:
    from torch import Tensor

_NOTHING = np.empty((0, 0), np.float32)
_NO_RESCORING = top_k.Rescoring(_NOTHING, np.empty((0, 0), np.int16), _NOTHING.ravel(), 0)


class CpuLogits:
    """Implements `Logits`. Rescoring waits for the first use, to share its reading of the rows."""

    def __init__(self, scores: Array, rescoring: top_k.Rescoring = _NO_RESCORING) -> None:
        self._stored, self._rescoring = scores, rescoring

    @property
    def _scores(self) -> Array:
        if self._rescoring.candidates:
            self.top_k(1)
        return self._stored

    @property
    def width(self) -> int:
        return int(self._stored.shape[1])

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
        return self._best(top_k.top_k, k)

    def top_log_probabilities(
        self, k: int, banned: Array, renormalize: bool
    ) -> tuple[Array, Array]:
        first_bans = banned.searchsorted(np.arange(0, self._stored.size + 1, self.width))
        return self._best(top_k.top_log_probabilities, k, banned, first_bans, renormalize)

    def _best(self, kernel: Callable[..., None], k: int, *arguments: object) -> tuple[Array, Array]:
        scores, rescoring, self._rescoring = self._stored, self._rescoring, _NO_RESCORING
        shape, work = (len(scores), min(k, self.width)), scores[1:].nbytes  # A row is not shared.
        values, tokens = np.empty(shape, np.float32), np.zeros(shape, np.int64)
        run_in_team(kernel, work, scores, rescoring, *arguments, values, tokens)
        return values, tokens

    def soft_cap(self, cap: float) -> None:
        top_k.cap_softly(self._scores, float(cap))

    def truncate(self, truncation: Truncation) -> None:
        sampling.truncate(self._scores, truncation)

    def draw(self, totals: Array, uniforms: Array) -> tuple[Array, Array]:
        values, picks = sampling.draw(self._scores, totals, uniforms)
        if picks.min() < 0:
            raise nothing_to_sample()
        return values, picks


class PrunedLogits(CpuLogits):
    """Approximate scores, with the exact argmax."""

    def __init__(self, scores: Array, hidden: Array, pruned: PrunedArgmax) -> None:
        super().__init__(scores)
        self._hidden, self._pruned = hidden, pruned

    def argmax(self) -> Array:
        return self._pruned.best(self._hidden, self._scores)
