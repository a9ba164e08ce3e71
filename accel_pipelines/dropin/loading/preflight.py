"""A preflight check of a translation's languages, before the model's weights are read."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import transformers

from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.dropin.loading.adapters import location_of
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.guard import guarded
from accel_pipelines.dropin.loading.language_model import is_decoder_only
from accel_pipelines.dropin.loading.tokenizer import load_tokenizer
from accel_pipelines.translate.prompts.direction import LanguageRequest
from accel_pipelines.translate.prompts.schemes import languages_of
from accel_pipelines.translate.prompts.templates import check_template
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
    export = read_export(model)
    stored = export.options if export else {}
    source, target = source or stored.get("src_lang"), target or stored.get("tgt_lang")
    if (prompt := prompt or stored.get("prompt")) is not None:
        check_template(prompt)
    config = _config(model)
    if config is None or not (config.is_encoder_decoder or is_decoder_only(config)):
        return target
    holder, _ = location_of("config.json", model, {})
    tokenizer = load_tokenizer(model, {"trust_remote_code": False})
    generation = config
    with suppress(OSError):
        generation = transformers.GenerationConfig.from_pretrained(holder)
    wanted = LanguageRequest(
        source,
        target,
        None if target else stored.get("forced_bos_token_id"),
        getattr(generation, "forced_bos_token_id", None),
        getattr(generation, "decoder_start_token_id", None),
        own_prefix=export is not None and export.prefix is not None,
        may_guess=False,
        prompt=prompt,
    )
    with warnings.catch_warnings():  # The pipeline gives the same ones.
        warnings.simplefilter("ignore")
        direction = languages_of(Task.parse(TRANSLATION), config, tokenizer).direct(wanted, True)
    return target or direction.pair[1]
