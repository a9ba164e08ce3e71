"""The encoders that have a fused path, each as a short description."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor
from transformers import modeling_outputs

from accel_pipelines.common.compat import VIT_HAS_COMMON_NAMES
from accel_pipelines.engine.specs.schema import (
    BART_FEED_FORWARD,
    BlockSpec,
    LayerSpec,
    activation_named,
    bart_attention,
)
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.hf.kinds import is_stock

NAMES = "BERT, DistilBERT, RoBERTa, CamemBERT, XLM-R, ELECTRA, ViT and BART"


@dataclass(frozen=True)
class EncoderSpec:
    """The model's own modules do what comes before and after the layers."""

    style: LayerSpec
    layers: str  # the name of their list
    attention: BlockSpec
    feed_forward: BlockSpec
    heads: int
    inputs: tuple[str, ...]  # what `embed` takes, the main input first
    embed: Callable[..., Tensor]
    output: type = modeling_outputs.BaseModelOutput
    final_norm: str | None = None


def _embed(model: Any, **inputs: Any) -> Tensor:
    """ELECTRA may widen its embeddings."""
    embedded: Tensor = model.embeddings(**inputs)
    return model.embeddings_project(embedded) if hasattr(model, "embeddings_project") else embedded


def _embed_bart(model: Any, input_ids: Tensor) -> Tensor:
    return model.layernorm_embedding(
        model.embed_tokens(input_ids) + model.embed_positions(input_ids)
    )


def _embed_vit(model: Any, pixel_values: Tensor, **options: Any) -> Tensor:
    return model.embeddings(pixel_values.to(model.dtype), **options)


def _bert(config: Any) -> EncoderSpec:
    if getattr(config, "is_decoder", False):
        raise UnsupportedError("the model is set up as a decoder")
    if getattr(config, "position_embedding_type", None) not in (None, "absolute"):
        raise UnsupportedError("the model has relative positions")
    inputs = tuple(f"attention.self.{name}" for name in ("query", "key", "value"))
    return EncoderSpec(
        LayerSpec(activation_named(config.hidden_act), False, config.layer_norm_eps),
        layers="encoder.layer",
        attention=BlockSpec("attention.output.LayerNorm", inputs, "attention.output.dense"),
        feed_forward=BlockSpec("output.LayerNorm", ("intermediate.dense",), "output.dense"),
        heads=config.num_attention_heads,
        inputs=("input_ids", "token_type_ids", "position_ids"),
        embed=_embed,
        output=modeling_outputs.BaseModelOutputWithPoolingAndCrossAttentions,
    )


def _electra(config: Any) -> EncoderSpec:
    output = modeling_outputs.BaseModelOutputWithPastAndCrossAttentions
    return replace(_bert(config), output=output)


def _distilbert(config: Any) -> EncoderSpec:
    inputs = tuple(f"attention.{name}_lin" for name in "qkv")
    return EncoderSpec(
        LayerSpec(activation_named(config.activation), False, 1e-12),
        layers="transformer.layer",
        attention=BlockSpec("sa_layer_norm", inputs, "attention.out_lin"),
        feed_forward=BlockSpec("output_layer_norm", ("ffn.lin1",), "ffn.lin2"),
        heads=config.n_heads,
        inputs=("input_ids",),
        embed=_embed,
    )


def _vit(config: Any) -> EncoderSpec:
    if VIT_HAS_COMMON_NAMES:
        layers, expand, contract = "layers", "mlp.fc1", "mlp.fc2"
        inputs, output = tuple(f"attention.{name}_proj" for name in "qkv"), "attention.o_proj"
    else:
        layers, expand, contract = "encoder.layer", "intermediate.dense", "output.dense"
        inputs = tuple(f"attention.attention.{name}" for name in ("query", "key", "value"))
        output = "attention.output.dense"
    return EncoderSpec(
        LayerSpec(activation_named(config.hidden_act), True, config.layer_norm_eps),
        layers,
        attention=BlockSpec("layernorm_before", inputs, output),
        feed_forward=BlockSpec("layernorm_after", (expand,), contract),
        heads=config.num_attention_heads,
        inputs=("pixel_values", "bool_masked_pos", "interpolate_pos_encoding"),
        embed=_embed_vit,
        output=modeling_outputs.BaseModelOutputWithPooling,
        final_norm="layernorm",
    )


def _bart(config: Any) -> EncoderSpec:
    return EncoderSpec(
        LayerSpec(activation_named(config.activation_function), False, 1e-5),
        layers="layers",
        attention=bart_attention("self_attn"),
        feed_forward=BART_FEED_FORWARD,
        heads=config.encoder_attention_heads,
        inputs=("input_ids",),
        embed=_embed_bart,
    )


_FAMILIES: dict[str, Callable[[Any], EncoderSpec]] = {
    "BertModel": _bert,
    "RobertaModel": _bert,
    "CamembertModel": _bert,
    "XLMRobertaModel": _bert,
    "ElectraModel": _electra,
    "DistilBertModel": _distilbert,
    "ViTModel": _vit,
    "BartEncoder": _bart,
}


def encoders_in(model: Any) -> list[Any]:
    return [part for part in model.modules() if type(part).__name__ in _FAMILIES and is_stock(part)]


def family_of(encoder: Any) -> EncoderSpec:
    return _FAMILIES[type(encoder).__name__](encoder.config)
