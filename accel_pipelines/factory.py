"""`pipeline`: resolve the task, load the model, accelerate it, build the pipeline."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
import transformers

from accel_pipelines.common.tasks import SPEECH_RECOGNITION, TEXT_GENERATION, Task
from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.generation_runners import DecoderRunner
from accel_pipelines.dropin.accelerators.names import (
    ALIASES,
    AUTO,
    ENGINE,
    NONE,
    ONNX_RUNTIME,
    TORCHSCRIPT,
    XLA,
)
from accel_pipelines.dropin.accelerators.onnx.exported import with_session_options
from accel_pipelines.dropin.accelerators.passthrough import transformers_pipeline, unaccelerated
from accel_pipelines.dropin.hf.compat import pipeline_base_arguments
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.dropin.loading.guard import guarded
from accel_pipelines.dropin.loading.language_model import in_its_files, is_decoder_only, load
from accel_pipelines.dropin.loading.stock import build_in_transformers
from accel_pipelines.dropin.loading.task_inference import asks_for_whisper, resolve_task
from accel_pipelines.dropin.loading.tokenizer import tokenizer_of
from accel_pipelines.dropin.pipelines.base import is_callers
from accel_pipelines.dropin.pipelines.batched import AcceleratedPipeline
from accel_pipelines.dropin.pipelines.foreign import (
    eager_tensorflow_pipeline,
    wants_tensorflow,
    with_onnx_opened,
    with_torch_model,
)
from accel_pipelines.dropin.pipelines.registry import ENCODER_PIPELINES, SEQ2SEQ_PIPELINES
from accel_pipelines.dropin.pipelines.stand_in import StandInPipeline
from accel_pipelines.dropin.pipelines.text2text import Text2TextGenerationPipeline, runner_for
from accel_pipelines.dropin.pipelines.text_generation import TextGenerationPipeline
from accel_pipelines.errors import warn
from accel_pipelines.models.kinds import is_whisper
from accel_pipelines.optimization import optimized, patch_model
from accel_pipelines.shortlist import Shortlist, fitted, shortlist_for
from accel_pipelines.translate.on_engine.options import check_keywords, checked_export, overlay
from accel_pipelines.weights.configs import generation_defaults
from accel_pipelines.weights.manifest import Manifest

_CUSTOM_CLASS = "a custom pipeline_class calls the model itself"


def pipeline(
    task: str | None = None,
    model: Any = None,
    *args: Any,
    accelerator: str | None = "auto",
    accelerator_options: Mapping[str, Any] | None = None,
    precision: str | None = None,
    threads: int | None = None,
    fallback: bool = True,
    shortlist: Shortlist | str | os.PathLike[str] | Literal[False] | None = None,
    quality: str | None = None,
    **kwargs: Any,
) -> Any:
    """Build a `transformers.Pipeline` from all that `transformers.pipeline` takes, and these:

    Args:
        accelerator: "auto", "none", "engine", "torchscript", "bettertransformer", "ipex",
            "compile", "onnxruntime" ("ort"), or "xla".
        accelerator_options: The chosen accelerator's own settings.
        precision: "float32", "bfloat16", "int8", "int4", or "float16" on a GPU. It follows
            `dtype` by default.
        threads: By default, the cores that this process may use.
        fallback: Whether to warn and run another way when the accelerator cannot serve a model
            or an option. If false, `UnsupportedError` is raised.
        shortlist: From `build_shortlist`, or its file. Only those tokens, the special ones and an
            input's own are scored. `False` turns an export's off.
        quality: In a translation model's place, "standard" or "best" takes the one that a job
            would for the pair. The best have about 2B parameters.

    The result's `acceleration` says how it runs.
    """
    arguments = PipelineArguments.parse(task, model, *args, **kwargs).with_model_of(quality, task)
    export = checked_export(arguments.model)
    if ALIASES.get(accelerator or AUTO, accelerator) == ONNX_RUNTIME:
        accelerator_options, arguments = with_session_options(accelerator_options, arguments)
    accel_config = AcceleratorConfig.parse(
        accelerator, accelerator_options, precision, threads, fallback, arguments, export
    )
    return guarded(partial(_build, task, arguments, accel_config, export, shortlist), arguments)


def _build(
    task: str | None,
    arguments: PipelineArguments,
    accel_config: AcceleratorConfig,
    export: Manifest | None,
    shortlist: object,
) -> Any:
    resolved = resolve_task(task or (export.task if export else None), arguments)
    listed = shortlist_for(shortlist, export.shortlist_in(arguments.model) if export else None)
    own_tensorflow = wants_tensorflow(arguments) and accel_config.named != XLA
    if listed and (getattr(resolved, "kind", None) not in SEQ2SEQ_PIPELINES or own_tensorflow):
        raise ValueError("A shortlist is for translation, summarization and text2text-generation.")
    if arguments.generation and getattr(resolved, "kind", None) not in SEQ2SEQ_PIPELINES:
        _warn_of_no_effect(arguments.generation)
    if resolved is None:
        if accel_config.named != NONE and asks_for_whisper(task, arguments):
            return _whisper_pipeline(arguments, accel_config)
        return transformers_pipeline(task, arguments, accel_config)
    if own_tensorflow:
        return eager_tensorflow_pipeline(resolved, arguments, accel_config)
    arguments = with_onnx_opened(
        resolved, with_torch_model(resolved, arguments, accel_config), accel_config
    )
    arguments = accel_config.applied_to(arguments)
    if resolved.kind in SEQ2SEQ_PIPELINES:
        return _seq2seq_pipeline(
            resolved, arguments, replace(accel_config, shortlist=listed), export
        )
    if resolved.kind == TEXT_GENERATION:
        pipe = _text_generation_from_files(resolved, arguments, accel_config)
        if pipe is not None:
            return pipe
    return _other_pipeline(resolved, arguments, accel_config)


def _seq2seq_pipeline(
    task: Task,
    arguments: PipelineArguments,
    accel_config: AcceleratorConfig,
    export: Manifest | None,
) -> Any:
    chosen = arguments.pipeline_class or SEQ2SEQ_PIPELINES[task.kind]
    is_ours = isinstance(chosen, type) and issubclass(chosen, Text2TextGenerationPipeline)
    if not arguments.pipeline_class:
        check_keywords(task, arguments.options, building=True)
    checkpoint, options = load(task, arguments, export, lazily=accel_config.accelerator != NONE)
    if accel_config.shortlist is not None:
        if not checkpoint.config.is_encoder_decoder:
            raise ValueError("A shortlist needs an encoder-decoder model, not a decoder-only one.")
        if not is_ours or not checkpoint.is_torch:
            raise ValueError("A shortlist needs a torch model, and one of our pipeline classes.")
        accel_config = replace(
            accel_config, shortlist=fitted(accel_config.shortlist, options["tokenizer"])
        )
    if not is_ours:
        pipe = chosen(model=checkpoint.model, task=task.name, **options)
        return unaccelerated(pipe, accel_config, _CUSTOM_CLASS)
    if is_callers(chosen.__init__):  # It gets the model itself, and may keep it.
        checkpoint = Checkpoint(checkpoint.model)
    runner = runner_for(accel_config, checkpoint)
    pipe = chosen._built_on(runner, export, task=task.name, **options)
    given = overlay(arguments.model_kwargs, arguments.generation)
    names = (given.keys() & generation_defaults().keys()) - arguments.options.keys()
    _warn_of_no_effect([n for n in names if getattr(pipe.generation_config, n) != given[n]])
    return pipe


def _warn_of_no_effect(names: Iterable[str]) -> None:
    for name in sorted(names):
        warn(f"{name} has no effect in model_kwargs, as in 4.57. Pass it to pipeline() itself.")


def _other_pipeline(
    task: Task, arguments: PipelineArguments, accel_config: AcceleratorConfig
) -> Any:
    pipe = build_in_transformers(task, ENCODER_PIPELINES.get(task.kind), arguments)
    if isinstance(pipe, AcceleratedPipeline):
        pipe._attach(accel_config, _may_be_callers(arguments))
        return pipe
    if type(pipe) is not transformers.TextGenerationPipeline:
        return unaccelerated(pipe, accel_config, _CUSTOM_CLASS)
    if not isinstance(pipe.model, torch.nn.Module):
        exported = DecoderRunner(accel_config, Checkpoint(pipe.model))
        exported.prepare()
        pipe.acceleration = exported.acceleration
        return pipe
    if accel_config.named == NONE:
        return unaccelerated(pipe, accel_config, "")
    return _from_stock(TextGenerationPipeline, pipe, arguments, accel_config)


def _may_be_callers(arguments: PipelineArguments) -> bool:
    """Of the model that transformers has put into a pipeline."""
    return bool(arguments.pipeline_class) or not isinstance(arguments.model, str | None)


def _from_stock(
    chosen: type[StandInPipeline],
    pipe: Any,
    arguments: PipelineArguments,
    accel_config: AcceleratorConfig,
) -> Any:
    model = pipe.model if accel_config.is_default else optimized(pipe.model, accel_config)
    pipe = chosen._from_stock(pipe, model, accel_config)
    if not _may_be_callers(arguments):
        pipe._checkpoint.withhold()
    return pipe


def _text_generation_from_files(
    task: Task, arguments: PipelineArguments, accel_config: AcceleratorConfig
) -> Any:
    """None unless the engine can take the weights from their files."""
    if arguments.pipeline_class or accel_config.named not in (AUTO, ENGINE, TORCHSCRIPT):
        return None
    if (checkpoint := in_its_files(arguments, is_decoder_only)) is None:
        return None
    return _on_stand_in(TextGenerationPipeline, task.name, checkpoint, arguments, accel_config)


def _on_stand_in(
    chosen: type[StandInPipeline],
    task: str,
    checkpoint: Checkpoint,
    arguments: PipelineArguments,
    accel_config: AcceleratorConfig,
) -> Any:
    runner = chosen._runner_class.lenient(accel_config, checkpoint)
    if not accel_config.is_default:
        checkpoint.on_loading = partial(patch_model, runner)
    options = {**arguments.options, **arguments.preprocessors, "tokenizer": tokenizer_of(arguments)}
    pipe = chosen._built_on(
        runner, accel_config, task=task, device="cpu", **options, **pipeline_base_arguments()
    )
    runner.prepare()
    return pipe


def _whisper_pipeline(arguments: PipelineArguments, accel_config: AcceleratorConfig) -> Any:
    from accel_pipelines.dropin.pipelines.speech_recognition import (
        AutomaticSpeechRecognitionPipeline,
    )

    arguments = accel_config.applied_to(arguments)
    extractor = arguments.preprocessors.get("feature_extractor", arguments.name)
    is_plain = arguments.preprocessors.keys() <= {"tokenizer", "feature_extractor"}
    if is_plain and (checkpoint := in_its_files(arguments, is_whisper)):
        if isinstance(extractor, str):
            extractor = transformers.AutoFeatureExtractor.from_pretrained(
                extractor, **arguments.hub
            )
        given = {**arguments.preprocessors, "feature_extractor": extractor}
        return _on_stand_in(
            AutomaticSpeechRecognitionPipeline, SPEECH_RECOGNITION, checkpoint,
            replace(arguments, preprocessors=given), accel_config,
        )  # fmt: skip
    pipe = transformers.pipeline(SPEECH_RECOGNITION, **arguments.for_transformers())
    return _from_stock(AutomaticSpeechRecognitionPipeline, pipe, arguments, accel_config)
