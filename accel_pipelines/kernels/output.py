"""The output layer, and all that search can do with its scores."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.runtime import Values

if TYPE_CHECKING:
    from torch import Tensor


class Truncation(NamedTuple):
    """Named as in `GenerationConfig`, and applied in this order."""

    temperature: float
    top_k: int
    top_p: float
    min_p: float
    fewest: int  # At least this many tokens stay.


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

    def top_log_probabilities(
        self, k: int, banned: Array, renormalize: bool
    ) -> tuple[Array, Array]:
        """`log_softmax`, bans at rising indices, and `top_k`. To `renormalize` is to ban first."""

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

        With `argmax_only` the scores may be approximate. They can be banned, and their `argmax` is
        still the whole layer's.
        """


def not_finite() -> FloatingPointError:
    return FloatingPointError(
        "The model's scores are not finite: its weights are damaged, or they overflow this "
        "precision."
    )


def nothing_to_sample() -> ValueError:
    return ValueError("The generation options leave no token to sample.")
