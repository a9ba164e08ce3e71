"""Qwen3.5, dense or with experts: a gated delta net in most layers, and gated attention."""

from typing import Any

from accel_pipelines.kernels.descriptions import DeltaSizes
from accel_pipelines.models.blocks import (
    BlockSpec,
    DeltaNetSpec,
    FeedForwardSpec,
    activation_named,
    rms_norm,
)
from accel_pipelines.models.llama_layout import FREQUENCIES, LlamaLayout, projection, text_part
from accel_pipelines.models.rotary import rope_parameters, rotary_spec
from accel_pipelines.models.spec import Family, ModelSpec


def _mixer(layout: LlamaLayout, kind: str) -> BlockSpec:
    config, head_dim = layout.config, layout.heads.head_dim
    if kind != "linear_attention":
        # A text token has the same position on all three of the rotation's axes.
        rotary = rotary_spec(rope_parameters(config), head_dim, FREQUENCIES, may_be_partial=True)
        return layout.attention(
            kind, config.attention_bias, rotary=rotary, head_norms=layout.head_norms, is_gated=True
        )
    return DeltaNetSpec(
        layout.norm("input_layernorm"),
        projection(*(f"linear_attn.in_proj_{name}" for name in ("qkv", "z", "b", "a"))),
        projection("linear_attn.out_proj"),
        DeltaSizes(
            config.linear_num_key_heads,
            config.linear_key_head_dim,
            config.linear_num_value_heads,
            config.linear_value_head_dim,
            config.linear_conv_kernel_dim,
        ),
        activation_named(config.hidden_act),
        convolution="linear_attn.conv1d.weight",
        log_rates="linear_attn.A_log",
        step_biases="linear_attn.dt_bias",
        head_norm=rms_norm("linear_attn.norm", config.rms_norm_eps),
    )


def _model(config: Any, layout: LlamaLayout, feed_forward: FeedForwardSpec) -> ModelSpec:
    """transformers' class for text loads a multimodal checkpoint too, without its other parts."""
    layers = ((_mixer(layout, kind), feed_forward) for kind in layout.config.layer_types)
    ignored = ["mtp.*", *["model.visual.*"] * (config is layout.config)]
    return text_part(layout.model(layers, ignored=ignored), "visual")


def _dense(config: Any) -> ModelSpec:
    layout = LlamaLayout(config.get_text_config(), gain_offset=1.0)
    return _model(config, layout, layout.feed_forward())


def _with_experts(config: Any) -> ModelSpec:
    layout = LlamaLayout(text := config.get_text_config(), gain_offset=1.0)
    sizes = text.moe_intermediate_size, text.num_experts, text.num_experts_per_tok
    shared = layout.feed_forward("mlp.shared_expert", text.shared_expert_intermediate_size)
    router = "mlp.gate", "mlp.shared_expert_gate"
    return _model(config, layout, layout.experts("mlp.experts", *sizes, *router, shared=shared))


FAMILY = Family(
    "Qwen3.5",
    "decoder",
    {
        "Qwen3_5ForCausalLM": _dense,
        "Qwen3_5ForConditionalGeneration": _dense,
        "Qwen3_5MoeForCausalLM": _with_experts,
        "Qwen3_5MoeForConditionalGeneration": _with_experts,
    },
)
