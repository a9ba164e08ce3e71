"""A pipeline's transformers model, which need not be in memory while an engine stands in for it."""

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from accel_pipelines.common.compat import keep_generation_options_out
from accel_pipelines.hf.watch import ModelWatch
from accel_pipelines.languages.schemes import translation_directions
from accel_pipelines.loading.digests import weights_digest
from accel_pipelines.parallel.cores import torch_threads

_WEIGHT_SUFFIXES = (".safetensors", ".bin")


@dataclass(frozen=True)
class Source:
    """Where the very same weights can be read again: a pinned hub id, or a stamped folder."""

    name: str
    arguments: Mapping[str, Any]
    stamp: object

    def load(self) -> Any:
        if weights_stamp(self.name, self.arguments) != self.stamp:
            raise OSError(
                f"The weights in {self.name} were changed or removed after the pipeline was built "
                "from them. Build it again."
            )
        return transformers.AutoModelForSeq2SeqLM.from_pretrained(self.name, **self.arguments)


def weights_stamp(name: str, arguments: Mapping[str, Any]) -> object:
    if not os.path.isabs(name):
        return None
    files = Path(name, arguments.get("subfolder") or "").glob("*")
    found = {file.name: file.stat() for file in files if file.suffix in _WEIGHT_SUFFIXES}
    return {file: (status.st_size, status.st_mtime_ns) for file, status in found.items()}


def _as_loaded(generation_config: Any, forced_token: int) -> bool:
    """Whether the config is as it was loaded, once it has this token."""
    config = copy.copy(generation_config)
    config.forced_bos_token_id = forced_token
    return hash(config) == getattr(config, "_original_object_hash", None)


class Checkpoint:
    def __init__(self, model: Any, source: Source | None = None) -> None:
        self._revision = 0
        self._digests: dict[int, str] = {}  # by revision
        self.replace(model, source)

    def replace(self, model: Any, source: Source | None = None) -> None:
        self._model, self._source = model, source
        self._watch: ModelWatch | None = None
        self._remember(model)
        self._first_forced_tokens = self._forced_tokens()
        self._revision += 1

    @property
    def model(self) -> Any:
        """The model, which stays in memory from now on."""
        if self._model is None:
            self._model = self.borrow()
            self._watch = ModelWatch(self._model)
        return self._model

    def borrow(self) -> Any:
        """The model, without keeping it in memory if it was not."""
        if self._model is not None:
            return self._model
        assert self._source is not None
        with torch_threads(None):
            model = self._source.load().to(self._device)
        model.config, model.generation_config = self._config, self._generation_config
        return model

    def release(self) -> None:
        """Drop the model if it can be loaded again. Only for one that no caller has seen."""
        if self._source is not None and self._model is not None:
            self._remember(self._model)
            self._model = self._watch = None

    @property
    def config(self) -> Any:
        return self._config if self._model is None else self._model.config

    @property
    def generation_config(self) -> Any:
        return getattr(self._model, "generation_config", self._generation_config)

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype if self._model is None else self._model.dtype

    @property
    def device(self) -> torch.device:
        return self._device if self._model is None else self._model.device

    @property
    def is_torch(self) -> bool:
        """False for an ONNX export."""
        return self._model is None or isinstance(self._model, torch.nn.Module)

    def revision(self) -> int:
        """A number that grows when the model is replaced, trained, adapted or converted."""
        if self._model is not None and (self._watch is None or self._watch.changed()):
            self._revision += self._watch is not None
            self._watch = ModelWatch(self._model)
        return self._revision

    def digest(self) -> str:
        if (revision := self.revision()) not in self._digests:
            self._digests = {revision: weights_digest(self.borrow())}
        return self._digests[revision]

    @property
    def forced_first_token(self) -> int | None:
        """`forced_bos_token_id`, which people set on either of the model's two configs."""
        on_model, token = self._forced_tokens()
        first_on_model, first_token = self._first_forced_tokens
        if on_model is None or on_model == token:
            return token
        if (on_model != first_on_model) != (token != first_token):
            return token if token != first_token else on_model
        if token is None:
            return on_model
        if token == first_token:  # They came like this, so look for the one that was edited.
            if self._source is not None or _as_loaded(self.generation_config, on_model):
                return token
            if _as_loaded(self.generation_config, token):
                return on_model
        raise ValueError(
            f"forced_bos_token_id is {on_model} on the model's config, but {token} on its "
            "generation_config. Set both to the one that you mean."
        )

    def _forced_tokens(self) -> tuple[int | None, int | None]:
        on_model = getattr(self.config, "forced_bos_token_id", None)
        return on_model, getattr(self.generation_config, "forced_bos_token_id", None)

    def save(self, folder: str | os.PathLike[str], **arguments: Any) -> None:
        # Saving edits a model's configs, so it gets copies of them.
        model = copy.copy(self.model)
        model.config = copy.deepcopy(self.config)
        model.generation_config = copy.deepcopy(self.generation_config)
        model.generation_config.forced_bos_token_id = self.forced_first_token
        keep_generation_options_out(model.config)
        if hasattr(model.config, "forced_bos_token_id"):
            model.config.forced_bos_token_id = None
        if directions := translation_directions(self.config):
            model.config.translation_directions = directions
        model.save_pretrained(folder, **arguments)

    def _remember(self, model: Any) -> None:
        self._config = model.config
        self._generation_config = getattr(model, "generation_config", None)
        self._dtype: torch.dtype = model.dtype
        self._device: torch.device = model.device

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_watch": None}
