"""One frozen trace of an encoder, for all batch sizes and lengths."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.dropin.accelerators.examples import (
    check_against,
    examples_for,
    failing_as_unsupported,
    gives_tuples,
    ignores_types,
    tensors_of,
)
from accel_pipelines.dropin.accelerators.protocol import READS_PADDING

_WITHOUT_EFFECT = {READS_PADDING, "use_cache", "num_items_in_batch"}


def beyond(inputs: Mapping[str, Any], arguments: Mapping[str, Any]) -> list[str]:
    """The arguments that a graph with these inputs has no place for."""
    neutral = {"output_attentions": False, "output_hidden_states": False, "return_dict": True}
    return [
        name
        for name, value in arguments.items()
        if name not in inputs and name not in _WITHOUT_EFFECT and value is not neutral.get(name)
    ]


def completed(inputs: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Tensor]:
    """A graph needs all of its inputs, where the model has defaults."""
    defaults = {"attention_mask": torch.ones_like, "token_type_ids": torch.zeros_like}
    return {
        name: arguments[name] if name in arguments else defaults[name](arguments["input_ids"])
        for name in inputs
    }


class _Positional(nn.Module):
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensors_of(self.model(**dict(zip(self.names, inputs, strict=True)))).values())


class Trace:
    def __init__(self, model: Any, exact: bool, fusing: bool = False) -> None:
        """`fusing` lets TorchScript's optimiser rewrite the graph, which is how IPEX fuses."""
        self._fusing = fusing
        self._example = example = examples_for(model)[0]
        fixed_size = "pixel_values" in example and hasattr(model.config, "image_size")
        self._image_shape = example["pixel_values"].shape[1:] if fixed_size else None
        self._inputs = {**example, **dict.fromkeys(["token_type_ids"] * ignores_types(model))}
        as_tuple, self._as_tuple = gives_tuples(model.config), False
        model.config.update({"use_cache": False, "return_dict": True, "torchscript": False})
        for part in model.modules():  # The tracer reads every property, and this one would log.
            if getattr(part, "loss_type", "") is None:
                part.loss_type = "ForCausalLM"
        with failing_as_unsupported("tracing"), torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The check at other shapes answers its doubts.
            output = model(**example)
            self._output_type, self._output_names = type(output), list(tensors_of(output))
            positional = _Positional(model, list(example)).eval()
            traced = torch.jit.trace(positional, tuple(example.values()), check_trace=False)
            self.module = torch.jit.freeze(traced)
            for _ in range(2 * fusing):  # The optimiser rewrites the graph on its second run.
                self(**example)
            check_against(model, self, exact)
        self._as_tuple = as_tuple

    def __call__(self, **arguments: Any) -> Any:
        with torch.jit.optimized_execution(self._fusing):  # type: ignore[attr-defined]
            outputs = self.module(*completed(self._example, arguments).values())
        if self._as_tuple and not arguments.get("return_dict"):
            return outputs
        return self._output_type(**dict(zip(self._output_names, outputs, strict=True)))

    def unsupported(self, arguments: Mapping[str, Any]) -> list[str]:
        pixels = arguments.get("pixel_values")
        if pixels is not None and self._image_shape not in (None, pixels.shape[1:]):
            return ["another image size"]
        return beyond(self._inputs, arguments)
