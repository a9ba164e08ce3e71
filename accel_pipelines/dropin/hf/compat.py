"""The differences between transformers 4.57 and 5 that the drop-in meets."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import transformers
from transformers import GenerationConfig
from transformers.modeling_outputs import BaseModelOutputWithPast

from accel_pipelines.models.families.t5 import t5_scales_output
from accel_pipelines.weights.configs import generation_defaults, stated_options

_VERSION_4 = transformers.__version__.startswith("4.")

_ALSO_ON_MODELS = "(pad|bos|eos|decoder_start)_token_id|use_cache|output_(attentions|hidden_states)"

# In 4.57 the padding before a batch's shorter prompts takes positions of its own.
WHISPER_POSITIONS_SKIP_PADDING = not _VERSION_4
CACHE_FIELD = fields(BaseModelOutputWithPast)[1].name  # `past_key_values`, and later `cache`
HAS_SLOW_TOKENIZERS = _VERSION_4
DROPPED_IMAGE_TASKS = (
    () if _VERSION_4 else ("image-to-text", "image-to-image", "visual-question-answering", "vqa")
)


def pipeline_base_arguments() -> dict[str, Any]:
    return {"framework": "pt"} if _VERSION_4 else {}


def fast_form(tokenizer: Any) -> Any:
    """The tokenizer on the `tokenizers` library. In 4.57 most have a slow form as well."""
    if tokenizer.is_fast:
        return tokenizer
    name = type(tokenizer).__name__
    if not _VERSION_4 or not hasattr(transformers, f"{name}Fast"):
        raise ValueError(f"This needs a fast tokenizer, and {name} has no such form.")
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        return getattr(transformers, f"{name}Fast").from_pretrained(folder)


def refused_by_models(keywords: Iterable[str]) -> list[str]:
    """The generation options that 4.57's `from_pretrained` takes, and version 5's does not."""
    return [
        name
        for name in (() if _VERSION_4 else keywords)
        if name in generation_defaults() and not re.fullmatch(_ALSO_ON_MODELS, name)
    ]


def stored_generation_config(name: str, config: Any, hub: Mapping[str, Any]) -> GenerationConfig:
    """The one that `from_pretrained` gives the model."""
    with suppress(OSError):
        return GenerationConfig.from_pretrained(name, **hub)
    if _VERSION_4:
        return GenerationConfig.from_model_config(config)
    return GenerationConfig.from_pretrained(name, "config.json", _from_model_config=True, **hub)


def options_for_generate(model: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """All that `model.generate` would run with. Only a stated `max_length` is among them."""
    keywords = dict(keywords)
    given = keywords.pop("generation_config", None)
    config, others = model._prepare_generation_config(given, **keywords)
    options = {**stated_options(config), "top_k": config.top_k, **others}
    configs = (
        [config] if _VERSION_4 else [given or model.generation_config, model.generation_config]
    )
    if keywords.get("max_length") or any("max_length" in stated_options(each) for each in configs):
        return options | {"max_length": config.max_length}
    options.pop("max_length", None)
    return options


def log_ignored_lengths(keywords: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """`generate`'s own warning, for a `max_length` or `min_length` that lost to its rival."""
    config, is_unset = SimpleNamespace(), []
    for length, rival in ("max_length", "max_new_tokens"), ("min_length", "min_new_tokens"):
        vars(config).update({length: keywords.get(length), rival: settings.get(rival) or 0})
        is_unset.append(keywords.get(length) is None or settings.get(rival) is None)
    if not all(is_unset):
        mixin: Any = transformers.GenerationMixin
        mixin._prepare_generated_length(None, config, *is_unset, "input_ids", 0, None)


def generate_arguments(model: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments under which `generate` uses these settings, and adds none of the model's."""
    if _VERSION_4:
        return {"generation_config": GenerationConfig(), "use_model_defaults": False, **settings}
    config = GenerationConfig()
    arguments: dict[str, Any] = dict.fromkeys(stated_options(model.generation_config))
    arguments.update(settings)
    for name, default in generation_defaults().items():
        if name in arguments:
            value = default if arguments[name] is None and name != "max_length" else arguments[name]
            setattr(config, name, value)
            # Only an argument can switch off what the model's own config sets.
            if value is not None or getattr(model.generation_config, name, None) is None:
                del arguments[name]
    return {"generation_config": config, **arguments}


def keep_generation_options_out(config: Any) -> None:
    """Version 5 refuses to save a model config that holds any."""
    if not _VERSION_4:
        for name in config._get_generation_parameters():
            delattr(config, name)


@contextmanager
def recomputing_activations(model: Any) -> Iterator[None]:
    """If the model can. transformers does so only in training mode, and has renamed the methods."""
    if not model.supports_gradient_checkpointing:
        yield
        return
    kind = "activation" if hasattr(model, "activation_checkpointing_enable") else "gradient"
    getattr(model.train(), f"{kind}_checkpointing_enable")({"use_reentrant": False})
    try:
        yield
    finally:
        getattr(model.eval(), f"{kind}_checkpointing_disable")()


def make_portable(folder: Path, model: Any) -> None:
    """Edit what version 5 saved, so that 4.57 reads it too."""
    # Every T5 is saved as tied, which 4.57 would then tie and scale.
    head, table = model.get_output_embeddings().weight, model.get_input_embeddings().weight
    untied = head.data_ptr() != table.data_ptr()
    if model.config.model_type in ("t5", "mt5") and untied and not t5_scales_output(model.config):
        with _edited(folder / "config.json") as config:
            config["tie_word_embeddings"] = False
    with _edited(folder / "tokenizer_config.json") as config:
        if isinstance(config.get("extra_special_tokens"), list):
            config["additional_special_tokens"] = config.pop("extra_special_tokens")


@contextmanager
def _edited(file: Path) -> Iterator[dict[str, Any]]:
    content = json.loads(file.read_text(encoding="utf-8"))
    yield content
    file.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
