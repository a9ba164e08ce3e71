"""The families that the engine runs, by the names of their classes."""

from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.families import (
    bart,
    bert,
    deberta,
    gemma,
    gemma4,
    gpt2,
    granite,
    hunyuan,
    llama,
    m2m100,
    marian,
    mistral,
    modernbert,
    mpnet,
    qwen,
    qwen35,
    smollm3,
    t5,
    vit,
    whisper,
)
from accel_pipelines.models.kinds import Kind, is_stock
from accel_pipelines.models.spec import EncoderSpec, ModelSpec

FAMILIES = (
    t5.FAMILY, bart.FAMILY, marian.FAMILY, m2m100.FAMILY, whisper.FAMILY,
    llama.FAMILY, mistral.FAMILY, qwen.FAMILY, qwen35.FAMILY, hunyuan.FAMILY, gemma.FAMILY,
    gemma4.FAMILY, granite.FAMILY, smollm3.FAMILY, gpt2.FAMILY,
    bert.FAMILY, modernbert.FAMILY, mpnet.FAMILY, deberta.FAMILY, vit.FAMILY, bart.ENCODER,
)  # fmt: skip
_SPECS = {(own.kind, name): spec for own in FAMILIES for name, spec in own.classes.items()}
PADDED_TYPES = {name: limit for own in FAMILIES for name, limit in own.padded_types.items()}


def family_names(kind: Kind) -> str:
    *others, last = (family.title for family in FAMILIES if family.kind == kind)
    return f"{', '.join(others)} and {last}"


def model_spec(model_class: type, config: Any) -> ModelSpec:
    kind: Kind = "seq2seq" if config.is_encoder_decoder else "decoder"
    if (kind, name := model_class.__name__) not in _SPECS or not is_stock(model_class):
        raise UnsupportedError(
            f"the engine does not run {name} (it runs transformers' {family_names(kind)})"
        )
    if kind == "decoder" and any(map(_looks_both_ways, [config, config.get_text_config()])):
        raise UnsupportedError("the engine has no bidirectional attention in a decoder")
    return _SPECS[kind, name](config)


def _looks_both_ways(config: Any) -> bool:
    """Under "vision", only an image's tokens do."""
    both_ways = getattr(config, "use_bidirectional_attention", None) not in (None, False, "vision")
    return both_ways or getattr(config, "is_causal", None) is False


def is_known_decoder(class_name: str) -> bool:
    return ("decoder", class_name) in _SPECS


def encoders_in(model: Any) -> list[Any]:
    parts = model.modules()
    return [part for part in parts if ("encoder", type(part).__name__) in _SPECS and is_stock(part)]


def encoder_spec(encoder: Any) -> EncoderSpec:
    return _SPECS["encoder", type(encoder).__name__](encoder.config)
