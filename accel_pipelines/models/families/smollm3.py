"""SmolLM3: Llama, with some layers that have no positions."""

from dataclasses import replace
from typing import Any

from accel_pipelines.models.llama_layout import LlamaLayout
from accel_pipelines.models.spec import Family, Layer, ModelSpec


def _smollm3(config: Any) -> ModelSpec:
    layout = LlamaLayout(config)

    def layer(kind: str, has_positions: int) -> Layer:
        attention = layout.attention(kind, config.attention_bias)
        attention = attention if has_positions else replace(attention, rotary=None)
        return attention, layout.feed_forward(has_bias=config.mlp_bias)

    return layout.model(map(layer, config.layer_types, config.no_rope_layers))


FAMILY = Family("SmolLM3", "decoder", {"SmolLM3ForCausalLM": _smollm3})
