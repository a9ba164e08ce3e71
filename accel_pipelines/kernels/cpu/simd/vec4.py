"""Four SIMD vectors at a time, with no test for the end of an array.

Values 16 apart share a 32-bit word, so shifts unpack two vectors of bfloat16, or four of int8.
In a KV cache, those 64 bytes of int8 are followed by their float32 scale.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper
from accel_pipelines.kernels.cpu.simd.vec import (
    FLOATS,
    INTS,
    LANES,
    ROUNDER,
    VEC_TYPE,
    Vec,
    broadcast,
    element_pointer,
    emit_prefetch,
    fold,
    load,
    round_to_bfloat16,
)

VEC4 = 4 * LANES
Vec4 = tuple[Vec, Vec, Vec, Vec]
SCALED_VEC4 = VEC4 + 4  # bytes
TOP_BYTE = 2.0**24  # what a value counts for, once it is shifted there
_VEC4_TYPE = types.UniTuple(VEC_TYPE, 4)


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Of each 64 bytes in the vec4 at array[start]."""
    array = signature.args[0]
    start = element_pointer(context, builder, signature, arguments)
    first = builder.bitcast(start, INTS.as_pointer())
    return [builder.gep(first, [ir.IntType(32)(n)]) for n in range(array.dtype.bitwidth // 8)]


@intrinsic
def load_vec4(typing: Any, array: Any, start: Any) -> Any:
    """The values have yet to be multiplied by their `vec4_scale`."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        words = [builder.load(address, align=1) for address in addresses]
        if array.dtype == types.int16:
            pairs = [(builder.shl(w, INTS(16)), builder.and_(w, INTS(-0x10000))) for w in words]
            words = [*pairs[0], *pairs[1]]
        elif array.dtype == types.int8:
            words = [builder.sitofp(builder.shl(words[0], INTS(n)), FLOATS) for n in (24, 16, 8, 0)]
        return context.make_tuple(builder, _VEC4_TYPE, [builder.bitcast(w, FLOATS) for w in words])

    return _VEC4_TYPE(array, types.intp), lower


def _scale_address(builder: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(start, [ir.IntType(32)(1)]), ir.FloatType().as_pointer())


@intrinsic
def vec4_scale(typing: Any, array: Any, start: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if array.dtype != types.int8:
            return ir.FloatType()(1.0)
        (start,) = _addresses(context, builder, signature, arguments)
        return builder.load(_scale_address(builder, start), align=1)

    return types.float32(array, types.intp), lower


@intrinsic
def vec4_stride(typing: Any, array: Any) -> Any:
    """The elements that one takes."""
    stride = SCALED_VEC4 if array.dtype == types.int8 else VEC4
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, stride)


@intrinsic
def prefetch_vec4(typing: Any, array: Any, start: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        addresses = _addresses(context, builder, signature, arguments)
        if array.dtype == types.int8:
            addresses.append(_scale_address(builder, addresses[0]))
        for address in addresses:
            emit_prefetch(builder, address)

    return types.void(array, types.intp), lower


def _scaled_bytes(builder: Any, vectors: list[Any]) -> tuple[Any, Any]:
    """(words, scale). Rounding allows for the lower bytes, which loading leaves in."""
    sizes = [builder.and_(builder.bitcast(each, INTS), INTS(0x7FFFFFFF)) for each in vectors]

    def larger(left: Any, right: Any) -> Any:  # As integers, by which a NaN is the largest.
        return builder.select(builder.icmp_signed(">", left, right), left, right)

    least = builder.bitcast(FLOATS(1e-20), INTS)
    largest = builder.bitcast(fold(builder, reduce(larger, sizes, least), larger), ir.FloatType())
    inverse, words = broadcast(builder, builder.fdiv(largest.type(127), largest)), INTS(0)
    for vector in vectors:
        lower = builder.lshr(words, INTS(8))
        fraction = builder.fmul(builder.sitofp(lower, FLOATS), FLOATS(1 / TOP_BYTE))
        rest = builder.fsub(builder.fmul(vector, inverse), fraction)
        words = builder.or_(lower, builder.shl(_nearest(builder, rest), INTS(24)))
    return words, builder.fmul(largest, largest.type(1 / 127 / TOP_BYTE))


def _nearest(builder: Any, vector: Any) -> Any:
    """Whole numbers, in the low bits."""
    return builder.bitcast(builder.fadd(vector, FLOATS(ROUNDER)), INTS)


@intrinsic
def store_vec4(typing: Any, array: Any, start: Any, vec4: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors = cgutils.unpack_tuple(builder, arguments[2], 4)
        addresses = _addresses(context, builder, signature, arguments)
        words = [builder.bitcast(vector, INTS) for vector in vectors]
        if array.dtype == types.int16:
            halves = [round_to_bfloat16(builder, vector) for vector in vectors]
            words = [builder.or_(halves[n], builder.shl(halves[n + 1], INTS(16))) for n in (0, 2)]
        elif array.dtype == types.int8:
            *words, scale = _scaled_bytes(builder, vectors)
            builder.store(scale, _scale_address(builder, addresses[0]), align=1)
        for word, address in zip(words, addresses, strict=True):
            builder.store(word, address, align=1)

    return types.void(array, types.intp, _VEC4_TYPE), lower


@intrinsic
def store_bytes(typing: Any, array: Any, start: Any, vec4: Any) -> Any:
    """The low byte of the nearest whole numbers, in their order."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = _addresses(context, builder, signature, arguments)[0]
        kind = ir.VectorType(ir.IntType(8), LANES)
        for n, vector in enumerate(cgutils.unpack_tuple(builder, arguments[2], 4)):
            address = builder.gep(builder.bitcast(start, kind.as_pointer()), [ir.IntType(32)(n)])
            builder.store(builder.trunc(_nearest(builder, vector), kind), address, align=1)

    return types.void(array, types.intp, _VEC4_TYPE), lower


@helper
def load_padded_vec4(array: Array, start: int, stop: int) -> Vec4:
    """Float32 values, with zeros from `stop` on."""
    if start + VEC4 <= stop:
        return load_vec4(array, start)
    return (
        load(array, start, stop), load(array, start + LANES, stop),
        load(array, start + 2 * LANES, stop), load(array, start + 3 * LANES, stop),
    )  # fmt: skip
