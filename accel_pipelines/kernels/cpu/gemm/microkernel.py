"""The GEMM microkernel: a few rows times one panel, kept in registers.

Weights are packed as [panels, depth, panel width, group], where a group is the values that fill 32
bits: one float32, two bfloat16 or four int8. One loop then serves every precision, and only its
multiply-add differs. Each result is summed in depth order, whatever the number of rows.

In int8 on AVX-512, with o an output and i its inputs:

    panel 0   depth 0 | o0: i0 i1 i2 i3 | o1: i0 i1 i2 i3 | ... | o63: i0 i1 i2 i3 |  four registers
              depth 1 | o0: i4 i5 i6 i7 | o1: i4 i5 i6 i7 | ... | o63: i4 i5 i6 i7 |

At each depth it loads that line, broadcasts one word of each of six rows, and adds the products to
24 registers of sums. So it reads the weights once, in order.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.gemm.formats import INT8, WeightFormat, format_of
from accel_pipelines.kernels.cpu.gemm.operands import (
    INDEX,
    WORD,
    NextPanel,
    WordView,
    divided_up,
    panel_of,
    pick,
    words_of,
)
from accel_pipelines.kernels.cpu.gemm.quantization import GROUP_DEPTH
from accel_pipelines.kernels.cpu.simd.vec import broadcast, call

_SPARSE_UNROLLING = 2


def _cells(builder: Any, rows: int, starts: Sequence[Any]) -> list[list[Any]]:
    return [[cgutils.alloca_once_value(builder, each) for each in starts] for _ in range(rows)]


def add_depth(sums: list[list[Any]], inputs: WordView, depth: Any, packed: list[Any]) -> None:
    builder, tile = inputs.builder, inputs.tile
    for place, unpack in enumerate(tile.parts):
        weights = [unpack(builder, each) for each in packed]
        at = builder.add(builder.mul(depth, INDEX(len(tile.parts))), INDEX(place))
        for row, cells in enumerate(sums):
            word = inputs.broadcast(row, at)
            for cell, own in zip(cells, weights, strict=True):
                builder.store(tile.multiply_add(builder, builder.load(cell), word, own), cell)


Operands = tuple[WordView, WordView, WordView]  # the inputs, the panel and the results


@contextmanager
def _summing(weight_format: WeightFormat, results: WordView, rows: int) -> Iterator[Any]:
    """The cells of a tile's sums, which then go to the `results`."""
    builder, tile = results.builder, weight_format.tile
    floats = ir.VectorType(ir.FloatType(), tile.lanes)
    zero = (ir.VectorType(WORD, tile.lanes) if weight_format.quantized else floats)(None)
    yield (sums := _cells(builder, rows, [zero] * tile.vectors))
    for row in range(rows):
        found = [builder.load(cell) for cell in sums[row]]
        if weight_format.quantized:
            found = [builder.sitofp(each, floats) for each in found]
        results.store(row, found)


def _emit_tile(
    weight_format: WeightFormat, operands: Operands, upcoming: NextPanel, rows: int
) -> None:
    inputs, panel, results = operands
    with (
        _summing(weight_format, results, rows) as sums,
        cgutils.for_range(panel.builder, panel.rows) as loop,
    ):
        upcoming.prefetch()
        add_depth(sums, inputs, loop.index, panel.load(loop.index))


def steps_in_all(inputs: WordView, each: Any) -> Any:
    """For so many in each tile of the rows."""
    return inputs.builder.mul(
        each, divided_up(inputs.builder, inputs.rows, INDEX(inputs.tile.rows))
    )


@contextmanager
def for_each_tile(operands: Operands, height: int = 0) -> Iterator[tuple[Operands, Any]]:
    """A loop over the inputs' rows: (one tile's operands, its first row)."""
    (inputs, panel, results), height = operands, height or operands[0].tile.rows
    with cgutils.for_range_slice(inputs.builder, INDEX(0), inputs.rows, INDEX(height)) as (top, _):
        yield (inputs.rows_from(top, height), panel, results.rows_from(top, height)), top


@contextmanager
def for_each_group(panel: WordView, words: int) -> Iterator[tuple[Any, Any, Any]]:
    """A loop over groups of this many words for each output: (its first, its stop, its number)."""
    builder = panel.builder
    with cgutils.for_range_slice(builder, INDEX(0), panel.rows, INDEX(words)) as (header, group):
        stop = builder.add(header, INDEX(words))
        is_whole = builder.icmp_signed("<", stop, panel.rows)
        yield header, builder.select(is_whole, stop, panel.rows), group


def emit_grouped_tile(
    operands: Operands,
    scales: WordView,
    zero: Any,
    group_words: int,
    add_group: Callable[..., None],
    rows: int,
) -> None:
    """`add_group` gets the sums, and what `for_each_group` gives. `zero` is that of the inputs."""
    (_, panel, results), builder, tile = operands, scales.builder, scales.tile
    for row in range(rows):
        results.store(row, [ir.VectorType(ir.FloatType(), tile.lanes)(None)] * tile.vectors)
    with for_each_group(panel, group_words) as (header, stop, group):
        sums = _cells(builder, rows, group_offsets(builder, panel.load(header), zero))
        add_group(sums, header, stop, group)
        headers = panel.load(header)
        for row, cells in enumerate(sums):
            own = list(map(builder.load, cells))
            add_scaled_group(results, row, own, headers, scales.broadcast(row, group))


def group_offsets(builder: Any, headers: list[Any], zero: Any) -> list[Any]:
    """What takes the products of the inputs' zero point out of a group's sums."""
    sixteen, lanes = headers[0].type(16), headers[0].type.count
    negated = broadcast(builder, builder.neg(zero), lanes)
    return [builder.mul(builder.ashr(builder.shl(w, sixteen), sixteen), negated) for w in headers]


def add_scaled_group(
    results: WordView, row: Any, sums: list[Any], headers: list[Any], row_scale: Any
) -> None:
    builder, lanes, found = results.builder, results.tile.lanes, []
    floats = ir.VectorType(ir.FloatType(), lanes)
    for own, header, before in zip(sums, headers, results.load(row), strict=True):
        by_output = builder.bitcast(builder.and_(header, header.type(-0x10000)), floats)
        scaled = builder.fmul(builder.sitofp(own, floats), by_output)
        terms = [scaled, builder.bitcast(row_scale, floats), builder.bitcast(before, floats)]
        found.append(call(builder, f"llvm.fmuladd.v{lanes}f32", floats, terms))
    results.store(row, found)


def for_any_height(inputs: WordView, emit: Callable[[int], None], most: int = 0) -> None:
    builder = inputs.builder
    done = builder.append_basic_block()
    switch = builder.switch(inputs.rows, done)
    for rows in range(1, (most or inputs.tile.rows) + 1):
        switch.add_case(rows, block := builder.append_basic_block())
        builder.position_at_end(block)
        emit(rows)
        builder.branch(done)
    builder.position_at_end(done)


def tile_operands(context: Any, builder: Any, signature: Any, arguments: Any) -> Operands:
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
    """results[:rows, :width] = inputs @ panel, a tile of rows at a time.

    `turn` and `turns` are for a `NextPanel`.
    """
    weight_format = format_of(panel)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = tile_operands(context, builder, signature, arguments)
        steps = steps_in_all(operands[0], operands[1].rows)
        upcoming = NextPanel(operands[1], steps, *arguments[3:])
        with for_each_tile(operands) as (own, _):
            for_any_height(own[0], partial(_emit_tile, weight_format, own, upcoming))

    return types.void(inputs, panel, results, types.intp, types.intp), lower


@intrinsic
def multiply_grouped_tile(
    typing: Any, inputs: Any, panel: Any, results: Any, scales: Any, zero: Any, stored: Any,
    turn: Any, turns: Any,
) -> Any:  # fmt: skip
    """The same for int8 in groups, whose results come out scaled. `scales` is [rows, groups].

    `stored` is the panel, or what it was unpacked from.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if format_of(panel) is not INT8:  # The other formats share the callers' code.
            return
        rows, weights, _ = operands = tile_operands(context, builder, signature, arguments)
        by_row = words_of(context, builder, INT8.tile, scales, arguments[3])
        source = panel_of(context, builder, INT8.tile, stored, arguments[5])
        upcoming = NextPanel(source, steps_in_all(rows, weights.rows), *arguments[6:])
        with for_each_tile(operands) as (own, top):

            def add_group(sums: list[list[Any]], header: Any, stop: Any, group: Any) -> None:
                upcoming.prefetch()
                with cgutils.for_range(builder, stop, builder.add(header, INDEX(1))) as loop:
                    upcoming.prefetch()
                    depth = builder.sub(loop.index, builder.add(group, INDEX(1)))
                    add_depth(sums, own[0], depth, weights.load(loop.index))

            given = own, by_row.rows_from(top, 0), arguments[4], GROUP_DEPTH + 1, add_group
            for_any_height(own[0], partial(emit_grouped_tile, *given))

    taken = inputs, panel, results, scales, types.int32, stored, types.intp, types.intp
    return types.void(*taken), lower


@intrinsic
def multiply_sparse_rows(
    typing: Any, inputs: Any, panel: Any, results: Any, nonzero: Any, turn: Any, turns: Any
) -> Any:
    """The same bits. Each row of the int32 `nonzero` has a count, and then so many rising depths,
    outside which that row's words are zero."""
    weight_format = format_of(panel)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = tile_operands(context, builder, signature, arguments)
        listed = words_of(context, builder, weight_format.tile, nonzero, arguments[3])
        upcoming = NextPanel(operands[1], None, *arguments[4:])
        lines = divided_up(builder, upcoming.lines, operands[0].rows)

        def number(row: Any, place: Any) -> Any:
            return builder.zext(builder.load(listed.address(row, place)), INDEX)

        with for_each_tile(operands, 1) as ((own, weights, out), row):
            count = number(row, 0)
            with cgutils.for_range(builder, pick(builder, "<", lines, count)):
                upcoming.prefetch()
            with _summing(weight_format, out, 1) as sums:
                whole = builder.and_(count, INDEX(-_SPARSE_UNROLLING))
                for first, stop, step in (INDEX(0), whole, _SPARSE_UNROLLING), (whole, count, 1):
                    with cgutils.for_range_slice(builder, first, stop, INDEX(step)) as (place, _):
                        for further in range(1, step + 1):
                            depth = number(row, builder.add(place, INDEX(further)))
                            add_depth(sums, own, depth, weights.load(depth))

    return types.void(inputs, panel, results, nonzero, types.intp, types.intp), lower
