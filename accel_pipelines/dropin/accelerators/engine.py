"""The engine, which several accelerators use."""

import sys
from collections.abc import Mapping
from typing import Any

from accel_pipelines.dropin.accelerators.protocol import Accelerated, Plan
from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.options import BEYOND_PLAIN_SEARCH, active_options, unsupported_options
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.models.binding import BoundModel
from accel_pipelines.models.builder import Model, build_model
from accel_pipelines.weights.stored_model import files_unchanged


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
    built, notes = _built(model, plan, kernels)
    # Scripting gains nothing, since a whole stack is one kernel call. So only a name gets it.
    if plan.by_name:
        notes += (unscripted := without_torchscript(plan))
        built = built if unscripted else built.scripted()
    engine = Engine(built, plan.threads, torch_threads)
    engine.warm_up()
    unsupported = _beyond_a_shortlist if plan.shortlist else unsupported_options
    return Accelerated(
        engine.generate, notes, cautions, unsupported, on_kernels=True, engine=engine
    )


def _built(model: Any, plan: Plan, kernels: Kernels) -> tuple[Model, tuple[str, ...]]:
    """int8 has only one back end, which the cache makes around its own memory."""
    if not isinstance(model, BoundModel):
        return build_model(bind_module(model), kernels, plan.shortlist), ()
    if plan.precision != "int8":
        with files_unchanged(model):
            return build_model(model, kernels, plan.shortlist), ()
    from accel_pipelines.weights.packed_cache import int8_model  # It imports Numba.

    return int8_model(model, plan.shortlist)


def _beyond_a_shortlist(settings: Mapping[str, Any]) -> list[str]:
    """These name tokens, or show them to the caller, where search has only columns."""
    beyond = sorted(active_options(settings) & {*BEYOND_PLAIN_SEARCH})
    return unsupported_options(settings) + [f"{name} beside a shortlist" for name in beyond]
