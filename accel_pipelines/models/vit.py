"""The Vision Transformer."""

from typing import Any

from torch import Tensor

from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.kernels.descriptions import Mixer
from accel_pipelines.models.bert import layer_of
from accel_pipelines.models.spec import BlockSpec, EncoderSpec, StackSpec


def _embed(model: Any, pixel_values: Tensor, **options: Any) -> Tensor:
    return model.embeddings(pixel_values.to(model.dtype), **options)


def vit(config: Any) -> EncoderSpec:
    if not is_transformers_4():  # Version 5 renamed ViT's modules after the other models'.
        prefix, expand, contract = "layers.{}.", "mlp.fc1", "mlp.fc2"
        qkv, output = tuple(f"attention.{name}_proj" for name in "qkv"), "attention.o_proj"
    else:
        prefix, expand, contract = "encoder.layer.{}.", "intermediate.dense", "output.dense"
        qkv = tuple(f"attention.attention.{name}" for name in ("query", "key", "value"))
        output = "attention.output.dense"
    biased = config.qkv_bias
    blocks = (
        BlockSpec(Mixer.VARLEN_ATTENTION, "layernorm_before", qkv, output, input_bias=biased),
        BlockSpec(Mixer.FEED_FORWARD, "layernorm_after", (expand,), contract),
    )
    layer = layer_of(config, blocks, norm_first=True)
    return EncoderSpec(
        StackSpec(prefix, config.num_hidden_layers, layer),
        ("pixel_values", "bool_masked_pos", "interpolate_pos_encoding"),
        _embed,
        "BaseModelOutputWithPooling",
        final_norm="layernorm",
    )
