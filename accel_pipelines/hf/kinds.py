"""The three kinds of model, each of which is accelerated in its own way."""

from typing import Any, Literal

Kind = Literal["seq2seq", "encoder", "decoder"]


def kind_of(model: Any) -> Kind:
    """An "encoder" is any model that answers in one forward pass."""
    if not model.can_generate():
        return "encoder"
    return "seq2seq" if model.config.is_encoder_decoder else "decoder"


def is_stock(module: object) -> bool:
    """Whether its class is transformers' own, and so does what its name says."""
    return type(module).__module__.startswith("transformers.models.")
