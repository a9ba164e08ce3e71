"""A row of weights for each token, as embeddings and rescoring read it.

It holds floats, or in int4 the bytes of int8, of which each 64 are followed by their scale.
"""

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper
from accel_pipelines.kernels.cpu.simd.vec import LANES, Vec, load, multiply_add, reduce_sum, splat
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4, vec4_scale, vec4_stride


@helper
def load_weights(row: Array, at: int, width: int) -> Vec:
    """As `load`, from a multiple of the lanes."""
    start = at // VEC4 * vec4_stride(row)
    shift = start - at // VEC4 * VEC4
    return load(row, at + shift, width + shift) * vec4_scale(row, start)


@helper
def dot(values: Array, row: Array, width: int) -> float:
    even = odd = splat(0.0)
    for at in range(0, width, 2 * LANES):
        even = multiply_add(load(values, at, width), load_weights(row, at, width), even)
        after = at + LANES
        odd = multiply_add(load(values, after, width), load_weights(row, after, width), odd)
    return reduce_sum(even + odd)
