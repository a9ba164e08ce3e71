"""What a pipeline asks of whatever runs its model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from torch import Tensor

from accel_pipelines.dropin.accelerators.protocol import Acceleration
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, Prompt
from accel_pipelines.engine.scoring import Reduce
from accel_pipelines.shortlist import Shortlist

# Among a call's arguments, it says that the results at padded positions will be read.
READS_PADDING = "reads_padding"
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class ForwardRequest:
    """`deliver` gets each item's index and outputs, in any order and from any thread."""

    items: Sequence[Mapping[str, Tensor]]  # each as the tokenizer gives one text
    deliver: Callable[[int, dict[str, Tensor]], None]
    batch_size: int | None = None
    reads_padding: bool = False


class Reporting(Protocol):
    @property
    def acceleration(self) -> Acceleration: ...

    def note(self, note: str) -> bool: ...

    def note_slow_path(self, reason: str) -> None:
        """For one that is never an error."""


class ForwardRunner(Reporting, Protocol):
    def forward(self, inputs: Mapping[str, Any]) -> Any:
        """One batch, as it is."""

    def forward_each(self, job: ForwardRequest) -> None:
        """Each item gets the outputs that it would get alone."""


class GenerationRunner(Reporting, Protocol):
    @property
    def threads(self) -> int | None:
        """As the caller gave them."""

    @property
    def shortlist(self) -> Shortlist | None: ...

    def use_threads(self, threads: int) -> None: ...

    def start(self, settings: Mapping[str, Any]) -> None:
        """Get ready for the pipeline's own settings."""

    def shares_batches(self, settings: Mapping[str, Any]) -> bool:
        """Whether calls from several threads run together, and can be stopped at any step."""

    def generate(self, job: GenerationRequest) -> list[list[Hypothesis]]: ...

    def score(
        self, prompts: Sequence[Prompt], outputs: Sequence[Sequence[int]], reduce: Reduce[_Result]
    ) -> list[_Result]:
        """Given outputs, of a torch model. Only the engine tells its attention."""

    def write_modules(self, folder: Path) -> None:
        """Write the TorchScript files of an export."""
