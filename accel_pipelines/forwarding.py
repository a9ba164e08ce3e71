"""What a pipeline that needs one forward pass for each input asks of whatever runs it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from accel_pipelines.generation import Acceleration

# Among a call's arguments, it says that the results at padded positions will be read.
READS_PADDING = "reads_padding"


@dataclass(frozen=True)
class ForwardJob:
    """`deliver` gets each item's index and outputs, in any order and from any thread."""

    items: Sequence[Mapping[str, Tensor]]  # each as the tokenizer gives one text
    deliver: Callable[[int, dict[str, Tensor]], None]
    batch_size: int | None = None
    reads_padding: bool = False


class ForwardRunner(Protocol):
    @property
    def acceleration(self) -> Acceleration: ...

    def forward(self, inputs: Mapping[str, Any]) -> Any:
        """One batch, as it is."""

    def forward_each(self, job: ForwardJob) -> None:
        """Each item gets the outputs that it would get alone."""
