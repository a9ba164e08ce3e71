"""Accelerators by name, and the order in which they are tried."""

from typing import Any

from torch import nn

from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.dropin.accelerators.bettertransformer import BetterTransformerAccelerator
from accel_pipelines.dropin.accelerators.compile import Compile
from accel_pipelines.dropin.accelerators.engine import EngineAccelerator
from accel_pipelines.dropin.accelerators.ipex import Ipex
from accel_pipelines.dropin.accelerators.linears import KernelLinears
from accel_pipelines.dropin.accelerators.names import (
    ENGINE,
    KERNELS,
    ONNX_RUNTIME,
    TORCHSCRIPT,
    XLA,
)
from accel_pipelines.dropin.accelerators.onnx.accelerator import OnnxRuntime
from accel_pipelines.dropin.accelerators.protocol import Accelerator, Plan
from accel_pipelines.dropin.accelerators.torchscript import TorchScript
from accel_pipelines.dropin.accelerators.xla.accelerator import Xla
from accel_pipelines.dropin.hf.backbone import has_backbone
from accel_pipelines.models.binding import BoundModel
from accel_pipelines.models.kinds import Kind
from accel_pipelines.models.registry import encoders_in

ACCELERATORS: dict[str, Accelerator] = {
    ENGINE: EngineAccelerator(),
    TORCHSCRIPT: TorchScript(),
    "bettertransformer": BetterTransformerAccelerator(),
    "ipex": Ipex(),
    "compile": Compile(),
    ONNX_RUNTIME: OnnxRuntime(),
    XLA: Xla(),
}
_CHOSEN_ONLY_BY_AUTO: dict[str, Accelerator] = {KERNELS: KernelLinears()}


def accelerator_named(name: str) -> Accelerator:
    return (ACCELERATORS | _CHOSEN_ONLY_BY_AUTO)[name]


def automatic(kind: Kind, model: Any, plan: Plan) -> list[str]:
    """What "auto" tries, best first. IPEX and ONNX Runtime are slower than these, so never."""
    if not isinstance(model, nn.Module | BoundModel):
        return [ONNX_RUNTIME]
    if kind == "seq2seq":
        return [ENGINE]
    # On a GPU, and for plain float32 layers, torch's own operators are as good as ours.
    on_cpu = plan.device.type == "cpu"
    lowered = plan.precision in QUANTIZED or (on_cpu and plan.precision == "bfloat16")
    if kind == "decoder":
        return [*[ENGINE] * on_cpu, *[KERNELS] * (lowered and plan.precision_by_name)]
    if on_cpu and has_backbone(model):
        return [ENGINE, *[KERNELS] * lowered]
    fused = on_cpu and encoders_in(model)
    return [*["bettertransformer"] * bool(fused), *[KERNELS] * lowered]


def why_none_is_automatic(model: Any, plan: Plan) -> str:
    if plan.device.type != "cpu":
        return "on a GPU, torch's own operators are the quickest"
    return f"{type(model).__name__} has no fused layers, so it runs on its own modules"
