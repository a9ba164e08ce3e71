"""The output layer and its scores in plain torch, on the weights' device."""

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.output import (
    Edits,
    Logits,
    TokenQuery,
    Truncation,
    best_of_whole_rows,
    not_finite,
    nothing_to_sample,
)
from accel_pipelines.kernels.reference.layers import ReferenceLinear

_IMPOSSIBLE = -1e300  # Below every float32, and above a pick that was already made.


class ReferenceLogits:
    """Implements `Logits`."""

    def __init__(self, scores: Tensor) -> None:
        self._scores = scores

    @property
    def width(self) -> int:
        return self._scores.shape[1]

    def tensor(self) -> Tensor:
        return self._scores

    def take(self, indices: Array) -> Array:
        return _fetch(self._scores.take(self._send(indices)))

    def put(self, indices: Array, values: Array | float) -> None:
        self._scores.view(-1)[self._send(indices)] = self._send(np.asarray(values, np.float32))

    def ban_rows(self, rows: Array) -> None:
        self._scores.index_fill_(0, self._send(rows), -torch.inf)

    def ban_ranges(self, starts: Array, stops: Array) -> None:
        tokens = torch.arange(self.width, device=self._scores.device)
        banned = (self._send(starts)[:, None] <= tokens) & (tokens < self._send(stops)[:, None])
        self._scores.masked_fill_(banned, -torch.inf)

    def maximum(self, stop: int) -> Array:
        return _fetch(self._scores[:, :stop].amax(1))

    def log_sum_exp(self, start: int = 0) -> Array:
        return _fetch(self._scores[:, start:].logsumexp(1))

    def rows(self, rows: Array) -> Logits:
        return ReferenceLogits(self._scores[self._send(rows)])

    def extended(self, hidden: Tensor, table: Tensor, tokens: Array, biases: Array) -> Logits:
        own = (table[self._send(tokens)].float() @ hidden[:, :, None])[:, :, 0]
        return ReferenceLogits(torch.cat([self._scores, own + self._send(biases)], dim=1))

    def log_softmax(self) -> None:
        banned = self._scores == -torch.inf
        self._scores = self._scores.log_softmax(1).masked_fill_(banned, -torch.inf)

    def argmax(self) -> Array:
        return _fetch(self._scores.argmax(1))

    def top_k(self, k: int) -> tuple[Array, Array]:
        values, tokens = self._scores.topk(min(k, self.width))
        return _fetch(values), _fetch(tokens)

    def best(self, query: TokenQuery, edits: Edits) -> tuple[Array, Array]:
        return best_of_whole_rows(self, query, edits)

    def soft_cap(self, cap: float) -> None:
        self._scores.div_(cap).tanh_().mul_(cap)

    def truncate(self, truncation: Truncation) -> None:
        temperature, top_k, top_p, min_p, fewest = truncation
        scores = self._scores.div_(temperature)
        falling = scores.sort(descending=True).values
        if 0 < top_k < self.width:
            falling.masked_fill_(falling < falling[:, [max(top_k, fewest) - 1]], -torch.inf)
        chances = falling.softmax(1, torch.float64)
        stay = (falling > -torch.inf) & (chances >= min_p * chances[:, :1])
        if top_p < 1.0:
            stay &= chances.cumsum(1) - chances < top_p
        stay[:, :fewest] = True
        lowest = falling.masked_fill(~stay, torch.inf).amin(1, keepdim=True)
        scores.masked_fill_(scores < lowest, -torch.inf)

    def draw(self, totals: Array, uniforms: Array) -> tuple[Array, Array]:
        joint = (self._scores + self._send(totals).view(-1, 1)).view(len(totals), -1)
        if not joint.amax(1).isfinite().all():
            raise nothing_to_sample()
        left, picks = joint.double(), []
        left.clamp_(min=_IMPOSSIBLE)
        for uniform in self._send(uniforms).split(1, dim=1):
            mass = left.softmax(1).cumsum(1)
            is_spent = left.amax(1, keepdim=True) == _IMPOSSIBLE
            drawn = torch.searchsorted(mass, uniform * mass[:, -1:], right=True)
            picks.append(torch.where(is_spent, left.argmax(1, keepdim=True), drawn))
            left.scatter_(1, picks[-1], -torch.inf)
        return _fetch(joint.gather(1, torch.cat(picks, 1))), _fetch(torch.cat(picks, 1))

    def _send(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._scores.device)


def _fetch(tensor: Tensor) -> Array:
    return tensor.cpu().numpy()


class ReferenceOutputLayer:
    """Implements `OutputLayer`."""

    def __init__(self, projection: ReferenceLinear) -> None:
        self.projection = projection

    @property
    def table(self) -> Tensor:
        return self.projection.weight

    def prepare_argmax(self) -> None:
        """Its scores are always the whole layer's."""

    def __call__(self, hidden: Tensor, argmax_only: bool = False) -> Logits:
        scores = self.projection(hidden)
        if not scores.amax(dim=1).isfinite().all():
            raise not_finite()
        return ReferenceLogits(scores)
