"""The GEMM microkernel: a few rows times one panel, kept in registers.

Weights are packed as [panels, depth, panel width, group], where a group is the values that fill 32
bits: one float32, two bfloat16 or four int8. One loop then serves every precision, and only its
multiply-add differs. Each result is summed in depth order, whatever the number of rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.jit import CPU_FEATURES
from accel_pipelines.kernels.cpu.simd.vec import broadcast, call, data_pointer, emit_prefetch

_WORD = ir.IntType(32)
_INDEX = ir.IntType(64)


def _view(builder: Any, words: Any, element: Any, per_word: int = 1) -> Any:
    return builder.bitcast(words, ir.VectorType(element, words.type.count * per_word))


def _float32(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    factors = [_view(builder, words, ir.FloatType()) for words in (inputs, weights)]
    return call(builder, f"llvm.fmuladd.v{sums.type.count}f32", sums.type, [*factors, sums])


def _bfloat16_widened(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    shift, upper = inputs.type(16), inputs.type(-0x10000)
    sums = _float32(builder, sums, builder.shl(inputs, shift), builder.shl(weights, shift))
    return _float32(builder, sums, builder.and_(inputs, upper), builder.and_(weights, upper))


class _BFloat16(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat16)

    def __hash__(self) -> int:
        return hash(_BFloat16)


def _bfloat16_native(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    factors = [_view(builder, words, _BFloat16(), 2) for words in (inputs, weights)]
    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, [sums, *factors])


def _int8_vnni(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    factors = [inputs, weights]
    if llvmlite.binding.llvm_version_info >= (22,):
        factors = [_view(builder, words, ir.IntType(8), 4) for words in factors]
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return call(builder, name, sums.type, [sums, *factors])


def _int8_in_pairs(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    # Pairs of products are added in 16 bits, so `packing` keeps each pair of weights small enough.
    factors = [_view(builder, words, ir.IntType(8), 4) for words in (inputs, weights)]
    shorts = ir.VectorType(ir.IntType(16), 2 * sums.type.count)
    to_shorts, to_words = {
        8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
        16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
    }[sums.type.count]
    pairs = call(builder, to_shorts, shorts, factors)
    return builder.add(sums, call(builder, to_words, sums.type, [pairs, shorts(1)]))


def _int8_widened(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    for shift in 24, 16, 8, 0:
        factors = (
            builder.ashr(builder.shl(words, words.type(shift)), words.type(24))
            for words in (inputs, weights)
        )
        sums = builder.add(sums, builder.mul(*factors))
    return sums


@dataclass(frozen=True)
class Tile:
    """`rows` by `vectors` registers of `lanes` sums each."""

    multiply_add: Callable[[Any, Any, Any, Any], Any]
    lanes: int
    vectors: int
    rows: int

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    @property
    def emulated(self) -> bool:
        """Whether the CPU lacks this precision, which then runs slower than float32."""
        return self.multiply_add in (_bfloat16_widened, _int8_widened)


def _choose_tiles() -> dict[int, Tile]:
    if "avx512f" in CPU_FEATURES:
        lanes, vectors = 16, 4
    elif "avx" in CPU_FEATURES:
        lanes, vectors = 8, 2
    else:
        lanes, vectors = 4, 4

    if "avx512bf16" in CPU_FEATURES:
        bfloat16 = Tile(_bfloat16_native, 16, 4, 6)
    else:
        bfloat16 = Tile(_bfloat16_widened, lanes, vectors, 4)

    if "avx512vnni" in CPU_FEATURES:
        int8 = Tile(_int8_vnni, 16, 4, 6)
    elif "avxvnni" in CPU_FEATURES:
        int8 = Tile(_int8_vnni, 8, 2, 6)
    elif "avx512bw" in CPU_FEATURES:
        int8 = Tile(_int8_in_pairs, 16, 4, 6)
    elif "avx2" in CPU_FEATURES:
        int8 = Tile(_int8_in_pairs, 8, 2, 4)
    else:
        int8 = Tile(_int8_widened, lanes, vectors, 4)
    return {4: Tile(_float32, lanes, vectors, 6), 2: bfloat16, 1: int8}


TILES = _choose_tiles()  # by the bytes in one weight
INT8_INPUTS_ARE_UNSIGNED = TILES[1].multiply_add in (_int8_vnni, _int8_in_pairs)
INT8_PAIRS_CAN_SATURATE = TILES[1].multiply_add is _int8_in_pairs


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

    columns = [_INDEX(vector * tile.lanes) for vector in range(tile.vectors)]
    with cgutils.for_range(builder, operands.depth) as loop:
        ahead = builder.mul(loop.index, operands.upcoming_stride)
        emit_prefetch(builder, builder.gep(operands.upcoming, [ahead]))
        weights = [
            builder.load(
                address(operands.panel, loop.index, _INDEX(tile.width), column, words), align=1
            )
            for column in columns
        ]
        for row in range(rows):
            source = address(operands.inputs, _INDEX(row), operands.input_stride, loop.index, _WORD)
            inputs = broadcast(builder, builder.load(source, align=1), tile.lanes)
            for cell, weight in zip(sums[row], weights, strict=True):
                builder.store(tile.multiply_add(builder, builder.load(cell), inputs, weight), cell)

    for row in range(rows):
        for cell, column in zip(sums[row], columns, strict=True):
            result = builder.sitofp(builder.load(cell), floats) if integer else builder.load(cell)
            target = address(operands.results, _INDEX(row), operands.result_stride, column, floats)
            builder.store(result, target, align=1)


@intrinsic
def tile_rows(typing: Any, weights: Any) -> Any:
    rows = TILES[weights.dtype.bitwidth // 8].rows
    return types.intp(weights), lambda context, builder, signature, arguments: _INDEX(rows)


@intrinsic
def multiply_tile(typing: Any, inputs: Any, panel: Any, results: Any, turn: Any, turns: Any) -> Any:
    """results[:rows, :width] = inputs @ panel, for `tile_rows` rows at most.

    The panel is used `turns` times in a row, and each turn prefetches its share of the next one.
    """
    tile = TILES[panel.dtype.bitwidth // 8]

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
        ahead = builder.mul(depth, builder.add(_INDEX(tile.width), builder.mul(turn, share)))
        upcoming = builder.gep(panel_words, [ahead])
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
            _emit_tile(builder, tile, rows, panel.dtype == types.int8, operands)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(inputs, panel, results, types.intp, types.intp), lower
