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
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.linking import shared_routine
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
    load,
    maximum,
    multiply_add,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from accel_pipelines.kernels.cpu.simd.vec4 import VEC4
from accel_pipelines.kernels.cpu.sync import chunk_range, next_work, take_work
from accel_pipelines.kernels.cpu.workspace import allocate
from accel_pipelines.kernels.descriptions import Linear
from accel_pipelines.kernels.output import Edits
from accel_pipelines.parallel.team import CHUNKS, ThreadContext

_PANEL = FLOAT32.tile.width
_PANELS_AT_ONCE = 32
_HALF = 0.51  # with room for float32's rounding on the way
_ROUNDING = 2.0**-24
_SIZE, _SCALE, _FIRST_SCORE, _FACTS = range(4)  # of a row, ahead of its panels' upper bounds


class PrunedArgmax(NamedTuple):
    spread: Array  # what each input is multiplied by
    approximate: PackedLinear
    bounds: Array  # [3, tokens]: the error for an input's summed sizes, for its scale, and for any


def pruned_argmax_of(layer: PackedLinear) -> PrunedArgmax:
    """From a layer that computes in float32. The cache holds it, so a warm start needs no torch."""
    import torch

    from accel_pipelines.kernels.cpu.gemm.packing import pack, unpacked

    exact, width, inputs = layer.weights, INT8.tile.width, layer.inputs
    # What all tokens share changes no choice, and inputs of one spread have the least error.
    sample = unpacked(exact[:: (len(exact) + _PANELS_AT_ONCE - 1) // _PANELS_AT_ONCE])
    centre, spread = sample.mean(dim=0), sample.std(dim=0)
    spread = spread.clamp(min=float(spread.max()) / 100 or 1.0)

    tokens = (layer.outputs + SEGMENT - 1) // SEGMENT * SEGMENT
    weights = allocate(np.int8, (layer.outputs + width - 1) // width, (inputs + 3) // 4, width, 4)
    epilogue, bounds = sample.new_zeros(2, 3, tokens)
    for first in range(0, len(exact), _PANELS_AT_ONCE):
        start = first * _PANEL
        bias = torch.from_numpy(
            layer.epilogue[0, start : layer.outputs][: _PANELS_AT_ONCE * _PANEL]
        )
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
    approximate = layer._replace(weights=weights, epilogue=epilogue.numpy(), scheme=NARROW)
    return PrunedArgmax(spread.numpy(), approximate, bounds.numpy())


@routine
def _spread_row(hidden: Array, spread: Array, out: Array, facts: Array) -> None:
    """It notes the summed sizes of the values that will be rounded, and their scale."""
    width, sizes = len(out), splat(0.0)
    padded = np.zeros((width + VEC4 - 1) // VEC4 * VEC4, np.float32)
    for at in range(0, width, LANES):
        store(out, at, width, load(hidden, at, width) * load(spread, at, width))
    copy_row(out, padded, width)
    rotate(padded[:width], NARROW, False)
    for at in range(0, width, LANES):
        values = load(padded, at, width)
        sizes = sizes + maximum(values, 0.0 - values)
    facts[_SIZE], facts[_SCALE] = reduce_sum(sizes), quantization_of(padded, NARROW)[0]


@helper
def _bound_segment(
    block: Array, first: int, bounds: Array, edits: Edits, summaries: Array, floors: Array
) -> None:
    """Notes the most that each panel's best can score, and the least that a row's best does."""
    for row in range(len(block)):
        scores, facts, stop, lower = (
            block[row],
            summaries[row],
            edits.starts[row + 1],
            splat(-np.inf),
        )
        if first == 0:
            facts[_FIRST_SCORE] = scores[0]
        index = first_from(edits.tokens, edits.starts[row], stop, first)
        while index < stop and edits.tokens[index] < first + SEGMENT:
            scores[edits.tokens[index] - first], index = -np.inf, index + 1
        for start in range(first, first + SEGMENT, _PANEL):
            upper = splat(-np.inf)
            for at in range(start, start + _PANEL, LANES):
                end, own = at + LANES, load(scores, at - first, at - first + LANES)
                error = multiply_add(
                    load(bounds[0], at, end), facts[_SIZE], load(bounds[2], at, end)
                )
                error = multiply_add(load(bounds[1], at, end), facts[_SCALE], error)
                upper, lower = maximum(upper, own + error), maximum(lower, own - error)
            facts[_FACTS + start // _PANEL] = reduce_max(upper)
        floors[row] = max(floors[row], reduce_max(lower))


@routine
def _choose_exactly(
    layer: PackedLinear,
    hidden: Array,
    rows: tuple[int, int],
    summaries: Array,
    floors: Array,
    edits: Edits,
    found: BestTokens,
) -> None:
    """The lower token wins a tie. A panel is read from memory once, for all the rows."""
    sums, weights = np.empty((1, _PANEL), np.float32), layer.weights
    for panel in range(len(weights)):
        for row in range(*rows):
            if not summaries[row, _FACTS + panel] >= floors[row] or edits.is_forced[row]:
                continue
            multiply_tile(hidden[row : row + 1], weights[panel], sums, 0, _PANEL)
            for token in range(panel * _PANEL, min((panel + 1) * _PANEL, layer.outputs)):
                score, stop = (
                    sums[0, token % _PANEL] + layer.epilogue[0, token],
                    edits.starts[row + 1],
                )
                if score > found.values[row, 0]:
                    index = first_from(edits.tokens, edits.starts[row], stop, token)
                    if index == stop or edits.tokens[index] != token:
                        found.values[row, 0], found.tokens[row, 0] = score, token


@shared_routine
def from_pruned_argmax(
    own: PrunedArgmax,
    layer: PackedLinear,
    hidden: Array,
    edits: Edits,
    found: BestTokens,
    room: SweepRoom,
    thread: ThreadContext,
) -> None:
    """It closes all rows but the forced ones. Every edit counts as a ban."""
    phase, chunk = take_work(thread, 3)
    while phase >= 0:
        chunks, count, segments = thread.sync[CHUNKS], len(hidden), segments_of(layer)
        rows, width = chunk_range(count, chunk, chunks), _FACTS + segments * SEGMENT // _PANEL
        summaries = room.summaries[: count * width].reshape(count, width)
        floors = room.values[: chunks * count].reshape(chunks, count)
        if phase == 0:
            inputs = room.inputs[: hidden.size].reshape(hidden.shape)
            for row in range(*rows):
                _spread_row(hidden[row], own.spread, inputs[row], summaries[row])
            prepare(own.approximate, inputs, room.prepared, chunk, chunks)
        elif phase == 1:
            block = np.empty((count, SEGMENT), np.float32)
            for row in range(count):
                floors[chunk, row] = -np.inf
            for segment in range(*chunk_range(segments, chunk, chunks)):
                first = segment * SEGMENT
                multiply(own.approximate, room.prepared, chunk_range(count, 0, 1), first, block)
                _bound_segment(block, first, own.bounds, edits, summaries, floors[chunk])
        else:
            for row in range(*rows):
                for other in range(1, chunks):
                    floors[0, row] = max(floors[0, row], floors[other, row])
                is_finite = np.isfinite(summaries[row, _FIRST_SCORE])
                found.values[row, 0], found.tokens[row, 0] = -np.inf if is_finite else np.nan, 0
                room.open_rows[row] = edits.is_forced[row]
            _choose_exactly(layer, hidden, rows, summaries, floors[0], edits, found)
        phase, chunk = next_work(thread, 3)
