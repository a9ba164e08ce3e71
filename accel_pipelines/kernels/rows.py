"""Kernels that work along one row: norms, activations, softmax and embedding look-up."""

import numpy as np

from accel_pipelines.kernels.jit import Array, helper, kernel
from accel_pipelines.kernels.lanes import (
    LANES,
    Lanes,
    exp,
    keep_first,
    largest,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    total,
)
from accel_pipelines.kernels.spec import Transform

_NONE, _LAYER_NORM = int(Transform.NONE), int(Transform.LAYER_NORM)
_RELU, _GELU, _SILU = int(Transform.RELU), int(Transform.GELU), int(Transform.SILU)


@helper
def copy_row(source: Array, target: Array, width: int) -> None:
    for at in range(0, width, LANES):
        store(target, at, width, load(source, at, width))


@helper
def row_maximum(row: Array, width: int) -> float:
    best = splat(-np.inf)
    for at in range(0, width, LANES):
        best = maximum(best, keep_first(load(row, at, width), width - at, -np.inf))
    return largest(best)


@helper
def softmax_row(row: Array, width: int) -> None:
    peak = row_maximum(row, width)
    sums = splat(0.0)
    for at in range(0, width, LANES):
        values = keep_first(exp(load(row, at, width) - peak), width - at, 0.0)
        store(row, at, width, values)
        sums = sums + values
    share = 1.0 / total(sums)
    for at in range(0, width, LANES):
        store(row, at, width, load(row, at, width) * share)


@helper
def _normalize(row: Array, out: Array, centered: bool, affine: Array, epsilon: float) -> None:
    width = len(row)
    sums = splat(0.0)
    if centered:
        for at in range(0, width, LANES):
            sums = sums + load(row, at, width)
    mean = total(sums) / width
    squares = splat(0.0)
    for at in range(0, width, LANES):
        deviation = keep_first(load(row, at, width) - mean, width - at, 0.0)
        squares = multiply_add(deviation, deviation, squares)
    scale = 1.0 / np.sqrt(total(squares) / width + epsilon)
    gain, shift = affine[0], affine[1]
    for at in range(0, width, LANES):
        scaled = (load(row, at, width) - mean) * scale
        store(out, at, width, multiply_add(scaled, load(gain, at, width), load(shift, at, width)))


@helper
def _gelu(x: Lanes) -> Lanes:
    # The normal distribution's tail by Abramowitz and Stegun 7.1.26, good to 1e-7.
    size = maximum(x, 0.0 - x)
    t = 1.0 / multiply_add(size, 0.3275911 * 0.5**0.5, 1.0)
    series = splat(1.061405429)
    for coefficient in (-1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = multiply_add(series, t, coefficient)
    return maximum(x, 0.0) - size * series * t * exp(x * x * -0.5) * 0.5


@helper
def _activate(x: Lanes, function: int) -> Lanes:
    if function == _RELU:
        return maximum(x, 0.0)
    if function == _GELU:
        return _gelu(x)
    # (1 + tanh(u)) / 2 is the sigmoid of 2u.
    gate = x if function == _SILU else x * multiply_add(x * x, 0.044715, 1.0) * 1.5957691216057308
    return x / (exp(0.0 - gate) + 1.0)


@helper
def transform_row(row: Array, out: Array, transform: int, affine: Array, epsilon: float) -> None:
    """`affine` is a norm's [gain, shift]. A row twice as wide as `out` is gated."""
    width = len(out)
    if transform == _NONE:
        copy_row(row, out, width)
    elif transform <= _LAYER_NORM:
        _normalize(row, out, transform == _LAYER_NORM, affine, epsilon)
    else:
        for at in range(0, width, LANES):
            values = _activate(load(row, at, width), transform)
            if len(row) > width:
                values = values * load(row, width + at, 2 * width)
            store(out, at, width, values)


@kernel
def transform_rows(x: Array, transform: int, affine: Array, epsilon: float, out: Array) -> None:
    for row in range(len(x)):
        transform_row(x[row], out[row], transform, affine, epsilon)


@kernel
def embed(
    tokens: Array, places: Array, table: Array, scale: float, positions: Array, out: Array
) -> None:
    """`table` is packed as a linear layer's weights are. `positions` may be empty."""
    _, depth, panel_width, group = table.shape
    width = out.shape[1]
    gathered = np.empty(depth * group, table.dtype)
    for row in range(len(tokens)):
        panel, column = divmod(tokens[row], panel_width)
        for step in range(depth):
            for member in range(group):
                gathered[step * group + member] = table[panel, step, column, member]
        for at in range(0, width, LANES):
            values = load(gathered, at, width) * scale
            if len(positions):
                values = values + load(positions[places[row]], at, width)
            store(out[row], at, width, values)


@kernel
def write_cache(source: Array, target: Array, start: int) -> None:
    """Both are [layers, 2, slots, width], and contiguous along the width."""
    layers, halves, slots, width = source.shape
    for slot in range(slots):
        for layer in range(layers):
            for half in range(halves):
                copy_row(source[layer, half, slot], target[layer, half, start + slot], width)
