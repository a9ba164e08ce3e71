"""Fused GEMM: a prologue (norm or activation, quantisation) and an epilogue (bias, residual).

Each block of rows takes the quickest of four loops, which give the same bits: the plain one, AMX,
16-bit sums, or a sparse one. That visits only the depths whose word is not zero, as 10% to 25% are
after T5's ReLU. Arm's int8 has no use of it, since its zero is no zero word.
"""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.acc16 import fill_offsets, multiply_tile_acc16
from accel_pipelines.kernels.cpu.gemm.amx import (
    AMX_ROWS,
    SIDE,
    configure_tiles,
    multiply_amx_tile,
    multiply_grouped_amx_tile,
    release_tiles,
)
from accel_pipelines.kernels.cpu.gemm.formats import (
    is_quantized,
    panel_width_of,
    tile_rows,
)
from accel_pipelines.kernels.cpu.gemm.instructions import (
    BLOCK_DEPTH,
    HAS_AMX,
    INT8_PAIRS_CAN_SATURATE,
)
from accel_pipelines.kernels.cpu.gemm.microkernel import (
    multiply_grouped_tile,
    multiply_sparse_rows,
    multiply_tile,
)
from accel_pipelines.kernels.cpu.gemm.nibbles import (
    FUSED_ROWS,
    multiply_nibbles_tile,
    unpack_panel,
    unpacked_depth,
)
from accel_pipelines.kernels.cpu.gemm.preparing import PreparedRows, prepare_chunk, prepared_rows
from accel_pipelines.kernels.cpu.gemm.quantization import (
    NIBBLES,
    UNROTATED,
    WIDE,
    groups_range,
)
from accel_pipelines.kernels.cpu.jit import helper, large_kernel, routine
from accel_pipelines.kernels.cpu.linking import shared_routine
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, multiply_add, prefetch, store
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.kernels.cpu.workspace import CACHE_LINE
from accel_pipelines.parallel.team import CHUNKS, ThreadContext

_BLOCK_BYTES = 400_000  # Inputs that stay in the second-level cache while the panels pass.
_DENSE, _ACC16, _SPARSE, _GROUPED, _UNPACKED, _NIBBLES = range(6)
_STRIP_SUMS = 512
_AMX_FROM = 8  # rows
_SPARSE_BELOW = 0.3  # of the words. A sparse row loads its own weights, where a tile shares them.


@helper
def _finish_tile(
    sums: Array,
    quantization: Array,
    epilogue: Array,
    residual: Array,
    out: Array,
    start: int,
    origin: int,
) -> None:
    """`out`'s columns from `start` on, in all its rows. Its first column is the output `origin`."""
    width, panel_width = out.shape[1], sums.shape[1]
    for lane in range(0, min(panel_width, width - start), LANES):
        column, output = start + lane, origin + start + lane
        bias = load(epilogue[0], output, output + LANES)
        scale = load(epilogue[1], output, output + LANES)
        weight_sum = 0.0 - load(epilogue[2], output, output + LANES)
        for row in range(len(out)):
            at = row * panel_width + lane
            values = multiply_add(weight_sum, quantization[row, 1], load(sums, at, at + LANES))
            values = multiply_add(values * scale, quantization[row, 0], bias)
            at = row * width + column
            if len(residual):
                values = values + load(residual, at, at + width - column)
            store(out, at, at + width - column, values)


class _PanelRoom(NamedTuple):
    sums: Array  # of one tile
    offsets: Array  # for 16-bit sums
    unpacked: Array  # one panel of int4


@helper
def _strip_rows(weights: Array) -> int:
    """Whole tiles, whose sums are finished together."""
    return max(_STRIP_SUMS // panel_width_of(weights) // tile_rows(weights), 1) * tile_rows(weights)


@helper
def _multiply_panels(
    inputs: PreparedRows,
    rows: tuple[int, int],
    method: tuple[int, bool],
    weights: Array,
    panels: tuple[int, int],
    epilogue: Array,
    room: _PanelRoom,
    residual: Array,
    out: Array,
    origin: int,
) -> None:
    (values, quantization, nonzero), (first, stop), (loop, on_amx) = inputs, rows, method
    (sums, offsets, unpacked), height = room, AMX_ROWS if on_amx else _strip_rows(weights)
    turns = (stop - first + height - 1) // height
    for index in range(*panels):
        panel, start = weights[index], index * weights.shape[2] - origin
        if loop == _ACC16:
            fill_offsets(panel, np.int16(quantization[first, 1]), offsets)
        elif loop == _UNPACKED:
            unpack_panel(panel, unpacked)
        for turn in range(turns):
            top, bottom = first + turn * height, min(first + (turn + 1) * height, stop)
            tile = values[top:bottom]
            for row in range(top, bottom):
                for lane in range(0, sums.shape[1], LANES):
                    prefetch(out, row * out.shape[1] + start + lane)
            if loop == _SPARSE:
                multiply_sparse_rows(tile, panel, sums, nonzero[top:], turn, turns)
            elif is_quantized(weights) and loop == _NIBBLES:
                multiply_nibbles_tile(tile, panel, sums, quantization[top:, 2:])
            elif is_quantized(weights) and loop >= _GROUPED:
                grouped, scales = unpacked if loop == _UNPACKED else panel, quantization[top:, 2:]
                zero, _ = groups_range(NIBBLES if loop == _UNPACKED else WIDE)
                if HAS_AMX and on_amx:
                    multiply_grouped_amx_tile(tile, grouped, sums, scales, zero, panel, turn, turns)
                else:
                    multiply_grouped_tile(tile, grouped, sums, scales, zero, panel, turn, turns)
            elif HAS_AMX and on_amx:
                multiply_amx_tile(tile, panel, sums, turn, turns)
            elif loop == _ACC16:
                multiply_tile_acc16(tile, panel, sums, offsets, turn, turns)
            else:
                multiply_tile(tile, panel, sums, turn, turns)
            _finish_tile(
                sums, quantization[top:], epilogue, residual[top:], out[top:bottom], start, origin
            )


@helper
def _quickest_method(nonzero: Array, width: int, scheme: int, weights: Array) -> tuple[int, bool]:
    """The loop, and whether it runs on AMX. All that a matrix may take give the same bits."""
    rows, depth = len(nonzero), weights.shape[1]
    on_amx = HAS_AMX and is_quantized(weights) and rows >= _AMX_FROM and width % (4 * SIDE) == 0
    if is_quantized(weights) and scheme == WIDE:
        return _GROUPED, on_amx
    if is_quantized(weights) and scheme == NIBBLES:
        return _UNPACKED if rows > FUSED_ROWS else _NIBBLES, on_amx
    if scheme == UNROTATED and not on_amx:
        listed = 0
        for row in range(rows):
            listed += nonzero[row, 0]
        if listed < _SPARSE_BELOW * rows * depth:
            return _SPARSE, False
    fills_tiles = rows >= 2 * tile_rows(weights) and depth % BLOCK_DEPTH == 0
    is_acc16 = is_quantized(weights) and INT8_PAIRS_CAN_SATURATE and fills_tiles
    return _ACC16 if is_acc16 else _DENSE, on_amx


@routine
def _room_for(weights: Array, unpacked_depth: int) -> _PanelRoom:
    """In one block, and each part on a cache line."""
    _, depth, width, group = weights.shape
    tallest, blocks = max(AMX_ROWS, _strip_rows(weights)), depth // BLOCK_DEPTH + 1
    block = np.empty((tallest + blocks + unpacked_depth) * width + CACHE_LINE // 4, np.int32)
    words = block[-np.intp(block.ctypes.data) % CACHE_LINE // 4 :]
    offsets, rest = words[tallest * width :], words[(tallest + blocks) * width :]
    return _PanelRoom(
        words[: tallest * width].view(np.float32).reshape(tallest, width),
        offsets[: blocks * width].reshape(blocks, width),
        rest[: unpacked_depth * width].view(weights.dtype).reshape(unpacked_depth, width, group),
    )


@shared_routine
def multiply_rows(
    inputs: PreparedRows,
    rows: tuple[int, int],
    prologue: tuple[int, int, float, int],
    weights: Array,
    panels: tuple[int, int],
    epilogue: Array,
    residual: Array,
    out: Array,
    origin: int,
) -> None:
    """Fill a range of `out`'s rows, in the columns of a range of the panels.

    `epilogue` holds each output's bias and scale, and for int8 the sum of its weights. `residual`
    may be empty. `origin` is the output in `out`'s first column.
    """
    (_, width, _, scheme), (start, stop) = prologue, rows
    height = AMX_ROWS if HAS_AMX and is_quantized(weights) else tile_rows(weights)
    tiles = (stop - start + height - 1) // height
    blocks = (tiles * height * width * inputs.values.itemsize + _BLOCK_BYTES - 1) // _BLOCK_BYTES
    block = (tiles + blocks - 1) // blocks * height
    unpacks = scheme == NIBBLES and stop - start > FUSED_ROWS
    room = _room_for(weights, unpacked_depth(width) * unpacks)
    for first in range(start, stop, block):
        some = first, min(first + block, stop)
        method = _quickest_method(inputs.nonzero[first : some[1]], width, scheme, weights)
        if method[1]:
            configure_tiles()
        _multiply_panels(
            inputs, some, method, weights, panels, epilogue, room, residual, out, origin
        )
        if method[1]:
            release_tiles()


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
            multiply_rows(inputs, rows, prologue, weights, panels, epilogue, residual, out, 0)
        phase, chunk = next_work(thread, 2)
