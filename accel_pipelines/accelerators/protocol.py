"""What an accelerator provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from accel_pipelines.generation import Hypothesis, Job


@dataclass(frozen=True)
class Plan:
    precision: str
    device: torch.device
    threads: int
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Accelerated:
    generate: Callable[[Job], list[list[Hypothesis]]]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class Accelerator(Protocol):
    @property
    def option_types(self) -> Mapping[str, type]:
        """What `accelerator_options` may hold."""

    def unsupported_settings(self, settings: Mapping[str, Any]) -> list[str]:
        """The `generate` options among these that it cannot honour."""

    def accelerate_seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        """Leave the model as it is, or raise `UnsupportedError` with the reason."""
