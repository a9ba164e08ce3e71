"""Gemma 2 and Gemma 3, which norm each block's output too."""

from dataclasses import replace
from typing import Any

from accel_pipelines.models.llama import ATTENTION, FEED_FORWARD, biased, llama_like
from accel_pipelines.models.spec import BlockSpec, ModelSpec

_ATTENTION = replace(ATTENTION, output_norm="post_attention_layernorm")
_FEED_FORWARD = replace(
    FEED_FORWARD, norm="pre_feedforward_layernorm", output_norm="post_feedforward_layernorm"
)


def _gemma(config: Any, attention: BlockSpec, prefix: str, soft_cap: float | None) -> ModelSpec:
    spec = llama_like(
        config,
        (biased(attention, config.attention_bias), _FEED_FORWARD),
        config.layer_types,
        prefix,
        config.hidden_activation,
        gain_offset=1.0,
        query_scale=config.query_pre_attn_scalar**-0.5,
        soft_cap=soft_cap or 0.0,
    )
    decoder = replace(spec.decoder, embedding_scale=config.hidden_size**0.5)
    return replace(spec, decoder=decoder, soft_cap=config.final_logit_softcapping or 0.0)


def gemma2(config: Any) -> ModelSpec:
    return _gemma(config, _ATTENTION, "model.", config.attn_logit_softcapping)


def gemma3_text(config: Any, prefix: str = "model.") -> ModelSpec:
    """Its attention never reads the config's soft cap."""
    norms = "self_attn.q_norm", "self_attn.k_norm"
    return _gemma(config, replace(_ATTENTION, head_norms=norms), prefix, None)


def gemma3(config: Any) -> ModelSpec:
    """The text part of the multimodal model, which does not cap its logits either."""
    others = "vision_tower.", "multi_modal_projector."
    return replace(
        gemma3_text(config.text_config, "model.language_model."),
        soft_cap=0.0,
        renamed=(
            ("language_model.model.", "model.language_model."),
            ("language_model.lm_head.", "lm_head."),
            *((name, f"model.{name}") for name in others),
        ),
        unused=tuple(f"model.{name}*" for name in others),
    )
