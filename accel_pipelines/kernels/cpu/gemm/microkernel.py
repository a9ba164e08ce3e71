"""The GEMM microkernel: a few rows times one panel, kept in registers.

Weights are packed as [panels, depth, panel width, group], where a group is the values that fill 32
bits: one float32, two bfloat16 or four int8. One loop then serves every precision, and only its
multiply-add differs. Each result is summed in depth order, whatever the number of rows.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.gemm.formats import format_of
from accel_pipelines.kernels.cpu.gemm.instructions import Tile
from accel_pipelines.kernels.cpu.simd.vec import broadcast, data_pointer, emit_prefetch

_WORD = ir.IntType(32)
_INDEX = ir.IntType(64)
_WORDS_AHEAD = 4096  # at least. A few rows are through a small panel before the next has arrived.


@dataclass(frozen=True)
class _Operands:
    inputs: Any
    input_stride: Any
    panel: Any
    depth: Any
    results: Any
    result_stride: Any
    upcoming: Any
    upcoming_stride: Any


def _emit_tile(builder: Any, tile: Tile, rows: int, integer: bool, operands: _Operands) -> None:
    words = ir.VectorType(_WORD, tile.lanes)
    floats = ir.VectorType(ir.FloatType(), tile.lanes)
    zero = (words if integer else floats)(None)
    sums = [
        [cgutils.alloca_once_value(builder, zero) for _ in range(tile.vectors)] for _ in range(rows)
    ]

    def address(base: Any, index: Any, stride: Any, offset: Any, pointee: Any) -> Any:
        element = builder.gep(base, [builder.add(builder.mul(index, stride), offset)])
        return builder.bitcast(element, pointee.as_pointer())

    def input_words(row: int, depth: Any, place: int) -> Any:
        at = builder.add(builder.mul(depth, _INDEX(len(tile.parts))), _INDEX(place))
        source = address(operands.inputs, _INDEX(row), operands.input_stride, at, _WORD)
        return broadcast(builder, builder.load(source, align=1), tile.lanes)

    columns = [_INDEX(vector * tile.lanes) for vector in range(tile.vectors)]
    with cgutils.for_range(builder, builder.udiv(operands.depth, _INDEX(tile.steps))) as loop:
        first = builder.mul(loop.index, _INDEX(tile.steps))
        depths = [builder.add(first, _INDEX(step)) for step in range(tile.steps)]
        ahead, packed = builder.mul(first, operands.upcoming_stride), []
        emit_prefetch(builder, builder.gep(operands.upcoming, [ahead]))
        for depth in depths:
            own = [address(operands.panel, depth, _INDEX(tile.width), at, words) for at in columns]
            packed.append([builder.load(each, align=1) for each in own])
        for place, unpack in enumerate(tile.parts):
            weights = [[unpack(builder, each) for each in own] for own in packed]
            for row in range(rows):
                inputs = [input_words(row, depth, place) for depth in depths]
                for cell, *own in zip(sums[row], *weights, strict=True):
                    factors = chain.from_iterable(zip(inputs, own, strict=True))
                    builder.store(tile.multiply_add(builder, builder.load(cell), *factors), cell)

    for row in range(rows):
        for cell, column in zip(sums[row], columns, strict=True):
            result = builder.sitofp(builder.load(cell), floats) if integer else builder.load(cell)
            target = address(operands.results, _INDEX(row), operands.result_stride, column, floats)
            builder.store(result, target, align=1)


@intrinsic
def multiply_tile(typing: Any, inputs: Any, panel: Any, results: Any, turn: Any, turns: Any) -> Any:
    """results[:rows, :width] = inputs @ panel, for `tile_rows` rows at most.

    The panel is used `turns` times in a row, and each turn prefetches its share of the next one.
    """
    weight_format = format_of(panel)
    tile = weight_format.tile

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def words_of(position: int) -> tuple[Any, Any, Any]:
            kind, value = signature.args[position], arguments[position]
            array = context.make_array(kind)(context, builder, value)
            data = builder.bitcast(data_pointer(context, builder, kind, value), _WORD.as_pointer())
            stride = builder.ashr(builder.extract_value(array.strides, 0), _INDEX(2))
            return data, builder.extract_value(array.shape, 0), stride

        input_words, row_count, input_stride = words_of(0)
        panel_words, depth, _ = words_of(1)
        result_words, _, result_stride = words_of(2)
        turn, turns = arguments[3:]

        line = _INDEX(16)  # words in a cache line
        share = builder.sdiv(builder.add(_INDEX(tile.width - 1), turns), turns)
        share = builder.select(builder.icmp_signed("<", share, line), share, line)
        size, least = builder.mul(depth, _INDEX(tile.width)), _INDEX(_WORDS_AHEAD)
        ahead = builder.select(builder.icmp_signed("<", size, least), least, size)
        upcoming = builder.gep(
            panel_words, [builder.add(ahead, builder.mul(depth, builder.mul(turn, share)))]
        )
        operands = _Operands(
            input_words, input_stride, panel_words, depth, result_words, result_stride,
            upcoming, share,
        )  # fmt: skip

        done = builder.append_basic_block()
        switch = builder.switch(row_count, done)
        for rows in range(1, tile.rows + 1):
            block = builder.append_basic_block()
            switch.add_case(rows, block)
            builder.position_at_end(block)
            _emit_tile(builder, tile, rows, weight_format.quantized, operands)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(inputs, panel, results, types.intp, types.intp), lower
