"""Has `transformers.pipeline` load what the tasks without seq2seq need."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import torch
import transformers

from accel_pipelines.common.compat import pipeline_base_arguments
from accel_pipelines.common.tasks import QUESTION_ANSWERING, Task
from accel_pipelines.hf.kinds import is_stock
from accel_pipelines.loading.seq2seq import model_or_default

PREPROCESSORS = ("tokenizer", "image_processor", "feature_extractor", "processor")


def build_in_transformers(
    task: Task,
    own_class: type | None,
    arguments: Mapping[str, Any],
    dtype: torch.dtype | None,
    default_device: str | None,
) -> Any:
    given = {name: value for name, value in arguments.items() if name != "framework"}
    model_kwargs = given["model_kwargs"] = dict(given.get("model_kwargs") or {})
    if dtype is not None:
        for place in given, model_kwargs:
            place.pop("dtype", None)
            place.pop("torch_dtype", None)
        given["dtype"] = dtype
    model: Any = given.get("model")
    if not isinstance(model, str | None) and all(given.get(name) is None for name in PREPROCESSORS):
        given[task.preprocessor] = model.config.name_or_path or None
    placed = given.get("device_map") or model_kwargs.get("device_map")
    if given.get("device") is None and not placed and not hasattr(model, "hf_device_map"):
        on_cpu = isinstance(model, str | None) or model.device.type == "cpu"
        given["device"] = default_device if on_cpu else model.device
    given["pipeline_class"] = given.get("pipeline_class") or own_class

    with warnings.catch_warnings():  # Modules that transformers imports late add filters.
        if task.kind != QUESTION_ANSWERING:
            return transformers.pipeline(task.name, **given, **pipeline_base_arguments())
        # Version 5 does not know this task. With the model loaded, any other name will do.
        given.update(_question_answering_model(task, given))
        pipe = transformers.pipeline("fill-mask", **given, **pipeline_base_arguments())
    pipe.task = task.name
    return pipe


def _question_answering_model(task: Task, given: Mapping[str, Any]) -> dict[str, Any]:
    model, hub = model_or_default(task, given)
    if not isinstance(model, str):
        if is_stock(model) and "QuestionAnswering" not in type(model).__name__:
            raise ValueError(f"{task.name} needs a model for it, not a {type(model).__name__}.")
        return {}
    options = {"dtype": given.get("dtype", "auto"), **given["model_kwargs"], **hub}
    if (config := given.get("config")) is not None:
        by_name = isinstance(config, str)
        options["config"] = transformers.AutoConfig.from_pretrained(config) if by_name else config
    if given.get("device_map") is not None:
        options["device_map"] = given["device_map"]
    loaded, report = transformers.AutoModelForQuestionAnswering.from_pretrained(
        model, output_loading_info=True, **options
    )
    refuse_untrained(model, task, report["missing_keys"])
    tokenizer = model if given.get("tokenizer") is None else given["tokenizer"]
    return {"model": loaded, "tokenizer": tokenizer, "revision": hub.get("revision")}


def refuse_untrained(name: str, task: Task, missing_weights: Collection[str]) -> None:
    if missing_weights:
        raise ValueError(
            f"{name} was not trained for {task.name}: it lacks weights, such as "
            f"{min(missing_weights)}."
        )
