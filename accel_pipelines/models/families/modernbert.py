"""ModernBERT: rotary positions, a window in most layers, and a gated feed-forward block."""

from functools import partial
from typing import Any

from torch import Tensor

from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import AttentionKind
from accel_pipelines.models.blocks import (
    AttentionSpec,
    FeedForwardSpec,
    RotarySpec,
    activation_named,
    even_heads,
    layer_norm,
    matrix,
)
from accel_pipelines.models.rotary import rope_parameters, rotary_spec
from accel_pipelines.models.spec import EncoderSpec, Family, Layer, StackSpec


def _embed(model: Any, input_ids: Tensor) -> Tensor:
    """Given the tokens, version 4 may compile this."""
    return model.embeddings(inputs_embeds=model.embeddings.tok_embeddings(input_ids))


def _rotary(config: Any, index: int, kind: str, head_dim: int) -> RotarySpec:
    own, buffer = rope_parameters(config, kind), f"rotary_emb.{kind}_inv_freq"
    if is_transformers_4():
        local = config.local_rope_theta if kind == "sliding_attention" else None
        own["rope_theta"] = local or config.global_rope_theta
        buffer = f"layers.{index}.attn.rotary_emb.inv_freq"
    if (rotary := rotary_spec(own, head_dim, buffer)).reach:
        raise UnsupportedError("the model's rotary positions change with a batch's length")
    return rotary


def _layer(config: Any, index: int) -> Layer:
    if is_transformers_4():
        is_local = index % config.global_attn_every_n_layers
        kind = "sliding_attention" if is_local else "full_attention"
    else:
        kind = config.layer_types[index]
    heads = even_heads(config.num_attention_heads, config.hidden_size)
    norm = partial(layer_norm, epsilon=config.norm_eps, has_bias=config.norm_bias)
    attending = partial(matrix, has_bias=config.attention_bias)
    feeding = partial(matrix, has_bias=config.mlp_bias)
    attention = AttentionSpec(
        norm("attn_norm") if index else None, attending("attn.Wqkv"), attending("attn.Wo"),
        AttentionKind.VARLEN, heads, query_scale=heads.head_dim**-0.5,
        rotary=_rotary(config, index, kind, heads.head_dim),
        window=config.local_attention // 2 + 1 if kind == "sliding_attention" else 0,
    )  # fmt: skip
    output = feeding("mlp.Wo", has_massive_inputs=True)  # The other three gain little by it.
    return attention, FeedForwardSpec(
        norm("mlp_norm"), feeding("mlp.Wi"), output, int(config.intermediate_size),
        activation_named(config.hidden_activation, gated=True),
    )  # fmt: skip


def _modernbert(config: Any) -> EncoderSpec:
    if getattr(config, "is_causal", False):
        raise UnsupportedError("the model is set up as a decoder")
    layers = tuple(_layer(config, index) for index in range(config.num_hidden_layers))
    return EncoderSpec(
        StackSpec("layers.{}.", config.hidden_size, layers),
        ("input_ids",),
        _embed,
        final_norm="final_norm",
        beside=() if is_transformers_4() else ("rotary_emb",),
        unused=("rotary_emb.*",),
        classifies_first=config.classifier_pooling == "cls",
    )


FAMILY = Family(
    "ModernBERT", "encoder", {"ModernBertModel": _modernbert}, {"modernbert": lambda _: None}
)
