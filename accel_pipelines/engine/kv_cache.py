"""The KV cache: one pool of slots, for sources and outputs alike, lent out in blocks.

This is paged attention with pages of one token. Prompt A has three source tokens, and two beams
that both continue its second. B has just joined. This step writes the starred slots.

                     position  0    1    2          source_slots
    slot_table   A, beam 0  [  8   17   10* ]       A  [  0   1   2 ]
                 A, beam 1  [  8   17   18* ]       B  [ 24  25     ]
                 B          [ 32*           ]
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from accel_pipelines.common.arrays import Array, widened
from accel_pipelines.models.model import Model

BLOCK = 8  # Slots that lie side by side, which reads faster.


def slot_bytes(model: Model) -> int:
    return model.runtime.slot_bytes(model.cache_shape)


class KVCache:
    """A block is known by its first slot. The lowest go first, so that few pages are touched."""

    def __init__(self, model: Model, slots: int) -> None:
        """It begins with room for `slots`, and grows by need."""
        self._runtime, self._shape = model.runtime, model.cache_shape
        self.values = self._runtime.empty_cache(self._shape, slots)
        self.holders: Array = np.zeros(self.values.shape[2] // BLOCK, np.int32)  # by block
        self.slots_in_use = 0

    def make_room(self, slots: int) -> None:
        """For so many more."""
        if self.slots_in_use + slots > len(self.holders) * BLOCK:
            self._grow(2 * (self.slots_in_use + slots))

    def allocate(self, blocks: int) -> Array:
        self.make_room(blocks * BLOCK)
        self.slots_in_use += blocks * BLOCK
        taken = np.flatnonzero(self.holders == 0)[:blocks]
        self.holders[taken] = 1
        return taken * BLOCK

    def allocate_slots(self, counts: Sequence[int]) -> list[Array]:
        """Each run of them begins a block."""
        starts = list(accumulate(((n + BLOCK - 1) // BLOCK * BLOCK for n in counts), initial=0))
        slots = (self.allocate(starts[-1] // BLOCK)[:, None] + np.arange(BLOCK)).ravel()
        return [slots[start : start + n] for start, n in zip(starts, counts, strict=False)]

    def share(self, first_slots: Array) -> None:
        """Blocks in use get one more holder."""
        self.holders[first_slots // BLOCK] += 1

    def free(self, first_slots: Array) -> None:
        """Each block loses a holder. Negative ones are padding."""
        blocks = first_slots[first_slots >= 0] // BLOCK
        self.holders[blocks] -= 1
        self.slots_in_use -= int(np.count_nonzero(self.holders[blocks] == 0)) * BLOCK

    def _grow(self, slots: int) -> None:
        larger = self._runtime.empty_cache(self._shape, slots)
        for planes in self._runtime.planes(self._shape):
            new, count = larger[planes].reshape(2, larger.shape[2], -1), self.values.shape[2]
            new[:, :count] = self.values[planes].reshape(2, count, new.shape[2])
        self.values, self.holders = larger, widened(self.holders, larger.shape[2] // BLOCK, 0)
