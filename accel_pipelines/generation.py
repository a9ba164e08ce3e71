"""What a text-to-text pipeline asks of whatever generates for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from accel_pipelines.shortlist import Shortlist

# The options whose tokens an output may have, whatever a shortlist says.
FORCED_TOKENS = ("eos_token_id", "forced_bos_token_id", "forced_eos_token_id")


@dataclass(frozen=True)
class Acceleration:
    """How a pipeline runs. `notes` says why, where that differs from what was asked for."""

    requested: str
    used: str
    precision: str
    device: str
    notes: tuple[str, ...] = ()
    shortlist: int | None = None  # its tokens, with the special ones
    compiled_shapes: tuple[tuple[int, ...], ...] = ()  # an entry for each XLA compilation


@dataclass(frozen=True)
class Job:
    """Tokenized inputs, and the complete `generate` options to run them with."""

    sources: Sequence[Sequence[int]]
    settings: Mapping[str, Any]
    with_scores: bool = False
    batch_size: int | None = None


@dataclass(frozen=True)
class Hypothesis:
    """`tokens` begins with the decoder's start token, and has no padding."""

    tokens: list[int]
    score: float


class GenerationRunner(Protocol):
    @property
    def acceleration(self) -> Acceleration: ...

    @property
    def threads(self) -> int | None:
        """As the caller gave them."""

    @property
    def shortlist(self) -> Shortlist | None: ...

    def use_threads(self, threads: int) -> None: ...

    def start(self, settings: Mapping[str, Any]) -> None:
        """Get ready for the pipeline's own settings."""

    def generate(self, job: Job) -> list[list[Hypothesis]]: ...

    def write_modules(self, folder: Path) -> None:
        """Write the TorchScript files of an export."""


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
