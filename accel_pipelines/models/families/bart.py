"""BART and mBART, and the layout that Marian, Pegasus and M2M100 share with them."""

from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from accel_pipelines.kernels.descriptions import AttentionKind
from accel_pipelines.models.blocks import (
    AttentionSpec,
    FeedForwardSpec,
    activation_named,
    even_heads,
    layer_norm,
    matrix,
)
from accel_pipelines.models.spec import (
    EncoderSpec,
    Family,
    ModelSpec,
    PositionsSpec,
    StackSpec,
    TransformerSpec,
)

_FIRST_POSITION = 2
_ATTENTIONS = {
    "encoder": {"self_attn": AttentionKind.VARLEN},
    "decoder": {"self_attn": AttentionKind.PAGED, "encoder_attn": AttentionKind.CROSS},
}
norm = partial(layer_norm, epsilon=1e-5)


def stack_of(
    config: Any, side: str, prefix: str, norm_first: bool, keys_have_bias: bool = True
) -> StackSpec:
    heads = even_heads(getattr(config, f"{side}_attention_heads"), config.d_model)

    def attention(module: str, kind: AttentionKind) -> AttentionSpec:
        query, key, value = (f"{module}.{name}_proj" for name in "qkv")
        own = partial(matrix, without_bias=() if keys_have_bias else (key,))
        return AttentionSpec(
            norm(f"{module}_layer_norm"),
            own(query, key, value) if kind.has_keys else own(query),
            own(f"{module}.out_proj"),
            kind,
            heads,
            norm_first=norm_first,
            scales_weights=True,
            source_inputs=None if kind.has_keys else own(key, value),
        )

    feed_forward = FeedForwardSpec(
        norm("final_layer_norm"), matrix("fc1"), matrix("fc2"), getattr(config, f"{side}_ffn_dim"),
        activation_named(config.activation_function), norm_first=norm_first,
    )  # fmt: skip
    layer = *(attention(*each) for each in _ATTENTIONS[side].items()), feed_forward
    layers = (layer,) * getattr(config, f"{side}_layers")
    return StackSpec(prefix + "layers.{}.", config.d_model, layers)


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
            embedding_norm=norm(f"{prefix}layernorm_embedding") if embedding_norm else None,
            final_norm=norm(f"{prefix}layer_norm") if norm_first else None,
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


def _bart(config: Any) -> ModelSpec:
    return bart_like(config, _learned_positions(config), norm_first=False, embedding_norm=True)


def _mbart(config: Any) -> ModelSpec:
    return bart_like(config, _learned_positions(config), norm_first=True, embedding_norm=True)


def _embed(model: Any, input_ids: Tensor) -> Tensor:
    return model.layernorm_embedding(
        model.embed_tokens(input_ids) + model.embed_positions(input_ids)
    )


def _bart_encoder(config: Any) -> EncoderSpec:
    return EncoderSpec(stack_of(config, "encoder", "", norm_first=False), ("input_ids",), _embed)


FAMILY = Family(
    "BART, mBART",
    "seq2seq",
    {"BartForConditionalGeneration": _bart, "MBartForConditionalGeneration": _mbart},
)
ENCODER = Family(
    "BART",
    "encoder",
    {"BartEncoder": _bart_encoder},
    {"bart": lambda own: own.max_position_embeddings},
)
