"""The "torchscript" accelerator: the seq2seq engine.

Numba is imported and the operators are registered only when it is used.
"""

import sys
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from accel_pipelines.accelerators.protocol import Accelerated, Plan
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.plain import PlainKernels
from accel_pipelines.kernels.spec import Kernels
from accel_pipelines.seq2seq.network import build_network
from accel_pipelines.seq2seq.options import unsupported_options


class TorchScript:
    option_types: Mapping[str, type] = {"jit": bool}

    def unsupported_settings(self, settings: Mapping[str, Any]) -> list[str]:
        return unsupported_options(settings)

    def accelerate_seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        with warnings.catch_warnings():  # Numba adds filters when it is imported.
            from accel_pipelines.seq2seq.engine import Engine

            kernels, cautions = _kernels(plan)
        network = build_network(model, kernels)
        notes = []
        if not plan.options.get("jit", True):
            notes.append("the modules run unscripted, as asked")
        elif sys.version_info >= (3, 14):
            notes.append("the modules run unscripted: TorchScript does not support this Python")
        else:
            network = network.scripted()
        engine = Engine(network, plan.threads)
        engine.warm_up()
        return Accelerated(engine.generate, tuple(notes), cautions)


def _kernels(plan: Plan) -> tuple[Kernels, tuple[str, ...]]:
    from accel_pipelines.kernels.fused import FusedKernels

    device, precision = plan.device.type, plan.precision
    if device == "cuda" and precision in ("float32", "bfloat16", "float16"):
        return PlainKernels(getattr(torch, precision), plan.device), ()
    if device != "cpu" or precision not in ("float32", "bfloat16", "int8"):
        raise UnsupportedError(f"the engine has no {precision} kernels for the device {device!r}")
    kernels = FusedKernels(precision)
    if not kernels.emulated:
        return kernels, ()
    faster = "float32" if FusedKernels("int8").emulated else "int8"
    return kernels, (
        f"{precision} is slow on this CPU, which has no instructions for it that the kernels use; "
        f"precision={faster!r} is faster",
    )
