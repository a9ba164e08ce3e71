"""The engine, which several accelerators use."""

import sys
from functools import partial
from typing import Any

from accel_pipelines.dropin.accelerators.protocol import Accelerated, Plan
from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.options import unsupported_options
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.models import builder
from accel_pipelines.models.binding import BoundModel
from accel_pipelines.models.model import Model
from accel_pipelines.weights.stored_model import files_unchanged, packing_key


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
        built = built if unscripted else builder.scripted(built)
    engine = Engine(built, plan.threads, torch_threads)
    engine.warm_up()
    unsupported = partial(unsupported_options, has_shortlist=bool(plan.shortlist))
    return Accelerated(
        engine.generate,
        notes,
        cautions,
        unsupported,
        on_kernels=True,
        engine=engine,
        kernels=kernels,
    )


def _built(model: Any, plan: Plan, kernels: Kernels) -> tuple[Model, tuple[str, ...]]:
    """Only int8 is written to the cache, since the others are little more than a copy of the
    checkpoint. One that a command has written is used all the same."""
    if not isinstance(model, BoundModel):
        return builder.build_model(bind_module(model), kernels, plan.shortlist), ()

    def build() -> Model:
        with files_unchanged(model):
            return builder.build_model(model, kernels, plan.shortlist)

    if not kernels.is_cacheable:
        return build(), ()
    from accel_pipelines.weights.packed_cache import cached_model, through_cache  # with Numba

    key = packing_key(model, kernels.runtime, plan.shortlist)
    if plan.precision == "int8":
        return through_cache(key, model.weights.origin, build)
    return cached_model(key) or build(), ()
