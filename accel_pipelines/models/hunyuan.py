"""Hunyuan's dense models, such as Hy-MT. They norm queries and keys after the rotation."""

from dataclasses import replace
from typing import Any

from accel_pipelines.models.llama import (
    ATTENTION,
    FEED_FORWARD,
    biased,
    llama_like,
    without_windows,
)
from accel_pipelines.models.spec import ModelSpec


def hunyuan(config: Any) -> ModelSpec:
    norms = "self_attn.query_layernorm", "self_attn.key_layernorm"
    attention = replace(biased(ATTENTION, config.attention_bias), head_norms=norms)
    return llama_like(config, (attention, FEED_FORWARD), without_windows(config), norms_first=False)
