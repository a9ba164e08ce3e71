"""What an accelerator provides, and what `pipe.acceleration` reports of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.engine.engine import Engine
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.interface import Kernels

# Among a call's arguments, it says that the results at padded positions will be read.
READS_PADDING = "reads_padding"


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


class Deferred(UnsupportedError):
    """Another accelerator does this work by design, which calls for a note and no warning."""


@dataclass(frozen=True)
class Plan:
    precision: str
    device: torch.device
    threads: int
    options: Mapping[str, Any]
    shortlist: tuple[int, ...] = ()
    precision_by_name: bool = True

    @property
    def float_dtype(self) -> torch.dtype:
        if self.precision in QUANTIZED:
            raise UnsupportedError(f"it has no {self.precision}")
        return getattr(torch, self.precision)


def values_for_padding(arguments: Mapping[str, Any]) -> list[str]:
    """`unsupported`, for an accelerator that skips padding."""
    return ["values for padded positions"] if arguments.get(READS_PADDING) else []


def _nothing(arguments: Mapping[str, Any]) -> list[str]:
    return []


@dataclass(frozen=True)
class Accelerated:
    """`run` takes a `GenerationRequest` for seq2seq and `forward`'s keywords for an encoder. For a
    decoder it is a model with `generate`, unless there is an `engine`."""

    run: Any
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # The names, among a call's settings or arguments, that `run` cannot honour.
    unsupported: Callable[[Mapping[str, Any]], list[str]] = _nothing
    # Whether it runs on our kernels, which want a worker on each core.
    on_kernels: bool = False
    # Whether torch's operators alternate with the kernels, whose threads they would then fight.
    interleaved: bool = False
    survives_fork: bool = True
    precision: str | None = None  # where the model brings its own
    shapes: Sequence[tuple[int, ...]] = ()  # It grows with each compilation.
    engine: Engine | None = None
    kernels: Kernels | None = None  # that made its model
    used: str | None = None  # where the accelerator's own name would not be true
    shared: frozenset[int] = frozenset()  # the identities of tensors that it reads in place


class Accelerator:
    """Each method leaves the model as it is, or raises `UnsupportedError` with the reason."""

    title: ClassVar[str]  # what a message calls one that "auto" has chosen
    option_types: ClassVar[Mapping[str, Any]] = {}  # what `accelerator_options` may hold
    reads_stored_models: ClassVar[bool] = False  # whether `seq2seq` takes a `BoundModel`
    reads_stored_decoders: ClassVar[bool] = False

    def obstacle(self) -> str | None:
        """Why it is not usable on this machine, with the remedy."""
        return None

    def seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        raise UnsupportedError("it does not run sequence-to-sequence models")

    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        raise UnsupportedError("it does not run encoder models")

    def decoder(self, model: Any, plan: Plan) -> Accelerated:
        raise UnsupportedError("it does not run text generation")

    def for_training(self, model: Any, optimizer: Any, plan: Plan) -> tuple[Any, Any] | None:
        """None if training runs on the model's own modules."""
        return None
