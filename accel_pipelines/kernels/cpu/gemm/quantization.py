"""int8 quantisation after a Hadamard rotation: symmetric for weights, and dynamic asymmetric for
inputs, each with a scale for every row.

A few outliers would leave the rest of a row with few quantised values. So inputs and weights are
first rotated alike, which keeps their product. The narrow rotation spreads each value over sixteen
others, and the wide one over hundreds.

After the wide one, both have a symmetric scale for each group of 256 values, which takes a sixth
off the squared error, or a third where pairs can saturate. In a panel, each group's depths follow a
word for each output: its scale as bfloat16 in the upper half, and its weights' sum in the lower.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.instructions import (
    INPUT_NORM,
    INT8_INPUTS_ARE_UNSIGNED,
    INT8_PAIRS_CAN_SATURATE,
)
from accel_pipelines.kernels.cpu.jit import helper, kernel
from accel_pipelines.kernels.cpu.simd.vec import (
    FLOATS,
    INTS,
    LANES,
    VEC_TYPE,
    call,
    data_pointer,
    load,
    maximum,
    minimum,
    multiply_add,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4, load_vec4, store_bytes
from accel_pipelines.kernels.descriptions import Activation, Linear, Prologue

# A matrix's scheme: its rotation, or the wide one with weights in four bits.
UNROTATED, NARROW, WIDE, NIBBLES = range(4)
GROUP_DEPTH, GROUP_VALUES = 64, 256
# Unpacked nibbles fill all of int8, so where pairs can saturate, their inputs give up a bit.
_NIBBLE_INPUTS_REACH = 63 if INT8_PAIRS_CAN_SATURATE else 127
NIBBLE_INPUTS_ZERO = _NIBBLE_INPUTS_REACH * INT8_INPUTS_ARE_UNSIGNED
_STEPS = np.float32(253)  # Rounding both a value and the zero point then stays within 254.
_VECTORS = 16
ROUNDING = 2  # the most that it adds to the norm of 16 values
# After the wide rotation, a pair's sum comes from the even lanes alone. Smaller weights there, and
# larger inputs, make room in each pair, which takes 10% to 17% off the squared error.
_EVEN_WEIGHTS = 0.7 if INT8_PAIRS_CAN_SATURATE else 1.0
_LOWEST_VALUE = np.float32(0 if INT8_INPUTS_ARE_UNSIGNED else -127)


def scheme_of(linear: Linear) -> int:
    if linear.precision == "int4":
        return NIBBLES
    if linear.prologue == Activation(Prologue.RELU):
        return UNROTATED  # Its results are mostly zeros, which have no error and can be skipped.
    return WIDE if linear.has_massive_inputs else NARROW


@intrinsic
def _hadamard(typing: Any, row: Any, start: Any, step: Any) -> Any:
    """In place, over every `step`-th vector from `start` on. No value leaves its lane."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, start, step = arguments
        data = builder.gep(data_pointer(context, builder, row, array), [start])
        first = builder.bitcast(data, FLOATS.as_pointer())
        addresses = [builder.gep(first, [builder.mul(step, step.type(n))]) for n in range(_VECTORS)]
        vectors = [builder.load(address, align=1) for address in addresses]
        for _ in range(_VECTORS.bit_length() - 1):
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [join(*pair) for join in (builder.fadd, builder.fsub) for pair in pairs]
        for vector, address in zip(vectors, addresses, strict=True):
            builder.store(builder.fmul(vector, FLOATS(_VECTORS**-0.5)), address, align=1)

    return types.void(row, types.intp, types.intp), lower


def _partners(builder: Any, vector: Any, bit: int) -> Any:
    return builder.shuffle_vector(vector, vector, INTS([lane ^ bit for lane in range(LANES)]))


@intrinsic
def _hadamard_of_lanes(typing: Any, vector: Any, is_uneven: Any, is_weight: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        plain, *uneven = (
            FLOATS([even * LANES**-0.5, LANES**-0.5] * (LANES // 2))
            for even in (1, _EVEN_WEIGHTS, 1 / _EVEN_WEIGHTS)
        )
        scales = builder.select(arguments[1], builder.select(arguments[2], *uneven), plain)
        vector = builder.fmul(arguments[0], scales)
        for bit in 1, 2, 4, 8:
            partners = _partners(builder, vector, bit)
            signs = FLOATS([-1.0 if lane & bit else 1.0 for lane in range(LANES)])
            vector = call(builder, "llvm.fmuladd.v16f32", FLOATS, [vector, signs, partners])
        return vector

    return VEC_TYPE(vector, types.boolean, types.boolean), lower


@helper
def rotate(row: Array, scheme: int, is_weight: bool) -> None:
    """Under the narrow one, what is left after the whole blocks stays as it is."""
    vectors = len(row) // LANES
    blocks = 0 if scheme == UNROTATED else vectors // _VECTORS
    # The wide one adds a last block, which may overlap, and then mixes the blocks with each other.
    last = int(scheme >= WIDE and blocks > 0 and vectors % _VECTORS > 0)
    for turn in range(blocks + last + (blocks if scheme >= WIDE and blocks > 1 else 0)):
        if turn < blocks + last:
            first, step = min(turn * _VECTORS, vectors - _VECTORS), 1
        else:
            first, step = turn - blocks - last, blocks
        _hadamard(row, first * LANES, step)
    for at in range(0, vectors * LANES if scheme >= WIDE else 0, LANES):
        mixed = _hadamard_of_lanes(load(row, at, at + LANES), scheme == WIDE, is_weight)
        store(row, at, at + LANES, mixed)


@kernel
def rotate_weights(rows: Array, scheme: int) -> None:
    for row in range(len(rows)):
        rotate(rows[row], scheme, True)


@intrinsic
def _sums_by_half_word(typing: Any, vector: Any) -> Any:
    """Each lane becomes the sum of those whose bytes would lie in the same half of a word."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,) = arguments
        for bit in 8, 4, 1:
            vector = builder.fadd(vector, _partners(builder, vector, bit))
        return vector

    return VEC_TYPE(vector), lower


@helper
def quantization_of(row: Array, scheme: int) -> tuple[float, float]:
    """(scale, zero point) of a rotated row of whole Vec4s. A NaN in it spoils the scale."""
    high = low = spoilt = squares = splat(0.0)
    for at in range(0, len(row), VEC4):
        a, b, c, d = load_vec4(row, at)
        high = maximum(high, maximum(maximum(a, b), maximum(c, d)))
        low = minimum(low, minimum(minimum(a, b), minimum(c, d)))
        spoilt = multiply_add((a + b) + (c + d), 0.0, spoilt)
        if INT8_PAIRS_CAN_SATURATE:
            squares = maximum(squares, _sums_by_half_word(multiply_add(a, a, b * b)))
            squares = maximum(squares, _sums_by_half_word(multiply_add(c, c, d * d)))
    above, below = max(reduce_max(high), np.float32(1e-30)), reduce_max(0.0 - low)
    if not INT8_PAIRS_CAN_SATURATE:
        scale = (above + below) / _STEPS
        return scale + reduce_sum(spoilt), np.ceil(below / scale) + _LOWEST_VALUE
    # All rows have one zero point, so that they can share their offsets.
    zero: Any = np.float32(0 if scheme == UNROTATED else 127)
    size = max(above, below)
    squares_fit = 1e-15 < size < 1e15
    norm = np.sqrt(reduce_max(squares)) if squares_fit else np.float32(4) * size
    scale = max(size / (_STEPS - zero), norm / np.float32(INPUT_NORM - ROUNDING))
    return scale + reduce_sum(spoilt), zero


@helper
def _store_quantized(row: Array, scale: float, zero: float, quantized: Array) -> None:
    inverse = np.float32(1) / scale
    for at in range(0, len(row), VEC4):
        a, b, c, d = load_vec4(row, at)
        scaled = (
            multiply_add(a, inverse, zero), multiply_add(b, inverse, zero),
            multiply_add(c, inverse, zero), multiply_add(d, inverse, zero),
        )  # fmt: skip
        store_bytes(quantized, at, scaled)


@helper
def quantize_row(row: Array, scheme: int, quantized: Array) -> tuple[float, float]:
    """Returns its `quantization_of`."""
    scale, zero = quantization_of(row, scheme)
    _store_quantized(row, scale, zero, quantized)
    return scale, zero


@helper
def groups_range(scheme: int) -> tuple[int, int]:
    """The inputs' zero point, and how far they reach to either side."""
    if scheme == NIBBLES:
        return NIBBLE_INPUTS_ZERO, _NIBBLE_INPUTS_REACH
    return 127 * INT8_INPUTS_ARE_UNSIGNED, 127


@helper
def quantize_groups(row: Array, scheme: int, quantized: Array, scales: Array) -> None:
    """A rotated row of whole Vec4s. A NaN in a group spoils its scale."""
    zero, reach = groups_range(scheme)
    for group in range(len(scales)):
        first, stop = group * GROUP_VALUES, min((group + 1) * GROUP_VALUES, len(row))
        high = low = spoilt = splat(0.0)
        for at in range(first, stop, VEC4):
            a, b, c, d = load_vec4(row, at)
            high = maximum(high, maximum(maximum(a, b), maximum(c, d)))
            low = minimum(low, minimum(minimum(a, b), minimum(c, d)))
            spoilt = multiply_add((a + b) + (c + d), 0.0, spoilt)
        size = max(reduce_max(maximum(high, 0.0 - low)), np.float32(1e-30))
        scales[group] = size / np.float32(reach) + reduce_sum(spoilt)
        _store_quantized(row[first:stop], scales[group], zero, quantized[first:])
