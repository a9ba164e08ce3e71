"""How search sees a model."""

from typing import Protocol

from accel_pipelines.kernels.jit import Array


class Stepper(Protocol):
    """A model in the middle of a batch. It starts with one row for each sentence."""

    def step(self, tokens: Array) -> Array:
        """Each row's newest token to float32 logits, which are the caller's until the next step."""

    def select(self, parents: Array, survivors: Array) -> None:
        """Row i now continues row `parents[i]`, and the rows are split evenly over `survivors`."""
