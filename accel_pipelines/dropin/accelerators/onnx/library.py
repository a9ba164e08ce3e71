"""optimum's classes for ONNX Runtime, and which one runs which model."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import torch
import transformers

from accel_pipelines.common.imports import install_command, installed_version
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.kinds import is_stock, kind_of

_RUNTIMES = ("onnxruntime", "onnxruntime-gpu")
SESSION_OPTIONS = ("provider", "providers", "provider_options", "session_options", "use_io_binding")
# By optimum's name for the task.
CLASSES = {
    "text2text-generation": "ORTModelForSeq2SeqLM",
    "text-generation": "ORTModelForCausalLM",
    "text-classification": "ORTModelForSequenceClassification",
    "token-classification": "ORTModelForTokenClassification",
    "question-answering": "ORTModelForQuestionAnswering",
    "fill-mask": "ORTModelForMaskedLM",
    "image-classification": "ORTModelForImageClassification",
    "feature-extraction": "ORTModelForFeatureExtraction",
}


def onnx_obstacle() -> str | None:
    remedy = f"to get it with transformers 4.57, run: {install_command('onnxruntime')}"
    if installed_version("optimum-onnx") is None or installed_version(*_RUNTIMES) is None:
        return f"optimum-onnx with ONNX Runtime is not installed; {remedy}"
    if not transformers.__version__.startswith("4."):
        return f"optimum-onnx does not work with transformers {transformers.__version__}; {remedy}"
    return None


def ort_class(task: str) -> Any:
    if obstacle := onnx_obstacle():
        raise UnsupportedError(obstacle)
    # ONNX Runtime reports its use to Microsoft unless this is set before it starts.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import optimum.onnxruntime

        return getattr(optimum.onnxruntime, CLASSES[task])


def task_of(model: Any) -> str:
    generating = {"seq2seq": "text2text-generation", "decoder": "text-generation"}
    if task := generating.get(kind_of(model)):
        return task
    for task, name in CLASSES.items():
        if type(model).__name__.endswith(name.removeprefix("ORTModel")):
            return task
    if is_stock(model) and model.base_model is model and model.main_input_name == "input_ids":
        return "feature-extraction"
    raise UnsupportedError(f"optimum has no class for {type(model).__name__}")


def session_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in SESSION_OPTIONS if name in options}


def session_arguments(device: torch.device, threads: int) -> dict[str, Any]:
    """For `from_pretrained`, once `ort_class` has imported the runtime."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if device.type == "cpu":
        return {"session_options": options}
    provider = f"{device.type.upper()}ExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise UnsupportedError(f"it has no {provider}; for CUDA, install onnxruntime-gpu")
    return {
        "session_options": options,
        "provider": provider,
        "provider_options": {"device_id": device.index or 0},
    }
