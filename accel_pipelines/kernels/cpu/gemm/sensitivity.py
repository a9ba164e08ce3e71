"""Which of a stack's matrices take four bits in int4, with no data to go by. The rest are int8.

In a few feed-forward layers, one feature reaches thousands on a text's first token, and multiplies
the error of the weights that it meets. That is half of int4's divergence. Such a feature shows in
the layer's first matrix: its gate and its value have rows that are long and nearly parallel.
"""

from dataclasses import replace

import torch

from accel_pipelines.kernels.descriptions import Activation, Block, Branch, Linear, Norm

_MASSIVE = 8  # times the median feature's reach. Other layers' largest is 2 to 7.
_ROWS_AT_ONCE = 64


def in_four_bits(linear: Linear) -> Linear:
    return replace(linear, precision=linear.precision or "int4")


def mostly_in_four_bits(block: Block) -> Block:
    own = block.branch
    if isinstance(own, Branch):
        return replace(block, branch=_lowered(own, _has_massive_feature(own)))
    experts = [_lowered(each, spares_output=False) for each in own.experts]  # They must be alike.
    shared = own.shared and _lowered(own.shared, _has_massive_feature(own.shared))
    return replace(block, branch=replace(own, experts=experts, shared=shared))


def _lowered(branch: Branch, spares_output: bool) -> Branch:
    output = branch.output if spares_output else in_four_bits(branch.output)
    return replace(branch, inputs=in_four_bits(branch.inputs), output=output)


def _has_massive_feature(branch: Branch) -> bool:
    activation, norm, weight = branch.output.prologue, branch.inputs.prologue, branch.inputs.weight
    if not (isinstance(activation, Activation) and activation.gated):
        return False
    gain = norm.weight[:].to("cpu", torch.float32) if isinstance(norm, Norm) else 1.0
    width = weight.shape[0] // 2
    # Small tensors that outlive each turn would keep its large ones' memory from being used again.
    lengths, overlaps = torch.empty(2, width, dtype=torch.float32, device="cpu")
    for first in range(0, width, _ROWS_AT_ONCE):
        stop = min(first + _ROWS_AT_ONCE, width)
        gates, values = (
            weight[at + first : at + stop].to("cpu", torch.float32) * gain for at in (0, width)
        )
        lengths[first:stop] = gates.norm(dim=1) * values.norm(dim=1)
        overlaps[first:stop] = (gates * values).sum(dim=1).abs()
    # Their sum is twice the most that the product can be, on an input of unit length.
    return bool((lengths + overlaps).max() > _MASSIVE * lengths.median())
