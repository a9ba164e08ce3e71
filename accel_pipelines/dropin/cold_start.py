"""A model's first start by name: `pipeline`'s own steps, with what they find noted down."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.dropin.loading.guard import guarded
from accel_pipelines.dropin.loading.language_model import in_its_files, is_decoder_only, is_seq2seq
from accel_pipelines.dropin.loading.tokenizer import load_tokenizer
from accel_pipelines.dropin.pipelines.text2text import runner_for
from accel_pipelines.engine.loading import ModelChoice, ModelFacts
from accel_pipelines.errors import AccelerationWarning
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.cores import torch_threads
from accel_pipelines.shortlist import Shortlist
from accel_pipelines.translate.prompts.schemes import mark_unchosen_source, source_codes
from accel_pipelines.weights.configs import as_json, stored_generation_defaults, values_of
from accel_pipelines.weights.manifest import read_export
from accel_pipelines.weights.stored_model import packing_key
from accel_pipelines.weights.tokenizer import LightTokenizer
from accel_pipelines.weights.tokenizer_cache import UnfitTokenizerError, store_tokenizer

_Started = tuple[Path, Model, ModelFacts]


def cold_start(choice: ModelChoice, threads: int | None) -> _Started | None:
    """The model's folder too. None unless the engine runs it on a CPU, straight from its files."""
    export = read_export(choice.name)
    arguments = PipelineArguments(
        choice.name,
        hub_keywords=choice.hub,
        model_kwargs={"use_safetensors": True} if export else {},
        device=choice.device,
    )
    request = AcceleratorConfig.parse(
        None, None, choice.precision, threads, True, arguments, export
    )
    if choice.shortlist:
        request = replace(request, shortlist=Shortlist(choice.shortlist, ""))
    return guarded(partial(_start, choice, request.applied_to(arguments), request), arguments)


def unpacked_checkpoint(
    name: str, hub: Mapping[str, Any], has_shortlist: bool
) -> Checkpoint | None:
    """For its configs. None unless the engine could take the weights from their files."""
    arguments = PipelineArguments(name, hub_keywords=hub, device="cpu")
    return guarded(partial(in_its_files, arguments, partial(_suits, has_shortlist)), arguments)


def first_tokenizer(name: str, hub: Mapping[str, Any], folder: Path) -> LightTokenizer:
    """Raises `UnfitTokenizerError` unless it gives the answers of transformers' own."""
    load = partial(load_tokenizer, name, {**hub, "trust_remote_code": False})
    try:
        own = guarded(load, PipelineArguments(name, hub_keywords=hub))
    except ValueError as error:  # It may need the repository's own code.
        raise UnfitTokenizerError(str(error)) from None
    mark_unchosen_source(light := store_tokenizer(name, folder, own, source_codes(own)))
    return light


def _suits(has_shortlist: bool, config: Any) -> bool:
    return is_seq2seq(config) or (is_decoder_only(config) and not has_shortlist)


def _start(
    choice: ModelChoice, arguments: PipelineArguments, request: AcceleratorConfig
) -> _Started | None:
    if (checkpoint := in_its_files(arguments, partial(_suits, bool(choice.shortlist)))) is None:
        return None
    stored, runner = checkpoint.just_opened, runner_for(request, checkpoint)
    with warnings.catch_warnings():  # They are the caller's to give, at every start.
        warnings.simplefilter("ignore", AccelerationWarning)
        accelerated = runner.serving({})
    if stored is None or accelerated is None or accelerated.engine is None:
        return None
    from accel_pipelines.weights.packed_cache import through_cache  # It imports Numba.

    packed, report = accelerated.engine.model, runner.acceleration
    key, notes = packing_key(stored, packed.runtime, choice.shortlist), list(report.notes)
    if report.precision not in QUANTIZED:  # `pipeline` itself caches only those.
        with torch_threads(None):
            notes += through_cache(key, choice.name, lambda: packed)[1]
    stored_generation_defaults()
    facts = ModelFacts(
        values_of(checkpoint.config),
        as_json(checkpoint.generation_config.to_dict()),
        as_json(checkpoint.generation_options),
        checkpoint.forced_first_token,
        checkpoint.digest(),
        report.precision,
        [note for note in notes if note not in accelerated.warnings],
        key,
    )
    return checkpoint.folder, packed, facts
