"""What happens to queries and keys before they meet: QK-norm, rotary positions and the scale."""

from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper
from accel_pipelines.kernels.cpu.rowwise import normalize
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, store
from accel_pipelines.kernels.descriptions import Heads

NO_NORMS, NORMS_FIRST, NORMS_LAST = range(3)


def rotations_for(positions: Array, rotaries: Array) -> Array:
    """[rotaries, entries, cosines | sines]. A rotary's row is its frequencies, then its scale."""
    if not len(rotaries):
        return np.empty((0, 0, 0), np.float32)
    # The angle is rounded to float32, as in transformers.
    angles = (positions[:, None].astype(np.float32) * rotaries[:, None, :-1]).astype(np.float64)
    waves = np.concatenate([np.cos(angles), np.sin(angles)], axis=2).astype(np.float32)
    return waves * rotaries[:, None, -1:]


@helper
def _rotate(head: Array, rotation: Array) -> None:
    half = len(head) // 2
    for at in range(0, half, LANES):
        low, high = load(head, at, half), load(head, half + at, 2 * half)
        cos, sin = load(rotation, at, half), load(rotation, half + at, 2 * half)
        store(head, at, half, low * cos - high * sin)
        store(head, half + at, 2 * half, high * cos + low * sin)


@helper
def transform_heads(
    projected: Array,
    entries: tuple[int, int],
    heads: Heads,
    phase: Any,
    norms: Array,
    rotations: Array,
) -> None:
    """In place. `norms` is empty, or has the [gain, shift] of the queries' and of the keys'."""
    num_heads, head_dim, group = heads
    if not len(norms) and phase.rotary < 0 and phase.query_scale == 1.0:
        return
    for entry in range(*entries):
        row = projected[entry]
        for index in range(num_heads + num_heads // group):
            head, is_key = row[index * head_dim : (index + 1) * head_dim], int(index >= num_heads)
            if phase.rotary >= 0 and phase.head_norms == NORMS_LAST:
                _rotate(head, rotations[phase.rotary, entry])
            if len(norms):
                normalize(head, head, False, norms[is_key], phase.epsilon)
            if phase.rotary >= 0 and phase.head_norms != NORMS_LAST:
                _rotate(head, rotations[phase.rotary, entry])
        inner = num_heads * head_dim
        for at in range(0, inner, LANES):
            store(row, at, inner, load(row, at, inner) * phase.query_scale)
