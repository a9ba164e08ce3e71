"""The seq2seq engine, which several accelerators use."""

import sys
from collections.abc import Mapping
from typing import Any

from accel_pipelines.accelerators.protocol import Accelerated, Plan
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.model.binding import bind_module
from accel_pipelines.engine.model.builder import build_model
from accel_pipelines.engine.options import unsupported_options
from accel_pipelines.kernels.interface import Kernels


def without_torchscript(plan: Plan) -> tuple[str, ...]:
    """The note that says why, if TorchScript is not to be used."""
    if not plan.options.get("jit", True):
        return ("the modules run unscripted, as asked",)
    if sys.version_info >= (3, 14):
        return ("the modules run unscripted: TorchScript does not support this Python",)
    return ()


def on_engine(
    model: Any,
    plan: Plan,
    kernels: Kernels,
    cautions: tuple[str, ...] = (),
    torch_threads: int | None = None,
) -> Accelerated:
    built = build_model(bind_module(model), kernels, plan.shortlist)
    # Scripting gains nothing, since a whole stack is one kernel call. So only a name gets it.
    notes = without_torchscript(plan) if plan.by_name else ()
    scripted = plan.by_name and not notes
    engine = Engine(built.scripted() if scripted else built, plan.threads, torch_threads)
    engine.warm_up()
    unsupported = _beyond_a_shortlist if plan.shortlist else unsupported_options
    return Accelerated(engine.generate, notes, cautions, unsupported, on_kernels=True)


def _beyond_a_shortlist(settings: Mapping[str, Any]) -> list[str]:
    """A caller's processor expects a column for every token."""
    processors = ["logits_processor beside a shortlist"] * bool(settings.get("logits_processor"))
    return unsupported_options(settings) + processors
