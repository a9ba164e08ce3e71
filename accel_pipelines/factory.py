"""`pipeline`: resolve the task, load the model, accelerate it, build the pipeline."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

import transformers

from accel_pipelines.accelerators.passthrough import transformers_pipeline, unaccelerated
from accel_pipelines.accelerators.request import Request
from accel_pipelines.accelerators.runner import Seq2SeqRunner
from accel_pipelines.manifest import read_export
from accel_pipelines.tasks.loading import load, wants_tensorflow
from accel_pipelines.tasks.names import PIPELINE_CLASSES, resolve_task


def pipeline(
    task: str | None = None,
    model: Any = None,
    *args: Any,
    accelerator: str = "auto",
    accelerator_options: Mapping[str, Any] | None = None,
    precision: str | None = None,
    threads: int | None = None,
    fallback: bool = True,
    **kwargs: Any,
) -> Any:
    """Build a `transformers.Pipeline` from all that `transformers.pipeline` takes, and these:

    Args:
        accelerator: "auto", "none" or "torchscript".
        accelerator_options: The chosen accelerator's own settings.
        precision: "float32", "bfloat16", "int8", or "float16" on a GPU. It follows `dtype` by
            default.
        threads: By default, the cores that this process may use.
        fallback: Whether to warn and run the slow way when the accelerator cannot serve a model
            or an option. If false, `UnsupportedError` is raised.

    The result's `acceleration` says how it runs.
    """
    arguments = _by_name(task, model, *args, **kwargs)
    export = read_export(arguments.get("model"))
    request = Request.parse(
        accelerator, accelerator_options, precision, threads, fallback, arguments, export
    )

    resolved = resolve_task(task or (export.task if export else None), arguments)
    if resolved is None or wants_tensorflow(arguments):
        return transformers_pipeline(task, arguments, request)

    loaded = load(resolved, arguments, request.load_dtype, request.default_device, export)
    if custom_class := arguments.get("pipeline_class"):
        pipe = custom_class(model=loaded.checkpoint.model, task=resolved.name, **loaded.arguments)
        return unaccelerated(pipe, request, "a custom pipeline_class calls the model itself")
    runner = Seq2SeqRunner(request, loaded.checkpoint)
    pipeline_class = PIPELINE_CLASSES[resolved.kind]
    return pipeline_class(resolved, loaded.checkpoint, runner, export, **loaded.arguments)


def _by_name(*args: Any, **kwargs: Any) -> dict[str, Any]:
    """All but the task, with positions read as the installed transformers orders them."""
    arguments = dict(inspect.signature(transformers.pipeline).bind(*args, **kwargs).arguments)
    arguments.update(arguments.pop("kwargs", {}))
    del arguments["task"]
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in arguments.items()
    }
