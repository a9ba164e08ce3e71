"""The frequencies of rotary positions, under each of the scalings that a config may name."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.blocks import RotarySpec

_Parameters = Mapping[str, Any]
_ORIGINAL_LENGTH = "original_max_position_embeddings"


def rope_parameters(config: Any, layer_type: str | None = None) -> dict[str, Any]:
    """As transformers 5 keeps them, with the config's `max_position_embeddings`."""
    longest = config.max_position_embeddings
    if not is_transformers_4():
        own = config.rope_parameters.get(layer_type, config.rope_parameters)
        return {_ORIGINAL_LENGTH: longest, **own, "max_position_embeddings": longest}
    own = dict(getattr(config, "rope_scaling", None) or {})
    own.setdefault("rope_type", own.get("type", "default"))
    if own["rope_type"] == "longrope":  # It reads the original length from another place.
        own[_ORIGINAL_LENGTH] = original = getattr(config, _ORIGINAL_LENGTH, None)
        own["factor"] = longest / original if original else own.get("factor")
    return own | {
        "rope_theta": getattr(config, "rope_theta", None),
        "partial_rotary_factor": getattr(config, "partial_rotary_factor", 1.0),
        _ORIGINAL_LENGTH: own.get(_ORIGINAL_LENGTH) or longest,
        "max_position_embeddings": longest,
    }


def rotary_spec(
    parameters: _Parameters, head_dim: int, buffer: str, may_be_partial: bool = False
) -> RotarySpec:
    """`buffer` is where a module holds the frequencies."""
    kind, share = parameters.get("rope_type", "default"), parameters.get("partial_rotary_factor", 1)
    if kind not in _SCALINGS:
        raise UnsupportedError(f"the engine has no rope_type {kind!r}")
    turned = head_dim if kind == "proportional" else int(head_dim * share)
    if turned % 2 or not 0 < turned <= head_dim or (turned < head_dim and not may_be_partial):
        raise UnsupportedError("the engine has no such partial_rotary_factor for this family")
    steps = torch.arange(0, turned, 2, dtype=torch.float32, device="cpu")
    try:
        frequencies, scale = _SCALINGS[kind](
            parameters["rope_theta"] ** (steps / turned), parameters
        )
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UnsupportedError(f"the config's rotary positions are unknown ({error})") from error
    lengths = {"dynamic": "max_position_embeddings", "longrope": _ORIGINAL_LENGTH}
    if kind in lengths:  # A module's buffer may hold those for a longer sequence.
        return RotarySpec(tuple(frequencies.tolist()), scale, None, parameters[lengths[kind]])
    return RotarySpec(tuple(frequencies.tolist()), scale, buffer, None)


# Each of these takes the periods, as the positions that a pair of features needs for one radian.


def _unscaled(periods: Tensor, own: _Parameters) -> tuple[Tensor, float]:
    return 1 / periods, 1.0


def _linear(periods: Tensor, own: _Parameters) -> tuple[Tensor, float]:
    return 1 / periods / own["factor"], 1.0


def _proportional(periods: Tensor, own: _Parameters) -> tuple[Tensor, float]:
    """Only the fastest pairs turn."""
    frequencies = 1 / periods / own.get("factor", 1.0)
    frequencies[int(own.get("partial_rotary_factor", 1.0) * len(periods)) :] = 0.0
    return frequencies, 1.0


def _llama3(periods: Tensor, own: _Parameters) -> tuple[Tensor, float]:
    """Pairs that turned seldom within the original length are slowed most."""
    frequencies, low, high = 1 / periods, own["low_freq_factor"], own["high_freq_factor"]
    turns = own[_ORIGINAL_LENGTH] / (2 * math.pi / frequencies)
    kept = ((turns - low) / (high - low)).clamp(0, 1)
    return (1 - kept) * frequencies / own["factor"] + kept * frequencies, 1.0


def _stretch(own: _Parameters) -> float:
    return float(own.get("factor") or own["max_position_embeddings"] / own[_ORIGINAL_LENGTH])


def _yarn(periods: Tensor, own: _Parameters) -> tuple[Tensor, float]:
    """Likewise, along a ramp between the pairs that made two given numbers of turns."""
    factor, pairs = _stretch(own), len(periods)
    first, last = (
        pairs * math.log(own[_ORIGINAL_LENGTH] / (2 * math.pi * turns), own["rope_theta"])
        for turns in (own.get("beta_fast") or 32, own.get("beta_slow") or 1)
    )
    if own.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    kept = 1 - ((torch.arange(pairs, device="cpu") - first) / (last - first or 0.001)).clamp(0, 1)

    def sharpness(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    if (scale := own.get("attention_factor")) is None:
        weights = own.get("mscale"), own.get("mscale_all_dim")
        scale = (
            sharpness(own["mscale"]) / sharpness(own["mscale_all_dim"])
            if all(weights)
            else sharpness(1)
        )
    return 1 / (factor * periods) * (1 - kept) + 1 / periods * kept, float(scale)


def _longrope(periods: Tensor, own: _Parameters) -> tuple[Tensor, float]:
    """As within the original length."""
    if (scale := own.get("attention_factor")) is None:
        scale = math.sqrt(1 + math.log(max(_stretch(own), 1), own[_ORIGINAL_LENGTH]))
    return 1 / (periods.new_tensor(own["short_factor"]) * periods), float(scale)


_SCALINGS: dict[str, Callable[[Tensor, _Parameters], tuple[Tensor, float]]] = {
    "default": _unscaled, "dynamic": _unscaled, "linear": _linear, "proportional": _proportional,
    "llama3": _llama3, "yarn": _yarn, "longrope": _longrope,
}  # fmt: skip
