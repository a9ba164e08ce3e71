"""Four SIMD vectors at a time, with no test for the end of an array.

In bfloat16, values 16 apart share a 32-bit word, so a shift and a mask unpack two vectors.
"""

from typing import Any

from llvmlite import ir
from numba import types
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
    data_pointer,
    emit_prefetch,
    load,
    round_to_bfloat16,
)

VEC4 = 4 * LANES
Vec4 = tuple[Vec, Vec, Vec, Vec]
_VEC4_TYPE = types.UniTuple(VEC_TYPE, 4)


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Of each 64 bytes in the vec4 at array[start]."""
    array = signature.args[0]
    start = builder.gep(data_pointer(context, builder, array, arguments[0]), [arguments[1]])
    first = builder.bitcast(start, INTS.as_pointer())
    return [builder.gep(first, [ir.IntType(32)(n)]) for n in range(array.dtype.bitwidth // 8)]


@intrinsic
def load_vec4(typing: Any, array: Any, start: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        words = [builder.load(address, align=1) for address in addresses]
        if array.dtype == types.int16:
            pairs = [(builder.shl(w, INTS(16)), builder.and_(w, INTS(-0x10000))) for w in words]
            words = [*pairs[0], *pairs[1]]
        return context.make_tuple(builder, _VEC4_TYPE, [builder.bitcast(w, FLOATS) for w in words])

    return _VEC4_TYPE(array, types.intp), lower


@intrinsic
def prefetch_vec4(typing: Any, array: Any, start: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for address in _addresses(context, builder, signature, arguments):
            emit_prefetch(builder, address)

    return types.void(array, types.intp), lower


@intrinsic
def store_vec4(typing: Any, array: Any, start: Any, vec4: Any) -> Any:
    """An int8 array takes the low byte of the nearest whole numbers."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors = [builder.extract_value(arguments[2], index) for index in range(4)]
        words = [builder.bitcast(vector, INTS) for vector in vectors]
        if array.dtype == types.int16:
            halves = [round_to_bfloat16(builder, vector) for vector in vectors]
            words = [builder.or_(halves[n], builder.shl(halves[n + 1], INTS(16))) for n in (0, 2)]
        elif array.dtype == types.int8:
            whole = [builder.bitcast(builder.fadd(v, FLOATS(ROUNDER)), INTS) for v in vectors]
            words = [builder.trunc(each, ir.VectorType(ir.IntType(8), LANES)) for each in whole]
        start = _addresses(context, builder, signature, arguments)[0]
        first = builder.bitcast(start, words[0].type.as_pointer())
        addresses = [builder.gep(first, [ir.IntType(32)(n)]) for n in range(len(words))]
        for word, address in zip(words, addresses, strict=True):
            builder.store(word, address, align=1)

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
