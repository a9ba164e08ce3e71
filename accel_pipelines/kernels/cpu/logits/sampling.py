"""Temperature, top-k, top-p and min-p, and drawing from what they leave. Nothing is sorted."""

from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper, kernel, routine
from accel_pipelines.kernels.cpu.logits.top_k import BLOCK, block_maxima
from accel_pipelines.kernels.cpu.rowwise import row_maximum
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    exp,
    keep_first,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    splat,
    store,
    where_below,
)
from accel_pipelines.kernels.output import Truncation

_LOWEST: Any = np.finfo(np.float32).min


@helper
def _split_at(values: Array, weights: Array, bound: float) -> tuple[float, float, float]:
    """The weight from `bound` up, the least value there, and the greatest below."""
    count, sums, above, below = len(values), splat(0.0), splat(np.inf), splat(-np.inf)
    for at in range(0, count, LANES):
        own = keep_first(load(values, at, count), count - at, -np.inf)
        weight = load(weights, at, count) if len(weights) else splat(1.0)
        sums = sums + where_below(own, bound, 0.0, weight)
        above = minimum(above, where_below(own, bound, np.inf, own))
        below = maximum(below, where_below(own, bound, own, -np.inf))
    return reduce_sum(sums), -reduce_max(0.0 - above), reduce_max(below)


@routine
def _threshold(values: Array, weights: Array, needed: float) -> float:
    """The greatest value from which the weights, or else the count, add up to `needed`.

    It bisects, and after each step both ends move on to values that are there.
    """
    low, high = _split_at(values, weights, _LOWEST)[1], row_maximum(values, len(values))
    while low < high:
        middle: Any = np.float32(low / 2 + high / 2)
        total, above, below = _split_at(values, weights, middle if middle > low else high)
        low, high = (above, high) if total >= needed else (low, below)
    return high


@helper
def _gather_from(row: Array, maxima: Array, floor: float, kept: Array) -> int:
    count = 0
    for block in range(len(maxima)):
        if maxima[block] >= floor:
            for index in range(block * BLOCK, min((block + 1) * BLOCK, len(row))):
                kept[count] = row[index]
                count += row[index] >= floor
    return count


@kernel
def truncate(scores: Array, truncation: Truncation) -> None:
    temperature, top_k, top_p, min_p, fewest = truncation
    width, top_k = scores.shape[1], max(top_k, fewest) if top_k else 0
    maxima = np.empty((width + BLOCK - 1) // BLOCK, np.float32)
    kept, weights, counting = np.empty(width, np.float32), np.empty(width, np.float32), maxima[:0]
    for index in range(len(scores)):
        live = row = scores[index]
        for at in range(0, width, LANES):
            store(row, at, width, load(row, at, width) / temperature)
        block_maxima(row, maxima)
        peak, lowest = row_maximum(maxima, len(maxima)), -np.inf
        if not np.isfinite(peak):
            continue
        if 0 < top_k <= _split_at(maxima, counting, _LOWEST)[0]:
            # The k-th best of the blocks' maxima is a floor for the k best values.
            floor = _threshold(maxima, counting, float(top_k))
            live = kept[: _gather_from(row, maxima, floor, kept)]
        if 0 < top_k < width:
            lowest = _threshold(live, counting, float(top_k))
        if top_p < 1.0:
            sums = splat(0.0)
            for at in range(0, len(live), LANES):
                own = keep_first(load(live, at, len(live)), len(live) - at, -np.inf)
                weight = where_below(own, lowest, 0.0, exp(own - peak))
                store(weights, at, len(live), weight)
                sums = sums + weight
            lowest = max(lowest, _threshold(live, weights, top_p * reduce_sum(sums)))
        if min_p > 0.0:
            lowest = max(lowest, peak + np.log(min_p))
        if fewest > 1:
            lowest = min(lowest, _threshold(live, counting, float(fewest)))
        for at in range(0, width, LANES):
            own = load(row, at, width)
            store(row, at, width, where_below(own, lowest, -np.inf, own))


@helper
def _fill_chances(row: Array, peak: float, chances: Array, masses: Array) -> float:
    """Each token's chance, unnormalised, and their sum in each block. Returns the sum of all."""
    total = 0.0
    for block in range(len(masses)):
        sums, stop = splat(0.0), min((block + 1) * BLOCK, len(row))
        for at in range(block * BLOCK, stop, LANES):
            own = keep_first(load(row, at, stop), stop - at, -np.inf)
            own = exp(own - peak) if reduce_max(own) > -np.inf else splat(0.0)
            store(chances, at, stop, own)
            sums = sums + own
        masses[block] = reduce_sum(sums)
        total += masses[block]
    return total


@helper
def _find(masses: Array, target: float) -> tuple[int, float]:
    """Where the running sum passes `target`, and what is left of that. Never at a mass of zero."""
    found, rest = 0, target
    for index in range(len(masses)):
        if masses[index] > 0.0:
            found, rest = index, target
            if target < masses[index]:
                break
            target -= masses[index]
    return found, rest


@kernel
def draw(scores: Array, totals: Array, uniforms: Array) -> tuple[Array, Array]:
    """By the inverse of the distribution. A group with nothing to draw gets picks of -1."""
    (groups, count), width = uniforms.shape, scores.shape[1]
    values, picks = np.full((groups, count), -np.inf, np.float32), np.full((groups, count), -1)
    for index in range(len(scores)):
        row, total = scores[index], totals.flat[index]
        for at in range(0, width if total else 0, LANES):
            store(row, at, width, load(row, at, width) + total)

    joint = scores.reshape(groups, -1)
    chances = np.empty(joint.shape[1], np.float32)
    masses = np.empty((len(chances) + BLOCK - 1) // BLOCK, np.float32)
    for group in range(groups):
        row = joint[group]
        for turn in range(count):
            peak, pick = row_maximum(row, len(row)), 0
            if np.isfinite(peak):
                target = uniforms[group, turn] * _fill_chances(row, peak, chances, masses)
                block, target = _find(masses, target)
                pick = block * BLOCK + _find(chances[block * BLOCK :][:BLOCK], target)[0]
            elif turn == 0:
                break
            else:
                while pick in picks[group]:
                    pick += 1
            values[group, turn], picks[group, turn], row[pick] = row[pick], pick, -np.inf
    return values, picks
