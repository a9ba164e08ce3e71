"""Turns a layer's input rows into what meets its weights: a prologue, and then quantisation."""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import (
    group_of,
    input_type,
    input_words_of,
    is_quantized,
)
from accel_pipelines.kernels.cpu.gemm.quantization import (
    GROUP_VALUES,
    UNROTATED,
    WIDE,
    quantize_groups,
    quantize_row,
    rotate,
)
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.linking import shared_routine
from accel_pipelines.kernels.cpu.rowwise import apply_prologue, apply_prologue_for_int8, copy_row
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4
from accel_pipelines.kernels.cpu.sync import chunk_range

_SPARE_WORDS = 16  # A cache line, which keeps a tile's rows out of each other's cache sets.


class PreparedRows(NamedTuple):
    values: Array
    quantization: Array  # by row: the scale and the zero point, and in int8 the groups' scales
    nonzero: Array  # after a ReLU: each row's number of depths that are not zero, and then those


def input_floats(rows: int, width: int) -> int:
    """The float32 values that `prepared_rows` needs, in any format.

    In int8 the values take under a third of that, so AMX may read the rest of its last tile.
    """
    return rows * (2 * width + VEC4 + _SPARE_WORDS + 4)


@routine
def prepared_rows(buffer: Array, rows: int, width: int, weights: Array) -> PreparedRows:
    typed = buffer.view(input_type(weights))
    stride = (width + VEC4 - 1) // VEC4 * VEC4 + _SPARE_WORDS * 4 // typed.itemsize
    rest, listed = buffer[rows * stride * typed.itemsize // 4 :], _depth(width, weights) + 2
    scales = 2 + is_quantized(weights) * ((width + GROUP_VALUES - 1) // GROUP_VALUES)
    return PreparedRows(
        typed[: rows * stride].reshape(rows, stride),
        rest[: scales * rows].reshape(rows, scales),
        rest[scales * rows :][: rows * listed].view(np.int32).reshape(rows, listed),
    )


@helper
def _depth(width: int, weights: Array) -> int:
    return (width + group_of(weights) - 1) // group_of(weights)


@helper
def _list_nonzero(words: Array, depth: int, per_depth: int, nonzero: Array) -> None:
    count = 0
    for at in range(depth):
        nonzero[np.uintp(count + 1)] = at
        first = np.uintp(at * per_depth)
        count += words[first] | words[first + np.uintp(per_depth - 1)] != 0
    nonzero[0] = count


@helper
def _prepare_rows(
    x: Array,
    rows: tuple[int, int],
    prologue: tuple[int, int, float, int],
    affine: Array,
    weights: Array,
    padded_row: Array,
    inputs: PreparedRows,
) -> None:
    (kind, width, epsilon, scheme), (values, quantization, nonzero) = prologue, inputs
    transformed = padded_row[:width]
    for row in range(*rows):
        quantization[row, 0], quantization[row, 1] = 1.0, 0.0
        if is_quantized(weights):
            apply_prologue_for_int8(x[row], transformed, kind, affine, epsilon)
            rotate(transformed, scheme, False)
            if scheme >= WIDE:
                quantize_groups(padded_row, scheme, values[row], quantization[row, 2:])
            else:
                scale, zero = quantize_row(padded_row, scheme, values[row])
                quantization[row, 0], quantization[row, 1] = scale, zero
        else:
            apply_prologue(x[row], transformed, kind, affine, epsilon)
            copy_row(padded_row, values[row], len(padded_row))
        if scheme == UNROTATED:
            words = values[row].view(np.int32)
            _list_nonzero(words, _depth(width, weights), input_words_of(weights), nonzero[row])


@shared_routine
def prepare_chunk(
    x: Array,
    prologue: tuple[int, int, float, int],
    affine: Array,
    weights: Array,
    buffer: Array,
    chunk: int,
    chunks: int,
) -> None:
    """Turn a range of the rows into what meets the weights.

    `prologue` is (`Prologue`, width after it, epsilon, int8's scheme).
    """
    width, rows = prologue[1], chunk_range(len(x), chunk, chunks)
    inputs = prepared_rows(buffer, len(x), width, weights)
    padded_row = np.zeros((width + VEC4 - 1) // VEC4 * VEC4, np.float32)
    _prepare_rows(x, rows, prologue, affine, weights, padded_row, inputs)
