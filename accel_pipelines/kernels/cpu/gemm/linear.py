"""Fused GEMM: a prologue (norm or activation, quantisation) and an epilogue (bias, residual)."""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import input_type, is_quantized, tile_rows
from accel_pipelines.kernels.cpu.gemm.microkernel import multiply_tile
from accel_pipelines.kernels.cpu.gemm.quantization import quantize_row, rotate
from accel_pipelines.kernels.cpu.jit import helper, kernel, routine
from accel_pipelines.kernels.cpu.rowwise import apply_prologue, apply_prologue_for_int8, copy_row
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, multiply_add, prefetch, store
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.parallel.team import CHUNKS, ThreadContext

_BLOCK_BYTES = 400_000  # Inputs that stay in the second-level cache while the panels pass.
_SPARE_WORDS = 16  # A cache line, which keeps a tile's rows out of each other's cache sets.


@helper
def _finish_tile(
    sums: Array, quantization: Array, epilogue: Array, residual: Array, out: Array, start: int
) -> None:
    """Columns from `start` on, for all the rows of `out`."""
    width, panel_width = out.shape[1], sums.shape[1]
    for lane in range(0, min(panel_width, width - start), LANES):
        column = start + lane
        bias = load(epilogue[0], column, column + LANES)
        scale = load(epilogue[1], column, column + LANES)
        weight_sum = load(epilogue[2], column, column + LANES)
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
    epilogue: Array,
    sums: Array,
    residual: Array,
    out: Array,
    start: int,
) -> None:
    height = tile_rows(panel)
    turns = (len(inputs) + height - 1) // height
    for turn in range(turns):
        top, bottom = turn * height, min((turn + 1) * height, len(inputs))
        for row in range(top, bottom):
            for lane in range(0, sums.shape[1], LANES):
                prefetch(out, row * out.shape[1] + start + lane)
        multiply_tile(inputs[top:bottom], panel, sums, turn, turns)
        _finish_tile(sums, quantization[top:], epilogue, residual[top:], out[top:bottom], start)


def input_floats(rows: int, width: int) -> int:
    """The float32 values that `inputs_in` needs, in any format."""
    return rows * (width + VEC4 + _SPARE_WORDS + 2)


@routine
def inputs_in(buffer: Array, rows: int, width: int, weights: Array) -> tuple[Array, Array]:
    """A layer's prepared rows, and each one's [scale, zero point]."""
    typed = buffer.view(input_type(weights))
    stride = (width + VEC4 - 1) // VEC4 * VEC4 + _SPARE_WORDS * 4 // typed.itemsize
    quantization = buffer[len(buffer) - 2 * rows :].reshape(rows, 2)
    return typed[: rows * stride].reshape(rows, stride), quantization


@routine
def prepare_chunk(
    x: Array,
    prologue: tuple[int, int, float, int],
    affine: Array,
    weights: Array,
    buffer: Array,
    chunk: int,
    chunks: int,
) -> None:
    """Turn a range of the rows into what meets the weights.

    `prologue` is (`Prologue`, width after it, epsilon, int8's rotation).
    """
    kind, width, epsilon, rotation = prologue
    inputs, quantization = inputs_in(buffer, len(x), width, weights)
    padded_row = np.zeros((width + VEC4 - 1) // VEC4 * VEC4, np.float32)
    transformed = padded_row[:width]
    for row in range(*chunk_range(len(x), chunk, chunks)):
        if is_quantized(weights):
            apply_prologue_for_int8(x[row], transformed, kind, affine, epsilon)
            rotate(transformed, rotation, False)
            quantization[row, 0], quantization[row, 1] = quantize_row(padded_row, inputs[row])
        else:
            apply_prologue(x[row], transformed, kind, affine, epsilon)
            copy_row(padded_row, inputs[row], len(padded_row))
            quantization[row, 0], quantization[row, 1] = 1.0, 0.0


@routine
def multiply_chunk(
    buffer: Array,
    width: int,
    weights: Array,
    epilogue: Array,
    residual: Array,
    out: Array,
    chunk: int,
    chunks: int,
) -> None:
    """Fill a range of `out`'s columns from the prepared rows.

    `epilogue` holds each output's bias, and for int8 its scale and the sum of its weights.
    `residual` may be empty.
    """
    inputs, quantization = inputs_in(buffer, len(out), width, weights)
    height, panel_width = tile_rows(weights), weights.shape[2]
    tiles = (len(out) + height - 1) // height
    blocks = (tiles * height * width * inputs.itemsize + _BLOCK_BYTES - 1) // _BLOCK_BYTES
    block = (tiles + blocks - 1) // blocks * height
    sums = np.empty((height, panel_width), np.float32)
    for first in range(0, len(out), block):
        for panel in range(*chunk_range(len(weights), chunk, chunks)):
            _multiply_panel(
                inputs[first : first + block], quantization[first:], weights[panel], epilogue, sums,
                residual[first:], out[first:], panel * panel_width,
            )  # fmt: skip


@kernel
def linear(
    x: Array,
    prologue: tuple[int, int, float, int],
    affine: Array,
    weights: Array,
    epilogue: Array,
    residual: Array,
    out: Array,
    buffer: Array,
    thread: ThreadContext,
) -> None:
    """A team shares the rows to prepare them, and then the panels."""
    phase, chunk = take_work(thread, 2)
    while phase >= 0:
        chunks = thread.sync[CHUNKS]
        if phase == 0:
            prepare_chunk(x, prologue, affine, weights, buffer, chunk, chunks)
        else:
            multiply_chunk(buffer, prologue[1], weights, epilogue, residual, out, chunk, chunks)
        phase, chunk = next_work(thread, 2)
