"""Task inference: which of our tasks a call means, if any."""

import os
import re
from contextlib import suppress
from typing import Any

import huggingface_hub
import torch
import transformers

from accel_pipelines.common.tasks import (
    ENCODER_TASKS,
    QUESTION_ANSWERING,
    SEQ2SEQ_TASKS,
    SPEECH_RECOGNITION,
    TEXT_GENERATION,
    TEXT_TO_TEXT,
    TRANSLATION,
    Task,
)
from accel_pipelines.dropin.hf.compat import DROPPED_IMAGE_TASKS
from accel_pipelines.dropin.loading.adapters import location_of
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.language_model import (
    is_decoder_only,
    is_seq2seq,
    with_its_class,
)
from accel_pipelines.errors import suggestion, warn
from accel_pipelines.models.kinds import is_whisper

_ALIASES = {"sentiment-analysis": "text-classification", "ner": "token-classification"}
_TASKS_BY_HEAD = {
    "ForSequenceClassification": "text-classification",
    "ForTokenClassification": "token-classification",
    "ForQuestionAnswering": QUESTION_ANSWERING,
    "ForMaskedLM": "fill-mask",
    "ForImageClassification": "image-classification",
    "ForCausalLM": TEXT_GENERATION,
    "GPT2LMHeadModel": TEXT_GENERATION,
}
_WHISPER = "WhisperForConditionalGeneration"
_TRANSLATION_FAMILIES = ("marian", "m2m_100", "mbart", "fsmt", "nllb-moe")


def resolve_task(name: str | None, arguments: PipelineArguments) -> Task | None:
    """None leaves the task, or the inferring of it, to transformers."""
    if name is None:
        return _infer(arguments)
    if re.match(r"translation($|_)", name) or name in SEQ2SEQ_TASKS:
        return Task.parse(name)
    if (kind := _ALIASES.get(name, name)) in (*ENCODER_TASKS, TEXT_GENERATION):
        return Task(name, kind)
    if name in DROPPED_IMAGE_TASKS:
        raise KeyError(
            f"transformers {transformers.__version__} has no {name} pipeline. The last version "
            "with it is 4.57: pip install 'transformers==4.57.*'"
        )
    if hint := suggestion(name, [*SEQ2SEQ_TASKS, QUESTION_ANSWERING], cutoff=0.88):
        raise KeyError(f"Unknown task {name!r}.{hint}")
    return None


def asks_for_whisper(name: str | None, arguments: PipelineArguments) -> bool:
    """Whether this is speech recognition by transformers' own pipeline, on torch's Whisper."""
    model = arguments.model
    if name not in (None, SPEECH_RECOGNITION) or not isinstance(model, str | torch.nn.Module):
        return False
    config = _config(model, arguments)
    if (
        arguments.pipeline_class
        or arguments.framework not in (None, "pt")
        or not is_whisper(config)
    ):
        return False
    is_custom = hasattr(config, "custom_pipelines")
    return not is_custom and bool(name or config.architectures == [_WHISPER])


def in_transformers(name: str) -> bool:
    """Whether the installed transformers has this task's pipeline."""
    supported = transformers.pipelines.get_supported_tasks()
    return (TRANSLATION if name.startswith(f"{TRANSLATION}_") else name) in supported


def _infer(arguments: PipelineArguments) -> Task | None:
    model = arguments.model
    if model is None:
        return None
    if arguments.options.get("tgt_lang"):
        config = _config(model, arguments)
        if config is not None and is_decoder_only(config):
            return Task.parse(TRANSLATION)
    tag = _hub_tag(model, arguments)
    if tag is not None and tag not in SEQ2SEQ_TASKS:
        return resolve_task(tag, arguments)
    config = _config(model, arguments)
    if tag is None and (config is None or not is_seq2seq(config)):
        return _by_head(model, config, arguments)

    declared = list(getattr(config, "task_specific_params", None) or ())
    kinds = {name.split("_")[0] for name in declared} & {*SEQ2SEQ_TASKS}
    if tag is None and config.model_type in _TRANSLATION_FAMILIES:
        tag = TRANSLATION
    elif tag is None and len(kinds) > 1:
        tag = TEXT_TO_TEXT
        warn(f"No task was given, so this is {tag}, with no prefix. The model also has {declared}.")
    elif tag is None:
        tag = next(iter(kinds), TEXT_TO_TEXT)

    pairs = [name for name in declared if name.startswith(f"{TRANSLATION}_")]
    has_languages = not arguments.options.keys().isdisjoint({"src_lang", "tgt_lang"})
    if tag == TRANSLATION and len(pairs) > 1 and not has_languages:
        warn(f"No task was given, so this is {pairs[0]}. The model has {', '.join(pairs)}.")
        return Task.parse(pairs[0])
    return Task.parse(tag)


def _by_head(model: object, config: Any, arguments: PipelineArguments) -> Task | None:
    if getattr(config, "custom_pipelines", None):
        return None
    stored = getattr(config, "architectures", None) or [""]
    name = stored[0] if isinstance(model, str) else type(model).__name__
    tasks = [task for head, task in _TASKS_BY_HEAD.items() if name.endswith(head)]
    return resolve_task(tasks[0], arguments) if tasks else None


def _hub_tag(model: object, arguments: PipelineArguments) -> str | None:
    if isinstance(model, str) and not os.path.exists(model):
        hub = arguments.hub
        # The hub's client raises its HTTP library's own errors, and that library varies.
        with suppress(Exception):
            if not hub.get("local_files_only"):
                return huggingface_hub.model_info(model, token=hub.get("token")).pipeline_tag
    return None


def _config(model: Any, arguments: PipelineArguments) -> Any:
    if not isinstance(model, str):
        return getattr(model, "config", None)
    hub = {**arguments.hub, "trust_remote_code": False}
    with suppress(OSError, ValueError):  # transformers then says what is wrong.
        holder, hub = location_of("config.json", model, hub)
        return with_its_class(transformers.AutoConfig.from_pretrained(holder, **hub), hub)
    return None
