"""The formats of a precision, and its KV cache."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.attention.kv_layout import vec4s_in_a_slot, write_layers
from accel_pipelines.kernels.cpu.gemm.formats import (
    BFLOAT16,
    BFLOAT16_WEIGHTS,
    FLOAT32,
    FORMATS,
    INT8,
    WeightFormat,
)
from accel_pipelines.kernels.cpu.simd.vec4 import SCALED_VEC4, VEC4
from accel_pipelines.kernels.cpu.workspace import lease
from accel_pipelines.kernels.descriptions import CacheShape, Heads
from accel_pipelines.kernels.runtime import Values


@dataclass(frozen=True)
class CpuRuntime:
    """Implements `Runtime`."""

    precision: str
    bfloat16_weights: bool = False  # Every matrix is one, so float32 need not widen them.
    device_name = "cpu"

    @property
    def format(self) -> WeightFormat:
        keeps_weights = self.bfloat16_weights and self.precision == "float32"
        return BFLOAT16_WEIGHTS if keeps_weights else FORMATS[self.precision]

    @property
    def cautions(self) -> tuple[str, ...]:
        if not self.format.tile.emulated:
            return ()
        faster = "float32" if INT8.tile.emulated else "int8"
        return (
            f"{self.precision} is slow on this CPU, which has no instructions for it that the "
            f"kernels use; precision={faster!r} is faster",
        )

    def slot_layout(self, shape: CacheShape) -> tuple[np.dtype[Any], int]:
        """What is not int8 is bfloat16 in both of the lower precisions."""
        if self.precision == "int8" and not shape.has_outliers:
            return INT8.storage, vec4s_in_a_slot(shape.heads) * SCALED_VEC4
        floats = FLOAT32 if self.precision == "float32" else BFLOAT16
        return floats.storage, vec4s_in_a_slot(shape.heads) * VEC4

    def slot_bytes(self, shape: CacheShape) -> int:
        dtype, width = self.slot_layout(shape)
        return shape.layers * 2 * width * dtype.itemsize

    def empty_cache(self, shape: CacheShape, slots: int) -> Array:
        dtype, width = self.slot_layout(shape)
        return lease(dtype, shape.layers, slots, width)

    def write_cache(self, cache: Array, heads: Heads, slots: Array, source: Values) -> None:
        write_layers(np.asarray(source), heads, cache, slots)

    def empty(self, *shape: int) -> Array:
        return np.empty(shape, np.float32)

    def fetch(self, values: Values) -> Array:
        return np.asarray(values)
