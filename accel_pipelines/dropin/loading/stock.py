"""Has `transformers.pipeline` load what the tasks without seq2seq need."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import transformers

from accel_pipelines.common.tasks import QUESTION_ANSWERING, Task
from accel_pipelines.dropin.hf.compat import pipeline_base_arguments
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.tokenizer import tokenizer_of
from accel_pipelines.models.kinds import is_stock


def build_in_transformers(task: Task, own_class: type | None, arguments: PipelineArguments) -> Any:
    name = task.name
    with warnings.catch_warnings():  # Modules that transformers imports late add filters.
        if task.kind == QUESTION_ANSWERING:
            # Version 5 does not know this task. With the model loaded, any other name will do.
            name, arguments = "fill-mask", _with_question_answering_model(task, arguments)
        elif not isinstance(arguments.model, str | None):
            arguments = arguments.with_model(task, arguments.model)
        arguments = replace(arguments, pipeline_class=arguments.pipeline_class or own_class)
        pipe = transformers.pipeline(
            name, **arguments.for_transformers(), **pipeline_base_arguments()
        )
    if task.kind == QUESTION_ANSWERING:
        pipe.task = task.name
    return pipe


def _with_question_answering_model(task: Task, arguments: PipelineArguments) -> PipelineArguments:
    arguments = arguments.with_default_model(task)
    if (name := arguments.name) is None:
        model = arguments.model
        if is_stock(model) and "QuestionAnswering" not in type(model).__name__:
            raise ValueError(f"{task.name} needs a model for it, not a {type(model).__name__}.")
    else:
        model, report = transformers.AutoModelForQuestionAnswering.from_pretrained(
            name, output_loading_info=True, **arguments.from_pretrained()
        )
        refuse_untrained(name, task, report["missing_keys"])
        tokenizer = {"tokenizer": tokenizer_of(arguments)}
        arguments = replace(arguments, preprocessors={**arguments.preprocessors, **tokenizer})
    return arguments.with_model(task, model)


def refuse_untrained(name: str, task: Task, missing_weights: Collection[str]) -> None:
    if missing_weights:
        raise ValueError(
            f"{name} was not trained for {task.name}: it lacks weights, such as "
            f"{min(missing_weights)}."
        )
