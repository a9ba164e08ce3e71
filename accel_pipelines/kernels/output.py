"""The output layer, and all that search can do with its scores."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.runtime import Values

if TYPE_CHECKING:
    from torch import Tensor

DEAD = np.float32(-1e9)  # `generate`'s score for a beam that only fills a place


class Truncation(NamedTuple):
    """Named as in `GenerationConfig`, and applied in this order."""

    temperature: float
    top_k: int
    top_p: float
    min_p: float
    fewest: int  # At least this many tokens stay.


class TokenQuery(NamedTuple):
    """What most searches ask of a step's scores: each row's `count` best, once they are edited."""

    count: int  # type: ignore[assignment]
    normalizes_before: bool = False  # whether a log-softmax comes before the edits
    normalizes_after: bool = False
    soft_cap: float = 0.0  # of the scores, ahead of all else


class Edits(NamedTuple):
    """What logits processors do to some tokens of each row: a bias, and then a penalty."""

    starts: Array  # [rows + 1]: where each row's lie in the next three
    tokens: Array  # rising within a row
    biases: Array  # float32, and -inf for a ban
    penalties: Array  # float32. A negative score is multiplied by it, and any other is divided.
    is_forced: Array  # [rows]: if so the row's tokens score 0, and all others are banned


def no_edits(rows: int) -> Edits:
    none = np.empty(0, np.float32)
    return Edits(
        np.zeros(rows + 1, np.int64), np.empty(0, np.int64), none, none, np.zeros(rows, bool)
    )


class Logits(Protocol):
    """Float32 [rows, width], edited where they were computed. Only small arrays reach the host.

    An index counts through the flattened scores, and a token within its row.
    """

    @property
    def width(self) -> int: ...

    def tensor(self) -> "Tensor":
        """Over the same memory."""

    def take(self, indices: Array) -> Array: ...

    def put(self, indices: Array, values: Array | float) -> None: ...

    def ban_rows(self, rows: Array) -> None: ...

    def ban_ranges(self, starts: Array, stops: Array) -> None:
        """One range of tokens in each row, which may be empty."""

    def maximum(self, stop: int) -> Array:
        """Of each row's tokens before `stop`."""

    def log_sum_exp(self, start: int = 0) -> Array:
        """Of each row's tokens from `start` on."""

    def rows(self, rows: Array) -> "Logits": ...

    def extended(self, hidden: Values, table: Values, tokens: Array, biases: Array) -> "Logits":
        """With further columns for each row's own `tokens`, [rows, n], from a `Kernels.table`."""

    def log_softmax(self) -> None:
        """A row with every token banned stays so."""

    def argmax(self) -> Array:
        """The lowest token wins a tie."""

    def top_k(self, k: int) -> tuple[Array, Array]:
        """(values, tokens), best first."""

    def best(self, query: TokenQuery, edits: Edits) -> tuple[Array, Array]:
        """(values, tokens), best first. It spoils the scores, or does without making them all."""

    def soft_cap(self, cap: float) -> None:
        """Each score becomes cap * tanh(score / cap)."""

    def truncate(self, truncation: Truncation) -> None:
        """Ready the scores for sampling. Equal scores stay or go together."""

    def draw(self, totals: Array, uniforms: Array) -> tuple[Array, Array]:
        """(values, picks): for each of the `uniforms`, [groups, n], a draw without replacement.

        `totals`, [groups, beams], is added to the rows. A pick counts through its group's rows, and
        impossible ones fill up when the possible ones run out. It spoils the scores.
        """


class OutputLayer(Protocol):
    @property
    def table(self) -> Values | None:
        """Its weights, if it keeps them in a form that a tied embedding can read."""

    def prepare_argmax(self) -> None:
        """Call it before asking for `argmax_only`. Only the first call takes time and memory."""

    def __call__(self, hidden: Values, argmax_only: bool = False) -> Logits:
        """The result holds until the thread's next one.

        `argmax_only` promises that only the `best` token is asked for, after no edits but bans.
        """


def apply_edits(logits: Logits, edits: Edits) -> None:
    rows = np.arange(len(edits.is_forced)).repeat(np.diff(edits.starts))
    indices, is_forced = rows * logits.width + edits.tokens, edits.is_forced[rows]
    scores = np.where(is_forced, np.float32(0), edits.biases)
    if (~is_forced & (scores > -np.inf)).any():  # Bans alone need nothing from a GPU.
        own = logits.take(indices) + edits.biases
        own = np.where(own < 0, own * edits.penalties, own / edits.penalties)
        scores = np.where(is_forced, scores, own)
    if edits.is_forced.any():
        logits.ban_rows(np.flatnonzero(edits.is_forced))
    if len(indices):
        logits.put(indices, scores)


def best_of_whole_rows(logits: Logits, query: TokenQuery, edits: Edits) -> tuple[Array, Array]:
    """`Logits.best`, by its definition."""
    if query.soft_cap:
        logits.soft_cap(query.soft_cap)
    if query.normalizes_before:
        logits.log_softmax()
    apply_edits(logits, edits)
    if query.normalizes_after:
        logits.log_softmax()
    if query.count > 1:
        return logits.top_k(query.count)
    tokens = logits.argmax()[:, None]  # On a GPU, only it keeps to the lowest of equals.
    return logits.take(np.arange(len(tokens))[:, None] * logits.width + tokens), tokens


def not_finite() -> FloatingPointError:
    return FloatingPointError(
        "The model's scores are not finite: its weights are damaged, or they overflow this "
        "precision."
    )


def nothing_to_sample() -> ValueError:
    return ValueError("The generation options leave no token to sample.")
