"""The fused linear layer: norm or activation, quantisation, product, bias and residual."""

import numpy as np

from accel_pipelines.kernels.chunks import CHUNK
from accel_pipelines.kernels.crew import PARTS, Seat
from accel_pipelines.kernels.jit import Array, helper, kernel, routine
from accel_pipelines.kernels.lanes import LANES, load, multiply_add, prefetch, store
from accel_pipelines.kernels.levels import UNROTATED, quantize_row, rotate
from accel_pipelines.kernels.rows import copy_row, transform_row
from accel_pipelines.kernels.tickets import next_ticket, share, take_ticket
from accel_pipelines.kernels.tile import multiply_tile, tile_rows

_BLOCK_BYTES = 400_000  # Inputs that stay in the second-level cache while the panels pass.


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


@routine
def linear_part(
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

    padded = -(-width // CHUNK) * CHUNK
    # The spare cache line keeps a tile's rows out of each other's cache sets.
    inputs = np.empty((min(block, len(x)), padded + 16 * group), weights.dtype)
    quantization = np.ones((block, 2), np.float32)
    whole_chunks = np.zeros(padded, np.float32)
    transformed = whole_chunks[:width]
    sums = np.empty((height, panel_width), np.float32)

    for first in range(0, len(x), block):
        rows = min(block, len(x) - first)
        for row in range(rows):
            transform_row(x[first + row], transformed, transform, affine, epsilon)
            if group == 4:
                if transform != UNROTATED:
                    rotate(transformed)
                quantization[row, 0], quantization[row, 1] = quantize_row(whole_chunks, inputs[row])
            else:
                copy_row(whole_chunks, inputs[row], padded)
        for panel in range(*share(panels, part, parts)):
            _multiply_panel(
                inputs[:rows], quantization, weights[panel], columns, sums,
                residual[first:], out[first:], panel * panel_width,
            )  # fmt: skip


@kernel
def linear(
    x: Array,
    before: tuple[int, int, float],
    affine: Array,
    weights: Array,
    columns: Array,
    residual: Array,
    out: Array,
    seat: Seat,
) -> None:
    phase, part = take_ticket(seat, 1)
    while phase >= 0:
        linear_part(x, before, affine, weights, columns, residual, out, part, seat.board[PARTS])
        phase, part = next_ticket(seat, 1)
