"""The KV cache: one pool of slots, for sources and outputs alike, lent out in blocks."""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.model.builder import Model

BLOCK = 8  # Slots that lie side by side, which reads faster.


def slot_bytes(model: Model) -> int:
    stack = model.spec.decoder.stack
    return model.kernels.slot_bytes(stack.layers, stack.layer.heads)


class KVCache:
    """A block is known by its first slot. The lowest go first, so that few pages are touched."""

    def __init__(self, model: Model, slots: int) -> None:
        """It begins with room for `slots`, and grows by need."""
        self._kernels, self._stack = model.kernels, model.spec.decoder.stack
        self.tensor = self._kernels.empty_cache(self._stack.layers, self._stack.layer.heads, slots)
        self._is_free: Array = np.ones(self.tensor.shape[2] // BLOCK, bool)
        self.slots_in_use = 0

    def allocate(self, blocks: int) -> Array:
        self.slots_in_use += blocks * BLOCK
        if self.slots_in_use > len(self._is_free) * BLOCK:
            self._grow(2 * self.slots_in_use)
        taken = np.flatnonzero(self._is_free)[:blocks]
        self._is_free[taken] = False
        return taken * BLOCK

    def free(self, first_slots: Array) -> None:
        """Negative ones are padding."""
        blocks = first_slots[first_slots >= 0] // BLOCK
        self._is_free[blocks] = True
        self.slots_in_use -= len(blocks) * BLOCK

    def _grow(self, slots: int) -> None:
        larger = self._kernels.empty_cache(self._stack.layers, self._stack.layer.heads, slots)
        larger[:, :, : self.tensor.shape[2]] = self.tensor
        further = np.ones(larger.shape[2] // BLOCK - len(self._is_free), bool)
        self.tensor, self._is_free = larger, np.concatenate([self._is_free, further])
