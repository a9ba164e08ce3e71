"""The "engine" accelerator, which several others build on."""

import logging
import math
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.dropin.accelerators.decoder_forward import DecoderForward
from accel_pipelines.dropin.accelerators.protocol import (
    Accelerated,
    Accelerator,
    Plan,
    values_for_padding,
)
from accel_pipelines.dropin.hf.backbone import bind_backbone, has_backbone
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.dropin.hf.lora import with_adapters_merged
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.options import unsupported_options
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.kernels.selection import kernels_for
from accel_pipelines.models import builder
from accel_pipelines.models.binding import BoundModel
from accel_pipelines.models.model import Model
from accel_pipelines.weights.stored_model import files_unchanged, packing_key

_WEIGHTS_THAT_TAKE_LONG = 10**9


def without_torchscript(plan: Plan) -> tuple[str, ...]:
    """The note that says why, if TorchScript is not to be used."""
    if not plan.options.get("jit", True):
        return ("the modules run unscripted, as asked",)
    if sys.version_info >= (3, 14):
        return ("the modules run unscripted: TorchScript does not support this Python",)
    return ()


class EngineAccelerator(Accelerator):
    """Unscripted, since a whole stack is one kernel call, and scripting gains nothing."""

    title = "the engine"
    reads_stored_models = reads_stored_decoders = True

    def seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        return self._on_engine(model, plan, *kernels_for(plan.precision, plan.device))

    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        """A decoder that is bare, or has a classifier's head."""
        if not has_backbone(model) or plan.device.type != "cpu":
            return super().encoder(model, plan)
        accelerated = self.decoder(bind_backbone(model), plan)
        assert accelerated.engine is not None
        run = DecoderForward(shared_copy(model).eval(), accelerated.engine)
        return replace(accelerated, run=run, unsupported=values_for_padding)

    def decoder(self, model: Any, plan: Plan) -> Accelerated:
        """bfloat16 weights stay as they are, and by default the arithmetic is float32's."""
        if not isinstance(model, BoundModel):
            if model.config.is_encoder_decoder:
                raise UnsupportedError("its text generation needs a model without an encoder")
            # bfloat16 would round the adapters away.
            model = bind_module(with_adapters_merged(model, torch.float32))
        if (
            plan.precision == "bfloat16"
            and not plan.precision_by_name
            and plan.device.type == "cpu"
        ):
            plan = replace(plan, precision="float32")
        kernels = kernels_for(plan.precision, plan.device, model.is_bfloat16)
        return replace(self._on_engine(model, plan, *kernels), precision=plan.precision)

    def _on_engine(
        self, model: Any, plan: Plan, kernels: Kernels, cautions: tuple[str, ...]
    ) -> Accelerated:
        return on_engine(model, plan, kernels, cautions, scripted=False)


def on_engine(
    model: Any,
    plan: Plan,
    kernels: Kernels,
    cautions: tuple[str, ...] = (),
    torch_threads: int | None = None,
    scripted: bool = True,
) -> Accelerated:
    built, notes = _built(model, plan, kernels)
    if scripted:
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


def _packed(model: BoundModel, plan: Plan, kernels: Kernels) -> Model:
    built = builder.build_model(model, kernels, plan.shortlist)
    if plan.precision not in QUANTIZED:
        return built
    from accel_pipelines.engine.first_pass_fitting import with_first_pass  # It imports Numba.

    return with_first_pass(built, plan.threads)


def _built(model: Any, plan: Plan, kernels: Kernels) -> tuple[Model, tuple[str, ...]]:
    """Only int8 and int4 are written to the cache, since the others are little more than a copy of
    the checkpoint. One that a command has written is used all the same."""
    if not isinstance(model, BoundModel):
        return _packed(bind_module(model), plan, kernels), ()

    def build() -> Model:
        count = sum(math.prod(each.shape) for each in model.weights.by_name.values())
        if model.weights.stamps and count >= _WEIGHTS_THAT_TAKE_LONG:
            logging.getLogger("accel_pipelines").warning(
                "accel_pipelines is packing %s for this CPU. That can take a minute or more.",
                model.weights.origin,
            )
        with files_unchanged(model):
            return _packed(model, plan, kernels)

    if not kernels.is_cacheable or not model.weights.stamps:  # A module has no files to key it by.
        return build(), ()
    from accel_pipelines.weights.packed_cache import cached_model, through_cache  # with Numba

    key = packing_key(model, kernels.runtime, plan.shortlist)
    if plan.precision in QUANTIZED:
        return through_cache(key, model.weights.origin, build)
    return cached_model(key) or build(), ()
