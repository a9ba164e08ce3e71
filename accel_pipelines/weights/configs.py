"""The values of transformers' configs, which a warm start has without importing it."""

import json
from collections.abc import Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

from accel_pipelines.common.cache_folder import remembered
from accel_pipelines.common.imports import in_use, is_transformers_4, transformers_version


@cache
def generation_defaults() -> dict[str, Any]:
    """Every option of a `GenerationConfig`, with the value that `generate` uses if it is unset."""
    return _read_defaults() if in_use("transformers") else stored_generation_defaults()


def stored_generation_defaults() -> dict[str, Any]:
    return remembered(("generation defaults", transformers_version()), _read_defaults)


def _read_defaults() -> dict[str, Any]:
    from transformers import GenerationConfig

    blank: Any = GenerationConfig()
    defaults = {
        name: value
        for name, value in vars(blank).items()
        if not name.startswith("_") and name != "transformers_version"
    }
    return defaults if is_transformers_4() else defaults | blank._get_default_generation_params()


def stated_options(config: Any) -> dict[str, Any]:
    """The options that a generation config sets. 4.57 cannot tell a default from a choice."""
    options = {
        name: value
        for name in generation_defaults()
        if (value := getattr(config, name, None)) is not None
    }
    if is_transformers_4() and options.get("max_length") == generation_defaults()["max_length"]:
        del options["max_length"]
    return options


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """As a later start reads them. What JSON lacks is only described."""
    return json.loads(json.dumps(values, default=repr))


def values_of(config: Any) -> dict[str, Any]:
    """A model's config as JSON, with the other names that it has for a value."""
    names = "name_or_path", *config.attribute_map
    values = config.to_dict() | {n: getattr(config, n) for n in names if hasattr(config, n)}
    if (text := config.get_text_config()) is not config:
        values["text_config"] = values_of(text)
    return as_json(values)


class ConfigValues(SimpleNamespace):
    """It reads as the config whose `values_of` it has."""

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if isinstance(text := values.get("text_config"), dict):
            self.text_config = ConfigValues(**text)

    def get_text_config(self) -> "ConfigValues":
        return getattr(self, "text_config", None) or self
