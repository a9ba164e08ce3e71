"""The batch record: one for encoding, prefill, decoding and scoring."""

from typing import NamedTuple

from torch import Tensor

from accel_pipelines.common.arrays import Array


class Batch(NamedTuple):
    """An entry is one token of one sequence, and a prompt's entries lie together, unpadded.

    A prompt is one input, and its sequences are its beams or samples. Tables may have any padding.
    """

    tokens: Tensor  # [entries]
    positions: Tensor  # [entries]
    prompt_starts: Tensor  # [prompts + 1]: each prompt's first entry, and then their number
    most_entries: int  # of any one prompt, for a back end that pads
    # An encoder leaves these five empty.
    write_slots: Tensor  # [entries]: where in the cache an entry's key and value go
    sequence_ids: Tensor  # [entries]: an entry's row in `slot_table`
    slot_table: Tensor  # [sequences, positions], with the write slots in it
    source_slots: Tensor  # [prompts, positions]: where the encoded source lies in the cache
    source_lengths: Tensor  # [prompts]
    output_rows: Tensor | None = None  # the entries whose results are wanted, if not all
    is_given: Tensor | None = None  # [entries]: 1 for a prompt's tokens, bar its last
    cross_queries: Tensor | None = None  # to be filled, if wanted: [layers, entries, inner]


class HostBatch(NamedTuple):
    """A `Batch`, in contiguous NumPy arrays."""

    tokens: Array
    positions: Array
    prompt_starts: Array
    most_entries: int
    write_slots: Array
    sequence_ids: Array
    slot_table: Array
    source_slots: Array
    source_lengths: Array
    output_rows: Array | None
    is_given: Array
