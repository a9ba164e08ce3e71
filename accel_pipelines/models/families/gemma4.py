"""Gemma 4: heads and widths by layer, shared keys and values, and embeddings for each layer."""

from dataclasses import replace
from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import AttentionKind
from accel_pipelines.models.blocks import BlockSpec, EmbeddingGateSpec, NormSpec, activation_named
from accel_pipelines.models.families.gemma import normed_layer, rotary_by_type
from accel_pipelines.models.llama_layout import FULL, LlamaLayout, projection, text_part
from accel_pipelines.models.spec import Family, Layer, LayerEmbeddingsSpec, ModelSpec


def _layer(config: Any, index: int, first_shared: int) -> Layer:
    layout = LlamaLayout(config.per_layer_config[index], activation=config.hidden_activation)
    kind, norms = config.layer_types[index], (*layout.head_norms, layout.norm(None))
    own: dict[str, Any] = {"head_norms": norms, "rotary": rotary_by_type(layout, kind)}
    names = "qkk" if config.attention_k_eq_v and kind == FULL else "qkv"
    if index >= first_shared:
        last = max(n for n in range(first_shared) if config.layer_types[n] == kind)
        names, own = "q", own | {"head_norms": norms[:1], "keys_from": last}
    inputs = projection(
        *(f"self_attn.{name}_proj" for name in names), has_bias=config.attention_bias
    )
    attention, dense = normed_layer(layout, kind, inputs=inputs, query_scale=1.0, **own)
    if index >= first_shared:
        attention = replace(attention, kind=AttentionKind.SHARED)
        dense = replace(dense, width=dense.width * (2 if config.use_double_wide_mlp else 1))
    blocks: list[BlockSpec] = [attention, dense]
    if getattr(config, "enable_moe_block", False):
        blocks[1] = layout.experts(
            "experts", config.moe_intermediate_size, config.num_experts, config.top_k_experts,
            router=projection("router.proj", precision="float32", scale=config.hidden_size**-0.5),
            router_norm=NormSpec("router.scale", None, config.rms_norm_eps, is_centered=False),
            scales="router.per_expert_scale", norm=layout.norm("pre_feedforward_layernorm_2"),
            norms=tuple(layout.norm(f"post_feedforward_layernorm_{n}") for n in (2, 1)),
            shared=dense, output_norm=dense.output_norm,
        )  # fmt: skip
    if width := getattr(config, "hidden_size_per_layer_input", 0):
        matrices = projection("per_layer_input_gate"), projection("per_layer_projection")
        activation, after = activation_named(config.hidden_activation), "post_per_layer_input_norm"
        blocks.append(
            EmbeddingGateSpec(None, *matrices, width, activation, output_norm=layout.norm(after))
        )
    return *blocks[:-1], replace(blocks[-1], scale_after="layer_scalar")


def gemma4_text(config: Any) -> ModelSpec:
    """A checkpoint may hold keys and values for the layers that share others'."""
    layout, count = LlamaLayout(config), config.num_hidden_layers
    first_shared = count - config.num_kv_shared_layers
    if not set(config.layer_types) <= set(config.layer_types[: max(first_shared, 0)]):
        raise UnsupportedError("some layers share keys and values that no layer makes")
    spec = layout.model(
        (_layer(config, index, first_shared) for index in range(count)),
        config.hidden_size**0.5,
        soft_cap=config.final_logit_softcapping or 0.0,
        ignored=[f"model.layers.{n}.self_attn.[kv]_*" for n in range(first_shared, count)],
    )
    if not (width := getattr(config, "hidden_size_per_layer_input", 0)):
        return spec
    embeddings = LayerEmbeddingsSpec(
        width,
        projection("model.per_layer_model_projection", scale=config.hidden_size**-0.5),
        layout.norm("model.per_layer_projection_norm"),
        "model.embed_tokens_per_layer.weight",
        config.vocab_size_per_layer_input,
        table_scale=width**0.5,
        scale=0.5**0.5,
    )
    stack = replace(spec.decoder.stack, layer_embeddings=embeddings)
    return replace(spec, decoder=replace(spec.decoder, stack=stack))


def gemma4(config: Any) -> ModelSpec:
    others = "vision_tower", "audio_tower", "embed_vision", "embed_audio", "vision_embedder"
    return text_part(gemma4_text(config.text_config), *others)


FAMILY = Family(
    "Gemma 4",
    "decoder",
    {
        "Gemma4ForCausalLM": gemma4_text,
        "Gemma4ForConditionalGeneration": gemma4,
        "Gemma4UnifiedForCausalLM": gemma4_text,
        "Gemma4UnifiedForConditionalGeneration": gemma4,
    },
)
