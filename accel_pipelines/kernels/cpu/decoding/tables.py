"""What the decoding loop keeps from step to step.

A prompt has one place while it runs, and there a row for each of its beams. So nothing moves when
others join or end.
"""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper
from accel_pipelines.kernels.cpu.logits.sweep import BestTokens
from accel_pipelines.kernels.output import Edits, TokenQuery

PLACE = np.dtype(
    [
        ("rows", np.int64),  # 1 at first, then all its beams, and 0 once it has ended
        ("length", np.int64),
        ("prompt_length", np.int64),
        ("limit", np.int64),
        ("source_length", np.int64),  # in the cache
        ("read_length", np.int64),  # of the tokens whose n-grams may be banned
        ("finished", np.int64),  # hypotheses
        ("total", np.float64),  # of greedy search's scores
    ]
)
HYPOTHESIS = np.dtype([("length", np.int64), ("score", np.float64), ("confidence", np.float64)])
# The counters.
PROMPTS, ENTRIES, ENDED, SLOTS_IN_USE, NEXT_BLOCK, STEPS, IS_NOT_FINITE, COUNTERS = range(8)


class LoopTables(NamedTuple):
    places: Array
    # By place.
    source_tokens: Array
    source_slots: Array
    forced_first: Array
    # By row.
    tokens: Array
    slots: Array
    totals: Array  # float32
    open_blocks: Array  # the first slot of the block that it writes into, or -1
    hypotheses: Array  # the best first
    hypothesis_tokens: Array


class CacheBlocks(NamedTuple):
    """The KV cache's."""

    holders: Array
    places: Array  # of the prompt whose output it holds
    size: int


class SearchRules(NamedTuple):
    """`SearchOptions`, as arrays."""

    query: TokenQuery
    beams: int
    candidates: int
    length_penalty: float
    stops_early: bool
    hopes_until_the_limit: bool
    last_tokens: Array  # that end an output
    end_tokens: Array  # those of them that a minimum length bans
    min_length: int
    min_new_tokens: int
    never: Array  # even where they are forced
    never_first: Array
    forced_last: Array
    has_forced_first: bool
    phrases: Array  # [count, longest], padded on the left with -1. The biased ones come first.
    phrase_biases: Array  # float64, and -inf for a ban
    phrases_see_start_token: bool
    repetition_penalty: float
    ngram_size: int
    source_ngram_size: int
    read_as: Array  # [pairs, 2]


class StepArrays(NamedTuple):
    """Of the step at hand, with room for the most that it may have."""

    counters: Array
    entries: Array  # [4, rows]: `Batch`'s tokens, positions, write_slots and sequence_ids
    prompt_starts: Array
    source_slots: Array
    source_lengths: Array
    edits: Edits
    found: BestTokens
    # For each token of the vocabulary, while one row's edits are gathered.
    marks: Array  # a bit: whether it has one
    repeats: Array  # a bit: whether it is penalised
    biases: Array  # float64


@helper
def copy_values(source: Array, target: Array, start: int, stop: int) -> None:
    for at in range(start, stop):
        target[at] = source[at]
