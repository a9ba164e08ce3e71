"""A low-rank first pass, which finds the few tokens that are worth scoring (SVD-softmax, by Shim
et al., 2017).

Each token gets an estimate from a third as many products, which is kept in one byte: its level.
The best estimates are scored in full. The part of the hidden state that the estimates do not see
gives each row its own typical error, and every token within `doubt` such errors of the best score
is scored too. Where that would be too many, the row stays open for the whole layer.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.linking import shared_routine
from accel_pipelines.kernels.cpu.logits.choosing import choose, edited, rescore
from accel_pipelines.kernels.cpu.logits.sweep import (
    SEGMENT,
    BestTokens,
    SweepRoom,
    multiply,
    prepare,
    segments_of,
)
from accel_pipelines.kernels.cpu.on_arrays import PackedLinear
from accel_pipelines.kernels.cpu.rowwise import row_maximum
from accel_pipelines.kernels.cpu.simd.vec import (
    Vec,
    broadcast,
    element_pointer,
    lowest_lane,
    maximum,
    minimum,
    reduce_sum,
    rough_exp2,
    splat,
    where_below,
)
from accel_pipelines.kernels.cpu.simd.vec4 import TOP_BYTE, VEC4, load_vec4, store_bytes
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.kernels.cpu.token_tables import dot
from accel_pipelines.kernels.output import Edits, TokenQuery
from accel_pipelines.parallel.team import CHUNKS, ThreadContext

_LOWEST_LEVEL, HIGHEST_LEVEL = -128, 127
BENEFIT = 3.0  # An estimate is raised by so many of its typical errors.


class FirstPass(NamedTuple):
    # To `rank - 1` features, the mean of all scores, and then samples of the estimates' error.
    projection: PackedLinear
    estimates: PackedLinear  # from those features and the typical error, in levels over that mean
    step: float  # from one level to the next
    fewest: int  # tokens that are scored
    most: int
    doubt: float


@intrinsic
def _not_below(typing: Any, levels: Any, start: Any, least: Any) -> Any:
    """A bit for each of 64 levels."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte, first = ir.IntType(8), element_pointer(context, builder, signature, arguments)
        own = builder.load(builder.bitcast(first, ir.VectorType(byte, VEC4).as_pointer()), align=1)
        bounds = broadcast(builder, builder.trunc(arguments[2], byte), VEC4)
        return builder.bitcast(builder.icmp_signed(">=", own, bounds), ir.IntType(VEC4))

    return types.int64(levels, types.intp, types.intp), lower


@intrinsic
def _count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@helper
def _in_range(levels: Vec) -> Vec:
    return minimum(maximum(levels, _LOWEST_LEVEL), HIGHEST_LEVEL)


@helper
def _store_levels(block: Array, levels: Array, first: int) -> None:
    for row in range(len(block)):
        for at in range(0, SEGMENT, VEC4):
            a, b, c, d = load_vec4(block, row * SEGMENT + at)
            bounded = _in_range(a), _in_range(b), _in_range(c), _in_range(d)
            store_bytes(levels, row * levels.shape[1] + first + at, bounded)


@helper
def _count_from(levels: Array, least: int) -> int:
    count = 0
    for at in range(0, len(levels), VEC4):
        count += _count_bits(_not_below(levels, at, least))
    return count


@helper
def _cut_for(levels: Array, count: int) -> int:
    """The highest level that so many reach, or else the one above the lowest."""
    low, high = _LOWEST_LEVEL + 1, HIGHEST_LEVEL
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if _count_from(levels, middle) >= count else (low, middle - 1)
    return low


@helper
def _take_from(levels: Array, least: int, named: Array, count: int) -> int:
    """Add those tokens to the `count` that are named. Returns how many there are, or would be."""
    for at in range(0, len(levels), VEC4):
        bits = _not_below(levels, at, least)
        while bits:
            if count == len(named):
                return count + 1
            token, bits = at + lowest_lane(bits), bits & (bits - 1)
            named[count], levels[token], count = token, _LOWEST_LEVEL, count + 1
    return count


@helper
def _mass_of_rest(levels: Array, cut: int, step: float) -> float:
    """Its logarithm, over the mean score. A loaded level also has its word's lower bytes, which
    add half a level on average."""
    scale, sums = step / math.log(2), splat(0.0)
    whole: Any = np.float32(math.ceil(cut * scale))
    to_exponent = np.float32(scale / TOP_BYTE)
    for at in range(0, len(levels), VEC4):
        for own in load_vec4(levels, at):
            mass = rough_exp2(own * to_exponent, whole)
            sums = sums + where_below(own, (_LOWEST_LEVEL + 1) * TOP_BYTE, 0.0, mass)
    return math.log(reduce_sum(sums)) + whole * math.log(2) - step * 3 / 8


@routine
def _conclude(
    own: FirstPass,
    table: Array,
    bias: Array,
    hidden: Array,
    levels: Array,
    mean: float,
    error: float,
    query: TokenQuery,
    edits: Edits,
    row: int,
    found: BestTokens,
) -> bool:
    """Whether the row has its result."""
    first, count = edits.starts[row], edits.starts[row + 1] - edits.starts[row]
    if edits.is_forced[row] or count > own.most or not np.isfinite(mean + error):
        return False
    scores, named = np.empty(own.most, np.float32), np.empty(own.most, np.int64)
    for index in range(count):
        named[index] = edits.tokens[first + index]
        levels[named[index]] = _LOWEST_LEVEL
    # Search cares more for the runners-up, the more of them it asks for.
    cut = _cut_for(levels, own.fewest + own.fewest * (query.count - 1) // 16)
    size = _take_from(levels, cut, named, count)
    if not count + query.count <= size <= own.most:
        return False
    rescore(hidden, table, bias, named[:size], scores)
    best = row_maximum(scores[count:], size - count)
    for index in range(count):
        best = max(best, min(scores[index], edited(scores[index], edits, first + index)))
    needed = (best - mean - own.doubt * error) / own.step
    if not needed > _LOWEST_LEVEL + 1:
        return False
    if needed < cut:
        cut, scored = math.floor(needed), size
        size = _take_from(levels, cut, named, scored)
        if size > own.most:
            return False
        rescore(hidden, table, bias, named[scored:size], scores[scored:])
    rest = -np.inf
    if query.normalizes_before or query.normalizes_after:
        # Normal errors add half of their variance to the logarithm of a mass.
        rest = mean + _mass_of_rest(levels, cut, own.step) + (error / 2 - BENEFIT) * error
    choose(
        scores[:size], named[:size], rest, query, edits, row, found.values[row], found.tokens[row]
    )
    return True


@shared_routine
def from_first_pass(
    own: FirstPass,
    table: Array,
    bias: Array,
    hidden: Array,
    query: TokenQuery,
    edits: Edits,
    found: BestTokens,
    room: SweepRoom,
    thread: ThreadContext,
) -> None:
    """It closes the rows that it is sure of."""
    phase, chunk = take_work(thread, 4)
    while phase >= 0:
        chunks, count, rank = thread.sync[CHUNKS], len(hidden), own.estimates.inputs
        rows, width = chunk_range(count, chunk, chunks), own.projection.outputs
        features = room.inputs[: count * width].reshape(count, width)
        segments = segments_of(own.estimates)
        levels = room.summaries.view(np.int8)[: count * segments * SEGMENT]
        levels = levels.reshape(count, segments * SEGMENT)
        if phase == 0 and rows[0] < rows[1]:
            prepare(own.projection, hidden, room.prepared, chunk, chunks)
            multiply(own.projection, room.prepared, rows, 0, features)
        elif phase == 1:
            for row in range(*rows):
                samples, mean = features[row, rank:], features[row, rank - 1]
                features[row, rank - 1] = math.sqrt(dot(samples, samples, len(samples)))
                features[row, rank] = mean
            prepare(own.estimates, features, room.prepared, chunk, chunks)
        elif phase == 2:
            block = np.empty((count, SEGMENT), np.float32)
            for segment in range(*chunk_range(segments, chunk, chunks)):
                start = segment * SEGMENT
                multiply(own.estimates, room.prepared, chunk_range(count, 0, 1), start, block)
                _store_levels(block, levels, start)
        elif phase == 3:
            for row in range(*rows):
                error, mean = features[row, rank - 1], features[row, rank]
                room.open_rows[row] = not _conclude(
                    own,
                    table,
                    bias,
                    hidden[row],
                    levels[row],
                    mean,
                    error,
                    query,
                    edits,
                    row,
                    found,
                )
        phase, chunk = next_work(thread, 4)
