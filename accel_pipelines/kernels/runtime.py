"""What the engine asks of a back end while it runs. None of it needs torch on a CPU."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Protocol

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import CacheShape, Heads

Values = Any  # An array where the back end keeps it: NumPy's, or a tensor. Either takes both.


def planes_for(widths: Sequence[int]) -> list[slice]:
    """Layers of these widths, each on as many planes as it is times as wide as one."""
    counts = (width // math.gcd(*widths) for width in widths)
    return [slice(*each) for each in pairwise(accumulate(counts, initial=0))]


class Forward(Protocol):
    """An encoder or a decoder, from its tokens on."""

    def __call__(
        self,
        batch: Batch,
        cache: Values = None,
        output_rows: Array | None = None,
        cross_queries: Values = None,
        states: Values = None,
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

    def planes(self, shape: CacheShape) -> list[slice]:
        """Each layer's, which together hold its [2, slots, width]: keys, and then values."""

    def empty_cache(self, shape: CacheShape, slots: int) -> Values:
        """[planes, 2, `slots` or more, width]"""

    def write_cache(self, cache: Values, heads: Heads, slots: Array, source: Values) -> None:
        """For layers that are alike. `source` is [entries, layers * 2 * kv_inner]."""

    def empty(self, *shape: int) -> Values:
        """Of float32."""

    def fetch(self, values: Values) -> Array:
        """It may be the same memory."""
