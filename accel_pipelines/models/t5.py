"""T5, mT5 and their kin, such as Flan-T5 and MADLAD."""

from typing import Any

from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.kernels.descriptions import Heads, Mixer
from accel_pipelines.models.spec import (
    BlockSpec,
    LayerSpec,
    ModelSpec,
    RelativeBiasSpec,
    StackSpec,
    TransformerSpec,
    activation_named,
)


def _block(
    mixer: Mixer, place: int, module: str, inputs: str, output: str, source_inputs: str = ""
) -> BlockSpec:
    prefix = f"layer.{place}.{module}."
    return BlockSpec(
        mixer,
        f"layer.{place}.layer_norm",
        tuple(prefix + name for name in inputs.split()),
        prefix + output,
        tuple(prefix + name for name in source_inputs.split()),
        input_bias=False,
        output_bias=False,
    )


def _side(config: Any, side: str, layers: int, *attentions: BlockSpec) -> TransformerSpec:
    expand = "wi_0 wi_1" if config.is_gated_act else "wi"
    feed_forward = _block(Mixer.FEED_FORWARD, len(attentions), "DenseReluDense", expand, "wo")
    layer = LayerSpec(
        (*attentions, feed_forward),
        config.d_model,
        Heads(config.num_heads, config.d_kv),
        config.d_ff,
        activation_named(config.dense_act_fn, config.is_gated_act),
        norm_first=True,
        epsilon=config.layer_norm_epsilon,
        centered_norm=False,
        scaled_queries=False,
    )
    bias = RelativeBiasSpec(
        f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        config.relative_attention_num_buckets,
        config.relative_attention_max_distance,
        bidirectional=side == "encoder",
    )
    return TransformerSpec(
        f"{side}.embed_tokens.weight",
        config.vocab_size,
        StackSpec(side + ".block.{}.", layers, layer, bias),
        final_norm=f"{side}.final_layer_norm",
    )


def t5_scales_output(config: Any) -> bool:
    if is_transformers_4():
        return bool(config.tie_word_embeddings)
    return bool(getattr(config, "scale_decoder_outputs", False))


def t5(config: Any) -> ModelSpec:
    varlen = _block(Mixer.VARLEN_ATTENTION, 0, "SelfAttention", "q k v", "o")
    paged = _block(Mixer.PAGED_ATTENTION, 0, "SelfAttention", "q k v", "o")
    cross = _block(Mixer.CROSS_ATTENTION, 1, "EncDecAttention", "q", "o", "k v")
    return ModelSpec(
        _side(config, "encoder", config.num_layers, varlen),
        _side(config, "decoder", config.num_decoder_layers, paged, cross),
        shared_embedding="shared.weight",
        output_scale=config.d_model**-0.5 if t5_scales_output(config) else 1.0,
        may_untie_output=True,
        ignored=("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight",),
        never_float16=(".wo.weight",),
    )
