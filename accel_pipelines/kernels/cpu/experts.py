"""Mixtures of experts: routing, rows grouped by expert, and their sum in a fixed order.

A pair is an entry and one of its experts. Each expert's pairs lie together, in the entries' order.

The router is float32 in every precision. An entry's results are added best first, so neither the
batch nor the threads change a bit.
"""

from typing import Any, NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.attention.varlen import biased_softmax
from accel_pipelines.kernels.cpu.gemm.linear import multiply_rows
from accel_pipelines.kernels.cpu.gemm.preparing import PreparedRows
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.rowwise import add_row, copy_row
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, multiply_add, sigmoid, splat, store
from accel_pipelines.kernels.cpu.sync import chunk_range

_READING_ROWS = 8  # Reading a panel takes about as long as multiplying it by this many.


class _Routes(NamedTuple):
    weights: Array  # [entries, experts for each], the best first
    places: Array  # the same: each one's expert, and once they are grouped its pair's row
    starts: Array  # [experts + 1]: each one's first pair, and then their number


def route_floats(per_entry: int, experts: int) -> int:
    """What `routes_in` needs for each entry."""
    return 2 * per_entry + experts + 1


@routine
def routes_in(buffer: Array, entries: int, phase: Any) -> _Routes:
    pairs, words = entries * phase.per_entry, buffer.view(np.int32)
    return _Routes(
        buffer[:pairs].reshape(entries, phase.per_entry),
        words[pairs : 2 * pairs].reshape(entries, phase.per_entry),
        words[2 * pairs : 2 * pairs + phase.experts + 1],
    )


@helper
def _choose(scores: Array, chosen: Array) -> None:
    """The best first. Even among NaNs they are all different."""
    for expert in range(len(scores)):
        at = min(expert, len(chosen))
        while at > 0 and scores[expert] > scores[chosen[at - 1]]:
            if at < len(chosen):
                chosen[at] = chosen[at - 1]
            at -= 1
        if at < len(chosen):
            chosen[at] = expert


@routine
def route(
    scores: Array, entries: tuple[int, int], phase: Any, vectors: Array, routes: _Routes
) -> None:
    """`vectors` has the experts' scales, and then their biases. It overwrites `scores`."""
    count = phase.experts
    chances, no_bias = np.empty(count + LANES, np.float32), np.empty((0, 0), np.float32)
    for entry in range(*entries):
        own, weights, chosen = scores[entry, :count], routes.weights[entry], routes.places[entry]
        if phase.is_sigmoid:
            for at in range(0, count, LANES):
                store(chances, at, count, sigmoid(load(own, at, count)))
            copy_row(chances, own, count)
            add_row(vectors[count:], own)
        else:
            copy_row(own, chances, count)
            biased_softmax(chances, count, no_bias, 0, 0)
        _choose(own, chosen)
        total = np.float32(1e-20)
        for expert in chosen:
            total += chances[expert]
        for rank, expert in enumerate(chosen):
            share = chances[expert] / total if phase.renormalizes else chances[expert]
            weights[rank] = share * vectors[expert]


@helper
def group(routes: _Routes) -> None:
    """A counting sort, which fills each expert's rows from their end."""
    _, places, starts = routes
    for expert in range(len(starts)):
        starts[expert] = 0
    for entry in range(len(places)):
        for expert in places[entry]:
            starts[expert] += 1
    for expert in range(1, len(starts)):
        starts[expert] += starts[expert - 1]
    for entry in range(len(places) - 1, -1, -1):
        for rank, expert in enumerate(places[entry]):
            starts[expert] -= 1
            places[entry, rank] = starts[expert]


@helper
def gather(
    by_entry: PreparedRows, entries: tuple[int, int], places: Array, by_pair: PreparedRows
) -> None:
    """An entry is prepared once, for all its experts."""
    for entry in range(*entries):
        words, scales = by_entry.values[entry].view(np.float32), by_entry.quantization[entry]
        for place in places[entry]:
            copy_row(words, by_pair.values[place].view(np.float32), len(words))
            copy_row(scales, by_pair.quantization[place], len(scales))


@helper
def _panel_cost(starts: Array, expert: int) -> int:
    rows: int = starts[expert + 1] - starts[expert]
    return rows + _READING_ROWS if rows else 0


@routine
def multiply_by_expert(
    inputs: PreparedRows,
    starts: Array,
    prologue: tuple[int, int, float, int],
    weights: Array,
    epilogues: Array,
    out: Array,
    chunk: int,
    chunks: int,
) -> None:
    """All the experts' panels form one row, of whose cost each chunk takes an equal part."""
    total, count = 0, weights.shape[1]
    for expert in range(len(weights)):
        total += _panel_cost(starts, expert) * count
    low, high = chunk_range(total, chunk, chunks)
    for expert in range(len(weights)):
        cost = _panel_cost(starts, expert)
        panels = max(low // max(cost, 1), 0), min(high // max(cost, 1), count)
        if cost and panels[0] < panels[1]:
            rows = starts[expert] + np.intp(0), starts[expert + 1] + np.intp(0)
            own = weights[expert]
            multiply_rows(inputs, rows, prologue, own, panels, epilogues[expert], out[:0], out, 0)
        low, high = low - cost * count, high - cost * count


@helper
def combine(results: Array, entries: tuple[int, int], routes: _Routes, out: Array) -> None:
    width = out.shape[1]
    for entry in range(*entries):
        for at in range(0, width, LANES):
            total = splat(0.0)
            for rank, place in enumerate(routes.places[entry]):
                weight = routes.weights[entry, rank]
                total = multiply_add(load(results[place], at, width), weight, total)
            store(out[entry], at, width, total)
