"""Merges plain LoRA adapters into a copy of a model, which then has only its own layers."""

from typing import Any

import torch
from torch import nn

from accel_pipelines.dropin.hf.backbone import without_peft
from accel_pipelines.dropin.hf.copies import shared_copy


def with_adapters_merged(model: Any, dtype: torch.dtype | None = None) -> Any:
    """The model itself, unless it has adapters and all are plain. `dtype` is for the sums."""
    configs = getattr(model, "peft_config", None)
    if not configs or any(config.peft_type != "LORA" for config in configs.values()):
        return model
    layers = [module for module in model.modules() if hasattr(module, "lora_A")]
    if not all(map(_is_plain, layers)):
        return model
    twin = shared_copy(without_peft(model))
    for name, module in list(twin.named_modules()):
        if hasattr(module, "lora_A"):
            twin.set_submodule(name, _merged(module, dtype))
    return twin


def _is_plain(layer: Any) -> bool:
    """DoRA and its kin are variants."""
    is_linear = type(layer).__name__ == "Linear" and type(layer.base_layer) is nn.Linear
    has_extras = getattr(layer, "lora_variant", None) or any(layer.use_dora.values())
    has_bias = any(part.bias is not None for part in layer.lora_B.values())
    return is_linear and not (has_extras or has_bias or (layer.merged and layer.disable_adapters))


@torch.no_grad()
def _merged(layer: Any, dtype: torch.dtype | None) -> nn.Module:
    linear = layer.base_layer
    if not (layer.merged or layer.disable_adapters):
        active = [name for name in layer.active_adapters if name in layer.lora_A]
        weight = sum(map(layer.get_delta_weight, active), linear.weight.float())
        linear.weight = nn.Parameter(weight.to(dtype or linear.weight.dtype), requires_grad=False)
    return linear
