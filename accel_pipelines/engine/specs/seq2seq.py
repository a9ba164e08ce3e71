"""The model families that the engine runs, each as a short description."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from accel_pipelines.common.compat import t5_scales_output
from accel_pipelines.engine.specs.schema import (
    BART_FEED_FORWARD,
    BlockSpec,
    LayerSpec,
    activation_named,
    bart_attention,
)
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.hf.kinds import is_stock


@dataclass(frozen=True)
class StackSpec:
    """An encoder or a decoder. Names are relative to `prefix`, and None where there is none."""

    prefix: str
    layer: str
    layers: int
    heads: int
    self_attention: BlockSpec
    cross_attention: BlockSpec | None
    feed_forward: BlockSpec
    final_norm: str | None = None
    embedding_norm: str | None = None
    positions: str | None = None
    relative_position_bias: str | None = None


@dataclass(frozen=True)
class ModelSpec:
    encoder: StackSpec
    decoder: StackSpec
    style: LayerSpec
    embedding_scale: float = 1.0
    output_scale: float = 1.0
    output_bias: str | None = None
    first_position: int = 0
    # This token takes no position of its own, and reads the row at its id.
    unpositioned_token: int = -1
    max_distance: int = 0
    unused: tuple[str, ...] = ()


def _t5(config: Any) -> ModelSpec:
    def block(place: int, module: str, inputs: tuple[str, ...], output: str) -> BlockSpec:
        names = tuple(f"layer.{place}.{module}.{name}" for name in inputs)
        return BlockSpec(f"layer.{place}.layer_norm", names, f"layer.{place}.{module}.{output}")

    def stack(side: str, layers: int) -> StackSpec:
        crossed = side == "decoder"
        expand = ("wi_0", "wi_1") if config.is_gated_act else ("wi",)
        return StackSpec(
            prefix=f"{side}.",
            layer="block.{}.",
            layers=layers,
            heads=config.num_heads,
            self_attention=block(0, "SelfAttention", ("q", "k", "v"), "o"),
            cross_attention=block(1, "EncDecAttention", ("q", "k", "v"), "o") if crossed else None,
            feed_forward=block(2 if crossed else 1, "DenseReluDense", expand, "wo"),
            final_norm="final_layer_norm",
            relative_position_bias="block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        )

    return ModelSpec(
        encoder=stack("encoder", config.num_layers),
        decoder=stack("decoder", config.num_decoder_layers),
        style=LayerSpec(
            activation_named(config.dense_act_fn, config.is_gated_act),
            norm_first=True,
            epsilon=config.layer_norm_epsilon,
            centered_norm=False,
            scaled_queries=False,
        ),
        output_scale=config.d_model**-0.5 if t5_scales_output(config) else 1.0,
        max_distance=config.relative_attention_max_distance,
        unused=("shared.weight",),
    )


def _bart_like(
    config: Any,
    *,
    norm_first: bool,
    embedding_norm: bool = False,
    first_position: int = 0,
    positions: str = "embed_positions.weight",
) -> ModelSpec:
    def stack(side: str) -> StackSpec:
        return StackSpec(
            prefix=f"model.{side}.",
            layer="layers.{}.",
            layers=getattr(config, f"{side}_layers"),
            heads=getattr(config, f"{side}_attention_heads"),
            self_attention=bart_attention("self_attn"),
            cross_attention=bart_attention("encoder_attn") if side == "decoder" else None,
            feed_forward=BART_FEED_FORWARD,
            final_norm="layer_norm" if norm_first else None,
            embedding_norm="layernorm_embedding" if embedding_norm else None,
            positions=positions,
        )

    return ModelSpec(
        encoder=stack("encoder"),
        decoder=stack("decoder"),
        style=LayerSpec(activation_named(config.activation_function), norm_first, epsilon=1e-5),
        embedding_scale=config.d_model**0.5 if config.scale_embedding else 1.0,
        output_bias="final_logits_bias",
        first_position=first_position,
        unused=("model.shared.weight",),
    )


def _bart(config: Any) -> ModelSpec:
    return _bart_like(config, norm_first=False, embedding_norm=True, first_position=2)


def _mbart(config: Any) -> ModelSpec:
    return _bart_like(config, norm_first=True, embedding_norm=True, first_position=2)


def _marian(config: Any) -> ModelSpec:
    return _bart_like(config, norm_first=False)


def _pegasus(config: Any) -> ModelSpec:
    return _bart_like(config, norm_first=True)


def _m2m100(config: Any) -> ModelSpec:
    padding = config.pad_token_id
    family = _bart_like(
        config, norm_first=True, first_position=padding + 1, positions="embed_positions.weights"
    )
    return replace(family, output_bias=None, unpositioned_token=padding)


_FAMILIES: dict[str, Callable[[Any], ModelSpec]] = {
    "T5ForConditionalGeneration": _t5,
    "MT5ForConditionalGeneration": _t5,
    "BartForConditionalGeneration": _bart,
    "MBartForConditionalGeneration": _mbart,
    "MarianMTModel": _marian,
    "M2M100ForConditionalGeneration": _m2m100,
    "PegasusForConditionalGeneration": _pegasus,
}


def family_of(model: Any) -> ModelSpec:
    kind = type(model)
    if kind.__name__ not in _FAMILIES or not is_stock(model):
        raise UnsupportedError(
            f"the engine does not run {kind.__name__} "
            "(it runs transformers' T5, mT5, BART, mBART, Marian, M2M100, NLLB and Pegasus)"
        )
    return _FAMILIES[kind.__name__](model.config)
