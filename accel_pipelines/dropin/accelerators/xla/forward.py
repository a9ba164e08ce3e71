"""One forward pass in XLA, with torch's tensors on both sides."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from accel_pipelines.dropin.accelerators.examples import examples_for, ignores_types, tensors_of
from accel_pipelines.dropin.accelerators.padding import BY_POSITION
from accel_pipelines.dropin.accelerators.tracing import beyond, completed
from accel_pipelines.dropin.accelerators.xla.compiled import (
    XlaFunction,
    check_tokens,
    length_bucket,
)
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.registry import PADDED_TYPES

_TOKENS, _IMAGES = 512, 4  # in a batch
_UNUSED_POSITIONS = 2  # RoBERTa's


class XlaForward:
    def __init__(self, model: Any, converted: Any, strategy: Any) -> None:
        self._config, self._example = model.config, examples_for(model)[-1]
        self._inputs = {**self._example, **dict.fromkeys(["token_type_ids"] * ignores_types(model))}
        if "input_ids" in self._example and model.config.model_type not in PADDED_TYPES:
            raise UnsupportedError(
                f"padding may change a {model.config.model_type} model's answers"
            )
        with torch.no_grad():
            output = model(**self._example, return_dict=True)
        self._output_type, names = type(output), list(tensors_of(output))

        def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
            outputs = converted(**inputs, training=False, return_dict=True)
            return {name: outputs[name] for name in names}

        self.compiled = XlaFunction(run, strategy)

    def __call__(self, **arguments: Any) -> Any:
        inputs = {n: each.cpu().numpy() for n, each in completed(self._example, arguments).items()}
        count, length = next(iter(inputs.values())).shape[:2]
        if "input_ids" not in inputs:
            outputs = self.compiled(inputs, _IMAGES if count > 1 else 1)
        else:
            check_tokens(inputs["input_ids"], self._config.vocab_size)
            positions = getattr(self._config, "max_position_embeddings", None)
            bucket = length_bucket(length, positions and positions - _UNUSED_POSITIONS)
            fills, edges = {"input_ids": self._config.pad_token_id}, [(0, 0), (0, bucket - length)]
            padded = {
                name: np.pad(each.astype(np.int32), edges, constant_values=fills.get(name) or 0)
                for name, each in inputs.items()
            }
            outputs = self.compiled(padded, max(_TOKENS // bucket, 1) if count > 1 else 1)
            for name, each in outputs.items():
                outputs[name] = each[:, :length] if each.ndim == 3 or name in BY_POSITION else each
        return self._output_type(**{name: torch.from_numpy(each) for name, each in outputs.items()})

    def unsupported(self, arguments: Mapping[str, Any]) -> list[str]:
        return beyond(self._inputs, arguments)
