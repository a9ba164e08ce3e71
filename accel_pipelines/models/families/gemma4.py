"""Gemma 4: heads and widths by layer, shared keys and values, and embeddings for each layer."""

import copy
from dataclasses import replace
from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import AttentionKind
from accel_pipelines.models.blocks import BlockSpec, EmbeddingGateSpec, FeedForwardSpec, NormSpec
from accel_pipelines.models.families.gemma import normed_layer, rotary_by_type
from accel_pipelines.models.llama_layout import FULL, LlamaLayout, projection, text_part
from accel_pipelines.models.spec import Family, Layer, LayerEmbeddingsSpec, ModelSpec

_BY_LAYER = "head_dim", "num_key_value_heads"
_OTHER_PARTS = "vision_tower", "audio_tower", "embed_vision", "embed_audio", "vision_embedder"


def _config_of_layer(config: Any, index: int) -> Any:
    if not hasattr(config, "global_head_dim"):  # Later versions turn it into this.
        return config.per_layer_config[index]
    own = copy.copy(config)
    if config.layer_types[index] == FULL:
        own.head_dim = config.global_head_dim or config.head_dim
        if config.attention_k_eq_v and config.num_global_key_value_heads:
            own.num_key_value_heads = config.num_global_key_value_heads
    return own


def _with_experts(layout: LlamaLayout, dense: FeedForwardSpec) -> FeedForwardSpec:
    config = layout.config
    return layout.experts(
        "experts", config.moe_intermediate_size, config.num_experts, config.top_k_experts,
        router=projection("router.proj", precision="float32", scale=config.hidden_size**-0.5),
        router_norm=NormSpec("router.scale", None, config.rms_norm_eps, is_centered=False),
        scales="router.per_expert_scale", norm=layout.norm("pre_feedforward_layernorm_2"),
        norms=tuple(layout.norm(f"post_feedforward_layernorm_{n}") for n in (2, 1)),
        shared=dense, output_norm=dense.output_norm,
    )  # fmt: skip


def _layer(config: Any, kind: str, keys_from: int | None) -> Layer:
    layout = LlamaLayout(config, activation=config.hidden_activation)
    names = "qkk" if config.attention_k_eq_v and kind == FULL else "qkv"
    modules, norms = [f"self_attn.{n}_proj" for n in names], [*layout.head_norms, layout.norm(None)]
    own: dict[str, Any] = {"query_scale": 1.0, "rotary": rotary_by_type(layout, kind)}
    if keys_from is not None:
        modules, norms = modules[:1], norms[:1]
    own["inputs"] = projection(*modules, has_bias=config.attention_bias)
    attention, dense = normed_layer(layout, kind, head_norms=tuple(norms), **own)
    if keys_from is not None:
        attention = replace(attention, kind=AttentionKind.SHARED, keys_from=keys_from)
        dense = replace(dense, width=dense.width * (2 if config.use_double_wide_mlp else 1))
    has_experts = getattr(config, "enable_moe_block", False)
    blocks: list[BlockSpec] = [attention, _with_experts(layout, dense) if has_experts else dense]
    if width := getattr(config, "hidden_size_per_layer_input", 0):
        matrices = projection("per_layer_input_gate"), projection("per_layer_projection")
        activation = replace(dense.activation, gated=False)
        after = layout.norm("post_per_layer_input_norm")
        blocks.append(EmbeddingGateSpec(None, *matrices, width, activation, output_norm=after))
    return *blocks[:-1], replace(blocks[-1], scale_after="layer_scalar")


def _gemma4_text(config: Any) -> ModelSpec:
    """A checkpoint may hold keys and values for the layers that share others'."""
    layout, kinds = LlamaLayout(config, by_layer=_BY_LAYER), config.layer_types
    shared = range(max(len(kinds) - config.num_kv_shared_layers, 0), len(kinds))
    writers = {kind: index for index, kind in enumerate(kinds[: shared.start])}  # the last of each
    if writers.keys() != set(kinds):
        raise UnsupportedError("some layers share keys and values that no layer makes")
    spec = layout.model(
        (
            _layer(_config_of_layer(config, n), kind, writers[kind] if n in shared else None)
            for n, kind in enumerate(kinds)
        ),
        config.hidden_size**0.5,
        soft_cap=config.final_logit_softcapping or 0.0,
        ignored=[f"model.layers.{n}.self_attn.[kv]_*" for n in shared],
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


def _gemma4(config: Any) -> ModelSpec:
    """It reads the placeholder of an image, a video or a sound that is not there as padding."""
    text = config.text_config
    if text.pad_token_id is None or not 0 <= text.pad_token_id < text.vocab_size:
        raise UnsupportedError("the config's text part has no pad_token_id among its tokens")
    placeholders = config.image_token_id, config.video_token_id, config.audio_token_id
    read_as = tuple((token, text.pad_token_id) for token in placeholders if token is not None)
    return replace(text_part(_gemma4_text(text), *_OTHER_PARTS), read_as=read_as)


FAMILY = Family(
    "Gemma 4",
    "decoder",
    {
        "Gemma4ForCausalLM": _gemma4_text,
        "Gemma4ForConditionalGeneration": _gemma4,
        "Gemma4UnifiedForCausalLM": _gemma4_text,
        "Gemma4UnifiedForConditionalGeneration": _gemma4,
    },
)
