"""Opens a model that comes as ONNX files."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers.utils import cached_file

from accel_pipelines.dropin.accelerators.onnx.library import (
    CLASSES,
    ort_class,
    session_arguments,
    session_options,
)
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.parallel.cores import usable_cores

_TORCH_WEIGHTS = (
    "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
    "pytorch_model.bin.index.json", "adapter_config.json",
)  # fmt: skip
_OPTIMUMS_TASKS = {
    "translation": "text2text-generation",
    "summarization": "text2text-generation",
    "zero-shot-classification": "text-classification",
}
# Types of weights, and operators that pack theirs into bytes.
_PRECISION_SIGNS = {
    "int4": {"INT4", "UINT4", "MatMulNBits", "MatMulBnb4"},
    "int8": {"INT8", "UINT8", "QuantizeLinear"},
    "float16": {"FLOAT16"},
    "bfloat16": {"BFLOAT16"},
}


def with_session_options(
    options: Any, arguments: PipelineArguments
) -> tuple[Any, PipelineArguments]:
    """Moves optimum's session options from `model_kwargs` to the accelerator's."""
    given = arguments.model_kwargs
    if not (moved := session_options(given)):
        return options, arguments
    rest = {name: given[name] for name in given.keys() - moved.keys()}
    return {**moved, **(options or {})}, replace(arguments, model_kwargs=rest)


def comes_as_onnx(name: str, options: Mapping[str, Any], hub: Mapping[str, Any], ask: bool) -> bool:
    """Whether there are no torch weights to go by. The hub is asked only if `ask`."""
    if any(option.endswith("file_name") for option in options):
        return True
    folder = Path(name, hub.get("subfolder", ""))
    if not (any(folder.rglob("*.onnx")) if os.path.isdir(name) else ask):
        return False
    quietly = {"_raise_exceptions_for_missing_entries": False}
    return not any(cached_file(name, file, **hub, **quietly) for file in _TORCH_WEIGHTS)


def open_exported(
    task: str, name: str, options: Mapping[str, Any], device: Any, threads: int | None
) -> Any:
    task = _OPTIMUMS_TASKS.get(task, task)
    if task not in CLASSES:
        raise ValueError(f"{name} holds an ONNX model, which the task {task} cannot run.")
    runtime_class = ort_class(task)
    place = torch.device("cpu" if device in (None, -1) else device)
    arguments = session_arguments(place, threads or usable_cores())
    return runtime_class.from_pretrained(name, **{**arguments, **options})


def precision_of(model: Any) -> str:
    """The lowest among the matrices of one of optimum's models."""
    import onnx

    found = set()
    for part in getattr(model, "parts", None) or [model]:
        graph = onnx.load(part.session._model_path, load_external_data=False).graph
        types = {tensor.data_type for tensor in graph.initializer if len(tensor.dims) > 1}
        found |= {*map(onnx.TensorProto.DataType.Name, types), *(n.op_type for n in graph.node)}
    return next((name for name, signs in _PRECISION_SIGNS.items() if found & signs), "float32")
