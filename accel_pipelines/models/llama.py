"""Llama and Mistral, and the layout that Qwen, Hunyuan and Gemma share with them."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

import torch

from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import Heads, Mixer
from accel_pipelines.models.spec import (
    AttentionSpec,
    BlockSpec,
    LayerSpec,
    ModelSpec,
    RotarySpec,
    StackSpec,
    TransformerSpec,
    activation_named,
)

ATTENTION = BlockSpec(
    Mixer.PAGED_ATTENTION,
    "input_layernorm",
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "self_attn.o_proj",
    input_bias=False,
    output_bias=False,
)
FEED_FORWARD = BlockSpec(
    Mixer.FEED_FORWARD,
    "post_attention_layernorm",
    ("mlp.gate_proj", "mlp.up_proj"),
    "mlp.down_proj",
    input_bias=False,
    output_bias=False,
)
_FULL, _SLIDING = "full_attention", "sliding_attention"
_FIXED_SCALINGS = ("default", "linear", "llama3", "yarn", "ntk_alpha")


def biased(block: BlockSpec, has_bias: bool) -> BlockSpec:
    return replace(block, input_bias=has_bias, output_bias=has_bias)


def _rotary_module(config: Any, layer_type: str) -> tuple[str, Any, float, str, Mapping[str, Any]]:
    """As a new model would hold them: the frequencies' name and values, and their scale, kind and
    parameters."""
    modeling = import_module(type(config).__module__.replace(".configuration_", ".modeling_"))
    [module_class] = (own for name, own in vars(modeling).items() if "RotaryEmbedding" in name)
    name, key = "rotary_emb", ""
    if config.model_type == "gemma3_text" and not is_transformers_4():
        key = f"{layer_type}_"
    elif config.model_type == "gemma3_text" and layer_type == "sliding_attention":
        name, config = "rotary_emb_local", copy.deepcopy(config)
        config.rope_theta, config.rope_scaling = config.rope_local_base_freq, None
    with torch.device("cpu"):
        module = module_class(config)
    kind, parameters = (
        module.rope_type,
        vars(config) if is_transformers_4() else config.rope_parameters,
    )
    if key:
        kind, parameters = kind[layer_type], parameters[layer_type]
    frequencies, scale = (getattr(module, key + each) for each in ("inv_freq", "attention_scaling"))
    return f"{name}.{key}inv_freq", frequencies.float(), float(scale), kind, parameters


def _rotary(config: Any, layer_type: str, head_dim: int, prefix: str) -> RotarySpec:
    """transformers computes the frequencies, with whatever scaling the config names."""
    try:
        name, frequencies, scale, kind, parameters = _rotary_module(config, layer_type)
    except (KeyError, TypeError, ValueError) as error:
        raise UnsupportedError(f"the config's rotary positions are unknown ({error})") from error
    if 2 * len(frequencies) != head_dim:
        raise UnsupportedError("the engine has no partial_rotary_factor")
    if kind in _FIXED_SCALINGS:
        return RotarySpec(tuple(frequencies.tolist()), scale, prefix + name, None)
    if kind not in ("dynamic", "longrope"):
        raise UnsupportedError(f"the engine has no rope_type {kind!r}")
    shorter = kind == "longrope" and parameters.get("original_max_position_embeddings")
    reach = shorter or config.max_position_embeddings
    return RotarySpec(tuple(frequencies.tolist()), scale, None, reach)


def llama_like(
    config: Any,
    blocks: tuple[BlockSpec, BlockSpec],
    layer_types: list[str],
    prefix: str = "model.",
    activation: str | None = None,
    gain_offset: float = 0.0,
    **attention: Any,
) -> ModelSpec:
    """`attention` is for each layer's `AttentionSpec`."""
    num_heads, layers = config.num_attention_heads, config.num_hidden_layers
    head_dim = getattr(config, "head_dim", None) or config.hidden_size // num_heads
    if unknown := set(layer_types) - {_FULL, _SLIDING}:
        raise UnsupportedError(f"the engine has no layer type {min(unknown)!r}")
    if getattr(config, "use_bidirectional_attention", False) or not getattr(config, "is_causal", 1):
        raise UnsupportedError("the engine has no bidirectional attention in a decoder")
    if _SLIDING in layer_types and not config.sliding_window:
        raise UnsupportedError("the config has sliding layers, but no sliding_window")

    @cache
    def attention_of(layer_type: str) -> AttentionSpec:
        rotary = _rotary(config, layer_type, head_dim, prefix)
        window = config.sliding_window if layer_type == _SLIDING else 0
        return replace(AttentionSpec(head_dim**-0.5, rotary, window=window), **attention)

    layer = LayerSpec(
        blocks,
        config.hidden_size,
        Heads(num_heads, head_dim, num_heads // config.num_key_value_heads),
        config.intermediate_size,
        activation_named(activation or config.hidden_act, gated=True),
        norm_first=True,
        epsilon=config.rms_norm_eps,
        centered_norm=False,
        scaled_queries=False,
        gain_offset=gain_offset,
        massive_activations=True,
    )
    attentions = tuple(map(attention_of, layer_types[:layers]))
    stack = StackSpec(prefix + "layers.{}.", layers, layer, attentions=attentions)
    decoder = TransformerSpec(
        f"{prefix}embed_tokens.weight", config.vocab_size, stack, final_norm=f"{prefix}norm"
    )
    ignored = "*.rotary_emb*", "*.embed_scale"
    return ModelSpec(None, decoder, None, base_prefix="model.", ignored=ignored)


def without_windows(config: Any) -> list[str]:
    """Such a model has no mask for a window, but its cache would forget what lies before one."""
    if getattr(config, "sliding_window", None) or getattr(config, "attention_chunk_size", None):
        raise UnsupportedError(f"the engine has no sliding_window for {config.model_type}")
    return [_FULL] * config.num_hidden_layers


def llama(config: Any) -> ModelSpec:
    blocks = biased(ATTENTION, config.attention_bias), biased(FEED_FORWARD, config.mlp_bias)
    return llama_like(config, blocks, without_windows(config))


def mistral(config: Any) -> ModelSpec:
    layer_type = _FULL if config.sliding_window is None else _SLIDING
    return llama_like(config, (ATTENTION, FEED_FORWARD), [layer_type] * config.num_hidden_layers)
