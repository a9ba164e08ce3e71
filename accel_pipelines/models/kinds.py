"""The three kinds of model, each of which is accelerated in its own way."""

from typing import Any, Literal

Kind = Literal["seq2seq", "encoder", "decoder"]


def kind_of(model: Any) -> Kind:
    """An "encoder" is any model that answers in one forward pass."""
    if not model.can_generate():
        return "encoder"
    return "seq2seq" if model.config.is_encoder_decoder else "decoder"


def is_stock(module: object) -> bool:
    """Whether a module or a class is transformers' own, and so does what its name says."""
    kind = module if isinstance(module, type) else type(module)
    return kind.__module__.startswith("transformers.models.")


def is_whisper(config: Any) -> bool:
    return getattr(config, "model_type", None) == "whisper"
