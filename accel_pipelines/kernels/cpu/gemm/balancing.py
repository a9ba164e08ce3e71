"""Evens out the features that meet attention's matrix in int8, with no data to go by.

A few features of a decoder's hidden state are far larger than the rest, and the values' matrix has
learnt small weights for those. So its columns tell how to move a scale from each feature into its
weights, which keeps their product. That about halves the squared error of queries, keys and values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.kernels.descriptions import Attention, Block, Branch, Norm, Weight

_STRENGTH = 0.75  # At 1, the values' columns would all be of one size.
_ROWS_AT_ONCE = 64  # Larger copies would leave the heap in pieces.
_SIZES = 1 / 16, 4  # to the median. A column may be small though its feature is not large.


@dataclass(frozen=True)
class _ScaledColumns:
    """Implements `Weight`."""

    weight: Weight
    scales: Tensor

    @property
    def shape(self) -> Sequence[int]:
        return self.weight.shape

    def __getitem__(self, rows: slice) -> Tensor:
        return self.weight[rows].to("cpu", torch.float32) * self.scales


def balanced(block: Block) -> Block:
    """The same function."""
    branch, mixer = block.branch, block.mixer
    if not (isinstance(branch, Branch) and isinstance(mixer, Attention) and mixer.kind.has_keys):
        return block
    inputs, heads = branch.inputs, mixer.heads
    if not (inputs.has_massive_inputs and isinstance(norm := inputs.prologue, Norm)):
        return block
    first, stop, shares = heads.inner + heads.kv_inner, heads.inner + 2 * heads.kv_inner, 0.0
    for at in range(first, stop, _ROWS_AT_ONCE):  # NumPy's sums do not depend on the threads.
        squares = (
            inputs.weight[at : min(at + _ROWS_AT_ONCE, stop)].to("cpu", torch.float64).numpy() ** 2
        )
        shares += (squares / (squares.sum(axis=1, keepdims=True) + 1e-30)).sum(axis=0)
    sizes = np.sqrt(shares) + 1e-15
    scales = torch.from_numpy((sizes / np.median(sizes)).clip(*_SIZES) ** -_STRENGTH).float()
    shift = None if norm.bias is None else _ScaledColumns(norm.bias, 1 / scales)[:]
    norm = replace(norm, weight=_ScaledColumns(norm.weight, 1 / scales)[:], bias=shift)
    inputs = replace(inputs, weight=_ScaledColumns(inputs.weight, scales), prologue=norm)
    return replace(block, branch=replace(branch, inputs=inputs))
