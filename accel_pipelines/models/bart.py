"""BART and mBART, and the layout that Marian, Pegasus and M2M100 share with them."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from accel_pipelines.kernels.descriptions import Mixer
from accel_pipelines.models.spec import (
    BlockSpec,
    EncoderSpec,
    LayerSpec,
    ModelSpec,
    PositionsSpec,
    StackSpec,
    TransformerSpec,
    activation_named,
    even_heads,
)

_FIRST_POSITION = 2


def _attention(mixer: Mixer, module: str) -> BlockSpec:
    query, key, value = (f"{module}.{name}_proj" for name in "qkv")
    norm, output = f"{module}_layer_norm", f"{module}.out_proj"
    if mixer == Mixer.CROSS_ATTENTION:
        return BlockSpec(mixer, norm, (query,), output, source_inputs=(key, value))
    return BlockSpec(mixer, norm, (query, key, value), output)


_ATTENTIONS = {
    "encoder": [_attention(Mixer.VARLEN_ATTENTION, "self_attn")],
    "decoder": [
        _attention(Mixer.PAGED_ATTENTION, "self_attn"),
        _attention(Mixer.CROSS_ATTENTION, "encoder_attn"),
    ],
}


def stack_of(config: Any, side: str, prefix: str, norm_first: bool) -> StackSpec:
    layer = LayerSpec(
        (*_ATTENTIONS[side], BlockSpec(Mixer.FEED_FORWARD, "final_layer_norm", ("fc1",), "fc2")),
        config.d_model,
        even_heads(getattr(config, f"{side}_attention_heads"), config.d_model),
        getattr(config, f"{side}_ffn_dim"),
        activation_named(config.activation_function),
        norm_first,
        epsilon=1e-5,
    )
    return StackSpec(prefix + "layers.{}.", getattr(config, f"{side}_layers"), layer)


def bart_like(
    config: Any, positions: PositionsSpec, *, norm_first: bool, embedding_norm: bool = False
) -> ModelSpec:
    """The name in `positions` is relative to each side."""

    def side(name: str) -> TransformerSpec:
        prefix = f"model.{name}."
        return TransformerSpec(
            f"{prefix}embed_tokens.weight",
            config.vocab_size,
            stack_of(config, name, prefix, norm_first),
            config.d_model**0.5 if config.scale_embedding else 1.0,
            replace(positions, name=prefix + positions.name),
            embedding_norm=f"{prefix}layernorm_embedding" if embedding_norm else None,
            final_norm=f"{prefix}layer_norm" if norm_first else None,
        )

    return ModelSpec(
        side("encoder"),
        side("decoder"),
        shared_embedding="model.shared.weight",
        output_bias="final_logits_bias",
        base_prefix="model.",
        ignored=("model.encoder.version", "model.decoder.version"),
    )


def _learned_positions(config: Any) -> PositionsSpec:
    rows = config.max_position_embeddings + _FIRST_POSITION
    return PositionsSpec("embed_positions.weight", rows, _FIRST_POSITION)


def bart(config: Any) -> ModelSpec:
    return bart_like(config, _learned_positions(config), norm_first=False, embedding_norm=True)


def mbart(config: Any) -> ModelSpec:
    return bart_like(config, _learned_positions(config), norm_first=True, embedding_norm=True)


def _embed(model: Any, input_ids: Tensor) -> Tensor:
    return model.layernorm_embedding(
        model.embed_tokens(input_ids) + model.embed_positions(input_ids)
    )


def bart_encoder(config: Any) -> EncoderSpec:
    return EncoderSpec(stack_of(config, "encoder", "", norm_first=False), ("input_ids",), _embed)
