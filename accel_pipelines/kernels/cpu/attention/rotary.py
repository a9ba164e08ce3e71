"""What happens to queries and keys before they meet: QK-norm, rotary positions and the scale."""

import math
from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper, kernel
from accel_pipelines.kernels.cpu.rowwise import normalize, scale_row
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, store
from accel_pipelines.kernels.descriptions import Heads


def rotations_for(positions: Array, rotaries: Array) -> Array:
    """[cosines | sines, entries, frequencies], for `rotaries` of [frequencies | their scales]."""
    rotations = np.empty((2, len(positions), rotaries.shape[1]), np.float32)
    if rotaries.size:
        fill_rotations(positions, rotaries, rotations[0], rotations[1])
    return rotations


@kernel
def fill_rotations(positions: Array, rotaries: Array, cosines: Array, sines: Array) -> None:
    for entry in range(len(positions)):
        for at in range(rotaries.shape[1]):
            # The angle is rounded to float32, as in transformers.
            angle = np.float64(np.float32(positions[entry]) * rotaries[0, at])
            cosines[entry, at] = np.float32(math.cos(angle)) * rotaries[1, at]
            sines[entry, at] = np.float32(math.sin(angle)) * rotaries[1, at]


@helper
def _rotate(head: Array, cosines: Array, sines: Array, half: int) -> None:
    for at in range(0, half, LANES):
        low, high = load(head, at, half), load(head, half + at, 2 * half)
        cos, sin = load(cosines, at, half), load(sines, at, half)
        store(head, at, half, low * cos - high * sin)
        store(head, half + at, 2 * half, high * cos + low * sin)


@helper
def transform_heads(
    projected: Array,
    entries: tuple[int, int],
    positions: Array,
    heads: Heads,
    phase: Any,
    norms: Array,
    rotations: Array,
) -> None:
    """In place. `norms` has a [gain, shift] for the first few of the queries, keys and values."""
    num_heads, head_dim, group = heads
    key_heads = num_heads // group if phase.has_keys else 0
    for entry in range(*entries):
        row, first = projected[entry], phase.rotary_at
        cosines, sines = rotations[0, entry, first:], rotations[1, entry, first:]
        for index in range(num_heads + key_heads * (2 if len(norms) > 2 else 1)):
            head = row[index * head_dim : (index + 1) * head_dim]
            part = int(index >= num_heads) + int(index >= num_heads + key_heads)
            half = phase.frequencies if part < 2 else 0
            _rotate(head, cosines, sines, 0 if phase.norms_first else half)
            if part < len(norms):
                normalize(head, head, False, norms[part], phase.epsilon)
            _rotate(head, cosines, sines, half if phase.norms_first else 0)
        growth = phase.growth_rate * math.log1p(positions[entry] // phase.growth_span)
        scale_row(row[: num_heads * head_dim], phase.scale * (1 + growth))
