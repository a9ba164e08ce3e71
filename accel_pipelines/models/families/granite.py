"""Granite, dense or with experts: Llama with four multipliers."""

from dataclasses import replace
from typing import Any

from accel_pipelines.models.blocks import FeedForwardSpec
from accel_pipelines.models.llama_layout import LlamaLayout, with_output
from accel_pipelines.models.spec import Family, Layer, ModelSpec

_STORED_NAMES = (
    (r"input_linear\.weight$", "experts.gate_up_proj"),
    (r"output_linear\.weight$", "experts.down_proj"),
    (r"router\.layer\.weight$", "router.weight"),
)


def _model(config: Any, feed_forward: FeedForwardSpec) -> ModelSpec:
    layout, scale = LlamaLayout(config), config.residual_multiplier

    def layer(kind: str) -> Layer:
        own = layout.attention(kind, config.attention_bias, query_scale=config.attention_multiplier)
        return with_output(own, scale=scale), with_output(feed_forward, scale=scale)

    layers = map(layer, layout.full_layers)
    return layout.model(layers, config.embedding_multiplier, output_scale=1 / config.logits_scaling)


def _granite(config: Any) -> ModelSpec:
    return _model(config, LlamaLayout(config).feed_forward(has_bias=config.mlp_bias))


def _granite_moe(config: Any) -> ModelSpec:
    sizes = config.intermediate_size, config.num_local_experts, config.num_experts_per_tok
    experts = LlamaLayout(config).experts(
        "block_sparse_moe.experts", *sizes, "block_sparse_moe.router"
    )
    return replace(_model(config, experts), renamed=_STORED_NAMES)


FAMILY = Family(
    "Granite", "decoder", {"GraniteForCausalLM": _granite, "GraniteMoeForCausalLM": _granite_moe}
)
