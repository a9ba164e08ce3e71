"""The "torchscript" accelerator: the engine for seq2seq, and one trace for an encoder."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from accel_pipelines.accelerators.engine import on_engine, without_torchscript
from accel_pipelines.accelerators.linears import KernelLinears
from accel_pipelines.accelerators.protocol import Accelerated, Accelerator, Plan
from accel_pipelines.accelerators.tracing import Trace
from accel_pipelines.hf.copies import shared_copy
from accel_pipelines.kernels.selection import kernels_for


class TorchScript(Accelerator):
    option_types: ClassVar[Mapping[str, type]] = {"jit": bool}
    reads_stored_models = True

    def seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        return on_engine(model, plan, *kernels_for(plan.precision, plan.device))

    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        lowered = plan.precision != "float32" and plan.device.type == "cpu"
        if lowered or plan.precision == "int8":
            eager = KernelLinears().encoder(model, plan)
        else:
            eager = Accelerated(shared_copy(model, plan.float_dtype).eval())
        if notes := without_torchscript(plan):
            return replace(eager, notes=eager.notes + notes)
        trace = Trace(eager.run, exact=plan.precision == "float32")
        return replace(eager, run=trace, unsupported=trace.unsupported)
