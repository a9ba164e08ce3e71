"""Checkpoints that are not torch's. Each function takes and returns `pipeline`'s arguments."""

from typing import Any

import transformers

from accel_pipelines.accelerators.onnx.exported import comes_as_onnx, open_exported
from accel_pipelines.accelerators.onnx.library import session_options
from accel_pipelines.accelerators.registry import ONNX_RUNTIME
from accel_pipelines.accelerators.request import Request
from accel_pipelines.tasks.loading import hub_arguments
from accel_pipelines.tasks.stock_loading import PREPROCESSORS
from accel_pipelines.tasks.task import Task
from accel_pipelines.xla.conversion import has_only_tensorflow_weights, in_torch, twin_class
from accel_pipelines.xla.library import tensorflow, tensorflow_obstacle
from accel_pipelines.xla.models import load_model

Arguments = dict[str, Any]


def wants_tensorflow(arguments: Arguments) -> bool:
    framework = arguments.get("framework")
    if framework not in (None, "pt", "tf"):
        raise ValueError(f"framework={framework!r} is not available. Use 'pt' or 'tf'.")
    if framework == "tf" and (obstacle := tensorflow_obstacle()):
        raise ValueError(f"framework='tf' is not available: {obstacle}")
    return framework == "tf" or getattr(arguments.get("model"), "framework", None) == "tf"


def with_tensorflow_loaded(task: Task, arguments: Arguments) -> Arguments:
    """For transformers' own TensorFlow pipeline, which cannot load safetensors or take a dtype."""
    arguments, name = {**arguments, "dtype": None}, arguments.get("model")
    if not isinstance(name, str):
        return arguments
    classes = transformers.pipelines.check_task(task.name)[1]["tf"]
    options = {**(arguments.get("model_kwargs") or {}), **hub_arguments(arguments)}
    return _with_model(task, arguments, load_model(classes[0], name, **options))


def with_torch_twin(task: Task, arguments: Arguments, request: Request) -> Arguments:
    """Our pipelines hold a torch model, from which "xla" makes its own."""
    model, hub = arguments.get("model"), hub_arguments(arguments)
    arguments = {name: value for name, value in arguments.items() if name != "framework"}
    if isinstance(model, str) and request.named != ONNX_RUNTIME and not tensorflow_obstacle():
        if not has_only_tensorflow_weights(model, hub):
            return arguments
        tensorflow()
        [stored] = transformers.AutoConfig.from_pretrained(model, **hub).architectures
        options = {**(arguments.get("model_kwargs") or {}), **hub}
        model = twin_class(stored.removeprefix("TF")).from_pretrained(model, **options)
    if getattr(model, "framework", None) != "tf":
        return arguments
    return _with_model(task, arguments, in_torch(model))


def with_onnx_opened(task: Task, arguments: Arguments, request: Request) -> Arguments:
    name, hub = arguments.get("model"), hub_arguments(arguments)
    options = dict(arguments.get("model_kwargs") or {})
    asked = request.named == ONNX_RUNTIME
    if options.pop("export", None):  # optimum's word for what happens here anyway
        return {**arguments, "model_kwargs": options}
    if not isinstance(name, str) or not comes_as_onnx(name, options, hub, asked):
        return {**arguments, "model_kwargs": options}
    options |= {**hub, **session_options(request.options)}
    model = open_exported(task.kind, name, options, arguments.get("device"), request.threads)
    return {**_with_model(task, arguments, model), "device": model.device}


def _with_model(task: Task, arguments: Arguments, model: Any) -> Arguments:
    """The name that it was loaded by still says where its tokenizer is."""
    name = arguments.get("model")
    preprocessor = "image_processor" if task.kind == "image-classification" else "tokenizer"
    unsaid = isinstance(name, str) and all(arguments.get(each) is None for each in PREPROCESSORS)
    named = {preprocessor: name} if unsaid else {}
    return {**arguments, **named, "model": model, "model_kwargs": {}}
