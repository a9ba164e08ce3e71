"""Finds a mistyped keyword of `generate` without the model, which may take minutes to load."""

import inspect

import transformers
from transformers.utils.generic import TransformersKwargs

from accel_pipelines.common.tasks import TEXT_GENERATION
from accel_pipelines.dropin.loading.checkpoint import Checkpoint, Placeholder
from accel_pipelines.errors import suggestion
from accel_pipelines.translate.on_engine.options import Options, known_keywords


def check_decoders_keywords(checkpoint: Checkpoint, keywords: Options) -> None:
    """A model that is in memory may have been changed to take more, and it checks for itself."""
    if not isinstance(checkpoint.model_or_placeholder, Placeholder):
        return
    config = keywords.get("generation_config") or checkpoint.generation_config
    known = {*known_keywords(TEXT_GENERATION), *vars(config), *TransformersKwargs.__annotations__}
    unknown = [name for name, value in keywords.items() if name not in known and value is not None]
    if not unknown or keywords.get("custom_generate") is not None:
        return
    if (own := transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(checkpoint.config), None)) is None:
        return
    for method in own.generate, own.prepare_inputs_for_generation, own.forward:
        known |= inspect.signature(method).parameters.keys()
    for name in unknown:
        if name not in known:
            raise ValueError(f"Unknown keyword {name!r} for generate.{suggestion(name, known)}")
