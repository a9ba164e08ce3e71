"""The formats of a precision, and its KV cache."""

import math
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
from accel_pipelines.kernels.cpu.workspace import allocate, lease
from accel_pipelines.kernels.descriptions import CacheShape, Heads, Linear
from accel_pipelines.kernels.runtime import Values, planes_for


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

    def format_for(self, linear: Linear) -> WeightFormat:
        return FORMATS[linear.precision] if linear.precision else self.format

    @property
    def cautions(self) -> tuple[str, ...]:
        if not self.format.tile.emulated:
            return ()
        faster = "float32" if INT8.tile.emulated else "int8"
        return (
            f"{self.precision} is slow on this CPU, which has no instructions for it that the "
            f"kernels use; precision={faster!r} is faster",
        )

    def vec4_layout(self, has_outliers: bool) -> tuple[np.dtype[Any], int]:
        """A Vec4's type and length. What is not int8 is bfloat16 in both lower precisions."""
        if self.format is INT8 and not has_outliers:
            return INT8.storage, SCALED_VEC4
        return (FLOAT32 if self.precision == "float32" else BFLOAT16).storage, VEC4

    def slot_bytes(self, shape: CacheShape) -> int:
        dtype, length = self.vec4_layout(shape.has_outliers)
        return 2 * sum(map(vec4s_in_a_slot, shape.layers)) * length * dtype.itemsize

    def planes(self, shape: CacheShape) -> list[slice]:
        return planes_for(list(map(vec4s_in_a_slot, shape.layers)))

    def empty_cache(self, shape: CacheShape, slots: int) -> Array:
        dtype, length = self.vec4_layout(shape.has_outliers)
        width = math.gcd(*map(vec4s_in_a_slot, shape.layers)) * length
        return lease(dtype, self.planes(shape)[-1].stop, slots, width)

    def write_cache(self, cache: Array, heads: Heads, slots: Array, source: Values) -> None:
        write_layers(np.asarray(source), heads, cache, slots)

    def empty(self, *shape: int) -> Array:
        return allocate(np.float32, *shape)

    def fetch(self, values: Values) -> Array:
        return np.asarray(values)
