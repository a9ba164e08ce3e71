"""What the engine asks of a back end while it runs. None of it needs torch on a CPU."""

from typing import Any, Protocol

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import CacheShape, Heads

Values = Any  # An array where the back end keeps it: NumPy's, or a tensor. Either takes both.


class Forward(Protocol):
    """An encoder or a decoder, from its tokens on."""

    def __call__(
        self,
        batch: Batch,
        cache: Values = None,
        output_rows: Array | None = None,
        cross_queries: Values = None,
    ) -> Values:
        """An encoder's result holds until the thread's next logits."""


class Runtime(Protocol):
    @property
    def device_name(self) -> str:
        """As torch spells it."""

    @property
    def cautions(self) -> tuple[str, ...]:
        """What to warn of."""

    def slot_bytes(self, shape: CacheShape) -> int: ...

    def empty_cache(self, shape: CacheShape, slots: int) -> Values:
        """[layers, 2, `slots` or more, width]: keys, and then values."""

    def write_cache(self, cache: Values, heads: Heads, slots: Array, source: Values) -> None:
        """`source` is [entries, layers * 2 * kv_inner], and `slots` has each entry's."""

    def empty(self, *shape: int) -> Values:
        """Of float32."""

    def fetch(self, values: Values) -> Array:
        """It may be the same memory."""
