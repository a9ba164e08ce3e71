"""Top-k and log-softmax over a vocabulary's scores, [rows, vocabulary]."""

from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper, kernel, routine
from accel_pipelines.kernels.cpu.logits.choosing import rescore
from accel_pipelines.kernels.cpu.rowwise import copy_row, row_maximum
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    exp,
    keep_first,
    lanes_not_below,
    load,
    lowest_lane,
    maximum,
    prefetch,
    reduce_max,
    reduce_sum,
    soft_cap,
    splat,
    store,
)
from accel_pipelines.kernels.cpu.sync import next_range
from accel_pipelines.kernels.cpu.token_tables import dot
from accel_pipelines.parallel.team import ThreadContext

BLOCK = 8 * LANES
_ZERO: Any = np.float32(0.0)
_NEGLIGIBLE = 17.0  # The exponential of minus this is below float32's precision.


@helper
def block_maxima(row: Array, maxima: Array) -> None:
    whole = len(row) // BLOCK
    for block in range(whole):
        start = block * BLOCK
        best = splat(-np.inf)
        for part in range(BLOCK // LANES):
            at = start + part * LANES
            best = maximum(best, load(row, at, at + LANES))
        maxima[block] = reduce_max(best)
    if whole < len(maxima):
        maxima[whole] = row_maximum(row[whole * BLOCK :], len(row) - whole * BLOCK)


@helper
def _offer(values: Array, indices: Array, filled: int, value: float, index: int) -> int:
    """Insert into a descending list, behind its equals. Returns the list's new length."""
    place = min(filled, len(values) - 1)
    if filled == len(values) and not value > values[place]:
        return filled
    while place > 0 and value > values[place - 1]:
        values[place], indices[place] = values[place - 1], indices[place - 1]
        place -= 1
    values[place], indices[place] = value, index
    return min(filled + 1, len(values))


@routine
def _top_of_row(row: Array, maxima: Array, values: Array, indices: Array) -> None:
    # The k-th best of the blocks' maxima is a floor for the k best values.
    filled = 0
    for block in range(len(maxima)):
        filled = _offer(values, indices, filled, maxima[block], block)
    floor = values[-1] if filled == len(values) else np.float32(-np.inf)
    filled = 0
    for block in range(len(maxima)):
        if maxima[block] < floor or (filled == len(values) and maxima[block] <= floor):
            continue
        stop = min((block + 1) * BLOCK, len(row))
        for at in range(block * BLOCK, stop, LANES):
            lanes = lanes_not_below(load(row, at, stop), floor) & ((1 << min(stop - at, LANES)) - 1)
            while lanes:
                index, lanes = at + lowest_lane(lanes), lanes & (lanes - 1)
                filled = _offer(values, indices, filled, row[index], index)
            floor = values[-1] if filled == len(values) else floor


@helper
def _normalizer(row: Array, maxima: Array) -> tuple[float, float]:
    """The two numbers to subtract for log-probabilities."""
    peak = row_maximum(maxima, len(maxima))
    if peak == -np.inf:
        return _ZERO, _ZERO
    sums, whole = splat(0.0), len(row) // LANES * LANES
    floor = peak - _NEGLIGIBLE - np.log(len(row))  # All below it together are negligible.
    for block in range(len(maxima)):
        if maxima[block] < floor:
            continue
        for at in range(block * BLOCK, min((block + 1) * BLOCK, whole), LANES):
            prefetch(row, len(row) + at)  # The next row arrives while this one's sum is taken.
            sums = sums + exp(load(row, at, at + LANES) - peak)
    rest = keep_first(exp(load(row, whole, len(row)) - peak), len(row) - whole, 0.0)
    return peak, np.log(reduce_sum(sums + rest))


@kernel
def top_k(scores: Array, values: Array, indices: Array, thread: ThreadContext) -> None:
    """Each row's best values and their indices, best first. The lower index wins a tie."""
    maxima = np.empty((scores.shape[1] + BLOCK - 1) // BLOCK, np.float32)
    first, stop = next_range(thread, len(scores), True)
    while first >= 0:
        for row in range(first, stop):
            block_maxima(scores[row], maxima)
            _top_of_row(scores[row], maxima, values[row], indices[row])
        first, stop = next_range(thread, len(scores), False)


@kernel
def rescore_best(scores: Array, hidden: Array, table: Array, bias: Array, best: Array) -> None:
    """Each row's `best` tokens, [rows, n], get the scores of the unquantised `hidden`."""
    exact = np.empty(best.shape[1], np.float32)
    for row in range(len(scores)):
        rescore(hidden[row], table, bias, best[row], exact)
        for place in range(len(exact)):
            scores[row, best[row, place]] = exact[place]


@routine
def _own_normalizer(row: Array) -> tuple[float, float]:
    maxima = np.empty((len(row) + BLOCK - 1) // BLOCK, np.float32)
    block_maxima(row, maxima)
    return _normalizer(row, maxima)


@kernel
def log_softmax(scores: Array) -> None:
    """In place."""
    width = scores.shape[1]
    for index in range(len(scores)):
        row = scores[index]
        peak, log_total = _own_normalizer(row)
        for at in range(0, width, LANES):
            store(row, at, width, load(row, at, width) - peak - log_total)


@kernel
def log_sum_exp(scores: Array, start: int) -> Array:
    totals = np.empty(len(scores), np.float32)
    for index in range(len(scores)):
        row = scores[index, start:]
        peak, log_total = _own_normalizer(row)
        totals[index] = peak + log_total if peak or row_maximum(row, len(row)) == 0 else -np.inf
    return totals


@kernel
def ban_ranges(scores: Array, starts: Array, stops: Array) -> None:
    for index in range(len(scores)):
        scores[index, starts[index] : stops[index]] = -np.inf


@kernel
def cap_softly(scores: Array, cap: float) -> None:
    """In place."""
    for at in range(0, scores.size, LANES):
        store(scores, at, scores.size, soft_cap(load(scores, at, scores.size), cap))


@kernel
def append_scores(
    shared: Array, hidden: Array, table: Array, tokens: Array, biases: Array
) -> Array:
    """Each row's `shared` scores, and then those of its own `tokens`, [rows, n]."""
    width, first = hidden.shape[1], shared.shape[1]
    scores = np.empty((len(shared), first + tokens.shape[1]), np.float32)
    for row in range(len(shared)):
        copy_row(shared[row], scores[row], first)
        for column in range(tokens.shape[1]):
            product = dot(hidden[row], table[tokens[row, column]], width)
            scores[row, first + column] = product + biases[row, column]
    return scores
