"""Lower precisions for any model: its own modules, with the linear layers on our kernels."""

from typing import Any

from accel_pipelines.accelerators.protocol import Accelerated, Accelerator, Plan
from accel_pipelines.engine.linears import put_linears_on
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.hf.copies import shared_copy
from accel_pipelines.kernels.selection import kernels_for


class KernelLinears(Accelerator):
    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        kernels, cautions = kernels_for(plan.precision, plan.device)
        twin = shared_copy(model).eval()
        if not put_linears_on(kernels, twin):
            raise UnsupportedError(f"the model has no linear layers to run in {plan.precision}")
        note = f"the linear layers run on the {plan.precision} kernels"
        return Accelerated(twin, (note,), cautions, on_kernels=True, interleaved=True)

    def decoder(self, model: Any, plan: Plan) -> Accelerated:
        return self.encoder(model, plan)
