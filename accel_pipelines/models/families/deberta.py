"""DeBERTa-v3 and mDeBERTa: BERT's layers, with disentangled attention."""

from dataclasses import replace
from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import AttentionKind, Heads
from accel_pipelines.models.blocks import AttentionSpec, DistancesSpec, layer_norm, matrix
from accel_pipelines.models.families.bert import FEED_FORWARD, embed, stack_of
from accel_pipelines.models.spec import EncoderSpec, Family

_OWN = "attention.self."
_TERMS = {"c2p": "key_proj", "p2c": "query_proj"}


def _distances(config: Any, terms: list[str]) -> DistancesSpec:
    reach, span = config.max_relative_positions, getattr(config, "position_buckets", -1)
    reach = reach if reach > 0 else config.max_position_embeddings
    if span > 0 and (span % 2 or not 1 < span // 2 < reach - 1):
        raise UnsupportedError(f"the kernels cannot have {span} position_buckets")
    norms = [name.strip() for name in getattr(config, "norm_rel_ebd", "none").lower().split("|")]
    prefix = _OWN if getattr(config, "share_att_key", False) else f"{_OWN}pos_"
    keys, queries = (
        matrix(prefix + name) if term in terms else None for term, name in _TERMS.items()
    )
    return DistancesSpec(
        "encoder.rel_embeddings.weight",
        layer_norm("encoder.LayerNorm", config.layer_norm_eps) if "layer_norm" in norms else None,
        keys, queries, reach, max(span, 0),
    )  # fmt: skip


def _deberta(config: Any) -> EncoderSpec:
    if getattr(config, "conv_kernel_size", 0) > 0:
        raise UnsupportedError("the kernels lack DeBERTa-v2's convolution (conv_kernel_size)")
    terms = [term for term in _TERMS if term in (config.pos_att_type or ())]
    qkv = matrix(*(f"{_OWN}{name}_proj" for name in ("query", "key", "value")))
    names = "attention.output.LayerNorm", qkv, "attention.output.dense"
    stack = stack_of(config, "encoder.layer.{}.", names, FEED_FORWARD)
    count = config.num_attention_heads
    heads = Heads(count, getattr(config, "attention_head_size", config.hidden_size // count))
    attention = AttentionSpec(
        layer_norm(names[0], config.layer_norm_eps), qkv, matrix(names[2]), AttentionKind.VARLEN,
        heads, norm_first=False, query_scale=(heads.head_dim * (1 + len(terms))) ** -0.5,
        distances=_distances(config, terms) if config.relative_attention and terms else None,
    )  # fmt: skip
    return EncoderSpec(
        replace(stack, layers=tuple((attention, rest) for _, rest in stack.layers)),
        ("input_ids", "token_type_ids", "position_ids"),
        embed,
        unused=() if attention.distances else ("encoder.rel_embeddings.*", "encoder.LayerNorm.*"),
    )


def _longest(config: Any) -> int | None:
    return config.max_position_embeddings if config.position_biased_input else None


FAMILY = Family(
    "DeBERTa-v3",
    "encoder",
    {"DebertaV2Model": _deberta},
    dict.fromkeys(("deberta", "deberta-v2"), _longest),
)
