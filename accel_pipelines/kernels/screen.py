"""A float32 output layer's best token, without most of its products.

An int8 copy scores every token, each within a known bound of its float32 score. Only the panels
that could then hold the best are multiplied in float32, so the token is the whole layer's own.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.kernels.jit import Array, helper, kernel
from accel_pipelines.kernels.lanes import (
    LANES,
    keep_first,
    largest,
    load,
    maximum,
    multiply_add,
    splat,
    total,
)
from accel_pipelines.kernels.levels import STEPS, rotate
from accel_pipelines.kernels.memory import allocate
from accel_pipelines.kernels.packing import pack
from accel_pipelines.kernels.tile import TILES, multiply_tile
from accel_pipelines.threads import ProcessLock

_PANEL = TILES[4].width
_PANELS_AT_ONCE = 32
_HALF_A_STEP = 0.51  # with room for float32's rounding on the way
_ROUNDING = 2.0**-24


class _RoughLayer(NamedTuple):
    spread: Array  # what each input is multiplied by
    weights: Tensor
    columns: Tensor
    bounds: Array  # [3, tokens]: the error for an input's summed sizes, for its step, and for any


class Int8Screen:
    """Implements `Screen`, from a packed float32 layer."""

    _rough: _RoughLayer

    def __init__(self, weights: Tensor, bias: Tensor) -> None:
        self._weights, self._bias = weights, bias
        self._lock = ProcessLock()

    def prepare(self) -> None:
        with self._lock:
            if not hasattr(self, "_rough"):
                self._rough = self._rough_layer()
                hidden = self._weights[0, None, :, 0, 0].contiguous()  # to load the kernels with
                self.best(hidden, self.rough_logits(hidden).numpy())

    def rough_logits(self, hidden: Tensor) -> Tensor:
        rough = self._rough
        spread_rows = torch.from_numpy(hidden.numpy() * rough.spread)
        logits: Tensor = torch.ops.accel_pipelines.linear(
            spread_rows, None, rough.weights, rough.columns, hidden[:0],
            0, 0.0, hidden.shape[1], len(self._bias), True,
        )  # fmt: skip
        return logits

    def best(self, hidden: Tensor, logits: Array) -> Array:
        rows, rough, exact = hidden.numpy(), self._rough, self._weights.numpy()
        return _best_tokens(
            rows, rows * rough.spread, logits, rough.bounds, exact, self._bias.numpy()
        )

    def _rough_layer(self) -> _RoughLayer:
        exact, width = self._weights[..., 0].transpose(1, 2), TILES[1].width
        panels, _, inputs = exact.shape
        # What all tokens share changes no choice, and inputs of one spread have the least error.
        sample = exact[:: -(-panels // _PANELS_AT_ONCE)].reshape(-1, inputs)
        centre, spread = sample.mean(dim=0), sample.std(dim=0)
        spread = spread.clamp(min=float(spread.max()) / 100 or 1.0)

        tokens = -(-len(self._bias) // width) * width
        weights = allocate(torch.int8, tokens // width, -(-inputs // 4), width, 4)
        columns, bounds = exact.new_zeros(2, 3, tokens)
        for first in range(0, panels, _PANELS_AT_ONCE):
            start, bias = first * _PANEL, self._bias[first * _PANEL :][: _PANELS_AT_ONCE * _PANEL]
            rows = exact[first : first + _PANELS_AT_ONCE].reshape(-1, inputs)[: len(bias)]
            levels, own = pack((rows - centre) / spread, bias, torch.int8, width)
            weights[start // width :][: len(levels)] = levels
            columns[:, start : start + own.shape[1]] = own
            half_steps = own[1, : len(rows)] * _HALF_A_STEP
            summing = (rows / spread).norm(dim=1) * (inputs + 16) * _ROUNDING
            sizes = levels.abs().sum(dim=(1, 3), dtype=torch.float32).flatten()[: len(rows)]
            adding = bias.nan_to_num(np.nan, np.inf).abs() * (4 * _ROUNDING)
            bounds[:, start : start + len(rows)] = torch.stack(
                [half_steps + summing, half_steps * sizes, adding]
            )
        if not bounds.isfinite().all():
            spread.fill_(np.nan)  # Damaged weights then show in every score.
        return _RoughLayer(spread.numpy(), weights, columns, bounds.numpy())


@helper
def _size_and_step(row: Array) -> tuple[float, float]:
    """The summed sizes of the values that `linear` rounds, and the step that it rounds them to."""
    rotate(row)
    sizes = above = below = splat(0.0)
    for at in range(0, len(row), LANES):
        values = load(row, at, len(row))
        above, below = maximum(above, values), maximum(below, 0.0 - values)
        sizes = sizes + maximum(values, 0.0 - values)
    return total(sizes), (largest(above) + largest(below)) / STEPS


@helper
def _fill_ceilings(logits: Array, spread_row: Array, bounds: Array, ceilings: Array) -> float:
    """The most that each panel's best can score. Returns the least that the very best does."""
    size, step = _size_and_step(spread_row)
    tokens, floor = len(logits), splat(-np.inf)
    for panel in range(len(ceilings)):
        ceiling = splat(-np.inf)
        for at in range(panel * _PANEL, min((panel + 1) * _PANEL, tokens), LANES):
            error = multiply_add(load(bounds[0], at, tokens), size, load(bounds[2], at, tokens))
            error = multiply_add(load(bounds[1], at, tokens), step, error)
            scores = keep_first(load(logits, at, tokens), tokens - at, -np.inf)
            ceiling, floor = maximum(ceiling, scores + error), maximum(floor, scores - error)
        ceilings[panel] = largest(ceiling)
    return largest(floor)


@kernel
def _best_tokens(
    hidden: Array, spread_rows: Array, logits: Array, bounds: Array, weights: Array, bias: Array
) -> Array:
    """The lower token wins a tie. `spread_rows` is overwritten."""
    rows, tokens = logits.shape
    ceilings, floors = np.empty((rows, len(weights)), np.float32), np.empty(rows, np.float32)
    for row in range(rows):
        floors[row] = _fill_ceilings(logits[row], spread_rows[row], bounds, ceilings[row])

    best, scores = np.zeros(rows, np.int64), np.full(rows, -np.inf, np.float32)
    sums = np.empty((1, _PANEL), np.float32)
    for panel in range(len(weights)):  # Each is read from memory once, for all the rows.
        for row in range(rows):
            if ceilings[row, panel] < floors[row]:
                continue
            multiply_tile(hidden[row : row + 1], weights[panel], sums, 0, _PANEL)
            for token in range(panel * _PANEL, min((panel + 1) * _PANEL, tokens)):
                score = sums[0, token % _PANEL] + bias[token]
                if score > scores[row] and logits[row, token] != -np.inf:
                    best[row], scores[row] = token, score
    return best
