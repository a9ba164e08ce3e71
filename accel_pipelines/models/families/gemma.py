"""Gemma 2 and Gemma 3, which norm each block's output too."""

from dataclasses import replace
from typing import Any

from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.models.blocks import AttentionSpec, FeedForwardSpec, RotarySpec
from accel_pipelines.models.llama_layout import FREQUENCIES, SLIDING, LlamaLayout, text_part
from accel_pipelines.models.rotary import rope_parameters, rotary_spec
from accel_pipelines.models.spec import Family, ModelSpec


def normed_layer(
    layout: LlamaLayout, kind: str, **attention: Any
) -> tuple[AttentionSpec, FeedForwardSpec]:
    attention["output_norm"] = layout.norm("post_attention_layernorm")
    norm, after = (layout.norm(f"{when}_feedforward_layernorm") for when in ("pre", "post"))
    feed_forward = layout.feed_forward(norm=norm, output_norm=after)
    return layout.attention(kind, layout.config.attention_bias, **attention), feed_forward


def rotary_by_type(layout: LlamaLayout, kind: str) -> RotarySpec:
    config, buffer = layout.config, f"model.rotary_emb.{kind}_inv_freq"
    own = rope_parameters(config, kind)
    if is_transformers_4() and kind == SLIDING:
        own, buffer = {"rope_theta": config.rope_local_base_freq}, "model.rotary_emb_local.inv_freq"
    elif is_transformers_4():
        buffer = FREQUENCIES
    return rotary_spec(own, layout.heads.head_dim, buffer)


def _gemma(layout: LlamaLayout, attentions: list[dict[str, Any]]) -> ModelSpec:
    config, scale = layout.config, layout.config.query_pre_attn_scalar**-0.5
    layers = (
        normed_layer(layout, kind, query_scale=scale, **own)
        for kind, own in zip(config.layer_types, attentions, strict=True)
    )
    return layout.model(
        layers, config.hidden_size**0.5, soft_cap=config.final_logit_softcapping or 0.0
    )


def _gemma2(config: Any) -> ModelSpec:
    attention = {"soft_cap": config.attn_logit_softcapping or 0.0}
    return _gemma(
        LlamaLayout(config, 1.0, config.hidden_activation), [attention] * len(config.layer_types)
    )


def _gemma3_text(config: Any) -> ModelSpec:
    """Its attention never reads the config's soft cap."""
    layout = LlamaLayout(config, 1.0, config.hidden_activation)
    rotaries = (rotary_by_type(layout, kind) for kind in config.layer_types)
    return _gemma(layout, [{"rotary": own, "head_norms": layout.head_norms} for own in rotaries])


def _gemma3(config: Any) -> ModelSpec:
    """The multimodal model does not cap its logits either."""
    spec = replace(_gemma3_text(config.text_config), soft_cap=0.0)
    return text_part(spec, "vision_tower", "multi_modal_projector")


FAMILY = Family(
    "Gemma 2 and 3",
    "decoder",
    {
        "Gemma2ForCausalLM": _gemma2,
        "Gemma3ForCausalLM": _gemma3_text,
        "Gemma3ForConditionalGeneration": _gemma3,
    },
)
