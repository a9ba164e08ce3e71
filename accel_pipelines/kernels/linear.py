"""The fused linear layer: norm or activation, quantisation, product, bias and residual."""

import numpy as np

from accel_pipelines.kernels.jit import Array, helper, kernel
from accel_pipelines.kernels.lanes import (
    LANES,
    largest,
    load,
    maximum,
    multiply_add,
    nearest,
    prefetch,
    splat,
    store,
    total,
)
from accel_pipelines.kernels.rows import copy_row, transform_row
from accel_pipelines.kernels.tile import INT8_INPUTS_ARE_UNSIGNED, multiply_tile, tile_rows

_BLOCK_BYTES = 400_000  # Inputs that stay in the second-level cache while the panels pass.
_LOWEST_LEVEL = 0.0 if INT8_INPUTS_ARE_UNSIGNED else -127.0


@helper
def _quantize(row: Array, levels: Array) -> tuple[float, float]:
    """Spread the row over 255 levels, one of them exactly zero. Returns (step, zero's level)."""
    width = len(row)
    above = below = spoilt = splat(0.0)
    for at in range(0, width, LANES):
        values = load(row, at, width)
        above, below = maximum(above, values), maximum(below, 0.0 - values)
        spoilt = multiply_add(values, 0.0, spoilt)  # Zero, unless a value is not finite.
    # 253 steps, so that rounding both a value and zero's level stays within 254.
    step = max((largest(above) + largest(below)) / 253.0, 1e-30)
    zero = np.ceil(largest(below) / step) + _LOWEST_LEVEL
    inverse = 1.0 / step
    for at in range(0, width, LANES):
        store(levels, at, width, nearest(load(row, at, width) * inverse) + zero)
    return step + total(spoilt), zero


@helper
def _finish_tile(
    sums: Array, quantization: Array, columns: Array, residual: Array, out: Array, start: int
) -> None:
    """Columns from `start` on, for all the rows of `out`."""
    width, panel_width = out.shape[1], sums.shape[1]
    for lane in range(0, min(panel_width, width - start), LANES):
        column = start + lane
        bias = load(columns[0], column, column + LANES)
        scale = load(columns[1], column, column + LANES)
        weight_sum = load(columns[2], column, column + LANES)
        for row in range(len(out)):
            at = row * panel_width + lane
            values = multiply_add(weight_sum, -quantization[row, 1], load(sums, at, at + LANES))
            values = multiply_add(values * scale, quantization[row, 0], bias)
            at = row * width + column
            if len(residual):
                values = values + load(residual, at, at + width - column)
            store(out, at, at + width - column, values)


@helper
def _multiply_panel(
    inputs: Array,
    quantization: Array,
    panel: Array,
    columns: Array,
    sums: Array,
    residual: Array,
    out: Array,
    start: int,
) -> None:
    height = tile_rows(panel)
    turns = -(-len(inputs) // height)
    for turn in range(turns):
        top, bottom = turn * height, min((turn + 1) * height, len(inputs))
        for row in range(top, bottom):
            for lane in range(0, sums.shape[1], LANES):
                prefetch(out, row * out.shape[1] + start + lane)
        multiply_tile(inputs[top:bottom], panel, sums, turn, turns)
        _finish_tile(sums, quantization[top:], columns, residual[top:], out[top:bottom], start)


@kernel
def linear(
    x: Array,
    before: tuple[int, int, float],
    affine: Array,
    weights: Array,
    columns: Array,
    residual: Array,
    out: Array,
    part: int,
    parts: int,
) -> None:
    """Fill one of `parts` ranges of `out`'s columns.

    `before` is (transform, width after it, epsilon). `columns` holds each output's bias, and for
    int8 its scale and the sum of its weights. `residual` may be empty.
    """
    transform, width, epsilon = before
    panels, depth, panel_width, group = weights.shape
    height = tile_rows(weights)
    tiles = -(-len(x) // height)
    blocks = -(-tiles * height * depth * 4 // _BLOCK_BYTES)
    block = -(-tiles // blocks) * height

    # The spare cache line keeps a tile's rows out of each other's cache sets.
    inputs = np.empty((min(block, len(x)), (depth + 16) * group), weights.dtype)
    quantization = np.ones((block, 2), np.float32)
    transformed = np.empty(width, np.float32)
    sums = np.empty((height, panel_width), np.float32)
    inputs[:, width : depth * group] = 0

    for first in range(0, len(x), block):
        rows = min(block, len(x) - first)
        for row in range(rows):
            transform_row(x[first + row], transformed, transform, affine, epsilon)
            if group == 4:
                quantization[row, 0], quantization[row, 1] = _quantize(transformed, inputs[row])
            else:
                copy_row(transformed, inputs[row], width)
        for panel in range(panels * part // parts, panels * (part + 1) // parts):
            _multiply_panel(
                inputs[:rows], quantization, weights[panel], columns, sums,
                residual[first:], out[first:], panel * panel_width,
            )  # fmt: skip
