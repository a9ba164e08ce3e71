"""Qwen2, with Qwen2.5, and Qwen3."""

from dataclasses import replace
from typing import Any

from accel_pipelines.models.llama import ATTENTION, FEED_FORWARD, biased, llama_like
from accel_pipelines.models.spec import ModelSpec


def qwen2(config: Any) -> ModelSpec:
    attention = replace(ATTENTION, input_bias=True)
    return llama_like(config, (attention, FEED_FORWARD), config.layer_types)


def qwen3(config: Any) -> ModelSpec:
    norms = "self_attn.q_norm", "self_attn.k_norm"
    attention = replace(biased(ATTENTION, config.attention_bias), head_norms=norms)
    return llama_like(config, (attention, FEED_FORWARD), config.layer_types)
