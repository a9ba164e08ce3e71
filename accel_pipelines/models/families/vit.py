"""The Vision Transformer."""

from typing import Any

from torch import Tensor

from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.models.blocks import matrix
from accel_pipelines.models.families.bert import stack_of
from accel_pipelines.models.spec import EncoderSpec, Family


def _embed(model: Any, pixel_values: Tensor, **options: Any) -> Tensor:
    return model.embeddings(pixel_values.to(model.dtype), **options)


def _vit(config: Any) -> EncoderSpec:
    if not is_transformers_4():  # Version 5 renamed ViT's modules after the other models'.
        prefix, expand, contract = "layers.{}.", "mlp.fc1", "mlp.fc2"
        qkv, output = tuple(f"attention.{name}_proj" for name in "qkv"), "attention.o_proj"
    else:
        prefix, expand, contract = "encoder.layer.{}.", "intermediate.dense", "output.dense"
        qkv = tuple(f"attention.attention.{name}" for name in ("query", "key", "value"))
        output = "attention.output.dense"
    attention = "layernorm_before", matrix(*qkv, has_bias=config.qkv_bias), output
    feed_forward = "layernorm_after", matrix(expand), contract
    return EncoderSpec(
        stack_of(config, prefix, attention, feed_forward, norm_first=True),
        ("pixel_values", "bool_masked_pos", "interpolate_pos_encoding"),
        _embed,
        "BaseModelOutputWithPooling",
        final_norm="layernorm",
    )


FAMILY = Family("ViT", "encoder", {"ViTModel": _vit})
