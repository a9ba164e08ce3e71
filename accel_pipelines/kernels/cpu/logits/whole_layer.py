"""Each row's best tokens from the whole output layer, whose scores are reduced as they are made.

Of a segment there remain its edited tokens' scores, the others' mass, and those of them that are
among the best so far. Segments are fixed, so neither the batch nor the threads change a bit.
"""

import math

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.quantization import NIBBLES
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.linking import shared_routine
from accel_pipelines.kernels.cpu.logits.choosing import (
    NO_TOKEN,
    capped,
    choose,
    clear,
    offer,
    rescore,
)
from accel_pipelines.kernels.cpu.logits.sweep import (
    SEGMENT,
    BestTokens,
    SweepRoom,
    first_from,
    multiply,
    prepare,
    segments_of,
)
from accel_pipelines.kernels.cpu.on_arrays import PackedLinear
from accel_pipelines.kernels.cpu.rowwise import copy_row
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    exp,
    lanes_not_below,
    load,
    lowest_lane,
    maximum,
    reduce_max,
    reduce_sum,
    soft_cap,
    splat,
    where_below,
)
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4, load_vec4
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.kernels.output import Edits, TokenQuery
from accel_pipelines.parallel.team import CHUNKS, ThreadContext

# Most of int8's error is in the output layer, so its best candidates are scored again.
_RESCORED, MOST_RESCORED = 16, 64  # The second is for int4.
_LOWEST = float(np.finfo(np.float32).min)


@helper
def _peak_of(scores: Array) -> float:
    peaks = splat(-np.inf)
    for at in range(0, SEGMENT, VEC4):
        a, b, c, d = load_vec4(scores, at)
        peaks = maximum(peaks, maximum(maximum(a, b), maximum(c, d)))
    return reduce_max(peaks)


@helper
def _mass_of(scores: Array, peak: float, cap: float) -> float:
    """In units of the capped `peak`'s."""
    sums = splat(0.0)
    for at in range(0, SEGMENT if peak > -np.inf else 0, LANES):
        own = load(scores, at, at + LANES)
        if cap:
            own = where_below(own, _LOWEST, own, soft_cap(own, cap))
        sums = sums + exp(own - peak)
    return reduce_sum(sums)


@helper
def _offer_segment(scores: Array, first: int, values: Array, tokens: Array) -> None:
    for at in range(0, SEGMENT, LANES):
        lanes = lanes_not_below(load(scores, at, at + LANES), max(values[-1], _LOWEST))
        while lanes:
            column, lanes = at + lowest_lane(lanes), lanes & (lanes - 1)
            offer(values, tokens, scores[column], first + column)


@helper
def _reduce(
    block: Array,
    segment: int,
    rows: Array,
    query: TokenQuery,
    edits: Edits,
    edited: Array,
    masses: Array,
    best: BestTokens,
) -> None:
    first = segment * SEGMENT
    for place in range(len(rows)):
        scores, row = block[place], rows[place]
        if segment == 0:  # In float32 an overflow reaches every score.
            masses[place, -1, 0] = scores[0]
        stop = edits.starts[row + 1]
        index = first_from(edits.tokens, edits.starts[row], stop, first)
        while index < stop and edits.tokens[index] < first + SEGMENT:
            column = edits.tokens[index] - first
            edited[index], scores[column], index = scores[column], -np.inf, index + 1
        peak = _peak_of(scores)
        if peak > best.values[place, -1]:
            _offer_segment(scores, first, best.values[place], best.tokens[place])
        if query.normalizes_before or query.normalizes_after:
            peak = capped(peak, query.soft_cap)
            masses[place, segment, 0] = peak
            masses[place, segment, 1] = _mass_of(scores, peak, query.soft_cap)


@helper
def _mass_beyond(masses: Array, best: Array, cap: float) -> float:
    """The logarithm of the segments' mass, without that of the `best` scores."""
    peak, total = np.float64(capped(best[0], cap)), 0.0
    if peak == -np.inf:
        return peak
    for segment in range(len(masses)):
        total += masses[segment, 1] * math.exp(masses[segment, 0] - peak)
    for score in best:
        total -= math.exp(capped(score, cap) - peak)
    return peak + math.log(total) if total > 0 else -np.inf


@routine
def _conclude(
    hidden: Array,
    table: Array,
    bias: Array,
    masses: Array,
    best: BestTokens,
    place: int,
    edited: Array,
    query: TokenQuery,
    edits: Edits,
    row: int,
    found: BestTokens,
) -> None:
    """`best` is [chunks, rows, kept], and `place` is the row's there."""
    first, count = edits.starts[row], edits.starts[row + 1] - edits.starts[row]
    size, rest = count + best.values.shape[2], -np.inf
    scores, named = np.empty(size, np.float32), np.empty(size, np.int64)
    clear(scores, named)
    for index in range(count):
        scores[index], named[index] = edited[first + index], edits.tokens[first + index]
    if place >= 0:
        for chunk in range(len(best.values)):
            for rank in range(best.values.shape[2]):
                own = chunk, place, rank
                offer(scores[count:], named[count:], best.values[own], best.tokens[own])
        if query.normalizes_before or query.normalizes_after:
            rest = _mass_beyond(masses[place, :-1], scores[count:], query.soft_cap)
    floor = scores[-1]
    while size > count and named[size - 1] == NO_TOKEN:
        size -= 1
    if place >= 0 and len(table):
        rescore(hidden, table, bias, named[count:size], scores[count:])
        for index in range(count):
            is_raised = edits.biases[first + index] > 0 or edits.penalties[first + index] < 1
            if is_raised or scores[index] >= floor:
                rescore(hidden, table, bias, named[index : index + 1], scores[index:])
    choose(
        scores[:size], named[:size], rest, query, edits, row, found.values[row], found.tokens[row]
    )
    if place >= 0 and not np.isfinite(masses[place, -1, 0]):
        found.values[row, 0] = np.nan


@routine
def _rows_to_score(open_rows: Array, is_forced: Array) -> Array:
    rows, count = np.empty(len(is_forced), np.int64), 0
    for row in range(len(rows)):
        rows[count] = row
        count += open_rows[row] > 0 and not is_forced[row]
    return rows[:count]


def rescored_in(layer: PackedLinear) -> int:
    return MOST_RESCORED if layer.scheme == NIBBLES else _RESCORED


_rescored_in = helper(rescored_in)


@shared_routine
def from_whole_layer(
    layer: PackedLinear,
    table: Array,
    hidden: Array,
    query: TokenQuery,
    edits: Edits,
    found: BestTokens,
    room: SweepRoom,
    thread: ThreadContext,
) -> None:
    """For the open rows. A team shares those in its first and last phase, and else the segments."""
    phase, chunk = take_work(thread, 3)
    while phase >= 0:
        chunks, rows = thread.sync[CHUNKS], _rows_to_score(room.open_rows, edits.is_forced)
        count, segments, kept = len(rows), segments_of(layer), query.count
        if len(table):
            kept = max(_rescored_in(layer), kept + _RESCORED // 2)
        masses = room.summaries[: count * (segments + 1) * 2].reshape(count, segments + 1, 2)
        values = room.values[: chunks * count * kept].reshape(chunks, count, kept)
        tokens = room.tokens[: chunks * count * kept].reshape(chunks, count, kept)
        if phase == 0:
            inputs = room.inputs[: count * layer.inputs].reshape(count, layer.inputs)
            for place in range(*chunk_range(count, chunk, chunks)):
                copy_row(hidden[rows[place]], inputs[place], layer.inputs)
            prepare(layer, inputs, room.prepared, chunk, chunks)
        elif phase == 1 and count:
            block, own = (
                np.empty((count, SEGMENT), np.float32),
                BestTokens(values[chunk], tokens[chunk]),
            )
            clear(own.values.reshape(-1), own.tokens.reshape(-1))
            for segment in range(*chunk_range(segments, chunk, chunks)):
                multiply(layer, room.prepared, chunk_range(count, 0, 1), segment * SEGMENT, block)
                _reduce(block, segment, rows, query, edits, room.edited, masses, own)
        elif phase == 2:
            for row in range(*chunk_range(len(hidden), chunk, chunks)):
                if room.open_rows[row]:
                    place = -1 if edits.is_forced[row] else first_from(rows, 0, count, row)
                    bias, best = layer.epilogue[0], BestTokens(values, tokens)
                    _conclude(
                        hidden[row], table, bias, masses, best, place, room.edited, query, edits,
                        row, found,
                    )  # fmt: skip
        phase, chunk = next_work(thread, 3)
