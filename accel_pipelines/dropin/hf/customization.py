"""Finds changes to a model that copying its weights would lose."""

import copy
from typing import Any

import torch
from torch import nn

from accel_pipelines.dropin.hf.patching import MethodPatch, replacement
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.binding import BoundModel, bind_model
from accel_pipelines.models.registry import model_spec
from accel_pipelines.models.weights import weights_of

# Values that a module reads when it runs, and that the engine takes from the config.
SETTINGS = frozenset([
    "eps", "variance_epsilon", "scaling", "embed_scale", "num_heads", "n_heads", "sliding_window",
    "attn_logit_softcapping", "is_causal", "use_rope", "attention_scaling",
    "full_attention_attention_scaling", "sliding_attention_attention_scaling",
    "embedding_multiplier", "residual_multiplier", "per_layer_input_scale",
    "per_layer_model_projection_scale",
    "top_k", "norm_topk_prob", "router_scaling_factor", "scalar_root_size",
])  # fmt: skip


def bind_module(model: Any) -> BoundModel:
    """A transformers model's weights. It raises `UnsupportedError` as `bind_model` does."""
    spec = model_spec(type(model), model.config)
    refuse_customized(model)
    return bind_model(spec, weights_of(model, "", spec.ignored + spec.unused, spec.renamed))


def refuse_customized(model: Any, within: str = "") -> None:
    """Raise unless the model, or its part `within`, is what its class builds from its config."""
    with torch.device("meta"):
        built = type(model)(copy.deepcopy(model.config))
    expected = dict(built.named_modules(remove_duplicate=False))
    for name, module in model.get_submodule(within).named_modules(None, within, False):
        if change := _interference(module) or _change(module, expected.get(name)):
            raise UnsupportedError(f"{name or 'the model'} {change}")


def refuse_hooked(model: object) -> None:
    """Raise if code of the caller's runs with the model, which a copy or a trace would lose."""
    if not isinstance(model, nn.Module):
        raise UnsupportedError("the model is not a torch module")
    for name, module in model.named_modules():
        if change := _interference(module):
            raise UnsupportedError(f"{name or 'the model'} {change}")


def _interference(module: nn.Module) -> str | None:
    methods = [replacement(module, name) for name in ("forward", "generate")]
    if not all(isinstance(method, MethodPatch | None) for method in methods):
        return "has a replaced method"
    hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    # transformers leaves hooks of its own, which only record outputs.
    if any(not getattr(hook, "__module__", "").startswith("transformers.") for hook in hooks):
        return "has a forward hook"
    return None


def _change(module: nn.Module, expected: nn.Module | None) -> str | None:
    if type(module) is not type(expected):
        return f"is a custom layer or an adapter ({type(module).__name__})"
    for name, tensor in module.named_parameters(recurse=False):
        if tensor.shape != getattr(getattr(expected, name, None), "shape", tensor.shape):
            return f"has a {name} of another shape than its config gives"
    for setting in sorted(SETTINGS & (vars(module).keys() | vars(expected).keys())):
        own = getattr(module, setting, None)
        if not isinstance(own, torch.Tensor) and own != getattr(expected, setting, None):
            return f"has a changed {setting}"
    return None
