"""The batch record: one for encoding, prefill, decoding and scoring, on every back end.

Each entry has a token, a position and a cache slot. Decoding gives a sequence one entry, prefill
many, and scoring asks for the logits of all. The three give the same bits, up to where blocked
attention begins. New keys are written in a phase of their own, since in a prefill an entry attends
to others of its batch.
"""

from typing import Any, NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array, ranks_within, starts_of

_NO_ENTRIES, _NO_TABLE = np.empty(0, np.int64), np.empty((0, 0), np.int64)


class Batch(NamedTuple):
    """An entry is one token of one sequence, and a prompt's entries lie together, unpadded.

    A prompt is one input, and its sequences are its beams or samples. Tables may have any padding.
    The fields are int64: contiguous NumPy arrays, or for a torch module tensors.
    """

    tokens: Any  # [entries]
    positions: Any  # [entries]
    prompt_starts: Any  # [prompts + 1]: each prompt's first entry, and then their number
    ranks: Any  # from 0 up, one for each entry of the largest prompt, for a back end that pads
    # An encoder leaves the rest empty.
    write_slots: Any  # [entries]: where in the cache an entry's key and value go
    sequence_ids: Any  # [entries]: an entry's row in `slot_table`
    slot_table: Any  # [sequences, positions], with the write slots in it
    source_slots: Any  # [prompts, positions]: where the encoded source lies in the cache
    source_lengths: Any  # [prompts]
    is_prompt: Any  # [entries], or empty: 1 for a prompt's tokens, bar its last
    # [2 or 0, entries]: the recurrent state that an entry continues, and the one that it leaves.
    # Entries take effect in their order.
    state_ids: Any


Batch.__annotations__.clear()  # TorchScript takes a field without a type for a tensor.


def source_batch(
    lengths: Array, tokens: Array = _NO_ENTRIES, unpositioned_token: int = -1
) -> Batch:
    """Whole prompts, end to end. A stack alone needs no tokens."""
    starts, positions = starts_of(lengths), ranks_within(lengths)
    if unpositioned_token >= 0:
        skipped = starts_of(tokens == unpositioned_token)
        positions -= skipped[:-1] - skipped[starts[:-1]].repeat(lengths)
    return Batch(
        tokens, positions, starts, np.arange(lengths.max()), _NO_ENTRIES, _NO_ENTRIES, _NO_TABLE,
        _NO_TABLE, _NO_ENTRIES, _NO_ENTRIES, _NO_TABLE,
    )  # fmt: skip
