"""Pruned argmax: a float32 output layer's best token, without most of its products.

An int8 copy gives token t an approximate logit a[t], with |a[t] + c - logit[t]| <= e[t] for one c
that all of a row's tokens share. With x the row as int8 sees it, and w[t] the rounded weights,

    e[t] = (scale[t] / 2) * sum|x| + (scale of x / 2) * sum|w[t]| + float32's own rounding.

So t can be the best only if a[t] + e[t] >= max(a - e). Only the panels that hold such a token are
multiplied in float32, and the choice is the whole layer's own.
"""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import FLOAT32, INT8
from accel_pipelines.kernels.cpu.gemm.microkernel import multiply_tile
from accel_pipelines.kernels.cpu.gemm.quantization import NARROW, quantization_of, rotate
from accel_pipelines.kernels.cpu.jit import helper, kernel
from accel_pipelines.kernels.cpu.launch import NO_RESIDUAL, launch_linear, logits_buffer
from accel_pipelines.kernels.cpu.rowwise import copy_row
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    keep_first,
    load,
    maximum,
    multiply_add,
    reduce_max,
    reduce_sum,
    splat,
)
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4
from accel_pipelines.kernels.cpu.workspace import allocate
from accel_pipelines.kernels.descriptions import Linear
from accel_pipelines.parallel.cores import ProcessLock

_PANEL = FLOAT32.tile.width
_PANELS_AT_ONCE = 32
_HALF = 0.51  # with room for float32's rounding on the way
_ROUNDING = 2.0**-24


class _ApproximateLayer(NamedTuple):
    spread: Array  # what each input is multiplied by
    weights: Array
    epilogue: Array
    bounds: Array  # [3, tokens]: the error for an input's summed sizes, for its scale, and for any


class PrunedArgmax:
    """From a packed layer that computes in float32. Call `prepare` first."""

    _approximate: _ApproximateLayer

    def __init__(self, weights: Array, bias: Array) -> None:
        self._weights, self._bias = weights, bias
        self._lock = ProcessLock()

    def prepare(self) -> None:
        with self._lock:
            if not hasattr(self, "_approximate"):
                self._approximate = self._approximate_layer()
                hidden = self._approximate.spread[None].copy()
                self.best(hidden, self.approximate_logits(hidden))  # to load the kernels

    def approximate_logits(self, rows: Array) -> Array:
        approximate, out = self._approximate, logits_buffer(len(rows), len(self._bias))
        launch_linear(
            rows * approximate.spread, (0, rows.shape[1], 0.0, NARROW), rows[:0],
            approximate.weights, approximate.epilogue, NO_RESIDUAL, out,
        )  # fmt: skip
        return out

    def best(self, rows: Array, logits: Array) -> Array:
        """The whole layer's own choice among the tokens whose `logits` are not -inf."""
        approximate, exact = self._approximate, self._weights
        return _best_tokens(
            rows, rows * approximate.spread, logits, approximate.bounds, exact, self._bias
        )

    def _approximate_layer(self) -> _ApproximateLayer:
        """The cache holds it, so a warm start needs no torch for it."""
        import torch

        from accel_pipelines.kernels.cpu.gemm.packing import pack, unpacked

        exact, width = self._weights, INT8.tile.width
        panels, inputs = len(exact), exact.shape[1] * exact.shape[3]
        # What all tokens share changes no choice, and inputs of one spread have the least error.
        sample = unpacked(exact[:: (panels + _PANELS_AT_ONCE - 1) // _PANELS_AT_ONCE])
        centre, spread = sample.mean(dim=0), sample.std(dim=0)
        spread = spread.clamp(min=float(spread.max()) / 100 or 1.0)

        tokens = (len(self._bias) + width - 1) // width * width
        weights = allocate(np.int8, tokens // width, (inputs + 3) // 4, width, 4)
        epilogue, bounds = sample.new_zeros(2, 3, tokens)
        for first in range(0, panels, _PANELS_AT_ONCE):
            start = first * _PANEL
            bias = torch.from_numpy(self._bias[start:][: _PANELS_AT_ONCE * _PANEL])
            rows = unpacked(exact[first : first + _PANELS_AT_ONCE])[: len(bias)]
            quantized = weights[start // width :][: (len(rows) + width - 1) // width]
            own = epilogue[:, start : start + len(quantized) * width]
            pack(Linear((rows - centre) / spread, bias), INT8, quantized, own.numpy())
            half_scales = own[1, : len(rows)] * _HALF
            summing = (rows / spread).norm(dim=1) * (inputs + 16) * _ROUNDING
            sizes = torch.from_numpy(quantized).abs().sum(dim=(1, 3), dtype=torch.float32).flatten()
            adding = bias.nan_to_num(np.nan, np.inf).abs() * (4 * _ROUNDING)
            bounds[:, start : start + len(rows)] = torch.stack(
                [half_scales + summing, half_scales * sizes[: len(rows)], adding]
            )
        if not bounds.isfinite().all():
            spread.fill_(np.nan)  # Damaged weights then show in every score.
        return _ApproximateLayer(spread.numpy(), weights, epilogue.numpy(), bounds.numpy())


@helper
def _size_and_scale(row: Array, padded: Array) -> tuple[float, float]:
    """The summed sizes of the values that `linear` rounds, and the scale that it gives them."""
    copy_row(row, padded, len(row))
    rotate(padded[: len(row)], NARROW, False)
    sizes = splat(0.0)
    for at in range(0, len(row), LANES):
        values = load(padded, at, len(row))
        sizes = sizes + maximum(values, 0.0 - values)
    return reduce_sum(sizes), quantization_of(padded, NARROW)[0]


@helper
def _fill_upper_bounds(
    logits: Array, size: float, scale: float, bounds: Array, upper_bounds: Array
) -> float:
    """The most that each panel's best can score. Returns the least that the very best does."""
    tokens, lower = len(logits), splat(-np.inf)
    for panel in range(len(upper_bounds)):
        upper = splat(-np.inf)
        for at in range(panel * _PANEL, min((panel + 1) * _PANEL, tokens), LANES):
            error = multiply_add(load(bounds[0], at, tokens), size, load(bounds[2], at, tokens))
            error = multiply_add(load(bounds[1], at, tokens), scale, error)
            scores = keep_first(load(logits, at, tokens), tokens - at, -np.inf)
            upper, lower = maximum(upper, scores + error), maximum(lower, scores - error)
        upper_bounds[panel] = reduce_max(upper)
    return reduce_max(lower)


@kernel
def _best_tokens(
    hidden: Array, spread_rows: Array, logits: Array, bounds: Array, weights: Array, bias: Array
) -> Array:
    """The lower token wins a tie."""
    rows, tokens = logits.shape
    upper_bounds, lower_bounds = (
        np.empty((rows, len(weights)), np.float32),
        np.empty(rows, np.float32),
    )
    padded = np.zeros((hidden.shape[1] + VEC4 - 1) // VEC4 * VEC4, np.float32)
    for row in range(rows):
        size, scale = _size_and_scale(spread_rows[row], padded)
        lower_bounds[row] = _fill_upper_bounds(logits[row], size, scale, bounds, upper_bounds[row])

    best, scores = np.zeros(rows, np.int64), np.full(rows, -np.inf, np.float32)
    sums = np.empty((1, _PANEL), np.float32)
    for panel in range(len(weights)):  # Each is read from memory once, for all the rows.
        for row in range(rows):
            if upper_bounds[row, panel] < lower_bounds[row]:
                continue
            multiply_tile(hidden[row : row + 1], weights[panel], sums, 0, _PANEL)
            for token in range(panel * _PANEL, min((panel + 1) * _PANEL, tokens)):
                score = sums[0, token % _PANEL] + bias[token]
                if score > scores[row] and logits[row, token] != -np.inf:
                    best[row], scores[row] = token, score
    return best
