"""Loads the model and the tokenizer that `transformers.pipeline`'s arguments name."""

import copy
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.errors import warn
from accel_pipelines.languages.schemes import chosen_on, mark_unchosen_source
from accel_pipelines.loading.checkpoint import Checkpoint, Source, weights_stamp
from accel_pipelines.loading.manifest import Manifest

_HUB = ("revision", "token", "trust_remote_code", "local_files_only", "code_revision")
_HUB_IN_MODEL_KWARGS = (*_HUB, "cache_dir", "subfolder", "proxies", "force_download")
LOADING_KEYWORDS = {
    *_HUB, "model", "config", "tokenizer", "use_fast", "device_map", "dtype", "torch_dtype",
    "model_kwargs", "pipeline_class", "framework", "_commit_hash",
}  # fmt: skip
_OTHER_HEADS = ("Classification", "QuestionAnswering", "CausalLM", "EncoderModel")


@dataclass(frozen=True)
class Loaded:
    checkpoint: Checkpoint
    arguments: dict[str, Any]  # for the pipeline's constructor


def is_seq2seq(config: Any) -> bool:
    known = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    return known and not any(name.endswith(_OTHER_HEADS) for name in config.architectures or ())


def hub_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    in_model_kwargs = arguments.get("model_kwargs") or {}
    return {
        name: place[name]
        for place, names in ((in_model_kwargs, _HUB_IN_MODEL_KWARGS), (arguments, _HUB))
        for name in names
        if place.get(name) is not None
    }


def model_or_default(task: Task, arguments: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The model or its name, and the hub's arguments for it."""
    model, hub = arguments.get("model"), hub_arguments(arguments)
    if model is None:
        if arguments.get("tokenizer") is not None:
            raise ValueError("A tokenizer was given without a model. Pass the model it belongs to.")
        model, revision = task.default_model(arguments.get("src_lang"), arguments.get("tgt_lang"))
        hub.setdefault("revision", revision)
        warn(f"No model was given, so {task.name} uses {model}.")
    return model, hub


def load(
    task: Task,
    arguments: Mapping[str, Any],
    dtype: torch.dtype | None,
    default_device: str | None,
    export: Manifest | None,
) -> Loaded:
    remaining = {name: value for name, value in arguments.items() if name not in LOADING_KEYWORDS}
    model, hub = model_or_default(task, arguments)
    if export is not None:
        hub["trust_remote_code"] = False

    model_kwargs = {
        name: value
        for name, value in (arguments.get("model_kwargs") or {}).items()
        if name not in ("dtype", "torch_dtype")
    }
    if arguments.get("device_map") is not None:
        model_kwargs["device_map"] = arguments["device_map"]

    with warnings.catch_warnings():  # Modules that transformers imports late add filters.
        if isinstance(model, str):
            options = {**model_kwargs, **hub, "dtype": dtype or arguments.get("dtype", "auto")}
            if export is not None:
                options["use_safetensors"] = True
            checkpoint = _load_model(task, model, arguments.get("config"), options)
        else:
            check_model_kind(task, model)
            checkpoint = Checkpoint(model)
        remaining["tokenizer"] = _load_tokenizer(arguments, model, model_kwargs, hub)

    own_tokenizer = export is not None and arguments.get("tokenizer") is not None
    if own_tokenizer and task.kind == TRANSLATION:  # Its languages beat the stored ones.
        chosen = chosen_on(remaining["tokenizer"])
        remaining = chosen | remaining if "tgt_lang" in chosen else remaining
    if remaining.get("device") is None and not hasattr(checkpoint.model, "hf_device_map"):
        placed = "device_map" in model_kwargs or checkpoint.model.device.type != "cpu"
        remaining["device"] = checkpoint.model.device if placed else default_device
    return Loaded(checkpoint, remaining)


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


def _load_model(task: Task, name: str, config: Any, options: dict[str, Any]) -> Checkpoint:
    if os.path.isdir(name):
        name = os.path.abspath(name)
    hub = {key: options[key] for key in _HUB_IN_MODEL_KWARGS if key in options}
    if isinstance(config, str):
        config = transformers.AutoConfig.from_pretrained(config, **hub)
    if config is not None:
        options["config"] = config
    else:
        # An adapter's folder has no config, and remote code has one that only it can read.
        stored, _ = transformers.PretrainedConfig.get_config_dict(name, **hub)
        if stored.get("model_type") in transformers.CONFIG_MAPPING and "auto_map" not in stored:
            config = transformers.CONFIG_MAPPING[stored["model_type"]].from_dict(stored)
    if config is not None and not is_seq2seq(config) and not hasattr(config, "auto_map"):
        raise _wrong_kind(task, f"{name} is a {(config.architectures or [config.model_type])[0]}")

    stamp = weights_stamp(name, options)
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
    return Checkpoint(model, Source(name, again, stamp))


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


def _load_tokenizer(
    arguments: Mapping[str, Any], model: Any, model_kwargs: Mapping[str, Any], hub: dict[str, Any]
) -> Any:
    tokenizer = arguments.get("tokenizer")
    if tokenizer is None:
        names = [name for name in (model, arguments.get("config")) if isinstance(name, str)]
        tokenizer = next(iter(names), None) or model.config.name_or_path
    if tokenizer == "":
        raise ValueError("The model does not say which tokenizer it uses. Pass tokenizer=.")
    if not isinstance(tokenizer, str | tuple):
        return tokenizer
    shared = {key: value for key, value in model_kwargs.items() if _is_plain(value)}
    name, own = tokenizer if isinstance(tokenizer, tuple) else (tokenizer, shared)
    options = {"use_fast": arguments.get("use_fast", True), **hub, **own}
    loaded = transformers.AutoTokenizer.from_pretrained(name, **options)
    if "src_lang" not in options:
        mark_unchosen_source(loaded)
    return loaded
