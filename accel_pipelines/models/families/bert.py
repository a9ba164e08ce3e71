"""BERT and its kin: RoBERTa, CamemBERT, XLM-R, ELECTRA and DistilBERT."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import AttentionKind
from accel_pipelines.models.blocks import (
    AttentionSpec,
    FeedForwardSpec,
    MatrixSpec,
    activation_named,
    even_heads,
    layer_norm,
    matrix,
)
from accel_pipelines.models.spec import EncoderSpec, Family, StackSpec

_Names = tuple[str, MatrixSpec, str]  # of a block's norm, inputs and output
FEED_FORWARD = "output.LayerNorm", matrix("intermediate.dense"), "output.dense"


def embed(model: Any, **inputs: Any) -> Tensor:
    """ELECTRA may widen its embeddings."""
    embedded: Tensor = model.embeddings(**inputs)
    return model.embeddings_project(embedded) if hasattr(model, "embeddings_project") else embedded


def _learned_positions(config: Any, unused: int = 0) -> int | None:
    is_absolute = getattr(config, "position_embedding_type", None) in (None, "absolute")
    return config.max_position_embeddings - unused if is_absolute else None


def after_padding(config: Any) -> int | None:
    """RoBERTa's positions begin after its pad token's number."""
    return _learned_positions(config, unused=2)


def stack_of(
    config: Any, prefix: str, attention: _Names, feed_forward: _Names, norm_first: bool = False
) -> StackSpec:
    """For a config that has BERT's names."""
    first, second = (
        (layer_norm(norm, config.layer_norm_eps), inputs, matrix(output))
        for norm, inputs, output in (attention, feed_forward)
    )
    heads = even_heads(config.num_attention_heads, config.hidden_size)
    activation = activation_named(config.hidden_act)
    layer = (
        AttentionSpec(
            *first, AttentionKind.VARLEN, heads, norm_first=norm_first, scales_weights=True
        ),
        FeedForwardSpec(*second, config.intermediate_size, activation, norm_first=norm_first),
    )
    return StackSpec(prefix, config.hidden_size, (layer,) * config.num_hidden_layers)


def _bert(config: Any) -> EncoderSpec:
    if getattr(config, "is_decoder", False):
        raise UnsupportedError("the model is set up as a decoder")
    if _learned_positions(config) is None:
        raise UnsupportedError("the model has relative positions")
    qkv = matrix(*(f"attention.self.{name}" for name in ("query", "key", "value")))
    attention = "attention.output.LayerNorm", qkv, "attention.output.dense"
    return EncoderSpec(
        stack_of(config, "encoder.layer.{}.", attention, FEED_FORWARD),
        ("input_ids", "token_type_ids", "position_ids"),
        embed,
        "BaseModelOutputWithPoolingAndCrossAttentions",
    )


def _electra(config: Any) -> EncoderSpec:
    return replace(_bert(config), output="BaseModelOutputWithPastAndCrossAttentions")


def _distilbert(config: Any) -> EncoderSpec:
    as_bert = SimpleNamespace(
        hidden_size=config.dim, num_attention_heads=config.n_heads, layer_norm_eps=1e-12,
        intermediate_size=config.hidden_dim, hidden_act=config.activation,
        num_hidden_layers=config.n_layers,
    )  # fmt: skip
    qkv = matrix(*(f"attention.{name}_lin" for name in "qkv"))
    attention = "sa_layer_norm", qkv, "attention.out_lin"
    feed_forward = "output_layer_norm", matrix("ffn.lin1"), "ffn.lin2"
    stack = stack_of(as_bert, "transformer.layer.{}.", attention, feed_forward)
    return EncoderSpec(stack, ("input_ids",), embed)


FAMILY = Family(
    "BERT, DistilBERT, RoBERTa, CamemBERT, XLM-R, ELECTRA",
    "encoder",
    dict.fromkeys(("BertModel", "RobertaModel", "CamembertModel", "XLMRobertaModel"), _bert)
    | {"ElectraModel": _electra, "DistilBertModel": _distilbert},
    dict.fromkeys(("albert", "bert", "distilbert", "electra"), _learned_positions)
    | dict.fromkeys(("camembert", "roberta", "xlm-roberta"), after_padding),
)
