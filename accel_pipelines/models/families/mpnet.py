"""MPNet: BERT's layers, with a relative bias like T5's."""

from dataclasses import replace
from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.blocks import matrix
from accel_pipelines.models.families.bert import FEED_FORWARD, after_padding, embed, stack_of
from accel_pipelines.models.spec import EncoderSpec, Family, RelativeBiasSpec

# transformers uses these, whatever the config says.
_BIAS = RelativeBiasSpec("encoder.relative_attention_bias.weight", 32, 128, bidirectional=True)


def _mpnet(config: Any) -> EncoderSpec:
    if config.relative_attention_num_buckets != _BIAS.buckets:
        raise UnsupportedError(f"relative_attention_num_buckets is not {_BIAS.buckets}")
    qkv = matrix(*(f"attention.attn.{name}" for name in "qkv"))
    attention = "attention.LayerNorm", qkv, "attention.attn.o"
    stack = stack_of(config, "encoder.layer.{}.", attention, FEED_FORWARD)
    return EncoderSpec(
        replace(stack, relative_bias=_BIAS),
        ("input_ids", "position_ids"),
        embed,
        "BaseModelOutputWithPooling",
    )


FAMILY = Family("MPNet", "encoder", {"MPNetModel": _mpnet}, {"mpnet": after_padding})
