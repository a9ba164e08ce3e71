"""A row of inputs as int8 levels.

A few large values would leave the rest of a row with few levels. So inputs and weights are first
rotated alike, which spreads each value over sixteen places and leaves their product as it was.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from accel_pipelines.kernels.chunks import CHUNK, load_chunk, store_chunk
from accel_pipelines.kernels.jit import Array, helper, kernel
from accel_pipelines.kernels.lanes import (
    FLOATS,
    LANES,
    data_pointer,
    largest,
    maximum,
    minimum,
    multiply_add,
    splat,
    total,
)
from accel_pipelines.kernels.spec import Transform
from accel_pipelines.kernels.tile import INT8_INPUTS_ARE_UNSIGNED

UNROTATED = int(Transform.RELU)  # Its results are mostly zeros, which have no error as they are.
STEPS = np.float32(253)  # Rounding both a value and zero's level then stays within 254.
_VECTORS = 16
_LOWEST_LEVEL = np.float32(0 if INT8_INPUTS_ARE_UNSIGNED else -127)


@intrinsic
def _hadamard(typing: Any, row: Any, start: Any) -> Any:
    """In place, over the vectors from `start` on. No value leaves its lane."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = builder.gep(data_pointer(context, builder, row, arguments[0]), [arguments[1]])
        first = builder.bitcast(data, FLOATS.as_pointer())
        addresses = [builder.gep(first, [ir.IntType(32)(index)]) for index in range(_VECTORS)]
        vectors = [builder.load(address, align=1) for address in addresses]
        for _ in range(_VECTORS.bit_length() - 1):
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [join(*pair) for join in (builder.fadd, builder.fsub) for pair in pairs]
        for vector, address in zip(vectors, addresses, strict=True):
            builder.store(builder.fmul(vector, FLOATS(_VECTORS**-0.5)), address, align=1)

    return types.void(row, types.intp), lower


@helper
def rotate(row: Array) -> None:
    """What is left after the whole blocks stays as it is."""
    for block in range(len(row) // (_VECTORS * LANES)):
        _hadamard(row, block * _VECTORS * LANES)


@kernel
def rotate_rows(rows: Array) -> None:
    for row in range(len(rows)):
        rotate(rows[row])


@helper
def quantize_row(row: Array, levels: Array) -> tuple[float, float]:
    """Spread whole chunks over 255 levels, one of them exactly zero. Returns (step, that level)."""
    high = low = spoilt = splat(0.0)
    for at in range(0, len(row), CHUNK):
        a, b, c, d = load_chunk(row, at)
        high = maximum(high, maximum(maximum(a, b), maximum(c, d)))
        low = minimum(low, minimum(minimum(a, b), minimum(c, d)))
        spoilt = multiply_add((a + b) + (c + d), 0.0, spoilt)  # Zero, unless a value is not finite.
    below = largest(0.0 - low)
    span = max(largest(high) + below, np.float32(1e-30))
    inverse = STEPS / span
    zero = np.ceil(below * inverse) + _LOWEST_LEVEL
    for at in range(0, len(row), CHUNK):
        a, b, c, d = load_chunk(row, at)
        scaled = (
            multiply_add(a, inverse, zero), multiply_add(b, inverse, zero),
            multiply_add(c, inverse, zero), multiply_add(d, inverse, zero),
        )  # fmt: skip
        store_chunk(levels, at, scaled)
    return span / STEPS + total(spoilt), zero
