"""Hunyuan's models, such as Hy-MT: the dense ones, and Hy3's mixture of experts."""

from typing import Any

from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.llama_layout import FREQUENCIES, LlamaLayout
from accel_pipelines.models.rotary import rope_parameters, rotary_spec
from accel_pipelines.models.spec import Family, ModelSpec

_STORED_NAMES = (
    (r"mlp\.router\.gate\.", "mlp.gate."),
    (r"mlp\.expert_bias$", "mlp.e_score_correction_bias"),
    (r"mlp\.shared_mlp\.", "mlp.shared_experts."),
)


def _dense(config: Any) -> ModelSpec:
    """It norms queries and keys after the rotation, and its "dynamic" scaling is a fixed one."""
    layout, own = LlamaLayout(config), rope_parameters(config)
    size = layout.heads.head_dim
    if own["rope_type"] in ("dynamic", "ntk_alpha") and own.get("alpha"):
        own["rope_theta"] *= own["alpha"] ** (size / (size - 2))
        own["rope_type"] = "dynamic" if is_transformers_4() else "default"
    norms = layout.norm("self_attn.query_layernorm"), layout.norm("self_attn.key_layernorm")
    fields = {
        "rotary": rotary_spec(own, size, FREQUENCIES),
        "head_norms": norms,
        "norms_first": False,
    }
    return layout.model(
        (layout.attention(kind, config.attention_bias, **fields), layout.feed_forward())
        for kind in layout.full_layers
    )


def _hy3(config: Any) -> ModelSpec:
    """A checkpoint's further layer predicts later tokens, which `generate` does not use."""
    layout, width, has_bias = LlamaLayout(config), config.moe_intermediate_size, config.mlp_bias
    if not config.num_shared_experts:
        raise UnsupportedError("the engine has no Hy3 without a shared expert")
    shared = layout.feed_forward("mlp.shared_experts", width * config.num_shared_experts, has_bias)
    experts = layout.experts(
        "mlp.experts", width, config.num_experts, config.num_experts_per_tok, "mlp.gate",
        sigmoid_biases="mlp.e_score_correction_bias", scale=config.router_scaling_factor,
        shared=shared,
    )  # fmt: skip
    layers = (
        (
            layout.attention(kind, config.attention_bias, head_norms=layout.head_norms),
            experts if own == "sparse" else layout.feed_forward(has_bias=has_bias),
        )
        for kind, own in zip(layout.full_layers, config.mlp_layer_types, strict=False)
    )
    return layout.model(
        layers,
        renamed=_STORED_NAMES,
        ignored=[f"model.layers.{config.num_hidden_layers}.*"],
        always_float32=("e_score_correction_bias", "mlp.gate.weight"),
    )


FAMILY = Family(
    "Hunyuan", "decoder", {"HunYuanDenseV1ForCausalLM": _dense, "HYV3ForCausalLM": _hy3}
)
