"""Qwen2, with Qwen2.5, and Qwen3, dense or with experts."""

from typing import Any

from accel_pipelines.models.llama_layout import LlamaLayout, with_output
from accel_pipelines.models.spec import Family, Layer, ModelSpec


def _qwen2(config: Any) -> ModelSpec:
    layout = LlamaLayout(config)
    return layout.model(
        (with_output(layout.attention(kind, has_bias=True), has_bias=False), layout.feed_forward())
        for kind in config.layer_types
    )


def _qwen3(config: Any) -> ModelSpec:
    layout, has_bias = LlamaLayout(config), config.attention_bias
    return layout.model(
        (layout.attention(kind, has_bias, head_norms=layout.head_norms), layout.feed_forward())
        for kind in config.layer_types
    )


def _qwen3_moe(config: Any) -> ModelSpec:
    layout = LlamaLayout(config)
    sizes = config.moe_intermediate_size, config.num_experts, config.num_experts_per_tok
    experts = layout.experts("mlp.experts", *sizes, "mlp.gate", renormalizes=config.norm_topk_prob)

    def layer(index: int, kind: str) -> Layer:
        attention = layout.attention(kind, config.attention_bias, head_norms=layout.head_norms)
        is_dense = index in config.mlp_only_layers or (index + 1) % config.decoder_sparse_step
        return attention, layout.feed_forward() if is_dense or not experts.count else experts

    return layout.model(layer(*each) for each in enumerate(layout.equal_layers))


FAMILY = Family(
    "Qwen2, Qwen3",
    "decoder",
    {"Qwen2ForCausalLM": _qwen2, "Qwen3ForCausalLM": _qwen3, "Qwen3MoeForCausalLM": _qwen3_moe},
)
