"""A model's first start by name: `pipeline`'s own steps, with what they find noted down."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.guard import guarded
from accel_pipelines.dropin.loading.language_model import in_its_files, is_decoder_only, is_seq2seq
from accel_pipelines.dropin.pipelines.text2text import runner_for
from accel_pipelines.engine.loading import ModelChoice, ModelFacts
from accel_pipelines.errors import AccelerationWarning
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.cores import torch_threads
from accel_pipelines.shortlist import Shortlist
from accel_pipelines.weights.configs import as_json, stored_generation_defaults, values_of
from accel_pipelines.weights.manifest import read_export
from accel_pipelines.weights.stored_model import packing_key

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


def _start(
    choice: ModelChoice, arguments: PipelineArguments, request: AcceleratorConfig
) -> _Started | None:
    def suits(config: Any) -> bool:
        return is_seq2seq(config) or (is_decoder_only(config) and not choice.shortlist)

    if (checkpoint := in_its_files(arguments, suits)) is None:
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
    if report.precision != "int8":  # `pipeline` itself caches only that.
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
