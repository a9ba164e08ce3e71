"""int8 with 16-bit accumulation, for x86 without VNNI. Its sums are the plain microkernel's own.

That one widens every pair of products to 32 bits, which takes half of its multiplications. Here
each half of a word sums its 16 products of a block of depths first. A 16-bit sum may wrap around on
the way, so only its total has to fit. By Cauchy and Schwarz it does, as quantisation keeps

    |inputs - zero point| * |weights| <= INPUT_NORM * WEIGHT_NORM < 2**15

over those 16 values. Each sum starts at an offset, which takes the zero point's products out again.

That bound adds a tenth to the error, which decoder-only models cannot spare, so they do without.
"""

from functools import partial
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.gemm.instructions import (
    BLOCK_DEPTH,
    INT8_PAIRS_CAN_SATURATE,
    INT8_TILE,
    int8_pairs,
    int16_in_pairs,
)
from accel_pipelines.kernels.cpu.gemm.microkernel import (
    Operands,
    for_any_height,
    for_each_tile,
    steps_in_all,
    tile_operands,
)
from accel_pipelines.kernels.cpu.gemm.operands import INDEX, WORD, NextPanel, WordView, panel_of
from accel_pipelines.kernels.cpu.simd.vec import broadcast

_PREFETCHES = BLOCK_DEPTH // 2  # in a block
_WORDS = ir.VectorType(WORD, INT8_TILE.lanes)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * INT8_TILE.lanes)
_FLOATS = ir.VectorType(ir.FloatType(), INT8_TILE.lanes)


def _nothing(*_: Any) -> None:
    """For the formats and CPUs that never come here, but share the callers' code."""


def _applies_to(panel: Any) -> bool:
    return INT8_PAIRS_CAN_SATURATE and panel.dtype == types.int8


def _in_order(builder: Any, sums: Any) -> Any:
    """Left to itself, LLVM regroups the additions until the registers spill."""
    llvmlite.binding.initialize_native_asmparser()
    constraints = "=v,0" if INT8_TILE.lanes == 16 else "=x,0"
    return builder.asm(ir.FunctionType(_SHORTS, [_SHORTS]), "", constraints, [sums], True)


def _add_products(builder: Any, sums: list[Any], word: Any, weights: list[Any]) -> list[Any]:
    """The products come first. Zen 3 is slower if they alternate with their sums."""
    products = [_in_order(builder, int8_pairs(builder, word, each)) for each in weights]
    return [_in_order(builder, builder.add(*pair)) for pair in zip(sums, products, strict=True)]


def _depth(builder: Any, block: Any, step: int) -> Any:
    return builder.add(builder.mul(block, INDEX(BLOCK_DEPTH)), INDEX(step))


@intrinsic
def fill_offsets(typing: Any, panel: Any, zero_point: Any, offsets: Any) -> Any:
    """`offsets` is int32 [blocks + 1, panel width]. Its last row starts the 32-bit sums."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        weights = panel_of(context, builder, INT8_TILE, panel, arguments[0])
        out = panel_of(context, builder, INT8_TILE, offsets, arguments[2])
        zero, blocks = (
            broadcast(builder, arguments[1], _SHORTS.count),
            builder.sub(out.rows, INDEX(1)),
        )
        totals = [
            cgutils.alloca_once_value(builder, _WORDS(None)) for _ in range(INT8_TILE.vectors)
        ]
        with cgutils.for_range(builder, blocks) as loop:
            sums = [_SHORTS(None)] * INT8_TILE.vectors
            for step in range(BLOCK_DEPTH):
                pairs = (
                    int8_pairs(builder, _WORDS(0x01010101), each)
                    for each in weights.load(_depth(builder, loop.index, step))
                )
                sums = list(map(builder.add, sums, pairs))
            out.store(loop.index, [builder.neg(builder.mul(each, zero)) for each in sums])
            for cell, each in zip(totals, sums, strict=True):
                builder.store(int16_in_pairs(builder, builder.load(cell), each, zero), cell)
        out.store(blocks, [builder.load(cell) for cell in totals])

    return types.void(panel, types.int16, offsets), lower if _applies_to(panel) else _nothing


def _emit_tile(operands: Operands, starts: WordView, upcoming: NextPanel, height: int) -> None:
    (rows, weights, out), builder = operands, starts.builder
    blocks, tile_rows = builder.sub(starts.rows, INDEX(1)), range(height)
    for row in tile_rows:  # The registers have no room for the 32-bit sums.
        out.store(row, starts.load(blocks))
    with cgutils.for_range(builder, blocks) as loop:
        first = [builder.bitcast(each, _SHORTS) for each in starts.load(loop.index)]
        sums = [list(first) for _ in tile_rows]
        for step in range(BLOCK_DEPTH):
            if step % (BLOCK_DEPTH // _PREFETCHES) == 0:
                upcoming.prefetch()
            packed = weights.load(depth := _depth(builder, loop.index, step))
            for row in tile_rows:
                word = rows.broadcast(row, depth)
                for at in range(0, len(packed), 2):
                    two = slice(at, at + 2)
                    sums[row][two] = _add_products(builder, sums[row][two], word, packed[two])
        for row in tile_rows:
            both = zip(out.load(row), sums[row], strict=True)
            out.store(row, [int16_in_pairs(builder, *each, _SHORTS(1)) for each in both])
    for row in tile_rows:
        out.store(row, [builder.sitofp(each, _FLOATS) for each in out.load(row)])


@intrinsic
def multiply_tile_acc16(
    typing: Any, inputs: Any, panel: Any, results: Any, offsets: Any, turn: Any, turns: Any
) -> Any:
    """As `multiply_tile`, for whole blocks."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = tile_operands(context, builder, signature, arguments)
        starts = panel_of(context, builder, INT8_TILE, offsets, arguments[3])
        steps = builder.mul(builder.sub(starts.rows, INDEX(1)), INDEX(_PREFETCHES))
        upcoming = NextPanel(operands[1], steps_in_all(operands[0], steps), *arguments[4:])
        with for_each_tile(operands) as (own, _):
            for_any_height(own[0], partial(_emit_tile, own, starts, upcoming))

    signature = types.void(inputs, panel, results, offsets, types.intp, types.intp)
    return signature, lower if _applies_to(panel) else _nothing
