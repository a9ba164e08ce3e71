"""From a row's few named tokens and the mass of all the others to the answer to a `TokenQuery`."""

import math
from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper
from accel_pipelines.kernels.cpu.linking import shared_routine
from accel_pipelines.kernels.cpu.rowwise import row_maximum
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    exp,
    keep_first,
    load,
    prefetch,
    reduce_max,
    reduce_sum,
    soft_cap,
    splat,
    store,
)
from accel_pipelines.kernels.cpu.token_tables import dot
from accel_pipelines.kernels.cpu.workspace import CACHE_LINE
from accel_pipelines.kernels.output import Edits, TokenQuery

NO_TOKEN = 2**31 - 1
_AHEAD = 6  # tokens whose weights are fetched before their turn


@helper
def clear(values: Array, tokens: Array) -> None:
    for place in range(len(values)):
        values[place], tokens[place] = -np.inf, NO_TOKEN


@helper
def offer(values: Array, tokens: Array, value: float, token: int) -> None:
    """To a list of the best, in which the lower token wins a tie."""
    place = len(values)
    while place and (
        value > values[place - 1] or (value == values[place - 1] and token < tokens[place - 1])
    ):
        if place < len(values):
            values[place], tokens[place] = values[place - 1], tokens[place - 1]
        place -= 1
    if place < len(values):
        values[place], tokens[place] = value, token


@helper
def edited(score: float, edits: Edits, index: int) -> float:
    score, penalty = score + edits.biases[index], edits.penalties[index]
    return score * penalty if score < 0 else score / penalty


@helper
def capped(score: float, cap: float) -> float:
    return reduce_max(soft_cap(splat(score), cap)) if cap and score > -np.inf else score


@shared_routine
def rescore(hidden: Array, table: Array, bias: Array, tokens: Array, scores: Array) -> None:
    """From the unquantised `hidden`."""
    for place in range(-_AHEAD, len(tokens)):
        if place + _AHEAD < len(tokens):
            for at in range(0, table.shape[1], CACHE_LINE // table.itemsize):
                prefetch(table, tokens[place + _AHEAD] * table.shape[1] + at)
        if place >= 0:
            scores[place] = dot(hidden, table[tokens[place]], len(hidden)) + bias[tokens[place]]


@helper
def _normalize(scores: Array, rest: float) -> float:
    """`rest` is the logarithm of the other tokens' mass, before and after."""
    count, sums = len(scores), splat(0.0)
    others: Any = np.float32(rest)
    peak = max(row_maximum(scores, count), others)
    if peak == -np.inf:
        return rest
    for at in range(0, count, LANES):
        sums = sums + keep_first(exp(load(scores, at, count) - peak), count - at, 0.0)
    log_total = math.log(reduce_sum(sums) + math.exp(rest - peak))
    for at in range(0, count, LANES):
        store(scores, at, count, load(scores, at, count) - peak - log_total)
    return rest - peak - log_total


@shared_routine
def choose(
    scores: Array,
    named: Array,
    rest: float,
    query: TokenQuery,
    edits: Edits,
    row: int,
    values: Array,
    tokens: Array,
) -> None:
    """The `named` tokens begin with the row's edited ones. It overwrites their `scores`."""
    first, stop = edits.starts[row], edits.starts[row + 1]
    if edits.is_forced[row]:
        for place in range(len(scores)):
            scores[place] = 0.0
    else:
        for place in range(len(scores) if query.soft_cap else 0):
            scores[place] = capped(scores[place], query.soft_cap)
        if query.normalizes_before:
            rest = _normalize(scores, rest)
        for index in range(first, stop):
            scores[index - first] = edited(scores[index - first], edits, index)
    if query.normalizes_after:
        _normalize(scores, rest)
    clear(values, tokens)
    for place in range(len(scores)):
        if scores[place] >= values[-1] and scores[place] > -np.inf:
            offer(values, tokens, scores[place], named[place])
    filler = 0  # The lowest of the impossible tokens fill up.
    for place in range(len(tokens)):
        while tokens[place] == NO_TOKEN:
            tokens[place], filler = filler, filler + 1
            for other in range(place):
                if tokens[other] == filler - 1:
                    tokens[place] = NO_TOKEN
