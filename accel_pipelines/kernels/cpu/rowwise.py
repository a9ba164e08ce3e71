"""Row-wise kernels: layer norm, RMS norm, activations and embedding look-up."""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper, kernel
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    Vec,
    exp,
    keep_first,
    load,
    maximum,
    minimum,
    multiply_add,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4, load_padded_vec4, load_vec4
from accel_pipelines.kernels.cpu.token_tables import load_weights
from accel_pipelines.kernels.descriptions import Prologue

_NONE, _LAYER_NORM = int(Prologue.NONE), int(Prologue.LAYER_NORM)
_RELU, _GELU, _SILU = int(Prologue.RELU), int(Prologue.GELU), int(Prologue.SILU)


@helper
def copy_row(source: Array, target: Array, width: int) -> None:
    for at in range(0, width, LANES):
        store(target, at, width, load(source, at, width))


@helper
def add_row(source: Array, target: Array) -> None:
    for at in range(0, len(target), LANES):
        store(
            target, at, len(target), load(target, at, len(target)) + load(source, at, len(target))
        )


@helper
def scale_row(row: Array, scale: float) -> None:
    for at in range(0, len(row), LANES):
        store(row, at, len(row), load(row, at, len(row)) * scale)


@helper
def row_maximum(row: Array, width: int) -> float:
    best = splat(-np.inf)
    for at in range(0, width, LANES):
        best = maximum(best, keep_first(load(row, at, width), width - at, -np.inf))
    return reduce_max(best)


@helper
def normalize(row: Array, out: Array, centered: bool, affine: Array, epsilon: float) -> None:
    width = len(row)
    mean = np.float32(0.0)
    if centered:
        sums = splat(0.0)
        for at in range(0, width, VEC4):
            a, b, c, d = load_padded_vec4(row, at, width)
            sums = sums + ((a + b) + (c + d))
        mean = reduce_sum(sums) / np.float32(width)
    squares, whole = splat(0.0), width // VEC4 * VEC4
    for at in range(0, whole, VEC4):
        a, b, c, d = load_vec4(row, at)
        a, b, c, d = a - mean, b - mean, c - mean, d - mean
        squares = squares + (multiply_add(a, a, b * b) + multiply_add(c, c, d * d))
    for at in range(whole, width, LANES):
        deviation = keep_first(load(row, at, width) - mean, width - at, 0.0)
        squares = multiply_add(deviation, deviation, squares)
    scale = 1.0 / np.sqrt(reduce_sum(squares) / width + epsilon)
    gain, shift = affine[0], affine[1]
    for at in range(0, width, LANES):
        scaled = (load(row, at, width) - mean) * scale
        store(out, at, width, multiply_add(scaled, load(gain, at, width), load(shift, at, width)))


@helper
def _gelu(x: Vec) -> Vec:
    # The normal distribution's tail by Abramowitz and Stegun 7.1.26, good to 1e-7.
    size = maximum(x, 0.0 - x)
    t = 1.0 / multiply_add(size, 0.3275911 * 0.5**0.5, 1.0)
    series = multiply_add(multiply_add(t, 1.061405429, -1.453152027), t, 1.421413741)
    series = multiply_add(multiply_add(series, t, -0.284496736), t, 0.254829592)
    return maximum(x, 0.0) - size * series * t * exp(x * x * -0.5) * 0.5


@helper
def _rough_gelu(x: Vec) -> Vec:
    """A polynomial, good to 5e-4, which is far less than int8 then rounds away."""
    bounded = minimum(maximum(x, -4.0), 4.0)
    square = bounded * bounded
    series = multiply_add(
        multiply_add(square, 2.32969147e-08, -1.629393e-06), square, 4.86772491e-05
    )
    series = multiply_add(multiply_add(series, square, -0.000822392884), square, 0.00882213169)
    series = multiply_add(multiply_add(series, square, -0.0647118394), square, 0.398017799)
    return x * multiply_add(series, bounded, 0.5)


@helper
def _activate(x: Vec, function: int) -> Vec:
    if function == _RELU:
        return maximum(x, 0.0)
    if function == _GELU:
        return _gelu(x)
    # (1 + tanh(u)) / 2 is the sigmoid of 2u.
    gate = x if function == _SILU else x * multiply_add(x * x, 0.044715, 1.0) * 1.5957691216057308
    return x / (exp(0.0 - gate) + 1.0)


@helper
def apply_prologue(row: Array, out: Array, kind: int, affine: Array, epsilon: float) -> None:
    """`kind` is a `Prologue`, and `affine` a norm's [gain, shift]. A double-width row is gated."""
    width = len(out)
    if kind == _NONE:
        copy_row(row, out, width)
    elif kind <= _LAYER_NORM:
        normalize(row, out, kind == _LAYER_NORM, affine, epsilon)
    elif kind == _RELU and len(row) == width:  # So cheap that choosing would be its main cost.
        for at in range(0, width, LANES):
            store(out, at, width, maximum(load(row, at, width), 0.0))
    else:
        for at in range(0, width, LANES):
            values = _activate(load(row, at, width), kind)
            if len(row) > width:
                values = values * load(row, width + at, 2 * width)
            store(out, at, width, values)


@helper
def apply_prologue_for_int8(
    row: Array, out: Array, kind: int, affine: Array, epsilon: float
) -> None:
    if kind != _GELU:
        apply_prologue(row, out, kind, affine, epsilon)
        return
    width = len(out)
    for at in range(0, width, LANES):
        values = _rough_gelu(load(row, at, width))
        if len(row) > width:
            values = values * load(row, width + at, 2 * width)
        store(out, at, width, values)


@kernel
def prologue_rows(x: Array, kind: int, affine: Array, epsilon: float, out: Array) -> None:
    for row in range(len(x)):
        apply_prologue(x[row], out[row], kind, affine, epsilon)


@kernel
def embed(
    tokens: Array,
    positions: Array,
    table: Array,
    scale: float,
    by_position: Array,
    first_position: int,
    unpositioned_token: int,
    out: Array,
) -> None:
    """`table` is packed as a linear layer's weights are. `by_position` may be empty."""
    _, depth, panel_width, group = table.shape
    width = out.shape[1]
    gathered = np.empty(depth * group, table.dtype)
    for row in range(len(tokens)):
        token = tokens[row]
        position = token if token == unpositioned_token else first_position + positions[row]
        panel, column = divmod(token, panel_width)
        for step in range(depth):
            for member in range(group):
                gathered[step * group + member] = table[panel, step, column, member]
        for at in range(0, width, LANES):
            values = load_weights(gathered, at, width) * scale
            if len(by_position):
                values = values + load(by_position[position], at, width)
            store(out[row], at, width, values)
