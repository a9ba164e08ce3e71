"""A preflight check of a translation's languages, before the model's weights are read."""

from contextlib import suppress
from functools import partial
from typing import Any

import transformers

from accel_pipelines.dropin.loading.adapters import location_of
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.guard import guarded
from accel_pipelines.dropin.loading.language_model import is_decoder_only
from accel_pipelines.dropin.loading.tokenizer import load_tokenizer
from accel_pipelines.translate.on_engine.resolver import checked_target
from accel_pipelines.weights.manifest import read_export


def preflight_target(
    model: str, source: str | None, target: str | None, prompt: str | None = None
) -> str | None:
    """The target language that the pipeline will have. A wrong or missing language is an error."""
    return guarded(partial(_target, model, source, target, prompt), PipelineArguments(model))


def names_a_decoder(model: str) -> bool:
    """Whether the checkpoint is decoder-only, by its config alone."""
    config = guarded(partial(_config, model), PipelineArguments(model))
    return config is not None and is_decoder_only(config)


def _config(model: str) -> Any:
    holder, _ = location_of("config.json", model, {})
    with suppress(OSError, ValueError):  # Loading will tell what is wrong.
        return transformers.AutoConfig.from_pretrained(holder, trust_remote_code=False)
    return None


def _target(model: str, source: str | None, target: str | None, prompt: str | None) -> str | None:
    export = read_export(model)  # Its damage is named before the tokenizer meets it.
    return checked_target(_parts(model), export, source, target, prompt)


def _parts(model: str) -> tuple[Any, Any, Any] | None:
    config = _config(model)
    if config is None or not (config.is_encoder_decoder or is_decoder_only(config)):
        return None
    holder, _ = location_of("config.json", model, {})
    tokenizer = load_tokenizer(model, {"trust_remote_code": False})
    with suppress(OSError):
        return config, transformers.GenerationConfig.from_pretrained(holder), tokenizer
    return config, config, tokenizer
