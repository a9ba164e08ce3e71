"""Vectors of which only the first four lanes count: one for each of four keys or values."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.simd.vec import (
    FLOATS,
    INTS,
    LANES,
    REGISTER_LANES,
    VEC_TYPE,
    call,
    element_pointer,
)

_FOUR = ir.VectorType(ir.FloatType(), 4)


def _lanes(picked: Iterable[int]) -> Any:
    lanes = list(picked)
    return ir.VectorType(INTS.element, len(lanes))(lanes)


def _widened(builder: Any, vector: Any) -> Any:
    return builder.shuffle_vector(vector, vector, _lanes(lane % 4 for lane in range(LANES)))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(
        element_pointer(context, builder, signature, arguments), _FOUR.as_pointer()
    )


@intrinsic
def from_four(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = FLOATS(1.0)
        for lane, value in enumerate(arguments):
            vector = builder.insert_element(vector, value, INTS.element(lane))
        return vector

    return VEC_TYPE(*[types.float32] * 4), lower


@intrinsic
def load_four(typing: Any, array: Any, start: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _widened(
            builder, builder.load(_address(context, builder, signature, arguments), align=1)
        )

    return VEC_TYPE(array, types.intp), lower


@intrinsic
def spread_four(typing: Any, vector: Any) -> Any:
    """Each of them in all the lanes of a vector."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,) = arguments
        spread = [builder.shuffle_vector(vector, vector, INTS(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, spread)

    return types.UniTuple(VEC_TYPE, 4)(vector), lower


@intrinsic
def add_four(typing: Any, array: Any, start: Any, vector: Any, is_begun: Any) -> Any:
    """Add them to float32 sums, or set those if they are not yet begun."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four = builder.shuffle_vector(arguments[2], arguments[2], _lanes(range(4)))
        address = _address(context, builder, signature, arguments)
        with builder.if_else(arguments[3]) as (begun, first):
            with begun:
                builder.store(builder.fadd(four, builder.load(address, align=1)), address, align=1)
            with first:
                builder.store(four, address, align=1)

    return types.void(array, types.intp, vector, types.boolean), lower


def _dot(builder: Any, left: Any, right: Any) -> Any:
    """Of two Vec4s, as one register of sums."""
    sums = None
    for first in range(0, LANES, REGISTER_LANES):
        lanes = _lanes(range(first, first + REGISTER_LANES))
        for at in range(4):
            vectors = (builder.extract_value(each, at) for each in (left, right))
            factors = [builder.shuffle_vector(each, each, lanes) for each in vectors]
            if sums is None:
                sums = builder.fmul(*factors)
            else:
                sums = call(
                    builder, f"llvm.fmuladd.v{REGISTER_LANES}f32", sums.type, [*factors, sums]
                )
    return sums


@intrinsic
def four_dots(typing: Any, query: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """A Vec4 with each of four. Their lanes are summed together, which takes far fewer steps."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add_halves(left: Any, right: Any, half: int) -> Any:
            low = [lane for lane in range(2 * REGISTER_LANES) if lane % (2 * half) < half]
            picks = (_lanes(lane + offset for lane in low) for offset in (0, half))
            return builder.fadd(*(builder.shuffle_vector(left, right, pick) for pick in picks))

        a, b, c, d = (_dot(builder, arguments[0], each) for each in arguments[1:])
        widest, narrower, *others = (half for half in (8, 4, 2, 1) if half < REGISTER_LANES)
        sums = add_halves(add_halves(a, b, widest), add_halves(c, d, widest), narrower)
        for half in others:
            sums = add_halves(sums, sums, half)
        return _widened(builder, sums)

    return VEC_TYPE(query, first, second, third, fourth), lower
