"""Which of a model's matrices take four bits in int4. The rest are int8."""

import os
from dataclasses import replace

from accel_pipelines.kernels.descriptions import Attention, Block, Branch, Linear


def in_four_bits(linear: Linear) -> Linear:
    return replace(linear, precision=linear.precision or "int4")


def _whole(branch: Branch) -> Branch:
    return replace(branch, inputs=in_four_bits(branch.inputs), output=in_four_bits(branch.output))


def mostly_in_four_bits(block: Block, place: float) -> Block:
    branch = block.branch
    if not isinstance(branch, Branch):
        experts = list(map(_whole, branch.experts))
        return replace(block, branch=replace(branch, experts=experts))
    kind = "a" if isinstance(branch.mixer, Attention) else "f"
    keep = eval(os.environ.get("KEEP", "lambda k, p: 0"))
    for name in "inputs", "output":
        if not keep(kind + name[0], place):
            branch = replace(branch, **{name: in_four_bits(getattr(branch, name))})
    return replace(block, branch=branch)
