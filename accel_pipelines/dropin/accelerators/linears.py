"""Lower precisions for any model: its own modules, with the linear layers on our kernels."""

from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from accel_pipelines.dropin.accelerators.encoder_forward import FusedForward
from accel_pipelines.dropin.accelerators.protocol import Accelerated, Accelerator, Plan
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.dropin.hf.patching import MethodPatch, patches_in
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import Linear
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.kernels.selection import kernels_for
from accel_pipelines.models.registry import encoder_spec


class _KernelLinear(MethodPatch):
    def __init__(self, module: Any, kernels: Kernels) -> None:
        super().__init__(module)
        weight = module.weight.T if isinstance(module, Conv1D) else module.weight
        bias = None if module.bias is None else module.bias.detach()
        self._linear = kernels.linear(Linear(weight.detach(), bias))

    def __call__(self, x: Tensor) -> Tensor:
        if not x.numel():
            return self.original(x)
        rows = x.detach().reshape(-1, x.shape[-1]).float().contiguous()
        return self._linear(rows).unflatten(0, x.shape[:-1]).to(x.dtype)


def put_linears_on(kernels: Kernels, model: Any) -> int:
    """Returns their number. Heads and poolers keep their precision: they cost little."""
    fused = {
        id(part)
        for patch in patches_in(model)
        if isinstance(patch, FusedForward)
        for part in patch.module.get_submodule(encoder_spec(patch.module).layers).modules()
    }
    linears = [
        module
        for name, module in model.base_model.named_modules()
        if type(module) in (nn.Linear, Conv1D) and id(module) not in fused
        if type(module.weight) is nn.Parameter and "pooler" not in name and "embed" not in name
    ]
    for module in linears:
        _KernelLinear(module, kernels)
    return len(linears)


class KernelLinears(Accelerator):
    title = "lowering the linear layers"

    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        kernels, cautions = kernels_for(plan.precision, plan.device)
        twin = shared_copy(model).eval()
        if not put_linears_on(kernels, twin):
            raise UnsupportedError(f"the model has no linear layers to run in {plan.precision}")
        note = f"the linear layers run on the {plan.precision} kernels"
        return Accelerated(twin, (note,), cautions, on_kernels=True, interleaved=True)

    def decoder(self, model: Any, plan: Plan) -> Accelerated:
        return self.encoder(model, plan)
