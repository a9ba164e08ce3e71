"""The "ipex" accelerator: intel-extension-for-pytorch."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any, ClassVar

import torch

from accel_pipelines.common.imports import install_command, installed_version
from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.dropin.accelerators.engine import on_engine, without_torchscript
from accel_pipelines.dropin.accelerators.examples import failing_as_unsupported
from accel_pipelines.dropin.accelerators.protocol import Accelerated, Accelerator, Deferred, Plan
from accel_pipelines.dropin.accelerators.tracing import Trace
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.dropin.hf.patching import MethodPatch
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.registry import encoders_in, model_spec

_Accelerate = Callable[..., Accelerated]
_SLOWER = 'accelerator="auto" is faster on the CPUs that we measured, as it runs on our own kernels'


def _ipex_obstacle() -> str | None:
    """Beside another torch, importing IPEX would end the process."""
    version = installed_version("intel-extension-for-pytorch")
    remedy = f"to get it with its torch 2.8, on x86-64 Linux, run: {install_command('ipex')}"
    if version is None:
        return f"IPEX is not installed; {remedy}"
    if version.split(".")[:2] != torch.__version__.split(".")[:2]:
        return f"IPEX {version} does not work with torch {torch.__version__}; {remedy}"
    return None


def _has_bfloat16() -> bool:
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _in_a_precision_that_runs(accelerate: _Accelerate) -> _Accelerate:
    """A checkpoint's own bfloat16 is only how it is stored, and float32 holds it exactly."""

    @wraps(accelerate)
    def method(self: Any, model: Any, plan: Plan) -> Accelerated:
        if plan.precision != "bfloat16" or plan.precision_by_name or _has_bfloat16():
            return accelerate(self, model, plan)
        own = accelerate(self, model, replace(plan, precision="float32"))
        note = "IPEX has no bfloat16 on this CPU, so these weights run in float32"
        return replace(own, precision="float32", notes=(*own.notes, note))

    return method


def import_ipex(plan: Plan) -> Any:
    if obstacle := _ipex_obstacle():
        raise UnsupportedError(obstacle)
    if plan.precision in QUANTIZED:
        raise Deferred(f"{plan.precision} runs on our own kernels, and not on IPEX")
    if plan.device.type != "cpu" or plan.precision == "float16":
        raise UnsupportedError("IPEX runs float32 and bfloat16 on a CPU only")
    if plan.precision == "bfloat16" and not _has_bfloat16():
        raise UnsupportedError("IPEX has no bfloat16 on this CPU, which lacks AVX-512")
    with failing_as_unsupported("importing IPEX"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import intel_extension_for_pytorch
    return intel_extension_for_pytorch


class _UnpackedConv1d(torch.nn.Conv1d):
    """IPEX passes over a subclass. Recurrent layers read their short convolution's weights."""


def ipex_optimized(model: Any, plan: Plan, **options: Any) -> Any:
    ipex = import_ipex(plan)
    # IPEX rewrites weights in place, so it gets its own.
    own = copy.deepcopy(shared_copy(model)).to(plan.float_dtype).eval()
    for module in own.modules():
        if type(module) is torch.nn.Conv1d and module.groups == module.in_channels:
            module.__class__ = _UnpackedConv1d
    with failing_as_unsupported("ipex.optimize"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # oneDNN is at least as quick as the default, MKL, and alone has the fusions.
        return ipex.optimize(
            own, plan.float_dtype, inplace=True, auto_kernel_selection=True, **options
        )


def _with_a_word_on_speed(accelerated: Accelerated, plan: Plan) -> Accelerated:
    if plan.precision == "bfloat16" and torch.cpu._is_amx_tile_supported():
        return accelerated  # IPEX may win there, since only our int8 uses AMX.
    return replace(accelerated, notes=(*accelerated.notes, _SLOWER))


class _Autocast(MethodPatch):
    """IPEX trains in bfloat16 only under autocast."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            return self.original(*args, **kwargs)


class Ipex(Accelerator):
    option_types: ClassVar[Mapping[str, type]] = {"jit": bool}
    reads_stored_models = True

    def obstacle(self) -> str | None:
        return _ipex_obstacle()

    @_in_a_precision_that_runs
    def seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        import_ipex(plan)
        with warnings.catch_warnings():  # Numba adds filters when it is imported.
            from accel_pipelines.kernels.ipex import IpexKernels

        # The thread count must change no bit, which only the float32 layers see to.
        threads = plan.threads if plan.precision == "float32" else 1
        with failing_as_unsupported("packing the weights"):
            engine = on_engine(model, plan, IpexKernels(plan.precision), torch_threads=threads)
        return _with_a_word_on_speed(engine, plan)

    @_in_a_precision_that_runs
    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        own = Accelerated(ipex_optimized(model, plan), notes=without_torchscript(plan))
        if not own.notes:
            trace = Trace(own.run, exact=plan.precision == "float32", fusing=True)
            own = Accelerated(trace, unsupported=trace.unsupported)
        return _with_a_word_on_speed(own, plan) if encoders_in(model) else own

    @_in_a_precision_that_runs
    def decoder(self, model: Any, plan: Plan) -> Accelerated:
        own = Accelerated(ipex_optimized(model, plan))
        try:
            model_spec(type(model), model.config)
        except UnsupportedError:
            return own
        return _with_a_word_on_speed(own, plan)

    def for_training(self, model: Any, optimizer: Any, plan: Plan) -> tuple[Any, Any]:
        ipex = import_ipex(plan)
        with failing_as_unsupported("ipex.optimize"):
            model, optimizer = ipex.optimize(
                shared_copy(model).train(), plan.float_dtype, optimizer
            )
        if plan.precision == "bfloat16":
            _Autocast(model)
        return model, optimizer
