"""What scales a row feature by feature: sigmoid gates, and a layer's own embeddings."""

from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.attention.kv_layout import head_stride, pad_heads
from accel_pipelines.kernels.cpu.jit import helper, kernel, routine
from accel_pipelines.kernels.cpu.rowwise import apply_prologue, normalize
from accel_pipelines.kernels.cpu.simd.vec import LANES, load, multiply_add, sigmoid, splat, store
from accel_pipelines.kernels.cpu.simd.vec4 import (
    VEC4,
    load_vec4,
    store_vec4,
    vec4_scale,
    vec4_stride,
)


@helper
def apply_gates(gates: Array, row: Array) -> None:
    """There is one for each feature, or one for all."""
    for at in range(0, len(row), LANES):
        gate = load(gates, at, len(row)) if len(gates) > 1 else splat(gates[0])
        store(row, at, len(row), load(row, at, len(row)) * sigmoid(gate))


@kernel
def pack_embeddings(rows: Array, width: int, table: Array) -> None:
    """Each layer's `width` values are kept as a head of keys is."""
    for row in range(len(rows)):
        pad_heads(rows[row], width, width, table[row])


@routine
def gate_embeddings(
    gates: Array,
    projected: Array,
    table: Array,
    tokens: Array,
    entries: tuple[int, int],
    phase: Any,
    affine: Array,
    out: Array,
) -> None:
    """`projected` and `table` have all the layers' values. It overwrites `gates`."""
    width = out.shape[1]
    stored = np.empty((width + VEC4 - 1) // VEC4 * VEC4, np.float32)
    for entry in range(*entries):
        row, own = table[tokens[entry], phase.layer * head_stride(table, width) :], out[entry]
        for vec4 in range(len(stored) // VEC4):
            at = vec4 * vec4_stride(table)
            (a, b, c, d), scale = load_vec4(row, at), vec4_scale(row, at)
            store_vec4(stored, vec4 * VEC4, (a * scale, b * scale, c * scale, d * scale))
        normalize(
            projected[entry, phase.layer * width :][:width], own, False, affine, phase.epsilon
        )
        apply_prologue(gates[entry], gates[entry], phase.prologue, affine, 0.0)
        for at in range(0, width, LANES):
            total = multiply_add(load(stored, at, width), phase.scale, load(own, at, width))
            store(own, at, width, total * load(gates[entry], at, width))
