"""The seq2seq engine, which several accelerators use."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any

from accel_pipelines.accelerators.protocol import Accelerated, Plan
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
    with warnings.catch_warnings():  # Numba adds filters when it is imported.
        from accel_pipelines.engine.engine import Engine

    network, notes = build_model(model, kernels, plan.shortlist), without_torchscript(plan)
    engine = Engine(network if notes else network.scripted(), plan.threads, torch_threads)
    engine.warm_up()
    unsupported = _beyond_a_shortlist if plan.shortlist else unsupported_options
    return Accelerated(engine.generate, notes, cautions, unsupported, on_kernels=True)


def _beyond_a_shortlist(settings: Mapping[str, Any]) -> list[str]:
    """A caller's processor expects a column for every token."""
    processors = ["logits_processor beside a shortlist"] * bool(settings.get("logits_processor"))
    return unsupported_options(settings) + processors
