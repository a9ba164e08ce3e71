"""How search sees a model: a stepper gives scores, and a sampler the few tokens that matter."""

from typing import Any, Protocol

import numpy as np

from accel_pipelines.kernels.cpu.jit import Array

DEAD = np.float32(-1e9)  # `generate`'s score for a beam that only fills a place

# [sentences, candidates] each: the summed score, the beam that it continues, and the token.
Candidates = tuple[Array, Array, Array]


class Steppable(Protocol):
    """A model in the middle of a batch. It starts with one row for each sentence."""

    def step(self, tokens: Any) -> Any:
        """Each row's newest token to float32 logits, which are the caller's until the next step."""

    def select(self, parents: Any, survivors: Array) -> None:
        """Row i now continues row `parents[i]`, and the rows are split evenly over `survivors`."""


class Sampler(Protocol):
    """It starts with one group of rows for each sentence: its beams, or else a single row."""

    def tokens(self, sequences: Array) -> tuple[Array, Array]:
        """Each row's next token, and its log-probability if scores are asked for."""

    def candidates(self, sequences: Array, totals: Array) -> Candidates:
        """`totals` is [sentences, beams]."""

    def select(self, parents: Array, survivors: Array) -> None:
        """As a stepper's."""


def not_finite() -> FloatingPointError:
    return FloatingPointError(
        "The model's scores are not finite: its weights are damaged, or they overflow this "
        "precision."
    )


def nothing_to_sample() -> ValueError:
    return ValueError("The generation options leave no token to sample.")
