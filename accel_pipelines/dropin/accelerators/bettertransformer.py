"""The "bettertransformer" accelerator: fused layers that spend nothing on padding."""

from dataclasses import replace
from typing import Any

from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.dropin.accelerators.encoder_forward import FusedForward, token_tables_of
from accel_pipelines.dropin.accelerators.engine import on_engine
from accel_pipelines.dropin.accelerators.linears import KernelLinears, put_linears_on
from accel_pipelines.dropin.accelerators.protocol import (
    Accelerated,
    Accelerator,
    Plan,
    values_for_padding,
)
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.selection import kernels_for
from accel_pipelines.models.kinds import is_stock
from accel_pipelines.models.registry import encoders_in, family_names

_DECODERS = (
    "bart", "falcon", "gemma", "gpt2", "gpt_bigcode", "gpt_neox", "llama", "mistral", "opt", "phi",
    "qwen2",
)  # fmt: skip
_FIRST_POSITION_HEADS = ("ForSequenceClassification", "ForImageClassification")


def decoders_in(model: Any) -> list[Any]:
    """The outermost models that torch's fused attention can serve."""
    if is_stock(model) and hasattr(model, "set_attn_implementation"):
        config = model.config
        # GPT-2's fused attention in transformers 4.57 ignores these two.
        rescaled = getattr(config, "scale_attn_by_inverse_layer_idx", False)
        rescaled |= not getattr(config, "scale_attn_weights", True)
        return [model] if config.model_type in _DECODERS and not rescaled else []
    return [decoder for child in model.children() for decoder in decoders_in(child)]


def unsupported_model(model: Any) -> str:
    return (
        f"{type(model).__name__} has no fused path. The encoders of {family_names('encoder')} "
        f"have one, and so have decoders of the types {', '.join(_DECODERS)}, with the usual "
        "scaling of attention"
    )


class BetterTransformerAccelerator(Accelerator):
    title = "the fused path"
    reads_stored_models = True

    def seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        engine = on_engine(model, plan, *kernels_for(plan.precision, plan.device))
        return replace(engine, notes=(*engine.notes, "for seq2seq the fused path is the engine"))

    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        if not encoders_in(model):
            return self.decoder(model, plan)
        kernels, cautions = kernels_for(plan.precision, plan.device)
        twin = shared_copy(model).eval()
        first_only = is_stock(twin) and type(twin).__name__.endswith(_FIRST_POSITION_HEADS)
        for encoder in encoders_in(twin):
            FusedForward(encoder, kernels, first_only and encoder is twin.base_model)
        on_cpu = plan.device.type == "cpu"
        interleaved = on_cpu and twin.config.is_encoder_decoder and put_linears_on(kernels, twin)
        shared = frozenset[int]() if interleaved else token_tables_of(encoders_in(twin))
        return Accelerated(
            twin, (), cautions, values_for_padding, on_cpu, bool(interleaved), shared=shared
        )

    def decoder(self, model: Any, plan: Plan) -> Accelerated:
        if not decoders_in(model):
            raise UnsupportedError(unsupported_model(model))
        if plan.precision in QUANTIZED:
            accelerated = KernelLinears().decoder(model, plan)
        else:
            accelerated = Accelerated(shared_copy(model, plan.float_dtype).eval())
        for decoder in decoders_in(accelerated.run):
            decoder.set_attn_implementation("sdpa")
        return accelerated

    def for_training(self, model: Any, optimizer: Any, plan: Plan) -> tuple[Any, Any] | None:
        if encoders_in(model) or not decoders_in(model) or plan.float_dtype != model.dtype:
            return None
        return self.decoder(model, plan).run, optimizer
