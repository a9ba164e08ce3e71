"""A preflight check of a translation's languages, before the model's weights are read."""

import warnings
from contextlib import suppress
from functools import partial

import transformers

from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.languages.direction import Wanted
from accel_pipelines.languages.schemes import languages_of
from accel_pipelines.loading.adapters import location_of
from accel_pipelines.loading.arguments import PipelineArguments
from accel_pipelines.loading.guard import guarded
from accel_pipelines.loading.manifest import read_export
from accel_pipelines.loading.tokenizer import load_tokenizer


def preflight_target(model: str, source: str | None, target: str | None) -> str | None:
    """The target language that the pipeline will have. A wrong or missing language is an error."""
    return guarded(partial(_target, model, source, target), PipelineArguments(model))


def _target(model: str, source: str | None, target: str | None) -> str | None:
    export = read_export(model)
    stored = export.options if export else {}
    source, target = source or stored.get("src_lang"), target or stored.get("tgt_lang")
    holder, _ = location_of("config.json", model, {})
    try:
        config = transformers.AutoConfig.from_pretrained(holder, trust_remote_code=False)
    except (OSError, ValueError):  # Loading will tell what is wrong.
        return target
    tokenizer = load_tokenizer(model, {"trust_remote_code": False})
    generation = config
    with suppress(OSError):
        generation = transformers.GenerationConfig.from_pretrained(holder)
    wanted = Wanted(
        source,
        target,
        None if target else stored.get("forced_bos_token_id"),
        getattr(generation, "forced_bos_token_id", None),
        getattr(generation, "decoder_start_token_id", None),
        own_prefix=export is not None and export.prefix is not None,
        may_guess=False,
    )
    with warnings.catch_warnings():  # The pipeline gives the same ones.
        warnings.simplefilter("ignore")
        direction = languages_of(Task.parse(TRANSLATION), config, tokenizer).direct(wanted, True)
    return target or direction.pair[1]
