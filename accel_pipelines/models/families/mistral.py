"""Mistral, and Ministral 3, whose queries grow with their position."""

from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.llama_layout import LlamaLayout, text_part
from accel_pipelines.models.rotary import rope_parameters
from accel_pipelines.models.spec import Family, ModelSpec


def _mistral(config: Any, **attention: Any) -> ModelSpec:
    layout = LlamaLayout(config)
    return layout.model(
        (layout.attention(kind, **attention), layout.feed_forward()) for kind in layout.equal_layers
    )


def _ministral3(config: Any) -> ModelSpec:
    own = rope_parameters(config)
    growth = own["llama_4_scaling_beta"], own["original_max_position_embeddings"]
    return _mistral(config, query_growth=growth)


def _mistral3(config: Any) -> ModelSpec:
    texts = {"mistral": _mistral, "ministral3": _ministral3}
    if (kind := config.text_config.model_type) not in texts:
        raise UnsupportedError(f"the engine does not run Mistral 3 on {kind}")
    return text_part(texts[kind](config.text_config), "vision_tower", "multi_modal_projector")


FAMILY = Family(
    "Mistral, Ministral 3",
    "decoder",
    {
        "MistralForCausalLM": _mistral,
        "Ministral3ForCausalLM": _ministral3,
        "Mistral3ForConditionalGeneration": _mistral3,
    },
)
