"""A pass over an output layer, a segment of tokens at a time, whose scores stay in the cache."""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.linear import multiply_rows
from accel_pipelines.kernels.cpu.gemm.preparing import prepare_chunk, prepared_rows
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.on_arrays import PackedLinear

SEGMENT = 256  # tokens, and a multiple of every panel's width


class SweepRoom(NamedTuple):
    """What the phases of one search for the best tokens hand on. All are flat."""

    prepared: Array
    inputs: Array  # float32, for each row: what meets the weights
    summaries: Array  # float32, for each row: what is kept of the segments
    values: Array  # for each chunk and row: its best so far
    tokens: Array
    edited: Array  # for each edit: its token's score
    open_rows: Array  # for each row: 1 until it has its result


class BestTokens(NamedTuple):
    """[rows, count], best first. A row whose scores are not finite begins with a NaN."""

    values: Array
    tokens: Array


@helper
def segments_of(layer: PackedLinear) -> int:
    return (layer.outputs + SEGMENT - 1) // SEGMENT


@helper
def _prologue(layer: PackedLinear) -> tuple[int, int, float, int]:
    return layer.prologue, layer.inputs, layer.epsilon, layer.scheme


@helper
def prepare(layer: PackedLinear, x: Array, prepared: Array, chunk: int, chunks: int) -> None:
    prepare_chunk(x, _prologue(layer), layer.affine, layer.weights, prepared, chunk, chunks)


@routine
def multiply(
    layer: PackedLinear, prepared: Array, rows: tuple[int, int], first: int, out: Array
) -> None:
    """A range of `out`'s rows, from the output `first` on. Beyond the last they are -inf."""
    weights, width = layer.weights, layer.weights.shape[2]
    inputs = prepared_rows(prepared, len(out), layer.inputs, weights)
    panels = first // width, min((first + out.shape[1] + width - 1) // width, len(weights))
    multiply_rows(
        inputs, rows, _prologue(layer), weights, panels, layer.epilogue, out[:0], out, first
    )
    for row in range(*rows):
        for column in range(layer.outputs - first, out.shape[1]):
            out[row, column] = -np.inf


@helper
def first_from(rising: Array, start: int, stop: int, least: int) -> int:
    """The first place in a range whose value is not below `least`."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if rising[middle] < least else (start, middle)
    return start
