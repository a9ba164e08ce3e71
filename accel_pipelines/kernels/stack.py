"""Many layers in one call, so that Python has no part in them.

A layer is two or three blocks, and the last is the feed-forward one. `schedule` has a row for each
phase: (layer, block, stage). The hidden state `x` changes in place.
"""

from enum import IntEnum
from typing import NamedTuple

from accel_pipelines.kernels.attention import attend_within_part
from accel_pipelines.kernels.cached import attend_to_past, attend_to_source
from accel_pipelines.kernels.crew import PARTS, Seat
from accel_pipelines.kernels.jit import Array, kernel, routine
from accel_pipelines.kernels.linear import linear_part
from accel_pipelines.kernels.rows import transform_row
from accel_pipelines.kernels.tickets import next_ticket, share, take_ticket


class Stage(IntEnum):
    INPUTS = 0
    OUTPUT = 1
    ATTENTION = 2
    NORM = 3


class Layers(NamedTuple):
    """Block b has the linear layers 2b and 2b + 1. Each array of theirs is [layers, ...]."""

    weights: tuple[Array, ...]
    columns: tuple[Array, ...]
    affines: tuple[Array, ...]
    shapes: Array  # [linear layers, (transform, inputs, outputs)]
    norms: Array  # [layers, blocks, 2, width], where a norm follows each block
    norm: int
    epsilon: float
    heads: int
    bias: Array


@routine
def _run_stage(
    layers: Layers, phase: Array, x: Array, projected: Array, attended: Array, part: int, parts: int
) -> None:
    """Any stage but attention, which goes from `projected` to `attended`."""
    layer, block, stage = phase
    if stage == Stage.NORM.value:
        for row in range(*share(len(x), part, parts)):
            transform_row(x[row], x[row], layers.norm, layers.norms[layer, block], layers.epsilon)
        return
    index = 2 * block + stage
    source, residual, out = x, x[:0], projected
    if stage == Stage.OUTPUT.value:
        source, residual, out = projected if index + 1 == len(layers.shapes) else attended, x, x
    before = layers.shapes[index, 0], layers.shapes[index, 1], layers.epsilon
    linear_part(
        source, before, layers.affines[index][layer], layers.weights[index][layer],
        layers.columns[index][layer], residual, out, part, parts,
    )  # fmt: skip


@kernel
def encode(
    layers: Layers,
    x: Array,
    projected: tuple[Array, ...],
    attended: Array,
    lengths: Array,
    schedule: Array,
    seat: Seat,
) -> None:
    index, part = take_ticket(seat, len(schedule))
    while index >= 0:
        phase, parts = schedule[index], seat.board[PARTS]
        if phase[2] == Stage.ATTENTION.value:
            qkv = projected[0]
            attend_within_part(qkv, lengths, layers.heads, layers.bias, attended, part, parts)
        else:
            _run_stage(layers, phase, x, projected[phase[1]], attended, part, parts)
        index, part = next_ticket(seat, len(schedule))


@kernel
def decode(
    layers: Layers,
    x: Array,
    projected: tuple[Array, ...],
    attended: Array,
    memory: Array,
    spans: Array,
    cache: Array,
    slots: Array,
    schedule: Array,
    seat: Seat,
) -> None:
    """`memory` and `cache` are [layers, 2, slots, padded heads]."""
    index, part = take_ticket(seat, len(schedule))
    while index >= 0:
        phase, parts = schedule[index], seat.board[PARTS]
        layer, block, stage = phase
        if stage != Stage.ATTENTION.value:
            _run_stage(layers, phase, x, projected[block], attended, part, parts)
        elif block == 0:
            rows = slice(*share(len(x), part, parts))
            qkv, out = projected[0][rows], attended[rows]
            attend_to_past(qkv, cache[layer], slots[rows], layers.heads, layers.bias, out)
        else:
            first, last = share(len(spans), part, parts)
            rows = slice(first * len(x) // len(spans), last * len(x) // len(spans))
            queries, out = projected[1][rows], attended[rows]
            attend_to_source(queries, memory[layer], spans[first:last], layers.heads, out)
        index, part = next_ticket(seat, len(schedule))
