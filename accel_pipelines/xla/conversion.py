"""Moves a model between torch and TensorFlow."""

import copy
import json
import logging
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import torch
import transformers
from transformers.utils import cached_file

from accel_pipelines.common.log_filters import logging_only
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.xla.library import tensorflow

_WEIGHTS = ("tf_model.h5", "tf_model.h5.index.json")
_TORCH_WEIGHTS = ("pytorch_model.bin", "pytorch_model.bin.index.json")
_CONVERTER, _LOADER = "transformers.modeling_tf_pytorch_utils", "transformers.modeling_tf_utils"
_NO_NEWS = re.compile(  # Keras numbers dropout layers anew in each model, and they have no weights.
    r"All (the|model checkpoint) layers|TensorFlow and JAX|.* not used .*: \[('dropout\w*',? ?)+\]"
)
_STATISTICS = {"moving_mean": "running_mean", "moving_variance": "running_var"}  # of batch norms


def has_only_tensorflow_weights(name: str, hub: Mapping[str, Any]) -> bool:
    def found(file: str) -> str | None:
        return cached_file(name, file, **hub, _raise_exceptions_for_missing_entries=False)

    # Both frameworks write safetensors under the same names.
    if file := found("model.safetensors"):
        with safetensors.safe_open(file, "np") as stored:
            return bool((stored.metadata() or {}).get("format") == "tf")
    if file := found("model.safetensors.index.json"):
        return any("/" in key for key in json.loads(Path(file).read_bytes())["weight_map"])
    return not any(map(found, _TORCH_WEIGHTS)) and any(map(found, _WEIGHTS))


@contextmanager
def quietly() -> Iterator[None]:
    """Keeps the loader's word of missing weights. Between twins, only tied ones seem missing."""

    def is_news(record: logging.LogRecord) -> bool:
        return record.name == _LOADER and not _NO_NEWS.match(record.getMessage())

    loggers = map(logging.getLogger, (_CONVERTER, _LOADER))
    with logging_only(is_news, loggers), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"The initializer \w+ is unseeded")
        yield


def twin_class(name: str) -> Any:
    """The other framework's class, by this one's name."""
    other = name.removeprefix("TF") if name.startswith("TF") else f"TF{name}"
    if not hasattr(transformers, other):
        raise UnsupportedError(f"transformers has {name}, but no {other}")
    return getattr(transformers, other)


@quietly()
def in_tensorflow(model: Any) -> Any:
    """transformers' own way, from a safetensors file, fails."""
    tensorflow()
    kind = twin_class(_stock_name(model))
    converted = kind(copy.deepcopy(model.config))
    converted.build_in_name_scope()
    weights = {name: tensor.cpu().float() for name, tensor in model.state_dict().items()}
    transformers.load_pytorch_weights_in_tf2_model(converted, weights)
    return _with_settings_of(model, converted)


@quietly()
def in_torch(model: Any) -> Any:
    converted = twin_class(_stock_name(model))(copy.deepcopy(model.config))
    transformers.load_tf2_model_in_pytorch_model(converted, model)
    _copy_buffers(model, converted)
    return _with_settings_of(model, converted.eval())


def _copy_buffers(model: Any, converted: Any) -> None:
    """transformers copies only parameters, and so loses batch norms and Marian's final bias."""
    buffers = dict(converted.named_buffers())
    for weight in model.non_trainable_weights:
        name, _ = transformers.convert_tf_weight_name_to_pt_weight_name(
            weight.name, tf_weight_shape=weight.shape
        )
        *path, last = name.split(".")
        name = ".".join([*path, _STATISTICS.get(last, last)])
        for own in {name, name.removeprefix(f"{converted.base_model_prefix}.")} & buffers.keys():
            buffers[own].copy_(torch.from_numpy(weight.numpy()))


def _stock_name(model: Any) -> str:
    if not type(model).__module__.startswith("transformers.models."):
        raise UnsupportedError(f"{type(model).__name__} is not one of transformers' own classes")
    return type(model).__name__


def _with_settings_of(model: Any, converted: Any) -> Any:
    if model.can_generate():
        converted.generation_config = copy.deepcopy(model.generation_config)
    return converted
