"""A decoder's `forward`: the engine gives the last hidden state, and the model's own code does the
rest, such as `logits_to_keep`, soft caps, a classifier and the loss."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPast

from accel_pipelines.dropin.hf.backbone import backbone_name
from accel_pipelines.dropin.hf.compat import CACHE_FIELD
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.hidden_states import logits_of
from accel_pipelines.errors import UnsupportedError

_SERVED = {
    "input_ids", "attention_mask", "position_ids", "labels", "logits_to_keep", "return_dict",
    "num_items_in_batch",
}  # fmt: skip
_SET_ON_CONFIG = ("output_hidden_states", "output_attentions", "output_router_logits")
_OFF_IF_FALSE = (*_SET_ON_CONFIG, "use_cache")
TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")
_NO_LABEL = -100


@dataclass
class _BackboneOutput(BaseModelOutputWithPast):
    def __getattr__(self, name: str) -> Any:
        """A head passes its family's further outputs on, of which none was asked for."""
        if name.startswith("_"):
            raise AttributeError(name)
        return None


class DecoderForward:
    """Each row gets what it would get alone. Padding before it comes out as zeros, and padding
    after it repeats its last result. A call that it cannot serve raises `UnsupportedError`."""

    def __init__(self, model: Any, engine: Engine) -> None:
        self._model, self._engine, self._spec = model, engine, engine.model.spec
        self._generates = model.can_generate()

    def __call__(self, cache: Any = None, /, **arguments: Any) -> Any:
        """In a worker. The result has `cache` where the model's own would have one."""
        if lacking := self._lacking(arguments):
            raise UnsupportedError(f"the engine's forward does not have {lacking}")
        model, tokens = self._model, arguments["input_ids"]
        hidden = self._hidden_states(tokens, _real_tokens(arguments))
        use_cache = arguments.get("use_cache", model.config.get_text_config().use_cache)
        fields = {
            "last_hidden_state": hidden if self._generates else hidden.to(model.dtype),
            CACHE_FIELD: cache if use_cache else None,
        }
        if (name := backbone_name(self._spec)) not in model._modules:
            output = BaseModelOutputWithPast(**fields)
            named = arguments.get("return_dict", model.config.return_dict)
            return output if named else output.to_tuple()

        def backbone(*_: Any, return_dict: bool | None = None, **__: Any) -> Any:
            output = _BackboneOutput(**fields)
            return output.to_tuple() if return_dict is False else output

        parts: dict[str, Callable[..., Any]] = {name: backbone}
        if self._generates:
            parts[self._spec.output.removesuffix(".weight")] = self._logits
        twin = _with_forwards(model, parts)
        return type(twin).forward(twin, **arguments)

    def own_cache(self, model: Any, inputs: Mapping[str, Any]) -> Any:
        """From the modules of `model`, which is this one or a converted copy."""
        backbone = model._modules.get(backbone_name(self._spec), model)
        output = type(backbone).forward(backbone, **inputs, use_cache=True, return_dict=True)
        return output[CACHE_FIELD]

    def _hidden_states(self, tokens: Tensor, real: Tensor) -> Tensor:
        rows = [row[own].tolist() for row, own in zip(tokens, real, strict=True)]
        states = self._engine.hidden_states(rows)
        hidden = torch.zeros(*tokens.shape, states[0].shape[1], dtype=torch.float32, device="cpu")
        for row, first, own in zip(hidden.numpy(), _firsts(real).tolist(), states, strict=True):
            row[first : first + len(own)], row[first + len(own) :] = own, own[-1]
        return hidden

    def _logits(self, hidden: Tensor) -> Tensor:
        rows = hidden.reshape(-1, hidden.shape[-1]).numpy()
        logits = logits_of(self._engine.model, rows, self._engine.config)
        return torch.from_numpy(logits).view(*hidden.shape[:-1], logits.shape[1])

    def _lacking(self, arguments: Mapping[str, Any]) -> str | None:
        config = self._model.config
        configs = config, config.get_text_config()
        on_config = {n: True for n in _SET_ON_CONFIG if any(getattr(c, n, False) for c in configs)}
        given = {**on_config, **arguments}
        if others := [name for name in given.keys() - _SERVED if self._matters(name, given[name])]:
            return ", ".join(sorted(others))
        tokens, mask = arguments.get("input_ids"), arguments.get("attention_mask")
        is_matrix = isinstance(tokens, Tensor) and tokens.ndim == 2 and tokens.is_cpu
        if tokens is None or not is_matrix or tokens.dtype not in (torch.int32, torch.int64):
            return "inputs other than rows of tokens"
        if not tokens.numel():
            return "empty inputs"
        if not 0 <= tokens.min() <= tokens.max() < self._spec.decoder.vocabulary:
            return "tokens beyond the vocabulary"
        if mask is not None and not _is_padding(mask, tokens):
            return "masks other than of padding before and after a row's tokens"
        real = _real_tokens(arguments)
        if self._labels_read_padding(arguments.get("labels"), real):
            return (
                f"a loss at padded positions; label padding with {_NO_LABEL}, and in a language "
                "model the token after it too"
            )
        return self._lacking_positions(arguments.get("position_ids"), real)

    def _matters(self, name: str, value: Any) -> bool:
        if name in TOKEN_TYPES and isinstance(value, Tensor):  # Zeros are text. GPT-2 embeds them.
            return bool(value.any()) or self._model.config.model_type == "gpt2"
        return value is not None and not (name in _OFF_IF_FALSE and value is False)

    def _labels_read_padding(self, labels: Any, real: Tensor) -> bool:
        is_by_row = type(self._model).__name__.endswith("ForSequenceClassification")
        if labels is None or is_by_row or real.all():
            return False
        if labels.numel() != real.numel():
            return True
        counted = labels.reshape(real.shape) != _NO_LABEL
        return bool((counted[:, 1:] & ~real[:, :-1] if self._generates else counted & ~real).any())

    def _lacking_positions(self, positions: Any, real: Tensor) -> str | None:
        """The engine counts from a row's first token. Rotary positions may start anywhere, unless
        the queries grow with them."""
        columns = torch.arange(real.shape[1], device="cpu")[None]
        positions = columns if positions is None else positions
        if getattr(positions, "shape", None) not in (columns.shape, real.shape):
            return "position_ids of this shape"
        firsts = _firsts(real)[:, None]
        offsets = positions - columns + firsts
        if (offsets != offsets.gather(1, firsts))[real].any():
            return "position_ids that skip or start again"
        learned, last = self._engine.model.positions, int(positions.max())
        growths = {each.query_growth for each in self._spec.decoder.stack.attentions}
        is_absolute = learned or any(rate and last >= start for rate, start in growths)
        if is_absolute and offsets[real].any():
            return "positions above 0 at a row's start; with left padding, pass position_ids"
        if (most := learned or self._spec.rotary_reach) and last >= most:
            return f"more than {most} positions for this model"
        return None


def _real_tokens(arguments: Mapping[str, Any]) -> Tensor:
    mask = arguments.get("attention_mask")
    return (torch.ones_like(arguments["input_ids"]) if mask is None else mask).bool()


def _firsts(real: Tensor) -> Tensor:
    return real.int().argmax(dim=1)


def _is_padding(mask: Any, tokens: Tensor) -> bool:
    """Whether each row is one run of ones among zeros."""
    if not isinstance(mask, Tensor) or mask.shape != tokens.shape or not mask.is_cpu:
        return False
    real = mask.bool()
    runs = real[:, 0] + (real[:, 1:] & ~real[:, :-1]).sum(dim=1)
    return mask.equal(real.to(mask.dtype)) and bool((runs == 1).all())


def _with_forwards(model: nn.Module, forwards: Mapping[str, Callable[..., Any]]) -> Any:
    """A copy for one call, in which some children run these. Other threads never see it."""
    twin = copy.copy(model)
    twin._modules = dict(model._modules)
    for name, forward in forwards.items():
        child = twin._modules[name] = copy.copy(model.get_submodule(name))
        child.forward = forward
    return twin
