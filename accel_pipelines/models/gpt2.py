"""GPT-2."""

from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import Mixer
from accel_pipelines.models.spec import (
    AttentionSpec,
    BlockSpec,
    LayerSpec,
    ModelSpec,
    PositionsSpec,
    StackSpec,
    TransformerSpec,
    activation_named,
    even_heads,
)

_BLOCKS = (
    BlockSpec(Mixer.PAGED_ATTENTION, "ln_1", ("attn.c_attn",), "attn.c_proj"),
    BlockSpec(Mixer.FEED_FORWARD, "ln_2", ("mlp.c_fc",), "mlp.c_proj"),
)


def gpt2(config: Any) -> ModelSpec:
    # What these two do in transformers depends on its version and its attention.
    if config.scale_attn_by_inverse_layer_idx or not config.scale_attn_weights:
        raise UnsupportedError(
            "the engine has only the usual scale_attn_weights and scale_attn_by_inverse_layer_idx"
        )
    if getattr(config, "add_cross_attention", False):
        raise UnsupportedError("the engine has no add_cross_attention")
    heads = even_heads(config.n_head, config.n_embd)
    layer = LayerSpec(
        _BLOCKS,
        config.n_embd,
        heads,
        config.n_inner or 4 * config.n_embd,
        activation_named(config.activation_function),
        norm_first=True,
        epsilon=config.layer_norm_epsilon,
        scaled_queries=False,
        transposed=True,
        massive_activations=True,
    )
    attentions = (AttentionSpec(heads.head_dim**-0.5),) * config.n_layer
    decoder = TransformerSpec(
        "transformer.wte.weight",
        config.vocab_size,
        StackSpec("transformer.h.{}.", config.n_layer, layer, attentions=attentions),
        positions=PositionsSpec("transformer.wpe.weight", config.n_positions),
        final_norm="transformer.ln_f",
    )
    masks = "*.attn.bias", "*.attn.masked_bias"
    return ModelSpec(None, decoder, None, base_prefix="transformer.", ignored=masks)
