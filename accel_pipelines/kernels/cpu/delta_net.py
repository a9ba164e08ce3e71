"""The gated delta net, a token at a time, so that a prefill gives the bits of decoding.

A state is [value heads, blocks of columns, key_dim, `STATE_COLUMNS`], and then the convolution's
latest inputs, [taps - 1, channels]. A thread takes a head of keys through all the entries in their
order, so one entry may continue a state that another has just left.
"""

import math
from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper
from accel_pipelines.kernels.cpu.linking import shared_routine
from accel_pipelines.kernels.cpu.rowwise import apply_prologue, normalize, scale_row
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    load,
    multiply_add,
    reduce_sum,
    sigmoid,
    splat,
    store,
)
from accel_pipelines.kernels.descriptions import STATE_COLUMNS

_Pair = tuple[Array, Array]  # of a state's part: before an entry, and after it. They may be one.


@helper
def _convolve(inputs: Array, taps: Array, history: _Pair, first: int, out: Array) -> None:
    """As many channels as `out` has, from `first` on. `taps` is [taps, channels]."""
    (before, after), (count, channels), stop = history, taps.shape, first + len(out)
    for at in range(first, stop, LANES):
        total = splat(0.0)
        for tap in range(count):
            own = load(before[tap * channels :] if tap < count - 1 else inputs, at, stop)
            total = multiply_add(own, load(taps[tap], at, stop), total)
            if tap:
                store(after[(tap - 1) * channels :], at, stop, own)
        store(out, at - first, len(out), total)


@helper
def _dot(left: Array, right: Array) -> float:
    total = splat(0.0)
    for at in range(0, len(left), LANES):
        total = multiply_add(load(left, at, len(left)), load(right, at, len(left)), total)
    return reduce_sum(total)


@helper
def _to_length(row: Array, length: float) -> None:
    scale_row(row, length / math.sqrt(_dot(row, row) + 1e-6))


@helper
def _advance(
    matrix: _Pair, query: Array, key: Array, value: Array, decay: float, strength: float, out: Array
) -> None:
    """One pass reads a block for both the key and the query, and the next one changes it."""
    (before, after), width, overlap = matrix, len(out), _dot(query, key)
    for first in range(0, width, STATE_COLUMNS):
        start, second = first * len(key), first + LANES
        known_low = known_high = found_low = found_high = splat(0.0)
        for row in range(len(key)):
            at, k, q = start + row * STATE_COLUMNS, key[np.uintp(row)], query[np.uintp(row)]
            low, high = load(before, at, at + LANES), load(before, at + LANES, at + 2 * LANES)
            known_low, known_high = (
                multiply_add(low, k, known_low),
                multiply_add(high, k, known_high),
            )
            found_low, found_high = (
                multiply_add(low, q, found_low),
                multiply_add(high, q, found_high),
            )
        change_low = (load(value, first, width) - known_low * decay) * strength
        change_high = (load(value, second, width) - known_high * decay) * strength
        store(out, first, width, multiply_add(change_low, overlap, found_low * decay))
        store(out, second, width, multiply_add(change_high, overlap, found_high * decay))
        for row in range(len(key)):
            at, k = start + row * STATE_COLUMNS, key[np.uintp(row)]
            low, high = load(before, at, at + LANES), load(before, at + LANES, at + 2 * LANES)
            store(after, at, at + LANES, multiply_add(change_low, k, low * decay))
            store(after, at + LANES, at + 2 * LANES, multiply_add(change_high, k, high * decay))


@helper
def _gate(gates: Array, out: Array) -> None:
    for at in range(0, len(out), LANES):
        gate = load(gates, at, len(out))
        store(out, at, len(out), load(out, at, len(out)) * (gate * sigmoid(gate)))


@helper
def _step(
    row: Array, state: _Pair, key_head: int, phase: Any, learnt: tuple[Array, Array, Array],
    mixed: Array, out: Array,
) -> None:  # fmt: skip
    """One entry, in one head of keys. `mixed` has room for that head's channels."""
    (before, after), (taps, by_head, affine) = state, learnt
    heads, value_dim, group, key_dim = phase.num_heads, phase.head_dim, phase.group, phase.key_dim
    keys_at, gates_at = heads // group * key_dim, taps.shape[1]
    size = key_dim * ((value_dim + STATE_COLUMNS - 1) // STATE_COLUMNS * STATE_COLUMNS)
    history = before[heads * size :], after[heads * size :]
    for part in range(3):
        width = key_dim if part < 2 else group * value_dim
        _convolve(
            row, taps, history, part * keys_at + key_head * width, mixed[part * key_dim :][:width]
        )
    apply_prologue(mixed, mixed, phase.prologue, affine, 0.0)
    query, key = mixed[:key_dim], mixed[key_dim : 2 * key_dim]
    _to_length(query, 1 / math.sqrt(key_dim))
    _to_length(key, 1.0)
    for member in range(group):
        head = key_head * group + member
        strength = 1 / (1 + math.exp(-float(row[gates_at + len(out) + head])))
        step = float(row[gates_at + len(out) + heads + head] + by_head[1, head])
        softplus = max(step, 0.0) + math.log1p(math.exp(-abs(step)))
        # It stops short of the slow denormal numbers.
        decay = math.exp(-min(by_head[0, head] * softplus, 40.0))
        matrix, own = (before[head * size :], after[head * size :]), out[head * value_dim :]
        value, own = mixed[2 * key_dim + member * value_dim :], own[:value_dim]
        _advance(matrix, query, key, value, decay, strength, own)
        normalize(own, own, False, affine, phase.epsilon)
        _gate(row[gates_at + head * value_dim :], own)


@shared_routine
def delta_net(
    projected: Array,
    states: Array,
    state_ids: Array,
    key_heads: tuple[int, int],
    phase: Any,
    vectors: Array,
    out: Array,
) -> None:
    """`vectors` has the taps, the heads' rates and their biases, and the norm's [gain, shift]."""
    heads, value_dim = phase.num_heads, phase.head_dim
    channels = projected.shape[1] - out.shape[1] - 2 * heads
    taps, rest = vectors[: phase.taps * channels], vectors[phase.taps * channels :]
    learnt = (
        taps.reshape(phase.taps, channels),
        rest[: 2 * heads].reshape(2, heads),
        rest[2 * heads :][: 2 * value_dim].reshape(2, value_dim),
    )
    mixed = np.empty(2 * phase.key_dim + phase.group * value_dim, np.float32)
    for key_head in range(*key_heads):
        for entry in range(len(out)):
            state = (
                states[state_ids[0, entry], phase.layer],
                states[state_ids[1, entry], phase.layer],
            )
            _step(projected[entry], state, key_head, phase, learnt, mixed, out[entry])
