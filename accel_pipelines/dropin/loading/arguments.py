"""`transformers.pipeline`'s arguments, parsed once into a frozen record."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch
import transformers

import accel_pipelines.common
from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.dropin.hf.compat import HAS_SLOW_TOKENIZERS, refused_by_models
from accel_pipelines.errors import warn
from accel_pipelines.languages.defaults import check_quality, described, sole_hop
from accel_pipelines.weights.hub import is_gguf, local_folder

_PREPROCESSORS = ("tokenizer", "image_processor", "feature_extractor", "processor")
_HUB = ("revision", "token", "trust_remote_code", "local_files_only", "code_revision")
_HUB_IN_MODEL_KWARGS = (*_HUB, "cache_dir", "subfolder", "proxies", "force_download", "gguf_file")
# transformers wants a folder beside a GGUF file, and would prefer any tokenizer that lies in it.
_NO_MODELS_FOLDER = os.path.dirname(os.path.abspath(accel_pipelines.common.__file__))
_AS_GIVEN = ("model", "config", "use_fast", "device", "device_map", "framework", "pipeline_class")


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


@dataclass(frozen=True)
class PipelineArguments:
    """The mappings hold only what was given."""

    model: Any = None  # a name, or the model itself
    config: Any = None  # the same
    preprocessors: Mapping[str, Any] = field(default_factory=dict)
    use_fast: bool = True
    hub_keywords: Mapping[str, Any] = field(default_factory=dict)
    model_kwargs: Mapping[str, Any] = field(default_factory=dict)
    generation: Mapping[str, Any] = field(default_factory=dict)  # taken from `model_kwargs`
    dtype: torch.dtype | Literal["auto"] | None = "auto"
    device: Any = None
    device_map: Any = None
    framework: str | None = None
    pipeline_class: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)  # for the pipeline's constructor

    @classmethod
    def parse(cls, *args: Any, **kwargs: Any) -> "PipelineArguments":
        """Positions, the task's first, are read as the installed transformers orders them."""
        bound = inspect.signature(transformers.pipeline).bind(*args, **kwargs).arguments
        given = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in {**bound.pop("kwargs", {}), **bound}.items()
            if name != "task"
        }
        if isinstance(given.get("config"), transformers.PreTrainedTokenizerBase):
            given["tokenizer"] = given.pop("config")  # optimum has it in third place.
        if (token := given.pop("use_auth_token", None)) is not None:
            given["token"] = given.get("token") or token
        if given.get("use_fast") is False and not HAS_SLOW_TOKENIZERS:
            warn("use_fast=False has no effect on tokenizers: transformers 5 has one form of each.")

        def take(names: tuple[str, ...]) -> dict[str, Any]:
            return {name: value for name in names if (value := given.pop(name, None)) is not None}

        model_kwargs = dict(given.pop("model_kwargs", None) or {})
        if is_gguf(model := given.get("model")):
            if not os.path.isfile(model):
                raise FileNotFoundError(
                    f"There is no file {model}. For one on the hub, pass its repository as the "
                    'model, with model_kwargs={"gguf_file": NAME}.'
                )
            given["model"], model_kwargs["gguf_file"] = _NO_MODELS_FOLDER, os.path.abspath(model)
        return cls(
            **take(_AS_GIVEN),
            preprocessors=take(_PREPROCESSORS),
            hub_keywords=take((*_HUB, "_commit_hash")),
            dtype=_take_dtype(given, model_kwargs),
            generation={name: model_kwargs.pop(name) for name in refused_by_models(model_kwargs)},
            model_kwargs=model_kwargs,
            options=given,
        )

    @property
    def name(self) -> str | None:
        """The model's hub id or folder, unless it came loaded."""
        return self.model if isinstance(self.model, str) else None

    @property
    def hub(self) -> dict[str, Any]:
        """What every reading of the model's files needs, wherever it was given."""
        given = {**self.model_kwargs, **self.hub_keywords}
        return {name: given[name] for name in _HUB_IN_MODEL_KWARGS if given.get(name) is not None}

    @property
    def is_mapped(self) -> bool:
        return self.device_map is not None or self.model_kwargs.get("device_map") is not None

    def given_config(self) -> Any:
        """The config that replaces the model's own, if any."""
        if isinstance(self.config, str):
            return transformers.AutoConfig.from_pretrained(self.config, **self.hub)
        return self.config

    def from_pretrained(self) -> dict[str, Any]:
        """The keywords that load the model."""
        optional = {"config": self.given_config(), "device_map": self.device_map}
        stated = {name: value for name, value in optional.items() if value is not None}
        return {**self.model_kwargs, **self.hub, **stated, "dtype": self.dtype}

    def for_transformers(self) -> dict[str, Any]:
        """The keywords of `transformers.pipeline`."""
        stated = {name: value for name in _AS_GIVEN if (value := getattr(self, name)) is not None}
        loading = {"dtype": self.dtype, "model_kwargs": dict(self.model_kwargs)}
        return {**stated, **self.preprocessors, **self.hub_keywords, **loading, **self.options}

    def with_default_model(self, task: Task) -> "PipelineArguments":
        if self.model is not None:
            return self
        name, revision = task.default_model(*map(self.options.get, ("src_lang", "tgt_lang")))
        chosen = self._with_chosen(name, revision)
        warn(f"No model was given, so {task.name} uses {name}.")
        return chosen

    def with_model_of(self, quality: str | None, task: str | None) -> "PipelineArguments":
        """The one that a job of that quality takes for the pair. A download is announced."""
        check_quality(quality, has_model=self.model is not None)
        if quality is None:
            return self
        if not (task or "").startswith(TRANSLATION):
            raise ValueError("quality is for translation, as in 'translation_en_to_de'.")
        named, given = Task.parse(str(task)), self.options.get
        pair = given("src_lang") or named.source, given("tgt_lang") or named.target
        hop = sole_hop(*pair, quality)
        chosen = self._with_chosen(hop.model, hop.revision)
        if local_folder(hop.model, chosen.hub) is None:
            warn(f"quality={quality!r} takes {described(hop.model)}.")
        return chosen

    def _with_chosen(self, name: str, revision: str | None) -> "PipelineArguments":
        if "tokenizer" in self.preprocessors:
            raise ValueError("A tokenizer was given without a model. Pass the model it belongs to.")
        pinned = {"revision": revision} if revision and "revision" not in self.hub else {}
        return replace(self, model=name, hub_keywords={**self.hub_keywords, **pinned})

    def with_model(self, task: Task, model: Any) -> "PipelineArguments":
        """With the model loaded. Its name still says where its preprocessor is."""
        name = self.name or model.config.name_or_path
        named = {task.preprocessor: name} if name else {}
        return replace(self, model=model, preprocessors=self.preprocessors or named)

    def with_device(self, default: str | None) -> "PipelineArguments":
        """A model that a map or its owner has placed stays there."""
        if self.device is not None or self.is_mapped or hasattr(self.model, "hf_device_map"):
            return self
        on_cpu = isinstance(self.model, str | None) or self.model.device.type == "cpu"
        return replace(self, device=default if on_cpu else self.model.device)


def _take_dtype(*places: dict[str, Any]) -> torch.dtype | Literal["auto"] | None:
    """It has two names, each in two places. None means torch's default, as in transformers."""
    unstated: Literal["auto"] | None = "auto" if places[0].get("dtype", "auto") else None
    values = [place.pop(name, None) for place in places for name in ("dtype", "torch_dtype")]
    stated = {_float_dtype(value) for value in values if value not in (None, "auto")}
    if len(stated) > 1:
        names = " and ".join(sorted(map(dtype_name, stated)))
        raise ValueError(f"dtype is given twice, as {names}.")
    return stated.pop() if stated else unstated


def _float_dtype(value: object) -> torch.dtype:
    dtype = getattr(torch, dtype_name(value), None)
    if not isinstance(dtype, torch.dtype) or not dtype.is_floating_point:
        raise ValueError(
            f"dtype={value!r} is not a floating-point type. To quantise, pass precision='int8'."
        )
    return dtype
