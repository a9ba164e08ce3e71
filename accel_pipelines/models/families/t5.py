"""T5, mT5 and their kin, such as Flan-T5 and MADLAD."""

from typing import Any

from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.kernels.descriptions import AttentionKind, Heads
from accel_pipelines.models.blocks import (
    AttentionSpec,
    FeedForwardSpec,
    MatrixSpec,
    activation_named,
    rms_norm,
)
from accel_pipelines.models.spec import (
    Family,
    ModelSpec,
    RelativeBiasSpec,
    StackSpec,
    TransformerSpec,
)


def _matrix(module: str, names: str) -> MatrixSpec:
    return MatrixSpec(tuple(f"{module}.{name}" for name in names.split()), has_bias=False)


def _attention(config: Any, place: int, kind: AttentionKind) -> AttentionSpec:
    module = f"layer.{place}.{'Self' if kind.has_keys else 'EncDec'}Attention"
    return AttentionSpec(
        rms_norm(f"layer.{place}.layer_norm", config.layer_norm_epsilon),
        _matrix(module, "q k v" if kind.has_keys else "q"),
        _matrix(module, "o"),
        kind,
        Heads(config.num_heads, config.d_kv),
        source_inputs=None if kind.has_keys else _matrix(module, "k v"),
    )


def _side(config: Any, side: str, layers: int, *attentions: AttentionKind) -> TransformerSpec:
    last, epsilon = f"layer.{len(attentions)}", config.layer_norm_epsilon
    feed_forward = FeedForwardSpec(
        rms_norm(f"{last}.layer_norm", epsilon),
        _matrix(f"{last}.DenseReluDense", "wi_0 wi_1" if config.is_gated_act else "wi"),
        _matrix(f"{last}.DenseReluDense", "wo"),
        config.d_ff,
        activation_named(config.dense_act_fn, config.is_gated_act),
    )
    layer = *(_attention(config, *each) for each in enumerate(attentions)), feed_forward
    bias = RelativeBiasSpec(
        f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        config.relative_attention_num_buckets,
        config.relative_attention_max_distance,
        bidirectional=side == "encoder",
    )
    return TransformerSpec(
        f"{side}.embed_tokens.weight",
        config.vocab_size,
        StackSpec(side + ".block.{}.", config.d_model, (layer,) * layers, bias),
        final_norm=rms_norm(f"{side}.final_layer_norm", epsilon),
    )


def t5_scales_output(config: Any) -> bool:
    if is_transformers_4():
        return bool(config.tie_word_embeddings)
    return bool(getattr(config, "scale_decoder_outputs", False))


def _t5(config: Any) -> ModelSpec:
    decoding = AttentionKind.PAGED, AttentionKind.CROSS
    return ModelSpec(
        _side(config, "encoder", config.num_layers, AttentionKind.VARLEN),
        _side(config, "decoder", config.num_decoder_layers, *decoding),
        shared_embedding="shared.weight",
        output_scale=config.d_model**-0.5 if t5_scales_output(config) else 1.0,
        may_untie_output=True,
        ignored=("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight",),
        never_float16=(".wo.weight",),
    )


FAMILY = Family(
    "T5, mT5", "seq2seq", {"T5ForConditionalGeneration": _t5, "MT5ForConditionalGeneration": _t5}
)
