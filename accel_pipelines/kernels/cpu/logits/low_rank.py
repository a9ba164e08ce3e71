"""Fits an output layer's first pass to samples of its hidden states.

It is the truncated SVD of the weights, centred and whitened by those states. So it keeps the
directions in which the scores vary most.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import FLOAT32, INT8
from accel_pipelines.kernels.cpu.gemm.packing import table_rows
from accel_pipelines.kernels.cpu.layers import packed_linear
from accel_pipelines.kernels.cpu.logits.first_pass import BENEFIT, HIGHEST_LEVEL, FirstPass
from accel_pipelines.kernels.descriptions import Linear

_RANK_STEP = 64
_ERROR_SAMPLES = 64  # They give a row's typical error to about a tenth.
_SAMPLED_TOKENS, _TOKENS_AT_ONCE = 16_384, 2048
_SHRINKAGE = 0.2  # of the covariance towards its diagonal, for states unlike those that were seen
_SPREADS = 7  # of the estimates, up to the highest level
_FEWEST, _MOST = 1 / 256, 1 / 16  # of the tokens. With more, the whole layer is quicker.
# The best token's error, in typical ones, was seen to reach this. It grows with what is unseen.
_WORST_ERROR, _AT_UNSEEN = 7.0, 320


@dataclass(frozen=True)
class _LowRankWeights:
    """Implements `Weight`. Whole, those of a large vocabulary would take a gigabyte."""

    table: Array
    centre: Tensor
    to_weights: Tensor
    benefit: float
    step: float

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.table), self.to_weights.shape[1] - _ERROR_SAMPLES

    def __getitem__(self, rows: slice) -> Tensor:
        own = (table_rows(self.table[rows], len(self.centre)) - self.centre) @ self.to_weights
        weights, errors = own.split([self.shape[1], _ERROR_SAMPLES], dim=1)
        # A token that is seen less gets more of the benefit of the doubt.
        weights[:, -1] = errors.norm(dim=1) * self.benefit
        return weights / self.step


def _centre_and_gram(table: Array, width: int) -> tuple[Tensor, Tensor]:
    sample = table_rows(table[:: math.ceil(len(table) / _SAMPLED_TOKENS)], width)
    sample -= (centre := sample.mean(dim=0))
    return centre, (sample.T @ sample).double() / len(sample)


def fitted_first_pass(table: Array, bias: Array, states: Array) -> FirstPass:
    """Its result depends on torch's number of threads."""
    (tokens, _), width, hidden = table.shape, states.shape[1], torch.from_numpy(states).double()
    rank, mean_state = math.ceil(width / 3 / _RANK_STEP) * _RANK_STEP, hidden.mean(dim=0)
    centre, gram = _centre_and_gram(table, width)
    covariance = (1 - _SHRINKAGE) * hidden.T.cov()
    variances = hidden.var(dim=0)
    covariance += (_SHRINKAGE * variances + 1e-6 * variances.mean() + 1e-30).diag()
    root = torch.linalg.cholesky(covariance)
    # What each direction adds to the scores' variance, the largest first.
    shares, directions = (each.flip(-1) for each in torch.linalg.eigh(root.T @ gram @ root))
    sizes = shares.clamp(min=float(shares[0]) * 1e-12 + 1e-30).sqrt()
    whitening = torch.linalg.solve_triangular(root.T, directions, upper=True).T
    colouring, kept, unseen = root @ directions, slice(rank - 1), slice(rank - 1, None)

    # Random signs turn what is unseen into a few values whose squares have the same sum.
    shape, seeded = (_ERROR_SAMPLES, width - rank + 1), torch.Generator("cpu").manual_seed(0)
    signs = torch.randint(2, shape, generator=seeded, device="cpu").double() * 2 - 1
    signs /= math.sqrt(_ERROR_SAMPLES)
    balance = sizes[kept].sqrt()  # int8 rounds both sides, so each gets half of a feature's size.
    features = torch.cat(
        [
            whitening[kept] * balance[:, None],
            centre[None].double(),
            signs * sizes[unseen] @ whitening[unseen],
        ]
    )
    shifts = -features @ mean_state
    shifts[rank - 1] = 0.0
    to_weights = torch.cat(
        [colouring[:, kept] / balance, mean_state[:, None], colouring[:, unseen] @ signs.T], dim=1
    ).float()
    offsets = torch.from_numpy(bias[:tokens].copy())
    for first in range(0, tokens, _TOKENS_AT_ONCE):
        some = slice(first, first + _TOKENS_AT_ONCE)
        offsets[some] += (table_rows(table[some], width) - centre) @ to_weights[:, rank - 1]

    variance = float(shares[kept].sum()) + float(offsets[offsets.isfinite()].square().mean())
    step = _SPREADS * math.sqrt(variance) / HIGHEST_LEVEL
    weights = _LowRankWeights(
        table, centre, to_weights, BENEFIT / float(sizes[unseen].norm()), step
    )
    return FirstPass(
        packed_linear(Linear(features.float(), shifts.float()), FLOAT32),
        packed_linear(Linear(weights, offsets / step), INT8),
        step,
        math.ceil(tokens * _FEWEST),
        math.ceil(tokens * _MOST),
        _WORST_ERROR * ((width - rank) / _AT_UNSEEN) ** 0.25 - BENEFIT,
    )
