"""Where a checkpoint's very same weights can be read again."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers

from accel_pipelines.loading.cache_folder import stamp_of
from accel_pipelines.loading.safetensors_files import model_file
from accel_pipelines.loading.stored_model import StoredModel, stored_model, weights_changed

_WEIGHT_SUFFIXES = (".safetensors", ".bin")
FINDING_FILES = ("revision", "token", "local_files_only", "cache_dir", "subfolder", "proxies")


@dataclass(frozen=True)
class Source:
    """A pinned hub id, or a stamped folder."""

    name: str
    arguments: Mapping[str, Any]  # of `from_pretrained`
    stamp: object
    is_plain: bool = False  # whether `stored` serves. The arguments then hold the config.

    @property
    def hub(self) -> dict[str, Any]:
        return {name: self.arguments[name] for name in FINDING_FILES if name in self.arguments}

    def load(self) -> Any:
        self._check()
        return transformers.AutoModelForSeq2SeqLM.from_pretrained(self.name, **self.arguments)

    def stored(self) -> StoredModel:
        self._check()
        return stored_model(self.name, self.arguments["config"], self.arguments["dtype"], self.hub)

    def identity(self) -> object | None:
        """All that decides the weights, or None if some lie elsewhere, as an adapter's do."""
        self._check()
        with suppress(OSError):
            if config := model_file(self.name, "config.json", self.hub):
                files = {file.name: file for file in sorted(config.parent.iterdir())}
                if "adapter_config.json" not in files and not self.arguments.get(
                    "trust_remote_code"
                ):
                    stamps = [
                        stamp_of(file) for file in files.values() if file.suffix in _WEIGHT_SUFFIXES
                    ]
                    settings = stamp_of(config), sorted(self.arguments.items())
                    return stamps, settings, transformers.__version__
        return None

    def _check(self) -> None:
        if weights_stamp(self.name, self.arguments) != self.stamp:
            raise weights_changed(self.name)


def weights_stamp(name: str, arguments: Mapping[str, Any]) -> object:
    if not os.path.isabs(name):
        return None
    files = Path(name, arguments.get("subfolder") or "").glob("*")
    found = {file.name: file.stat() for file in files if file.suffix in _WEIGHT_SUFFIXES}
    return {file: (status.st_size, status.st_mtime_ns) for file, status in found.items()}
