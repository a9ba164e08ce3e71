"""The output layer and its scores in plain torch, on the weights' device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.output import Logits, not_finite, nothing_to_sample
from accel_pipelines.kernels.reference.layers import ReferenceLinear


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

    def top_log_probabilities(
        self, k: int, banned: Array, renormalize: bool
    ) -> tuple[Array, Array]:
        self.log_softmax()
        self.put(banned, -np.inf)
        if renormalize:
            self.log_softmax()
        return self.top_k(k)

    def truncate(self, temperature: float, top_k: int, top_p: float, fewest: int) -> None:
        scores = self._scores.div_(temperature)
        if top_k and (kept := max(top_k, fewest)) < self.width:
            scores.masked_fill_(scores < scores.topk(kept).values[:, -1:], -torch.inf)
        if top_p < 1.0:
            rising, order = scores.sort(stable=True)
            in_tail = rising.softmax(1, torch.float64).cumsum(1) <= 1.0 - top_p
            in_tail[:, -fewest:] = False
            scores.masked_fill_(in_tail.scatter(1, order, in_tail), -torch.inf)

    def draw(self, totals: Array, count: int, streams: Sequence[Generator]) -> tuple[Array, Array]:
        joint = (self._scores + self._send(totals).view(-1, 1)).view(len(totals), -1)
        possible = joint > -torch.inf
        if not (sizes := _fetch(possible.sum(1))).all():
            raise nothing_to_sample()
        noise = [stream.gumbel(size=size) for stream, size in zip(streams, sizes, strict=True)]
        keys = torch.zeros_like(joint, dtype=torch.float64)
        keys.masked_scatter_(possible, self._send(np.concatenate(noise))).add_(joint)
        picks = keys.topk(count).indices
        return _fetch(joint.gather(1, picks)), _fetch(picks)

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
