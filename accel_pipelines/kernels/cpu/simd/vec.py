"""A SIMD vector of sixteen float32 values, which LLVM maps to the CPU's registers.

Spelling the vectors out fixes the order of every sum, so that a row gets the same bits wherever it
stands. An array of 16-bit integers holds bfloat16 values.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from accel_pipelines.kernels.cpu.jit import CPU_FEATURES, helper

ROUNDER = 1.5 * 2**23  # Adding it rounds, as float32 then has no room for a fraction.
LANES = 16
REGISTER_LANES = 16 if "avx512f" in CPU_FEATURES else 8 if "avx" in CPU_FEATURES else 4
Vec = Any

_INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(_INT, LANES)


class _VecType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vec")


VEC_TYPE = _VecType()


@register_model(_VecType)
class _VecModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def call(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Emit a call to an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def broadcast(builder: Any, scalar: Any, count: int = LANES) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, count), None)
    single = builder.insert_element(blank, scalar, _INT(0))
    return builder.shuffle_vector(single, blank, ir.Constant(ir.VectorType(_INT, count), None))


def emit_prefetch(builder: Any, address: Any) -> None:
    byte_address = builder.bitcast(address, cgutils.voidptr_t)
    read, keep_in_level_two, data = _INT(0), _INT(2), _INT(1)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), [byte_address, read, keep_in_level_two, data])


def data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def element_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """For an intrinsic that begins with an array and an index."""
    return builder.gep(
        data_pointer(context, builder, signature.args[0], arguments[0]), [arguments[1]]
    )


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Lower through `emit(builder, *vectors)`, with scalar arguments spread over the lanes."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == VEC_TYPE
            else broadcast(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return lower


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return VEC_TYPE if VEC_TYPE in (left, right) else None

    type_callable(function)(lambda context: typer)
    lower = _lowering(lambda builder, left, right: getattr(builder, instruction)(left, right))
    vector, number = VEC_TYPE, types.Number
    for operands in (vector, vector), (vector, number), (number, vector):
        lower_builtin(function, *operands)(lower)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _beyond(comparison: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, right, left), right, left)


_larger, _smaller = partial(_beyond, ">"), partial(_beyond, "<")


def fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := vector.type.count // 2) > 0:
        low, high = (
            builder.shuffle_vector(vector, vector, ir.VectorType(_INT, half)(list(indices)))
            for indices in (range(half), range(half, 2 * half))
        )
        vector = combine(low, high)
    return builder.extract_element(vector, _INT(0))


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    return VEC_TYPE(value), _lowering(lambda builder, vector: vector)


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    return VEC_TYPE(left, right, addend), _lowering(
        lambda builder, *vectors: call(builder, "llvm.fmuladd.v16f32", FLOATS, vectors)
    )


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """A NaN on the left is kept."""
    return VEC_TYPE(left, right), _lowering(_larger)


@intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    """A NaN on the left is kept."""
    return VEC_TYPE(left, right), _lowering(_smaller)


@intrinsic
def where_below(typing: Any, tested: Any, bound: Any, if_below: Any, otherwise: Any) -> Any:
    def emit(builder: Any, tested: Any, bound: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", tested, bound), *choices)

    return VEC_TYPE(tested, bound, if_below, otherwise), _lowering(emit)


@intrinsic
def lanes_not_below(typing: Any, tested: Any, bound: Any) -> Any:
    """A bit for each."""

    def emit(builder: Any, tested: Any, bound: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered(">=", tested, bound), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(tested, bound), _lowering(emit)


@intrinsic
def lowest_lane(typing: Any, bits: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), lower


@intrinsic
def _power_of_two(typing: Any, exponent: Any) -> Any:
    def emit(builder: Any, exponent: Any) -> Any:
        biased = builder.add(builder.fptosi(exponent, INTS), INTS(127))
        return builder.bitcast(builder.shl(biased, INTS(23)), FLOATS)

    return VEC_TYPE(exponent), _lowering(emit)


@intrinsic
def _times_power_of_two(typing: Any, vector: Any, rounded: Any) -> Any:
    """`rounded` is the exponent plus `ROUNDER`, which leaves it in the low bits."""

    def emit(builder: Any, vector: Any, rounded: Any) -> Any:
        exponent = builder.shl(builder.bitcast(rounded, INTS), INTS(23))
        return builder.bitcast(builder.add(builder.bitcast(vector, INTS), exponent), FLOATS)

    return VEC_TYPE(vector, rounded), _lowering(emit)


@intrinsic
def reduce_sum(typing: Any, vector: Any) -> Any:
    return types.float32(vector), _lowering(
        lambda builder, vector: fold(builder, vector, builder.fadd)
    )


@intrinsic
def reduce_max(typing: Any, vector: Any) -> Any:
    return types.float32(vector), _lowering(
        lambda builder, vector: fold(builder, vector, lambda a, b: _larger(builder, a, b))
    )


def _first_lanes(builder: Any, count: Any) -> Any:
    limit = broadcast(builder, builder.trunc(count, _INT))
    return builder.icmp_signed("<", INTS(list(range(LANES))), limit)


@intrinsic
def keep_first(typing: Any, vector: Any, count: Any, fill: Any) -> Any:
    """Replace the lanes from `count` on with `fill`."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, count, fill = arguments
        return builder.select(_first_lanes(builder, count), vector, broadcast(builder, fill))

    return VEC_TYPE(vector, types.intp, types.float32), lower


def _locate(context: Any, builder: Any, array_type: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The address of array[start], the count of values up to `stop`, and whether they fill up."""
    array, start, stop = arguments[:3]
    element = builder.gep(data_pointer(context, builder, array_type, array), [start])
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    count = builder.sub(stop, start)
    full = builder.icmp_signed(">=", count, count.type(LANES))
    return builder.bitcast(element, vector_type.as_pointer()), count, full


def _masked(operation: str, array_type: Any) -> str:
    letter = "f" if array_type.dtype == types.float32 else "i"
    return f"llvm.masked.{operation}.v16{letter}{array_type.dtype.bitwidth}.p0"


@intrinsic
def load(typing: Any, array: Any, start: Any, stop: Any) -> Any:
    """The values from `start` on, with zeros from `stop` on. Indices count through the memory."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count, full = _locate(context, builder, array, arguments)
        stored = address.type.pointee
        result = cgutils.alloca_once(builder, stored)
        with builder.if_else(full, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=1), result)
            with part:
                operands = [address, _INT(1), _first_lanes(builder, count), stored(None)]
                builder.store(call(builder, _masked("load", array), stored, operands), result)
        vector = builder.load(result)
        if array.dtype.bitwidth == 16:
            return builder.bitcast(builder.shl(builder.zext(vector, INTS), INTS(16)), FLOATS)
        return builder.sitofp(vector, FLOATS) if array.dtype == types.int8 else vector

    return VEC_TYPE(array, types.intp, types.intp), lower


def round_to_bfloat16(builder: Any, vector: Any) -> Any:
    bits = builder.bitcast(vector, INTS)
    odd = builder.and_(builder.lshr(bits, INTS(16)), INTS(1))  # Ties go to the even neighbour.
    rounded = builder.lshr(builder.add(bits, builder.add(odd, INTS(0x7FFF))), INTS(16))
    # A NaN with all its bits set, as torch makes some, would carry over into a zero.
    return builder.select(builder.fcmp_unordered("uno", vector, vector), INTS(0x7FC0), rounded)


@intrinsic
def store(typing: Any, array: Any, start: Any, stop: Any, vector: Any) -> Any:
    """The reverse of `load`. An int8 array takes the low byte of whole numbers."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, count, full = _locate(context, builder, array, arguments)
        value = arguments[3]
        if array.dtype == types.int16:
            value = builder.trunc(round_to_bfloat16(builder, value), address.type.pointee)
        elif array.dtype == types.int8:
            value = builder.trunc(builder.fptosi(value, INTS), address.type.pointee)
        else:
            value = builder.bitcast(value, address.type.pointee)
        with builder.if_else(full, likely=True) as (whole, part):
            with whole:
                builder.store(value, address, align=1)
            with part:
                operands = [value, address, _INT(1), _first_lanes(builder, count)]
                call(builder, _masked("store", array), ir.VoidType(), operands)

    return types.void(array, types.intp, types.intp, vector), lower


@intrinsic
def store_pairs(typing: Any, words: Any, start: Any, low: Any, high: Any) -> Any:
    """The nearest 16-bit integers, with a lane of each vector in every 32-bit word."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        low, high = (builder.bitcast(builder.fadd(v, FLOATS(ROUNDER)), INTS) for v in arguments[2:])
        pairs = builder.or_(builder.and_(low, INTS(0xFFFF)), builder.shl(high, INTS(16)))
        address = element_pointer(context, builder, signature, arguments)
        builder.store(pairs, builder.bitcast(address, INTS.as_pointer()), align=1)

    return types.void(words, types.intp, low, high), lower


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, element_pointer(context, builder, signature, arguments))

    return types.void(array, types.intp), lower


@helper
def exp(x: Vec) -> Vec:
    """Exactly zero below -60, which keeps slow denormal numbers out of later products."""
    bounded = minimum(maximum(x, -60.0), 80.0)
    exponent = (bounded * 1.4426950408889634 + ROUNDER) - ROUNDER
    rest = multiply_add(exponent, -0.693359375, bounded)  # ln 2, in two parts
    rest = multiply_add(exponent, 2.1219444005469057e-4, rest)
    series = multiply_add(multiply_add(rest, 1 / 5040, 1 / 720), rest, 1 / 120)
    series = multiply_add(multiply_add(series, rest, 1 / 24), rest, 1 / 6)
    series = multiply_add(multiply_add(multiply_add(series, rest, 0.5), rest, 1.0), rest, 1.0)
    return where_below(x, -60.0, 0.0, series * _power_of_two(exponent))


@helper
def rough_exp2(x: Vec, whole: float) -> Vec:
    """2 ** (x - whole), for a whole number from x up. It is good to 1e-4, and stops at 2 ** -40."""
    bounded, shift = maximum(x, whole - np.float32(40)), np.float32(ROUNDER) - whole
    rounded = bounded + shift
    rest = bounded - (rounded - shift)
    series = multiply_add(multiply_add(rest, 0.0551717, 0.2426111), rest, 0.693261)
    return _times_power_of_two(multiply_add(series, rest, 0.999928), rounded)


@helper
def soft_cap(x: Vec, cap: float) -> Vec:
    """cap * tanh(x / cap)"""
    return cap - 2.0 * cap / (exp(x * (2.0 / cap)) + 1.0)


@helper
def sigmoid(x: Vec) -> Vec:
    return 1.0 / (exp(0.0 - x) + 1.0)
