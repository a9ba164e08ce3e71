"""GPT-2."""

from functools import partial
from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import AttentionKind
from accel_pipelines.models.blocks import (
    AttentionSpec,
    FeedForwardSpec,
    activation_named,
    even_heads,
    layer_norm,
    matrix,
)
from accel_pipelines.models.spec import Family, ModelSpec, PositionsSpec, StackSpec, TransformerSpec

_matrix = partial(matrix, is_transposed=True, has_massive_inputs=True)


def _gpt2(config: Any) -> ModelSpec:
    # What these two do in transformers depends on its version and its attention.
    if config.scale_attn_by_inverse_layer_idx or not config.scale_attn_weights:
        raise UnsupportedError(
            "the engine has only the usual scale_attn_weights and scale_attn_by_inverse_layer_idx"
        )
    if getattr(config, "add_cross_attention", False):
        raise UnsupportedError("the engine has no add_cross_attention")
    heads = even_heads(config.n_head, config.n_embd)
    norm = partial(layer_norm, epsilon=config.layer_norm_epsilon)
    attention = AttentionSpec(
        norm("ln_1"), _matrix("attn.c_attn"), _matrix("attn.c_proj"), AttentionKind.PAGED, heads,
        query_scale=heads.head_dim**-0.5,
    )  # fmt: skip
    feed_forward = FeedForwardSpec(
        norm("ln_2"), _matrix("mlp.c_fc"), _matrix("mlp.c_proj"),
        config.n_inner or 4 * config.n_embd, activation_named(config.activation_function),
    )  # fmt: skip
    decoder = TransformerSpec(
        "transformer.wte.weight",
        config.vocab_size,
        StackSpec(
            "transformer.h.{}.", config.n_embd, ((attention, feed_forward),) * config.n_layer
        ),
        positions=PositionsSpec("transformer.wpe.weight", config.n_positions),
        final_norm=norm("transformer.ln_f"),
    )
    masks = "*.attn.bias", "*.attn.masked_bias"
    return ModelSpec(None, decoder, None, base_prefix="transformer.", ignored=masks)


FAMILY = Family(
    "GPT-2", "decoder", {"GPT2LMHeadModel": _gpt2}, {"gpt2": lambda own: own.n_positions}
)
