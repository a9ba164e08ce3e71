"""Loads a checkpoint that generates text, and its tokenizer."""

import copy
import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from accel_pipelines.common.cache_folder import size_limit
from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.dropin.hf.compat import stored_generation_config
from accel_pipelines.dropin.hf.repairs import repair_embeddings, repaired_copy
from accel_pipelines.dropin.hf.weightless import WeightlessModel
from accel_pipelines.dropin.loading.adapters import location_of
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.dropin.loading.source import (
    FINDING_FILES,
    ModelSource,
    files_identity,
    weights_stamp,
)
from accel_pipelines.dropin.loading.tokenizer import tokenizer_of
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.registry import is_known_decoder
from accel_pipelines.translate.prompts.schemes import chosen_on
from accel_pipelines.weights.auto_classes import CAUSAL, SEQ2SEQ, auto_class_for
from accel_pipelines.weights.hub import local_folder, revision_of
from accel_pipelines.weights.manifest import Manifest
from accel_pipelines.weights.stored_model import rounds_matrices

_OTHER_HEADS = ("Classification", "QuestionAnswering", "CausalLM", "EncoderModel")
_WITHOUT_EFFECT = (
    ("trust_remote_code", False), ("force_download", False), ("use_safetensors", True),
    ("low_cpu_mem_usage", True), ("low_cpu_mem_usage", False),
)  # fmt: skip


def is_seq2seq(config: Any) -> bool:
    known = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    return known and not any(name.endswith(_OTHER_HEADS) for name in config.architectures or ())


def is_decoder_only(config: Any) -> bool:
    """Encoders such as BERT have a causal class too, so the checkpoint must name it, or a
    multimodal class whose text part that loads or the engine runs."""
    name = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type, "")
    names = {name}
    if hasattr(config, "text_config"):
        names.add(name.replace("ForCausalLM", "ForConditionalGeneration"))
    stored = config.architectures or ()
    is_named = any(each in names or is_known_decoder(each) for each in stored)
    return is_named and not config.is_encoder_decoder


def with_its_class(config: Any, hub: Mapping[str, Any]) -> Any:
    """A GGUF file names none, and transformers reads only language models from one."""
    if hub.get("gguf_file") and not config.architectures and not config.is_encoder_decoder:
        config.architectures = [MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type, "")]
    return config


def load(
    task: Task, arguments: PipelineArguments, export: Manifest | None, lazily: bool
) -> tuple[Checkpoint, dict[str, Any]]:
    """With the arguments for the pipeline's constructor. `lazily` leaves a plain checkpoint's
    weights in their files."""
    arguments = arguments.with_default_model(task)
    if export is not None:
        safe = {**arguments.hub_keywords, "trust_remote_code": False}
        arguments = replace(arguments, hub_keywords=safe)

    with warnings.catch_warnings():  # Modules that transformers imports late add filters.
        if arguments.name is not None:
            checkpoint = _load_model(task, arguments, export is not None, lazily)
            _add_generation_options(checkpoint, arguments)
        else:
            checkpoint = Checkpoint(usable_model(task, arguments.model))
        tokenizer = tokenizer_of(arguments)

    options = {**arguments.options, **arguments.preprocessors, "tokenizer": tokenizer}
    own_tokenizer = export is not None and "tokenizer" in arguments.preprocessors
    if own_tokenizer and task.kind == TRANSLATION:  # Its languages beat the stored ones.
        chosen = chosen_on(tokenizer)
        options = chosen | options if "tgt_lang" in chosen else options
    options["device"] = arguments.device
    if arguments.device is None and arguments.is_mapped:  # A map onto one device leaves no trace.
        model = checkpoint.model
        options["device"] = None if hasattr(model, "hf_device_map") else model.device
    return checkpoint, options


def _add_generation_options(checkpoint: Checkpoint, arguments: PipelineArguments) -> None:
    """In 4.57 those of `model_kwargs` reach only a model that has no generation config's file."""
    if arguments.generation:
        folder = local_folder(arguments.model, arguments.hub)
        if folder is not None and not (folder / "generation_config.json").exists():
            vars(checkpoint.generation_config).update(arguments.generation)


def _wrong_kind(task: Task, what: str) -> ValueError:
    other = ", or a decoder-only one" if task.kind == TRANSLATION else ""
    return ValueError(
        f"{task.name} needs a sequence-to-sequence (encoder-decoder) language model, such as T5, "
        f"BART or Marian{other}, but {what}."
    )


def usable_model(task: Task, model: Any) -> Any:
    """The caller's model, once it is checked."""
    config = getattr(model, "config", None)
    serves = getattr(config, "is_encoder_decoder", False) or task.kind == TRANSLATION
    generates = serves and hasattr(model, "can_generate") and model.can_generate()
    if not generates or model.main_input_name != "input_ids":
        raise _wrong_kind(task, f"the model is a {type(model).__name__}")
    return repaired_copy(model)


def in_its_files(arguments: PipelineArguments, suits: Callable[[Any], bool]) -> Checkpoint | None:
    """None unless it is a plain checkpoint of one of the engine's families, whose config suits."""
    if arguments.name is None or not _asks_for_plain_loading(arguments):
        return None
    name, options = _full_name(arguments), arguments.from_pretrained()
    with warnings.catch_warnings():  # Modules that transformers imports late add filters.
        config = _known_config(name, arguments)
        is_known = config is not None and suits(config)
        return _left_in_its_files(name, options, arguments) if is_known else None


def _full_name(arguments: PipelineArguments) -> str:
    return os.path.abspath(arguments.model) if os.path.isdir(arguments.model) else arguments.model


def _stored_config(name: str, arguments: PipelineArguments) -> dict[str, Any]:
    holder, finding = location_of("config.json", name, arguments.hub)
    return transformers.PretrainedConfig.get_config_dict(holder, **finding)[0]


def _known_config(name: str, arguments: PipelineArguments) -> Any:
    """None for remote code, which has a config that only it can read."""
    stored = _stored_config(name, arguments)
    if stored.get("model_type") in transformers.CONFIG_MAPPING and "auto_map" not in stored:
        config = transformers.CONFIG_MAPPING[stored["model_type"]].from_dict(stored)
        return with_its_class(config, arguments.hub)
    return None


def _has_remote_decoder(name: str, arguments: PipelineArguments) -> bool:
    stored = _stored_config(name, arguments)
    classes = stored.get("auto_map") or ()
    is_seq2seq = stored.get("is_encoder_decoder") or "AutoModelForSeq2SeqLM" in classes
    return "AutoModelForCausalLM" in classes and not is_seq2seq


def _load_model(
    task: Task, arguments: PipelineArguments, is_export: bool, lazily: bool
) -> Checkpoint:
    name, hub, options = _full_name(arguments), arguments.hub, arguments.from_pretrained()
    shown = os.path.join(name, hub["gguf_file"]) if "gguf_file" in hub else name
    if is_export:
        options["use_safetensors"] = True
    if (config := options.get("config")) is None:
        config = _known_config(name, arguments)
    is_decoder = task.kind == TRANSLATION and (
        _has_remote_decoder(name, arguments) if config is None else is_decoder_only(config)
    )
    if not (config is None or is_decoder or is_seq2seq(config) or hasattr(config, "auto_map")):
        raise _wrong_kind(task, f"{shown} is a {(config.architectures or [config.model_type])[0]}")

    stamp = weights_stamp(name, options)
    is_plain = config is not None and _asks_for_plain_loading(arguments)
    if lazily and is_plain and (checkpoint := _left_in_its_files(name, options, arguments)):
        return checkpoint
    auto_class = SEQ2SEQ if not is_decoder else CAUSAL if config is None else auto_class_for(config)
    model, report = getattr(transformers, auto_class).from_pretrained(
        name, output_loading_info=True, **options
    )
    if missing := sorted(name for name in report["missing_keys"] if not _is_generated(model, name)):
        raise ValueError(
            f"{shown} lacks {len(missing)} of the weights that {type(model).__name__} needs, such "
            f"as {missing[0]}. With random ones in their place it would write nonsense."
        )
    if shown != name:  # A translator is known by its name.
        model.config.name_or_path = shown
    again = {**options, **_pinned_revision(name, hub), "force_download": False}
    if "config" in again:
        again["config"] = copy.deepcopy(again["config"])
    source = ModelSource(name, again, stamp, auto_class=auto_class)
    return Checkpoint(
        repair_embeddings(model),
        replace(source, identity=files_identity(source)) if is_plain else source,
    )


def _is_generated(model: Any, weight: str) -> bool:
    """A table of sinusoids is computed, so pegasus-xsum leaves it out."""
    modules = dict(model.named_modules())
    return "Sinusoidal" in type(modules.get(weight.rpartition(".")[0])).__name__


def _asks_for_plain_loading(arguments: PipelineArguments) -> bool:
    given = {**arguments.model_kwargs, **arguments.hub}
    unusual = {name for name, value in given.items() if (name, value) not in _WITHOUT_EFFECT}
    return arguments.config is None and unusual <= set(FINDING_FILES)


def _left_in_its_files(
    name: str, options: Mapping[str, Any], arguments: PipelineArguments
) -> Checkpoint | None:
    """What is unusual or unreadable, transformers loads it or says why not."""
    size_limit()  # A wrong setting is an error, and no reason to load another way.
    if str(arguments.device) not in ("cpu", "-1") or arguments.is_mapped:
        return None
    with suppress(UnsupportedError, OSError, ValueError):  # An adapter has no config of its own.
        pinned = {**options, **_pinned_revision(name, arguments.hub)}
        source = ModelSource(name, pinned, weights_stamp(name, options), is_direct=True)
        config = transformers.AutoConfig.from_pretrained(name, **source.hub)
        is_decoder, auto_class = not config.is_encoder_decoder, auto_class_for(config)
        source = replace(source, arguments=pinned | {"config": config}, auto_class=auto_class)
        stored = source.stored()
        if is_decoder and options["dtype"] == "auto" and rounds_matrices(stored):
            source = replace(source, arguments={**source.arguments, "dtype": torch.float32})
            stored = source.stored()
        generation_config = stored_generation_config(name, config, source.hub)
        like = SimpleNamespace(
            config=config,
            generation_config=generation_config,
            dtype=stored.dtype,
            device=torch.device("cpu"),
        )
        source = replace(source, identity=files_identity(source))
        return Checkpoint(WeightlessModel(like), source, stored)
    return None


def _pinned_revision(name: str, hub: Mapping[str, Any]) -> dict[str, str]:
    return revision_of(name, local_folder(name, hub), hub)
