"""Repairs what transformers 5.0 to 5.15 load wrongly."""

from typing import Any

from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.errors import warn


def _has_output_layer_as_embeddings(model: Any) -> bool:
    """MADLAD stores only the decoder's table, and its encoder gets the output layer's weights."""
    if not model.config.model_type.endswith("t5") or not hasattr(model, "lm_head"):
        return False
    tables = [getattr(side, "embed_tokens", None) for side in (model.encoder, model.decoder)]
    encoders, decoders = (getattr(table, "weight", None) for table in tables)
    return encoders is getattr(model.lm_head, "weight", 0) and encoders is not decoders


def repair_embeddings(model: Any) -> Any:
    """In place, for a model that we loaded."""
    if _has_output_layer_as_embeddings(model):
        model.shared.weight = model.encoder.embed_tokens.weight = model.decoder.embed_tokens.weight
    return model


def repaired_copy(model: Any) -> Any:
    """For the caller's model, which is returned itself if it is sound."""
    if not _has_output_layer_as_embeddings(model):
        return model
    warn(
        "transformers gave this model's encoder the output layer as its embeddings, so a repaired "
        "copy runs. Upgrade transformers to 5.16 or later."
    )
    return repair_embeddings(shared_copy(model))
