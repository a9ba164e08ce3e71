"""An adapter's folder, which leaves its config and often its tokenizer to its base model."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from accel_pipelines.common.imports import installed_version
from accel_pipelines.dropin.loading.source import FINDING_FILES
from accel_pipelines.weights.hub import ADAPTER_CONFIG, local_folder, model_file

_OF_ONE_REPOSITORY = ("revision", "subfolder")


def location_of(file: str, name: str, hub: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and the hub's keywords under which to look for a model's file."""
    finding = {key: value for key, value in hub.items() if key in FINDING_FILES}
    with suppress(OSError):  # Loading will tell what is wrong.
        if not model_file(name, file, finding) and model_file(name, ADAPTER_CONFIG, finding):
            if installed_version("peft") is None:
                raise ValueError(f"{name} is an adapter. To load it, run: pip install peft")
            if not (base := base_model_of(name, hub)):
                raise ValueError(f"The adapter in {name} names no base_model_name_or_path.")
            return base, {key: hub[key] for key in hub if key not in _OF_ONE_REPOSITORY}
    return name, dict(hub)


def base_model_of(name: str, hub: Mapping[str, Any]) -> str | None:
    """If the files at hand are an adapter's."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if folder := local_folder(name, hub):
            return json.loads((folder / ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"]
    return None
