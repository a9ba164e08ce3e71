"""Vectors of which only the first four lanes count: one for each of four keys or values."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.simd.vec import FLOATS, INTS, LANES, VEC_TYPE, data_pointer

_FOUR = ir.VectorType(ir.FloatType(), 4)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = data_pointer(context, builder, signature.args[0], arguments[0])
    return builder.bitcast(builder.gep(data, [arguments[1]]), _FOUR.as_pointer())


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
        four = builder.load(_address(context, builder, signature, arguments), align=1)
        return builder.shuffle_vector(four, four, INTS([lane % 4 for lane in range(LANES)]))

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
        lanes = ir.VectorType(INTS.element, 4)([0, 1, 2, 3])
        four = builder.shuffle_vector(arguments[2], arguments[2], lanes)
        address = _address(context, builder, signature, arguments)
        with builder.if_else(arguments[3]) as (begun, first):
            with begun:
                builder.store(builder.fadd(four, builder.load(address, align=1)), address, align=1)
            with first:
                builder.store(four, address, align=1)

    return types.void(array, types.intp, vector, types.boolean), lower


@intrinsic
def reduce_sum4(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Four vectors' totals, for far fewer instructions than one at a time."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add_halves(left: Any, right: Any, half: int) -> Any:
            low = [lane for lane in range(2 * LANES) if lane % (2 * half) < half]
            picks = (INTS([lane + offset for lane in low]) for offset in (0, half))
            return builder.fadd(*(builder.shuffle_vector(left, right, pick) for pick in picks))

        a, b, c, d = arguments
        sums = add_halves(add_halves(a, b, 8), add_halves(c, d, 8), 4)
        sums = add_halves(sums, sums, 2)
        return add_halves(sums, sums, 1)

    return VEC_TYPE(first, second, third, fourth), lower
