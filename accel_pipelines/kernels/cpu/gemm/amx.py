"""int8 on AMX: up to 32 rows times one panel. Its sums are the plain microkernel's own.

A tile register holds 16 rows of 64 bytes. For weights that is 16 depths of 16 outputs, which a
panel has as they are. Two tiles of rows meet two of weights, and so half a panel at a time.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.gemm.formats import INT8, format_of
from accel_pipelines.kernels.cpu.gemm.instructions import HAS_AMX
from accel_pipelines.kernels.cpu.gemm.microkernel import (
    add_scaled_group,
    for_each_group,
    group_offsets,
    tile_operands,
)
from accel_pipelines.kernels.cpu.gemm.operands import (
    INDEX,
    WORD,
    NextPanel,
    WordView,
    panel_of,
    words_of,
)
from accel_pipelines.kernels.cpu.gemm.quantization import GROUP_DEPTH
from accel_pipelines.kernels.cpu.simd.vec import FLOATS, call

SIDE = 16  # of a tile, in words
AMX_ROWS = 2 * SIDE
_SUMS, _ROWS, _WEIGHTS = ((0, 1), (2, 3)), (4, 5), (6, 7)  # the registers
_PREFETCHES = 8  # with each 16 depths of half a panel
_BYTE = ir.IntType(8)
_SHAPES = np.zeros(64, np.uint8)
_SHAPES[0], _SHAPES[16:32:2], _SHAPES[48:56] = 1, 4 * SIDE, SIDE  # the palette, bytes, and rows


def _run(builder: Any, instruction: str, *operands: Any) -> None:
    values = [_BYTE(each) if isinstance(each, int) else each for each in operands]
    call(builder, f"llvm.x86.{instruction}", ir.VoidType(), values)


def _move(instruction: str, register: int, view: WordView, row: Any, column: Any) -> None:
    stride = view.builder.shl(view.stride, INDEX(2))
    _run(view.builder, instruction, register, view.address(row, column, _BYTE), stride)


@intrinsic
def configure_tiles(typing: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if HAS_AMX:
            shapes = cgutils.alloca_once_value(builder, cgutils.make_bytearray(_SHAPES.tobytes()))
            _run(builder, "ldtilecfg", builder.bitcast(shapes, _BYTE.as_pointer()))

    return types.void(), lower


@intrinsic
def release_tiles(typing: Any) -> Any:
    """The system then need not save them when it switches threads."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if HAS_AMX:
            _run(builder, "tilerelease")

    return types.void(), lower


def _emit_sums(
    operands: tuple[WordView, WordView, WordView],
    depths: tuple[Any, Any],
    skipped: Any,
    upcoming: NextPanel,
) -> None:
    """The 32-bit sums over a range of the panel, of whose rows before it `skipped` are no depths.

    It reads and writes whole tiles of rows, so both arrays need room for them.
    """
    (inputs, panel, results), builder = operands, operands[0].builder

    def emit(heights: range) -> None:
        for first in range(0, INT8.tile.width, 2 * SIDE):
            cells = [(down, across) for down in heights for across in range(2)]
            for down, across in cells:
                _run(builder, "tilezero", _SUMS[down][across])
            with cgutils.for_range_slice(builder, *depths, INDEX(SIDE)) as (at, _):
                depth = builder.sub(at, skipped)
                for _ in range(_PREFETCHES):
                    upcoming.prefetch()
                for down, across in cells:
                    if across == 0:
                        _move("tileloadd64", _ROWS[down], inputs, down * SIDE, depth)
                    if down == 0:
                        _move("tileloadd64", _WEIGHTS[across], panel, at, first + across * SIDE)
                    _run(builder, "tdpbusd", _SUMS[down][across], _ROWS[down], _WEIGHTS[across])
            for down, across in cells:
                own = _SUMS[down][across]
                _move("tilestored64", own, results, down * SIDE, first + across * SIDE)

    with builder.if_else(builder.icmp_signed(">", inputs.rows, INDEX(SIDE))) as (two, one):
        with two:
            emit(range(2))
        with one:
            emit(range(1))


@intrinsic
def multiply_amx_tile(
    typing: Any, inputs: Any, panel: Any, results: Any, turn: Any, turns: Any
) -> Any:
    """As `multiply_tile`, for a depth of whole tiles."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if not HAS_AMX or format_of(panel) is not INT8:  # The others share the callers' code.
            return
        rows, weights, out = operands = tile_operands(context, builder, signature, arguments)
        upcoming = NextPanel(weights, weights.rows, *arguments[3:])
        _emit_sums(operands, (INDEX(0), weights.rows), INDEX(0), upcoming)
        with cgutils.for_range(builder, rows.rows) as loop:
            out.store(loop.index, [builder.sitofp(each, FLOATS) for each in out.load(loop.index)])

    return types.void(inputs, panel, results, types.intp, types.intp), lower


@intrinsic
def multiply_grouped_amx_tile(
    typing: Any, inputs: Any, panel: Any, results: Any, scales: Any, zero: Any, stored: Any,
    turn: Any, turns: Any,
) -> Any:  # fmt: skip
    """As `multiply_grouped_tile`."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if not HAS_AMX or format_of(panel) is not INT8:
            return
        rows, weights, out = tile_operands(context, builder, signature, arguments)
        tile = INT8.tile
        by_row = words_of(context, builder, tile, scales, arguments[3])
        source = panel_of(context, builder, tile, stored, arguments[5])
        upcoming = NextPanel(source, weights.rows, *arguments[6:])
        room = cgutils.alloca_once(builder, WORD, AMX_ROWS * tile.width)
        room.align = 64
        sums = WordView(builder, tile, room, INDEX(AMX_ROWS), INDEX(tile.width))
        with cgutils.for_range(builder, rows.rows) as loop:
            out.store(loop.index, [FLOATS(None)] * tile.vectors)
        with for_each_group(weights, GROUP_DEPTH + 1) as (header, stop, group):
            depths = builder.add(header, INDEX(1)), stop
            _emit_sums((rows, weights, sums), depths, builder.add(group, INDEX(1)), upcoming)
            headers = weights.load(header)
            offsets = group_offsets(builder, headers, arguments[4])
            with cgutils.for_range(builder, rows.rows) as loop:
                own = list(map(builder.add, sums.load(loop.index), offsets))
                add_scaled_group(out, loop.index, own, headers, by_row.broadcast(loop.index, group))

    taken = inputs, panel, results, scales, types.int32, stored, types.intp, types.intp
    return types.void(*taken), lower
