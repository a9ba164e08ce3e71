"""A generation request, and its results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# The options whose tokens an output may have, whatever a shortlist says.
FORCED_TOKENS = ("eos_token_id", "forced_bos_token_id", "forced_eos_token_id")


@dataclass(frozen=True)
class GenerationRequest:
    """Tokenized inputs, and the complete `generate` options to run them with."""

    sources: Sequence[Sequence[int]]
    settings: Mapping[str, Any]
    with_scores: bool = False
    batch_size: int | None = None
    # Each input's own `max_new_tokens`, in place of the settings' limit. Only the engine reads it.
    new_tokens: Sequence[int] | None = None


@dataclass(frozen=True)
class Prompt:
    """One input of a request."""

    index: int
    source: Sequence[int]
    limit: int  # the most tokens in its output, with the start token
    seed: int | None = None  # for sampling
    was_preempted: bool = False


@dataclass(frozen=True)
class Hypothesis:
    """`tokens` begins with the decoder's start token, and has no padding."""

    tokens: list[int]
    score: float


def token_list(tokens: Any) -> list[int]:
    """A token option, which may be None, one id, a sequence or a tensor."""
    if hasattr(tokens, "tolist"):
        tokens = tokens.tolist()
    if tokens is None:
        return []
    return list(tokens) if hasattr(tokens, "__iter__") else [tokens]


def length_limit(settings: Mapping[str, Any]) -> int:
    """The most tokens in an output, its start token included."""
    if settings.get("max_new_tokens") is not None:
        return int(settings["max_new_tokens"]) + 1
    return int(settings["max_length"])


def with_limit(settings: Mapping[str, Any], new_tokens: int) -> dict[str, Any]:
    others = {name: value for name, value in settings.items() if name != "max_length"}
    return others | {"max_new_tokens": new_tokens}
