"""The GEMM microkernel: a few rows times one panel, kept in registers.

Weights are packed as [panels, depth, panel width, group], where a group is the values that fill 32
bits: one float32, two bfloat16 or four int8. One loop then serves every precision, and only its
multiply-add differs. Each result is summed in depth order, whatever the number of rows.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.gemm.formats import WeightFormat, format_of
from accel_pipelines.kernels.cpu.gemm.operands import (
    INDEX,
    WORD,
    NextPanel,
    WordView,
    panel_of,
    words_of,
)


def _emit_tile(
    weight_format: WeightFormat,
    rows: int,
    operands: tuple[WordView, WordView, WordView],
    upcoming: NextPanel,
    depths: WordView | None = None,
) -> None:
    """Over all the panel's depths, or over those listed."""
    (inputs, panel, results), tile = operands, weight_format.tile
    builder, floats = panel.builder, ir.VectorType(ir.FloatType(), tile.lanes)
    zero = (ir.VectorType(WORD, tile.lanes) if weight_format.quantized else floats)(None)
    sums = [
        [cgutils.alloca_once_value(builder, zero) for _ in range(tile.vectors)] for _ in range(rows)
    ]
    with cgutils.for_range(builder, (depths or panel).rows) as loop:
        depth = (
            builder.zext(builder.load(depths.address(0, loop.index)), INDEX)
            if depths
            else loop.index
        )
        upcoming.prefetch(loop.index)
        packed = panel.load(depth)
        for place, unpack in enumerate(tile.parts):
            weights = [unpack(builder, each) for each in packed]
            at = builder.add(builder.mul(depth, INDEX(len(tile.parts))), INDEX(place))
            for row in range(rows):
                word = inputs.broadcast(row, at)
                for cell, own in zip(sums[row], weights, strict=True):
                    builder.store(tile.multiply_add(builder, builder.load(cell), word, own), cell)

    for row in range(rows):
        found = [builder.load(cell) for cell in sums[row]]
        if weight_format.quantized:
            found = [builder.sitofp(each, floats) for each in found]
        results.store(row, found)


def tile_operands(
    context: Any, builder: Any, signature: Any, arguments: Any
) -> tuple[WordView, WordView, WordView]:
    tile, typed = (
        format_of(signature.args[1]).tile,
        list(zip(signature.args, arguments, strict=True)),
    )
    return (
        words_of(context, builder, tile, *typed[0]),
        panel_of(context, builder, tile, *typed[1]),
        words_of(context, builder, tile, *typed[2]),
    )


@intrinsic
def multiply_tile(typing: Any, inputs: Any, panel: Any, results: Any, turn: Any, turns: Any) -> Any:
    """results[:rows, :width] = inputs @ panel, for `tile_rows` rows at most.

    `turn` and `turns` are for a `NextPanel`.
    """
    weight_format = format_of(panel)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = tile_operands(context, builder, signature, arguments)
        upcoming = NextPanel(operands[1], operands[1].rows, *arguments[3:])
        done = builder.append_basic_block()
        switch = builder.switch(operands[0].rows, done)
        for rows in range(1, weight_format.tile.rows + 1):
            block = builder.append_basic_block()
            switch.add_case(rows, block)
            builder.position_at_end(block)
            _emit_tile(weight_format, rows, operands, upcoming)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(inputs, panel, results, types.intp, types.intp), lower


@intrinsic
def multiply_sparse_row(
    typing: Any, inputs: Any, panel: Any, results: Any, depths: Any, turn: Any, turns: Any
) -> Any:
    """The same bits for one row, whose words are zero except at the rising int32 `depths`."""
    weight_format = format_of(panel)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = tile_operands(context, builder, signature, arguments)
        listed = words_of(context, builder, weight_format.tile, depths, arguments[3])
        upcoming = NextPanel(operands[1], listed.rows, *arguments[4:])
        _emit_tile(weight_format, 1, operands, upcoming, listed)

    return types.void(inputs, panel, results, depths, types.intp, types.intp), lower
