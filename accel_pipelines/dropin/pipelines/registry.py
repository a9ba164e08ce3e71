"""The pipeline class for each task, and `register_tasks` for transformers 5's own registry."""

from typing import Any

import transformers

from accel_pipelines.common.tasks import (
    DEFAULT_MODELS,
    QUESTION_ANSWERING,
    SUMMARIZATION,
    TEXT_TO_TEXT,
    TRANSLATION,
    Task,
)
from accel_pipelines.dropin.pipelines import encoders
from accel_pipelines.dropin.pipelines.question_answering import QuestionAnsweringPipeline
from accel_pipelines.dropin.pipelines.text2text import (
    SummarizationPipeline,
    Text2TextGenerationPipeline,
)
from accel_pipelines.dropin.pipelines.translation import TranslationPipeline

SEQ2SEQ_PIPELINES: dict[str, type[Text2TextGenerationPipeline]] = {
    TRANSLATION: TranslationPipeline,
    SUMMARIZATION: SummarizationPipeline,
    TEXT_TO_TEXT: Text2TextGenerationPipeline,
}
ENCODER_PIPELINES: dict[str, type[Any]] = {
    "text-classification": encoders.TextClassificationPipeline,
    "token-classification": encoders.TokenClassificationPipeline,
    "zero-shot-classification": encoders.ZeroShotClassificationPipeline,
    "fill-mask": encoders.FillMaskPipeline,
    "feature-extraction": encoders.FeatureExtractionPipeline,
    "image-classification": encoders.ImageClassificationPipeline,
    QUESTION_ANSWERING: QuestionAnsweringPipeline,
}
_RESTORED_PIPELINES = {**SEQ2SEQ_PIPELINES, QUESTION_ANSWERING: QuestionAnsweringPipeline}


def register_tasks() -> None:
    """Let `transformers.pipeline`, and libraries that call it, build the tasks that it dropped.

    Their classes also become names in `transformers`. A task that it still has stays as it is.
    """
    pipelines = transformers.pipelines
    registry = pipelines.PIPELINE_REGISTRY
    for task, pipeline_class in _RESTORED_PIPELINES.items():
        if task in registry.supported_tasks:
            continue
        head = "QuestionAnswering" if task == QUESTION_ANSWERING else "Seq2SeqLM"
        # `register_pipeline` would make each saved model depend on custom code.
        registry.supported_tasks[task] = {
            "impl": pipeline_class,
            "pt": (getattr(transformers, f"AutoModelFor{head}"),),
            "default": _default_models(task),
            "type": "text",
        }
        getattr(pipelines, "REMOVED_TASKS", {}).pop(task, None)
        # transformers replaces its own module as it loads, so a program may hold several.
        setattr(type(transformers), pipeline_class.__name__, pipeline_class)
        if task == TRANSLATION:
            registry.check_task = _check_task


def _default_models(task: str) -> dict[object, Any]:
    if task != TRANSLATION:
        return {"model": DEFAULT_MODELS[task]}
    pairs = [Task.parse(name) for name in DEFAULT_MODELS if name.startswith(TRANSLATION)]
    return {(pair.source, pair.target): {"model": DEFAULT_MODELS[pair.name]} for pair in pairs}


def _check_task(name: str) -> tuple[str, Any, Any]:
    """A translation's name may hold any two languages."""
    registry = transformers.pipelines.PIPELINE_REGISTRY
    if name in registry.supported_tasks or not name.startswith(f"{TRANSLATION}_"):
        return type(registry).check_task(registry, name)
    task = Task.parse(name)
    return TRANSLATION, registry.supported_tasks[TRANSLATION], (task.source, task.target)
