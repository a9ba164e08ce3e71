"""`pipeline`: resolve the task, load the model, accelerate it, build the pipeline."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import torch
import transformers

from accel_pipelines.accelerators.names import ALIASES, AUTO, NONE, ONNX_RUNTIME, XLA
from accel_pipelines.accelerators.onnx.exported import with_session_options
from accel_pipelines.accelerators.passthrough import (
    TextGenerationPipeline,
    transformers_pipeline,
    unaccelerated,
)
from accel_pipelines.accelerators.request import Request
from accel_pipelines.accelerators.runners import DecoderRunner, EncoderRunner, Seq2SeqRunner
from accel_pipelines.common.tasks import Task
from accel_pipelines.loading.arguments import PipelineArguments
from accel_pipelines.loading.checkpoint import Checkpoint
from accel_pipelines.loading.manifest import SHORTLIST, Manifest, read_export
from accel_pipelines.loading.seq2seq import load
from accel_pipelines.loading.stock import build_in_transformers
from accel_pipelines.loading.task_inference import resolve_task
from accel_pipelines.optimization import optimized
from accel_pipelines.pipelines.foreign import (
    eager_tensorflow_pipeline,
    wants_tensorflow,
    with_onnx_opened,
    with_torch_model,
)
from accel_pipelines.pipelines.options import check_keywords
from accel_pipelines.pipelines.registry import ENCODER_PIPELINES, SEQ2SEQ_PIPELINES
from accel_pipelines.shortlist import Shortlist, fitted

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
    **kwargs: Any,
) -> Any:
    """Build a `transformers.Pipeline` from all that `transformers.pipeline` takes, and these:

    Args:
        accelerator: "auto", "none", "torchscript", "bettertransformer", "ipex", "compile",
            "onnxruntime" ("ort"), or "xla".
        accelerator_options: The chosen accelerator's own settings.
        precision: "float32", "bfloat16", "int8", or "float16" on a GPU. It follows `dtype` by
            default.
        threads: By default, the cores that this process may use.
        fallback: Whether to warn and run another way when the accelerator cannot serve a model
            or an option. If false, `UnsupportedError` is raised.
        shortlist: From `build_shortlist`, or its file. Only those tokens, the special ones and an
            input's own are scored. `False` turns an export's off.

    The result's `acceleration` says how it runs.
    """
    arguments = PipelineArguments.parse(task, model, *args, **kwargs)
    export = read_export(arguments.model)
    if ALIASES.get(accelerator or AUTO, accelerator) == ONNX_RUNTIME:
        accelerator_options, arguments = with_session_options(accelerator_options, arguments)
    request = Request.parse(
        accelerator, accelerator_options, precision, threads, fallback, arguments, export
    )
    resolved = resolve_task(task or (export.task if export else None), arguments)
    listed = _shortlist(shortlist, arguments, export)
    own_tensorflow = wants_tensorflow(arguments) and request.named != XLA
    if listed and (getattr(resolved, "kind", None) not in SEQ2SEQ_PIPELINES or own_tensorflow):
        raise ValueError("A shortlist is for translation, summarization and text2text-generation.")
    if resolved is None:
        return transformers_pipeline(task, arguments, request)
    if own_tensorflow:
        return eager_tensorflow_pipeline(resolved, arguments, request)
    arguments = with_onnx_opened(resolved, with_torch_model(resolved, arguments, request), request)
    arguments = request.applied_to(arguments)
    if resolved.kind in SEQ2SEQ_PIPELINES:
        return _seq2seq_pipeline(resolved, arguments, replace(request, shortlist=listed), export)
    return _other_pipeline(resolved, arguments, request)


def _shortlist(
    given: object, arguments: PipelineArguments, export: Manifest | None
) -> Shortlist | None:
    if given is None and export is not None and export.has_shortlist:
        given = os.path.join(arguments.model, SHORTLIST)
    if isinstance(given, str | os.PathLike):
        return Shortlist.load(given)
    if given is not False and not isinstance(given, Shortlist | None):
        raise TypeError(
            f"shortlist takes what build_shortlist made, or its file, not {given!r:.40}."
        )
    return given or None


def _seq2seq_pipeline(
    task: Task, arguments: PipelineArguments, request: Request, export: Manifest | None
) -> Any:
    if not arguments.pipeline_class:
        check_keywords(task, arguments.options, building=True)
    loaded = load(task, arguments, export, lazily=request.accelerator != NONE)
    if request.shortlist is not None:
        if arguments.pipeline_class or not loaded.checkpoint.is_torch:
            raise ValueError("A shortlist needs a torch model, and no custom pipeline_class.")
        request = replace(
            request, shortlist=fitted(request.shortlist, loaded.arguments["tokenizer"])
        )
    if custom_class := arguments.pipeline_class:
        pipe = custom_class(model=loaded.checkpoint.model, task=task.name, **loaded.arguments)
        return unaccelerated(pipe, request, _CUSTOM_CLASS)
    runner = Seq2SeqRunner(request, loaded.checkpoint)
    return SEQ2SEQ_PIPELINES[task.kind](task, loaded.checkpoint, runner, export, **loaded.arguments)


def _other_pipeline(task: Task, arguments: PipelineArguments, request: Request) -> Any:
    own_class = ENCODER_PIPELINES.get(task.kind)
    pipe = build_in_transformers(task, own_class, arguments)
    if type(pipe) is own_class:
        checkpoint = Checkpoint(pipe.model)
        runner = EncoderRunner(request, checkpoint)
        runner.prepare()
        pipe.attach(checkpoint, runner)
        return pipe
    if type(pipe) is not transformers.TextGenerationPipeline:
        return unaccelerated(pipe, request, _CUSTOM_CLASS)
    return _with_decoder_accelerated(pipe, request)


def _with_decoder_accelerated(pipe: Any, request: Request) -> Any:
    if not isinstance(pipe.model, torch.nn.Module):
        exported = DecoderRunner(request, Checkpoint(pipe.model))
        exported.prepare()
        pipe.acceleration = exported.acceleration
        return pipe
    if request.named in (AUTO, NONE) and request.precision is None:
        return unaccelerated(pipe, request, "transformers' own generate is the quickest here")
    pipe.model = optimized(pipe.model, request)
    pipe.__class__ = TextGenerationPipeline
    return pipe
