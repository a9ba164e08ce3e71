"""Fused GEMM: a prologue (norm or activation, quantisation) and an epilogue (bias, residual)."""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.acc16 import fill_offsets, multiply_tile_acc16
from accel_pipelines.kernels.cpu.gemm.formats import (
    group_of,
    input_type,
    input_words_of,
    is_quantized,
    tile_rows,
)
from accel_pipelines.kernels.cpu.gemm.instructions import BLOCK_DEPTH, INT8_PAIRS_CAN_SATURATE
from accel_pipelines.kernels.cpu.gemm.microkernel import (
    multiply_grouped_tile,
    multiply_sparse_row,
    multiply_tile,
)
from accel_pipelines.kernels.cpu.gemm.nibbles import (
    FUSED_ROWS,
    multiply_nibbles_tile,
    unpack_panel,
    unpacked_depth,
)
from accel_pipelines.kernels.cpu.gemm.quantization import (
    GROUP_VALUES,
    NIBBLES,
    UNROTATED,
    WIDE,
    groups_range,
    quantize_groups,
    quantize_row,
    rotate,
)
from accel_pipelines.kernels.cpu.jit import helper, large_kernel, routine
from accel_pipelines.kernels.cpu.rowwise import apply_prologue, apply_prologue_for_int8, copy_row
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, multiply_add, prefetch, store
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.kernels.cpu.workspace import CACHE_LINE
from accel_pipelines.parallel.team import CHUNKS, ThreadContext

_BLOCK_BYTES = 400_000  # Inputs that stay in the second-level cache while the panels pass.
_SPARE_WORDS = 16  # A cache line, which keeps a tile's rows out of each other's cache sets.
_DENSE, _ACC16, _SPARSE, _GROUPED, _UNPACKED, _NIBBLES = range(6)
_SPARSE_BELOW = 0.3  # of the words. A sparse row loads its own weights, where a tile shares them.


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


class PreparedRows(NamedTuple):
    """A layer's prepared rows."""

    values: Array
    quantization: Array  # by row: the scale and the zero point, and in int8 the groups' scales
    nonzero: Array  # after a ReLU: each row's number of depths that are not zero, and then those


def input_floats(rows: int, width: int) -> int:
    """The float32 values that `prepared_rows` needs, in any format."""
    return rows * (2 * width + VEC4 + _SPARE_WORDS + 4)


@routine
def prepared_rows(buffer: Array, rows: int, width: int, weights: Array) -> PreparedRows:
    typed = buffer.view(input_type(weights))
    stride = (width + VEC4 - 1) // VEC4 * VEC4 + _SPARE_WORDS * 4 // typed.itemsize
    rest, listed = buffer[rows * stride * typed.itemsize // 4 :], _depth(width, weights) + 2
    scales = 2 + is_quantized(weights) * ((width + GROUP_VALUES - 1) // GROUP_VALUES)
    return PreparedRows(
        typed[: rows * stride].reshape(rows, stride),
        rest[: scales * rows].reshape(rows, scales),
        rest[scales * rows :][: rows * listed].view(np.int32).reshape(rows, listed),
    )


@helper
def _depth(width: int, weights: Array) -> int:
    return (width + group_of(weights) - 1) // group_of(weights)


@helper
def _list_nonzero(words: Array, depth: int, per_depth: int, nonzero: Array) -> None:
    count = 0
    for at in range(depth):
        nonzero[np.uintp(count + 1)] = at
        first = np.uintp(at * per_depth)
        count += words[first] | words[first + np.uintp(per_depth - 1)] != 0
    nonzero[0] = count


@helper
def _multiply_panels(
    inputs: PreparedRows,
    rows: tuple[int, int],
    method: int,
    weights: Array,
    panels: tuple[int, int],
    epilogue: Array,
    offsets: Array,
    unpacked: Array,
    sums: Array,
    residual: Array,
    out: Array,
) -> None:
    (values, quantization, nonzero), (first, stop), height = inputs, rows, tile_rows(weights)
    turns = (stop - first + height - 1) // height
    for index in range(*panels):
        panel, start = weights[index], index * weights.shape[2]
        if method == _ACC16:
            fill_offsets(panel, np.int16(quantization[first, 1]), offsets)
        elif method == _UNPACKED:
            unpack_panel(panel, unpacked)
        for turn in range(turns):
            top, bottom = first + turn * height, min(first + (turn + 1) * height, stop)
            for row in range(top, bottom):
                for lane in range(0, sums.shape[1], LANES):
                    prefetch(out, row * out.shape[1] + start + lane)
            if method == _SPARSE:
                for row in range(top, bottom):
                    depths, own = nonzero[row, 1 : 1 + nonzero[row, 0]], sums[row - top :]
                    multiply_sparse_row(values[row:], panel, own, depths, row - first, stop - first)
            elif is_quantized(weights) and method == _NIBBLES:
                multiply_nibbles_tile(values[top:bottom], panel, sums, quantization[top:, 2:])
            elif is_quantized(weights) and method >= _GROUPED:
                grouped = unpacked if method == _UNPACKED else panel
                zero, _ = groups_range(NIBBLES if method == _UNPACKED else WIDE)
                multiply_grouped_tile(
                    values[top:bottom], grouped, sums, quantization[top:, 2:], zero, panel,
                    turn, turns,
                )  # fmt: skip
            elif method == _ACC16 and bottom - top == height:
                multiply_tile_acc16(values[top:], panel, sums, offsets, turn, turns)
            else:
                multiply_tile(values[top:bottom], panel, sums, turn, turns)
            _finish_tile(sums, quantization[top:], epilogue, residual[top:], out[top:bottom], start)


@helper
def _quickest_method(nonzero: Array, scheme: int, weights: Array) -> int:
    """All that a matrix may take give the same bits."""
    rows, depth = len(nonzero), weights.shape[1]
    if is_quantized(weights) and scheme == WIDE:
        return _GROUPED
    if is_quantized(weights) and scheme == NIBBLES:
        return _UNPACKED if rows > FUSED_ROWS else _NIBBLES
    if scheme == UNROTATED:
        listed = 0
        for row in range(rows):
            listed += nonzero[row, 0]
        if listed < _SPARSE_BELOW * rows * depth:
            return _SPARSE
    fills_tiles = rows >= 2 * tile_rows(weights) and depth % BLOCK_DEPTH == 0
    return _ACC16 if is_quantized(weights) and INT8_PAIRS_CAN_SATURATE and fills_tiles else _DENSE


@helper
def _prepare_rows(
    x: Array,
    rows: tuple[int, int],
    prologue: tuple[int, int, float, int],
    affine: Array,
    weights: Array,
    padded_row: Array,
    inputs: PreparedRows,
) -> None:
    (kind, width, epsilon, scheme), (values, quantization, nonzero) = prologue, inputs
    transformed = padded_row[:width]
    for row in range(*rows):
        quantization[row, 0], quantization[row, 1] = 1.0, 0.0
        if is_quantized(weights):
            apply_prologue_for_int8(x[row], transformed, kind, affine, epsilon)
            rotate(transformed, scheme, False)
            if scheme >= WIDE:
                quantize_groups(padded_row, scheme, values[row], quantization[row, 2:])
            else:
                scale, zero = quantize_row(padded_row, scheme, values[row])
                quantization[row, 0], quantization[row, 1] = scale, zero
        else:
            apply_prologue(x[row], transformed, kind, affine, epsilon)
            copy_row(padded_row, values[row], len(padded_row))
        if scheme == UNROTATED:
            words = values[row].view(np.int32)
            _list_nonzero(words, _depth(width, weights), input_words_of(weights), nonzero[row])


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

    `prologue` is (`Prologue`, width after it, epsilon, int8's scheme).
    """
    width, rows = prologue[1], chunk_range(len(x), chunk, chunks)
    inputs = prepared_rows(buffer, len(x), width, weights)
    padded_row = np.zeros((width + VEC4 - 1) // VEC4 * VEC4, np.float32)
    _prepare_rows(x, rows, prologue, affine, weights, padded_row, inputs)


@routine
def _aligned_panel(depth: int, weights: Array) -> Array:
    size = depth * weights.shape[2] * weights.shape[3]
    room = np.empty(size + CACHE_LINE, weights.dtype)
    start = -np.intp(room.ctypes.data) % CACHE_LINE // room.itemsize
    return room[start : start + size].reshape(depth, weights.shape[2], weights.shape[3])


@routine
def multiply_rows(
    inputs: PreparedRows,
    rows: tuple[int, int],
    prologue: tuple[int, int, float, int],
    weights: Array,
    panels: tuple[int, int],
    epilogue: Array,
    residual: Array,
    out: Array,
) -> None:
    """Fill a range of `out`'s rows, in the columns of a range of the panels.

    `epilogue` holds each output's bias and scale, and for int8 the sum of its weights. `residual`
    may be empty.
    """
    (_, width, _, scheme), (start, stop) = prologue, rows
    height, panel_width = tile_rows(weights), weights.shape[2]
    tiles = (stop - start + height - 1) // height
    blocks = (tiles * height * width * inputs.values.itemsize + _BLOCK_BYTES - 1) // _BLOCK_BYTES
    block = (tiles + blocks - 1) // blocks * height
    sums = np.empty((height, panel_width), np.float32)
    offsets = np.empty((weights.shape[1] // BLOCK_DEPTH + 1, panel_width), np.int32)
    unpacks = scheme == NIBBLES and stop - start > FUSED_ROWS
    unpacked = _aligned_panel(unpacked_depth(width) * unpacks, weights)
    for first in range(start, stop, block):
        some = first, min(first + block, stop)
        method = _quickest_method(inputs.nonzero[first : some[1]], scheme, weights)
        _multiply_panels(
            inputs, some, method, weights, panels, epilogue, offsets, unpacked, sums, residual, out
        )


@large_kernel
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
            inputs = prepared_rows(buffer, len(x), prologue[1], weights)
            rows, panels = chunk_range(len(x), 0, 1), chunk_range(len(weights), chunk, chunks)
            multiply_rows(inputs, rows, prologue, weights, panels, epilogue, residual, out)
        phase, chunk = next_work(thread, 2)
