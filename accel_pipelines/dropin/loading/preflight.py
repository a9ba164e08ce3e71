"""A preflight check of a translation's languages, before the model's weights are read."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import transformers

from accel_pipelines.dropin.loading.adapters import location_of
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.guard import guarded
from accel_pipelines.dropin.loading.language_model import is_decoder_only, with_its_class
from accel_pipelines.dropin.loading.source import FINDING_FILES
from accel_pipelines.dropin.loading.tokenizer import tokenizer_of
from accel_pipelines.translate.on_engine.resolver import checked_target
from accel_pipelines.weights.manifest import read_export

_NO_CODE = {"trust_remote_code": False}


def preflight_target(
    model: str, source: str | None, target: str | None, keywords: Mapping[str, Any] | None = None
) -> str | None:
    """The target of a pipeline with these keywords. A wrong or missing language is an error."""
    arguments = PipelineArguments.parse(None, model, **keywords or {})
    return guarded(partial(_target, arguments, source, target), arguments)


def names_a_decoder(model: str) -> bool:
    """Whether the checkpoint is decoder-only, by its config alone."""
    arguments = PipelineArguments.parse(None, model)
    config = guarded(partial(_config, arguments), arguments)
    return config is not None and is_decoder_only(config)


def _config(arguments: PipelineArguments) -> Any:
    holder, hub = location_of("config.json", arguments.model, arguments.hub)
    with suppress(OSError, ValueError):  # Loading will tell what is wrong.
        return with_its_class(
            transformers.AutoConfig.from_pretrained(holder, **hub | _NO_CODE), hub
        )
    return None


def _target(arguments: PipelineArguments, source: str | None, target: str | None) -> str | None:
    export = read_export(arguments.model)  # Its damage is named before the tokenizer meets it.
    if export or not arguments.hub.get("trust_remote_code"):
        arguments = replace(arguments, hub_keywords={**arguments.hub_keywords, **_NO_CODE})
    prompt = arguments.options.get("prompt")
    return checked_target(_parts(arguments), export, source, target, prompt)


def _parts(arguments: PipelineArguments) -> tuple[Any, Any, Any] | None:
    config = arguments.given_config() or _config(arguments)
    if config is None or not (config.is_encoder_decoder or is_decoder_only(config)):
        return None
    finding = {name: own for name, own in arguments.hub.items() if name in FINDING_FILES}
    holder, finding = location_of("config.json", arguments.model, finding)
    tokenizer = tokenizer_of(arguments)
    with suppress(OSError):
        return config, transformers.GenerationConfig.from_pretrained(holder, **finding), tokenizer
    return config, config, tokenizer
