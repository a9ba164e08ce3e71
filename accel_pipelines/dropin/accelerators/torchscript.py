"""The "torchscript" accelerator: the engine's modules scripted, and one trace for an encoder."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.dropin.accelerators.engine import (
    EngineAccelerator,
    on_engine,
    without_torchscript,
)
from accel_pipelines.dropin.accelerators.linears import KernelLinears
from accel_pipelines.dropin.accelerators.names import ENGINE, KERNELS, NONE
from accel_pipelines.dropin.accelerators.protocol import Accelerated, Plan
from accel_pipelines.dropin.accelerators.tracing import Trace
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.kernels.interface import Kernels


class TorchScript(EngineAccelerator):
    title = "TorchScript"
    option_types: ClassVar[Mapping[str, type]] = {"jit": bool}

    def _on_engine(
        self, model: Any, plan: Plan, kernels: Kernels, cautions: tuple[str, ...]
    ) -> Accelerated:
        used = ENGINE if without_torchscript(plan) else None
        return replace(on_engine(model, plan, kernels, cautions), used=used)

    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        lowered = plan.precision != "float32" and plan.device.type == "cpu"
        if lowered or plan.precision in QUANTIZED:
            eager = KernelLinears().encoder(model, plan)
        else:
            eager = Accelerated(shared_copy(model, plan.float_dtype).eval())
        if notes := without_torchscript(plan):
            used = KERNELS if eager.on_kernels else NONE
            return replace(eager, notes=eager.notes + notes, used=used)
        trace = Trace(eager.run, exact=plan.precision == "float32")
        return replace(eager, run=trace, unsupported=trace.unsupported)
