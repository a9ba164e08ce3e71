"""Loads a sequence-to-sequence checkpoint and its tokenizer."""

import copy
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

from accel_pipelines.common.compat import stored_generation_config
from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.languages.schemes import chosen_on, mark_unchosen_source
from accel_pipelines.loading.arguments import PipelineArguments
from accel_pipelines.loading.cache_folder import size_limit
from accel_pipelines.loading.checkpoint import Checkpoint, Placeholder
from accel_pipelines.loading.manifest import Manifest
from accel_pipelines.loading.source import FINDING_FILES, Source, files_identity, weights_stamp

_OTHER_HEADS = ("Classification", "QuestionAnswering", "CausalLM", "EncoderModel")
_WITHOUT_EFFECT = (
    ("trust_remote_code", False), ("force_download", False), ("use_safetensors", True),
    ("low_cpu_mem_usage", True), ("low_cpu_mem_usage", False),
)  # fmt: skip


@dataclass(frozen=True)
class Loaded:
    checkpoint: Checkpoint
    arguments: dict[str, Any]  # for the pipeline's constructor


def is_seq2seq(config: Any) -> bool:
    known = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    return known and not any(name.endswith(_OTHER_HEADS) for name in config.architectures or ())


def load(task: Task, arguments: PipelineArguments, export: Manifest | None, lazily: bool) -> Loaded:
    """`lazily` leaves a plain checkpoint's weights in their files."""
    arguments = arguments.with_default_model(task)
    if export is not None:
        safe = {**arguments.hub_keywords, "trust_remote_code": False}
        arguments = replace(arguments, hub_keywords=safe)

    with warnings.catch_warnings():  # Modules that transformers imports late add filters.
        if arguments.name is not None:
            checkpoint = _load_model(task, arguments, export is not None, lazily)
        else:
            check_model_kind(task, arguments.model)
            checkpoint = Checkpoint(arguments.model)
        tokenizer = _load_tokenizer(arguments)

    options = {**arguments.options, **arguments.preprocessors, "tokenizer": tokenizer}
    own_tokenizer = export is not None and "tokenizer" in arguments.preprocessors
    if own_tokenizer and task.kind == TRANSLATION:  # Its languages beat the stored ones.
        chosen = chosen_on(tokenizer)
        options = chosen | options if "tgt_lang" in chosen else options
    options["device"] = arguments.device
    if arguments.device is None and arguments.is_mapped:  # A map onto one device leaves no trace.
        model = checkpoint.model
        options["device"] = None if hasattr(model, "hf_device_map") else model.device
    return Loaded(checkpoint, options)


def _wrong_kind(task: Task, what: str) -> ValueError:
    return ValueError(
        f"{task.name} needs a sequence-to-sequence (encoder-decoder) language model, such as T5, "
        f"BART or Marian, but {what}."
    )


def check_model_kind(task: Task, model: Any) -> None:
    config = getattr(model, "config", None)
    generates = getattr(config, "is_encoder_decoder", False) and model.can_generate()
    if not generates or model.main_input_name != "input_ids":
        raise _wrong_kind(task, f"the model is a {type(model).__name__}")


def _load_model(
    task: Task, arguments: PipelineArguments, is_export: bool, lazily: bool
) -> Checkpoint:
    name, hub, options = arguments.model, arguments.hub, arguments.from_pretrained()
    if os.path.isdir(name):
        name = os.path.abspath(name)
    if is_export:
        options["use_safetensors"] = True
    if (config := options.get("config")) is None:
        # An adapter's folder has no config, and remote code has one that only it can read.
        stored, _ = transformers.PretrainedConfig.get_config_dict(name, **hub)
        if stored.get("model_type") in transformers.CONFIG_MAPPING and "auto_map" not in stored:
            config = transformers.CONFIG_MAPPING[stored["model_type"]].from_dict(stored)
    if config is not None and not is_seq2seq(config) and not hasattr(config, "auto_map"):
        raise _wrong_kind(task, f"{name} is a {(config.architectures or [config.model_type])[0]}")

    stamp = weights_stamp(name, options)
    is_plain = config is not None and _asks_for_plain_loading(arguments)
    size_limit()  # A wrong setting is an error, and no reason to load another way.
    if lazily and is_plain and _is_for_a_cpu(arguments):
        # Whatever is unusual or wrong, transformers loads it or says why not.
        with suppress(OSError, ValueError):
            pinned = {**options, **_pinned_revision(name, hub)}
            return _left_in_its_files(Source(name, pinned, stamp, is_plain=True))
    model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        name, output_loading_info=True, **options
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(
            f"{name} lacks {len(missing)} of the weights that {type(model).__name__} needs, such "
            f"as {missing[0]}. With random ones in their place it would write nonsense."
        )
    again = {**options, **_pinned_revision(name, hub), "force_download": False}
    if "config" in again:
        again["config"] = copy.deepcopy(again["config"])
    source = Source(name, again, stamp)
    return Checkpoint(
        model, replace(source, identity=files_identity(source)) if is_plain else source
    )


def _asks_for_plain_loading(arguments: PipelineArguments) -> bool:
    given = {**arguments.model_kwargs, **arguments.hub}
    unusual = {name for name, value in given.items() if (name, value) not in _WITHOUT_EFFECT}
    return arguments.config is None and unusual <= set(FINDING_FILES)


def _is_for_a_cpu(arguments: PipelineArguments) -> bool:
    return str(arguments.device) in ("cpu", "-1") and not arguments.is_mapped


def _left_in_its_files(source: Source) -> Checkpoint:
    config = transformers.AutoConfig.from_pretrained(source.name, **source.hub)
    source = replace(source, arguments={**source.arguments, "config": config})
    stored = source.stored()
    generation_config = stored_generation_config(source.name, config, source.hub)
    placeholder = Placeholder(config, generation_config, stored.dtype, torch.device("cpu"))
    return Checkpoint(placeholder, replace(source, identity=files_identity(source)))


def _pinned_revision(name: str, hub: Mapping[str, Any]) -> dict[str, str]:
    if os.path.isdir(name):
        return {}
    inside = Path(hub.get("subfolder", ""), "config.json")
    cached = huggingface_hub.try_to_load_from_cache(
        name, inside.as_posix(), hub.get("cache_dir"), hub.get("revision")
    )
    if not isinstance(cached, str):
        return {}
    return {"revision": Path(cached).parts[-len(inside.parts) - 1]}  # snapshots/<commit>/...


def _is_plain(value: object) -> bool:
    """A tokenizer saves its arguments as JSON, which the model's objects would break."""
    return isinstance(value, str | int | float | None)


def _load_tokenizer(arguments: PipelineArguments) -> Any:
    tokenizer = arguments.preprocessors.get("tokenizer")
    if tokenizer is None:
        names = [name for name in (arguments.model, arguments.config) if isinstance(name, str)]
        tokenizer = next(iter(names), None) or arguments.model.config.name_or_path
    if tokenizer == "":
        raise ValueError("The model does not say which tokenizer it uses. Pass tokenizer=.")
    if not isinstance(tokenizer, str | tuple):
        return tokenizer
    shared = {key: value for key, value in arguments.model_kwargs.items() if _is_plain(value)}
    name, own = tokenizer if isinstance(tokenizer, tuple) else (tokenizer, shared)
    options = {"use_fast": arguments.use_fast, **arguments.hub, **own}
    loaded = transformers.AutoTokenizer.from_pretrained(name, **options)
    if "src_lang" not in options:
        mark_unchosen_source(loaded)
    return loaded
