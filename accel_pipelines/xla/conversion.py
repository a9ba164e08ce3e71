"""Moves a model between torch and TensorFlow."""

import copy
from collections.abc import Mapping
from typing import Any

import transformers
from transformers.utils import cached_file

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.xla.library import tensorflow

_WEIGHTS = ("tf_model.h5", "tf_model.h5.index.json")
_TORCH_WEIGHTS = (
    "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)  # fmt: skip


def has_only_tensorflow_weights(name: str, hub: Mapping[str, Any]) -> bool:
    def has(file: str) -> bool:
        return bool(cached_file(name, file, **hub, _raise_exceptions_for_missing_entries=False))

    return not any(map(has, _TORCH_WEIGHTS)) and any(map(has, _WEIGHTS))


def twin_class(name: str) -> Any:
    """The other framework's class, by this one's name."""
    other = name.removeprefix("TF") if name.startswith("TF") else f"TF{name}"
    if not hasattr(transformers, other):
        raise UnsupportedError(f"transformers has {name}, but no {other}")
    return getattr(transformers, other)


def in_tensorflow(model: Any) -> Any:
    """transformers' own way, from a safetensors file, fails."""
    tensorflow()
    kind = twin_class(_stock_name(model))
    converted = kind(copy.deepcopy(model.config))
    converted.build_in_name_scope()
    weights = {name: tensor.cpu().float() for name, tensor in model.state_dict().items()}
    transformers.load_pytorch_weights_in_tf2_model(converted, weights)
    return _with_settings_of(model, converted)


def in_torch(model: Any) -> Any:
    converted = twin_class(_stock_name(model))(copy.deepcopy(model.config))
    transformers.load_tf2_model_in_pytorch_model(converted, model)
    return _with_settings_of(model, converted.eval())


def _stock_name(model: Any) -> str:
    if not type(model).__module__.startswith("transformers.models."):
        raise UnsupportedError(f"{type(model).__name__} is not one of transformers' own classes")
    return type(model).__name__


def _with_settings_of(model: Any, converted: Any) -> Any:
    if model.can_generate():
        converted.generation_config = copy.deepcopy(model.generation_config)
    return converted
