"""Where a checkpoint's very same weights can be read again."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from accel_pipelines.dropin.hf.repairs import repair_embeddings
from accel_pipelines.models.binding import BoundModel
from accel_pipelines.weights.auto_classes import SEQ2SEQ
from accel_pipelines.weights.hub import (
    ADAPTER_CONFIG,
    WEIGHT_SUFFIXES,
    from_cache_if_offline,
    model_file,
    weight_stamps,
    weights_changed,
)
from accel_pipelines.weights.stored_model import stored_model

FINDING_FILES = ("revision", "token", "local_files_only", "cache_dir", "subfolder", "proxies")


@dataclass(frozen=True)
class ModelSource:
    """A pinned hub id, or a stamped folder."""

    name: str
    arguments: Mapping[str, Any]  # of `from_pretrained`
    stamp: object  # from `weights_stamp`
    identity: object = None  # from `files_identity`, if it has one
    is_direct: bool = False  # whether `stored` serves. The arguments then hold the config.
    auto_class: str = SEQ2SEQ

    @property
    def hub(self) -> dict[str, Any]:
        return {name: self.arguments[name] for name in FINDING_FILES if name in self.arguments}

    def load(self) -> Any:
        self._check()
        load = partial(getattr(transformers, self.auto_class).from_pretrained, **self.arguments)
        model = from_cache_if_offline(partial(load, self.name), [self.name], self.hub)
        return repair_embeddings(model)

    def stored(self) -> BoundModel:
        self._check()
        given = self.arguments
        safe = bool(given.get("use_safetensors"))
        read = partial(stored_model, self.name, given["config"], given["dtype"], self.hub, safe)
        return from_cache_if_offline(read, [self.name], self.hub)

    def _check(self) -> None:
        if weights_stamp(self.name, self.arguments) != self.stamp:
            raise weights_changed(self.name)


def files_identity(source: ModelSource) -> object:
    """A cache's key for plainly loaded weights, or None. An adapter's base lies elsewhere."""
    with suppress(OSError, ValueError):
        config = model_file(source.name, "config.json", source.hub)
        if config is None or config.with_name(ADAPTER_CONFIG).exists():
            return None
        stamps = weight_stamps(config.parent)
        if weights_stamp(source.name, source.arguments) == source.stamp:
            dtypes = source.arguments["dtype"], torch.get_default_dtype()
            return ascii(
                (stamps, dtypes, source.arguments.get("use_safetensors"), transformers.__version__)
            )
    return None


def weights_stamp(name: str, arguments: Mapping[str, Any]) -> object:
    """Blind to permissions and links, since to find a change here is an error."""
    if not os.path.isabs(name):
        return None
    files = Path(name, arguments.get("subfolder") or "").glob("*")
    found = {file.name: file.stat() for file in files if file.suffix in WEIGHT_SUFFIXES}
    if (gguf := Path(name, arguments.get("gguf_file") or "")).is_file():
        found = {gguf.name: gguf.stat()}
    return {file: (status.st_size, status.st_mtime_ns) for file, status in found.items()}
