"""The "torchscript" accelerator: the engine for generation, and one trace for an encoder."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import torch

from accel_pipelines.dropin.accelerators.engine import on_engine, without_torchscript
from accel_pipelines.dropin.accelerators.linears import KernelLinears
from accel_pipelines.dropin.accelerators.protocol import Accelerated, Accelerator, Plan
from accel_pipelines.dropin.accelerators.tracing import Trace
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.dropin.hf.lora import with_adapters_merged
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.selection import kernels_for
from accel_pipelines.models.binding import BoundModel


class TorchScript(Accelerator):
    option_types: ClassVar[Mapping[str, type]] = {"jit": bool}
    reads_stored_models = reads_stored_decoders = True

    def seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        return on_engine(model, plan, *kernels_for(plan.precision, plan.device))

    def decoder(self, model: Any, plan: Plan) -> Accelerated:
        """bfloat16 weights stay as they are, and by default the arithmetic is float32's."""
        if isinstance(model, BoundModel):
            is_bfloat16 = model.dtype == torch.bfloat16
        elif model.config.is_encoder_decoder:
            raise UnsupportedError("text-generation on the engine needs a model without an encoder")
        else:
            model = with_adapters_merged(model, torch.float32)  # bfloat16 would round them away.
            is_bfloat16 = all(each.dtype == torch.bfloat16 for each in model.parameters())
        if (
            plan.precision == "bfloat16"
            and not plan.precision_by_name
            and plan.device.type == "cpu"
        ):
            plan = replace(plan, precision="float32")
        engine = on_engine(model, plan, *kernels_for(plan.precision, plan.device, is_bfloat16))
        return replace(engine, precision=plan.precision)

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
