"""Llama."""

from typing import Any

from accel_pipelines.models.llama_layout import LlamaLayout
from accel_pipelines.models.spec import Family, ModelSpec


def _llama(config: Any) -> ModelSpec:
    layout = LlamaLayout(config)
    feed_forward = layout.feed_forward(has_bias=config.mlp_bias)
    return layout.model(
        (layout.attention(kind, config.attention_bias), feed_forward) for kind in layout.full_layers
    )


FAMILY = Family("Llama", "decoder", {"LlamaForCausalLM": _llama})
