"""Top-k and log-softmax over a vocabulary's scores, [rows, vocabulary]."""

from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper, kernel
from accel_pipelines.kernels.cpu.rowwise import copy_row, row_maximum
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    exp,
    keep_first,
    load,
    maximum,
    multiply_add,
    prefetch,
    reduce_max,
    reduce_sum,
    soft_cap,
    splat,
    store,
)
from accel_pipelines.kernels.cpu.sync import next_range
from accel_pipelines.parallel.team import ThreadContext

BLOCK = 8 * LANES
_ZERO: Any = np.float32(0.0)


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


@helper
def _top_of_row(row: Array, maxima: Array, values: Array, indices: Array) -> None:
    # The k-th best of the blocks' maxima is a floor for the k best values.
    filled = 0
    for block in range(len(maxima)):
        filled = _offer(values, indices, filled, maxima[block], block)
    floor = values[-1] if filled == len(values) else -np.inf
    filled = 0
    for block in range(len(maxima)):
        if maxima[block] < floor or (filled == len(values) and maxima[block] <= values[-1]):
            continue
        for at in range(block * BLOCK, min((block + 1) * BLOCK, len(row)), LANES):
            if reduce_max(load(row, at, len(row))) < floor:
                continue
            for index in range(at, min(at + LANES, len(row))):
                if not row[index] < floor:
                    filled = _offer(values, indices, filled, row[index], index)


@helper
def _normalizer(row: Array, maxima: Array) -> tuple[float, float]:
    """The two numbers to subtract for log-probabilities. `maxima` includes the row's own."""
    peak = row_maximum(maxima, len(maxima))
    if peak == -np.inf:
        return _ZERO, _ZERO
    sums, whole = splat(0.0), len(row) // LANES * LANES
    for at in range(0, whole, LANES):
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


@helper
def _ban(row: Array, maxima: Array, banned: Array, offset: int) -> None:
    for index in banned:
        token = index - offset
        row[token], block = -np.inf, token // BLOCK
        block_maxima(row[block * BLOCK : (block + 1) * BLOCK], maxima[block : block + 1])


@kernel
def top_log_probabilities(
    logits: Array,
    banned: Array,
    first_bans: Array,
    renormalize: bool,
    values: Array,
    indices: Array,
    thread: ThreadContext,
) -> None:
    """`log_softmax`, bans and `top_k`, for one reading of each row from memory.

    `banned` has indices into the flattened `logits`, which become -inf there, and `first_bans` says
    where each row's begin. To `renormalize` is to ban first.
    """
    width = logits.shape[1]
    maxima = np.empty((width + BLOCK - 1) // BLOCK, np.float32)
    first, stop = next_range(thread, len(logits), True)
    while first >= 0:
        for index in range(first, stop):
            row = logits[index]
            block_maxima(row, maxima)
            peak, log_total = _normalizer(row, maxima) if not renormalize else (_ZERO, _ZERO)
            _ban(row, maxima, banned[first_bans[index] : first_bans[index + 1]], index * width)
            if renormalize:
                peak, log_total = _normalizer(row, maxima)
            _top_of_row(row, maxima, values[index], indices[index])
            for place in range(values.shape[1]):
                values[index, place] = values[index, place] - peak - log_total
        first, stop = next_range(thread, len(logits), False)


@kernel
def log_softmax(scores: Array) -> None:
    """In place."""
    width = scores.shape[1]
    for index in range(len(scores)):
        row = scores[index]
        peak, log_total = _normalizer(row, row)
        for at in range(0, width, LANES):
            store(row, at, width, load(row, at, width) - peak - log_total)


@kernel
def log_sum_exp(scores: Array, start: int) -> Array:
    totals = np.empty(len(scores), np.float32)
    for index in range(len(scores)):
        row = scores[index, start:]
        peak, log_total = _normalizer(row, row)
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


@helper
def _dot(left: Array, right: Array, width: int) -> float:
    sums = splat(0.0)
    for at in range(0, width, LANES):
        sums = multiply_add(load(left, at, width), load(right, at, width), sums)
    return reduce_sum(sums)


@kernel
def rescore(
    logits: Array, hidden: Array, table: Array, bias: Array, count: int, thread: ThreadContext
) -> None:
    """Replace each row's `count` best logits with products of the unquantised hidden state."""
    (rows, tokens), width = logits.shape, hidden.shape[1]
    maxima = np.empty((tokens + BLOCK - 1) // BLOCK, np.float32)
    values, best = np.empty(min(count, tokens), np.float32), np.zeros(min(count, tokens), np.int64)
    first, stop = next_range(thread, rows, True)
    while first >= 0:
        for row in range(first, stop):
            block_maxima(logits[row], maxima)
            _top_of_row(logits[row], maxima, values, best)
            for token in best:
                for at in range(0, width, 2 * LANES):
                    prefetch(table, token * table.shape[1] + at)
            for token in best:
                logits[row, token] = _dot(hidden[row], table[token], width) + bias[token]
        first, stop = next_range(thread, rows, False)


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
            product = _dot(hidden[row], table[tokens[row, column]], width)
            scores[row, first + column] = product + biases[row, column]
    return scores
