"""A pipeline's transformers model, which need not be in memory while an engine stands in for it."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from accel_pipelines.common.cache_folder import remembered
from accel_pipelines.dropin.hf.compat import keep_generation_options_out
from accel_pipelines.dropin.hf.patching import patches_in
from accel_pipelines.dropin.hf.watch import ModelWatch
from accel_pipelines.dropin.hf.weightless import WeightlessModel
from accel_pipelines.dropin.loading.source import ModelSource
from accel_pipelines.models.binding import BoundModel
from accel_pipelines.models.kinds import kind_of
from accel_pipelines.parallel.cores import torch_threads, usable_cores
from accel_pipelines.translate.prompts.known_translators import translator_name
from accel_pipelines.translate.prompts.schemes import translation_directions
from accel_pipelines.weights.configs import stated_options
from accel_pipelines.weights.digests import weights_digest
from accel_pipelines.weights.hub import model_file
from accel_pipelines.weights.stored_model import stored_digest


def _as_loaded(generation_config: Any, forced_token: int) -> bool:
    """Whether the config is as it was loaded, once it has this token."""
    config = copy.copy(generation_config)
    config.forced_bos_token_id = forced_token
    return hash(config) == getattr(config, "_original_object_hash", None)


class Checkpoint:
    on_loading: Callable[[Any], object] | None = None  # It gets the model that is to stay.

    def __init__(
        self, model: Any, source: ModelSource | None = None, stored: BoundModel | None = None
    ) -> None:
        """`model` may be a placeholder for the source's, whose files `stored` has just opened."""
        self.just_opened = stored
        self._revision = 0
        self._digests: dict[int, str] = {}  # by revision
        self.replace(model, source)

    def replace(self, model: Any, source: ModelSource | None = None) -> None:
        self._model = None if isinstance(model, WeightlessModel) else model
        self._source, self._identity = source, source and source.identity
        self._watch: ModelWatch | None = None
        self._is_callers = source is None  # whether a caller may hold the model
        self.has_adapter = bool(getattr(model, "peft_config", None))
        self._placeholder = WeightlessModel(model)
        self._first_forced_tokens = self._forced_tokens()
        self._revision += 1

    @property
    def model_or_placeholder(self) -> Any:
        return self._placeholder if self._model is None else self._model

    @property
    def stored(self) -> BoundModel | None:
        """The weights in their files, if they can be read there and no model has replaced them."""
        opened, self.just_opened = self.just_opened, None  # It may hold the weights.
        if self._model is not None or self._source is None or not self._source.is_direct:
            return None
        return opened or self._source.stored()

    @property
    def folder(self) -> Path:
        """Of one that was loaded by name."""
        assert self._source is not None
        file = model_file(self._source.name, "config.json", self._source.hub)
        assert file is not None
        return file.parent

    def hand_out(self) -> Any:
        """The model, for a caller, who may write to its memory from now on."""
        model, self._identity, self._is_callers = self.model, None, True
        if self._watch is not None:
            self._watch.include_values(usable_cores())
        return model

    def withhold(self) -> None:
        """Says that no caller has seen the model, though it came without a source."""
        self._is_callers = False

    @property
    def model(self) -> Any:
        """The model, which stays in memory from now on."""
        if self._model is None:
            self._model = self.borrow()
            if self.on_loading is not None:
                self.on_loading(self._model)
            self._watch = ModelWatch(self._model)
        return self._model

    def borrow(self) -> Any:
        """The model, without keeping it in memory if it was not."""
        if self._model is not None:
            return self._model
        assert self._source is not None
        with torch_threads(None):
            model = self._source.load().to(self.device)
        model.generation_config = self.generation_config
        if not self._source.is_direct:  # A direct one was built from this very config.
            model.config = self.config
        return model

    def release(self) -> None:
        """Drop the model if it can be loaded again. Only for one that no caller has seen."""
        if self._source is not None and self._model is not None:
            self._placeholder = WeightlessModel(self._model)
            self._model = self._watch = None

    @property
    def config(self) -> Any:
        return self.model_or_placeholder.config

    @property
    def generation_config(self) -> Any:
        return getattr(self.model_or_placeholder, "generation_config", None)

    @property
    def generation_options(self) -> dict[str, Any]:
        return stated_options(self.generation_config)

    @property
    def dtype(self) -> torch.dtype:
        return self.model_or_placeholder.dtype

    @property
    def device(self) -> torch.device:
        return self.model_or_placeholder.device

    @property
    def is_torch(self) -> bool:
        """False for an ONNX export."""
        return self._model is None or isinstance(self._model, torch.nn.Module)

    def revision(
        self,
        threads: int | None = None,
        reads_values: bool = True,
        shared: frozenset[int] = frozenset(),
    ) -> int:
        """A number that grows when the model is replaced, edited, adapted or converted. Without
        `reads_values`, it misses a write that torch does not count, as it does in `shared`."""
        if self._model is None:
            return self._revision
        reads_values = reads_values and self._is_callers
        threads = (threads or usable_cores()) if reads_values else 1
        watch = self._watch
        if (
            watch is None
            or watch.changed()
            or (reads_values and watch.values_changed(threads, shared))
        ):
            self._revision += watch is not None
            watch = self._watch = ModelWatch(self._model)
        if reads_values:
            watch.include_values(threads)
        return self._revision

    def digest(self) -> str:
        if (revision := self.revision()) not in self._digests:
            key, compute = ("digest", self._identity), self._compute_digest
            self._digests = {revision: remembered(key, compute) if self._identity else compute()}
        return self._digests[revision]

    def _compute_digest(self) -> str:
        stored = self.stored
        return stored_digest(stored) if stored else weights_digest(self.borrow())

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
        if name := translator_name(self.config):  # The folder's own name may not tell.
            model.config.translator_name = name
        model.save_pretrained(folder, **arguments)

    def _is_the_only_holder(self) -> bool:
        """A patch, or a pipeline for another kind of model, refers to the very same object."""
        if (model := self._model) is None:
            return True
        return self.is_torch and kind_of(model) == "seq2seq" and not any(patches_in(model))

    def __getstate__(self) -> dict[str, Any]:
        """Without what differs between equal ones, since `datasets` fingerprints the pickle."""
        state: dict[str, Any] = {**vars(self), "_watch": None, "_digests": {}}
        config = copy.copy(self.generation_config)
        if hasattr(config, "_original_object_hash") and self._is_the_only_holder():
            config._original_object_hash = 0  # Each process salts its hashes.
            state["_placeholder"] = WeightlessModel(self._placeholder)
            state["_placeholder"].generation_config = config
            if self._model is not None:
                state["_model"] = copy.copy(self._model)
                state["_model"].generation_config = config
        return state
