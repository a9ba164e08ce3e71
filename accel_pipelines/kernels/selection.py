"""The kernels for a device and a precision. Numba is imported only when they are needed."""

import warnings

import torch

from accel_pipelines.common.imports import installed_version
from accel_pipelines.common.precisions import ON_CPU
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.kernels.reference.backend import ReferenceKernels


def kernels_for(
    precision: str, device: torch.device, bfloat16_weights: bool = False
) -> tuple[Kernels, tuple[str, ...]]:
    """The kernels, and what to warn of."""
    if device.type == "cuda" and precision in ("float32", "bfloat16", "float16"):
        return ReferenceKernels(getattr(torch, precision), device), ()
    if device.type != "cpu" or precision not in ON_CPU:
        raise UnsupportedError(f"there are no {precision} kernels for the device {device.type!r}")
    try:
        with warnings.catch_warnings():  # Numba adds filters when it is imported.
            from accel_pipelines.kernels.cpu.backend import CpuKernels
    except (ImportError, AttributeError) as error:
        version = installed_version("numba")
        raise UnsupportedError(f"the kernels do not work with Numba {version}: {error}") from error

    kernels = CpuKernels(precision, bfloat16_weights)
    return kernels, kernels.runtime.cautions
