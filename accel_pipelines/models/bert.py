"""BERT and its kin: RoBERTa, CamemBERT, XLM-R, ELECTRA and DistilBERT."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import Mixer
from accel_pipelines.models.spec import (
    BlockSpec,
    EncoderSpec,
    LayerSpec,
    StackSpec,
    activation_named,
    even_heads,
)


def _embed(model: Any, **inputs: Any) -> Tensor:
    """ELECTRA may widen its embeddings."""
    embedded: Tensor = model.embeddings(**inputs)
    return model.embeddings_project(embedded) if hasattr(model, "embeddings_project") else embedded


def layer_of(config: Any, blocks: tuple[BlockSpec, ...], norm_first: bool) -> LayerSpec:
    """For a config that has BERT's names."""
    return LayerSpec(
        blocks,
        config.hidden_size,
        even_heads(config.num_attention_heads, config.hidden_size),
        config.intermediate_size,
        activation_named(config.hidden_act),
        norm_first=norm_first,
        epsilon=config.layer_norm_eps,
    )


def bert(config: Any) -> EncoderSpec:
    if getattr(config, "is_decoder", False):
        raise UnsupportedError("the model is set up as a decoder")
    if getattr(config, "position_embedding_type", None) not in (None, "absolute"):
        raise UnsupportedError("the model has relative positions")
    qkv = tuple(f"attention.self.{name}" for name in ("query", "key", "value"))
    blocks = (
        BlockSpec(
            Mixer.VARLEN_ATTENTION, "attention.output.LayerNorm", qkv, "attention.output.dense"
        ),
        BlockSpec(Mixer.FEED_FORWARD, "output.LayerNorm", ("intermediate.dense",), "output.dense"),
    )
    layer = layer_of(config, blocks, norm_first=False)
    return EncoderSpec(
        StackSpec("encoder.layer.{}.", config.num_hidden_layers, layer),
        ("input_ids", "token_type_ids", "position_ids"),
        _embed,
        "BaseModelOutputWithPoolingAndCrossAttentions",
    )


def electra(config: Any) -> EncoderSpec:
    return replace(bert(config), output="BaseModelOutputWithPastAndCrossAttentions")


def distilbert(config: Any) -> EncoderSpec:
    qkv = tuple(f"attention.{name}_lin" for name in "qkv")
    blocks = (
        BlockSpec(Mixer.VARLEN_ATTENTION, "sa_layer_norm", qkv, "attention.out_lin"),
        BlockSpec(Mixer.FEED_FORWARD, "output_layer_norm", ("ffn.lin1",), "ffn.lin2"),
    )
    layer = LayerSpec(
        blocks,
        config.dim,
        even_heads(config.n_heads, config.dim),
        config.hidden_dim,
        activation_named(config.activation),
        norm_first=False,
        epsilon=1e-12,
    )
    stack = StackSpec("transformer.layer.{}.", config.n_layers, layer)
    return EncoderSpec(stack, ("input_ids",), _embed)
