"""Checkpoints that are not torch's. Each `with_` function rewrites `pipeline`'s arguments."""

from dataclasses import replace
from typing import Any

import transformers

from accel_pipelines.common.tasks import QUESTION_ANSWERING, Task
from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.names import ONNX_RUNTIME
from accel_pipelines.dropin.accelerators.onnx.exported import comes_as_onnx, open_exported
from accel_pipelines.dropin.accelerators.onnx.library import session_options
from accel_pipelines.dropin.accelerators.passthrough import unaccelerated
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.stock import refuse_untrained
from accel_pipelines.dropin.pipelines.registry import SEQ2SEQ_PIPELINES
from accel_pipelines.errors import warn
from accel_pipelines.parallel.cores import usable_cores
from accel_pipelines.xla.conversion import has_only_tensorflow_weights, in_tensorflow, in_torch
from accel_pipelines.xla.library import limit_threads, tensorflow, tensorflow_obstacle
from accel_pipelines.xla.models import load_model


def wants_tensorflow(arguments: PipelineArguments) -> bool:
    framework = arguments.framework
    if framework not in (None, "pt", "tf"):
        raise ValueError(f"framework={framework!r} is not available. Use 'pt' or 'tf'.")
    if framework == "tf" and (obstacle := tensorflow_obstacle()):
        raise ValueError(f"framework='tf' is not available: {obstacle}")
    return (framework or getattr(arguments.model, "framework", None)) == "tf"


def eager_tensorflow_pipeline(
    task: Task, arguments: PipelineArguments, accel_config: AcceleratorConfig
) -> Any:
    """transformers' own TensorFlow pipeline, which cannot load safetensors or take a dtype."""
    if accel_config.threads and not limit_threads(accel_config.threads):
        warn(f"TensorFlow had started already, so threads={accel_config.threads} has no effect.")
    arguments, model = replace(arguments, dtype=None), arguments.model
    if arguments.device is None and not tensorflow().config.list_logical_devices("GPU"):
        arguments = replace(arguments, device=-1)  # It would claim a GPU, even where there is none.
    if isinstance(model, str):
        model = _loaded_in_tensorflow(task, arguments)
    elif getattr(model, "framework", None) == "pt":
        model = in_tensorflow(model)
    arguments = arguments if model is None else _with_model(task, arguments, model)
    pipe = transformers.pipeline(task.name, **arguments.for_transformers())
    reason = "transformers' own TensorFlow pipeline is eager"
    return unaccelerated(pipe, replace(accel_config, dtype_given=False), reason)


def with_torch_model(
    task: Task, arguments: PipelineArguments, accel_config: AcceleratorConfig
) -> PipelineArguments:
    """Our pipelines hold a torch model, from which "xla" makes its own."""
    arguments, model = replace(arguments, framework=None), arguments.model
    if isinstance(model, str) and accel_config.named != ONNX_RUNTIME and not tensorflow_obstacle():
        if not has_only_tensorflow_weights(model, arguments.hub):
            return arguments
        limit_threads(accel_config.threads or usable_cores())  # Loading starts TensorFlow.
        model, report = _loaded_in_tensorflow(task, arguments, output_loading_info=True)
        if task.kind in (*SEQ2SEQ_PIPELINES, QUESTION_ANSWERING):  # as for torch's
            refuse_untrained(arguments.model, task, report["missing_keys"])
    if getattr(model, "framework", None) != "tf":
        return arguments
    return _with_model(task, arguments, in_torch(model))


def with_onnx_opened(
    task: Task, arguments: PipelineArguments, accel_config: AcceleratorConfig
) -> PipelineArguments:
    name, hub, options = arguments.name, arguments.hub, dict(arguments.model_kwargs)
    export = options.pop("export", None)  # optimum's word for what happens here anyway
    if (
        export
        or not name
        or not comes_as_onnx(name, options, hub, accel_config.named == ONNX_RUNTIME)
    ):
        return replace(arguments, model_kwargs=options)
    options |= {**hub, **session_options(accel_config.options)}
    model = open_exported(task.kind, name, options, arguments.device, accel_config.threads)
    return replace(_with_model(task, arguments, model), device=model.device)


def _loaded_in_tensorflow(task: Task, arguments: PipelineArguments, **options: Any) -> Any:
    """In the task's class, as the one that the checkpoint names may have another head."""
    options |= replace(arguments, device_map=None).from_pretrained()
    del options["dtype"]
    classes = transformers.pipelines.check_task(task.kind)[1]["tf"]
    return load_model(classes[0], arguments.model, **options)


def _with_model(task: Task, arguments: PipelineArguments, model: Any) -> PipelineArguments:
    return replace(arguments.with_model(task, model), model_kwargs={})
