"""The record of one phase in a stack's schedule."""

from enum import IntEnum

import numpy as np

X = -1  # in place of an operand's offset: the hidden state


class Operation(IntEnum):
    # A linear layer is two phases: a team shares the rows to prepare them, and then the panels.
    PREPARE = 0  # target = prologue(source), as it meets the weights
    GATHER = 1  # those rows, once for each of their experts
    MULTIPLY = 2  # target = product(source), or for the hidden state += that
    NORM = 3  # source = scale * prologue(source), which is added to any other target
    GATE = 4  # target *= sigmoid(source's last `inputs` values)
    GATE_EMBEDDINGS = 5  # target = prologue(source) * this layer's embedding
    ROUTE = 6  # side = the experts for the scores in source
    GROUP = 7
    COMBINE = 8  # target = the weighted sum of the pairs in source
    # The rest look at other entries too.
    DELTA_NET = 9
    TRANSFORM_HEADS = 10  # It also writes to the cache, which the next phase's entries then share.
    VARLEN_ATTENTION = 11
    PAGED_ATTENTION = 12
    CROSS_ATTENTION = 13


_INTEGERS = (
    "operation",
    "narrows",  # From here on, only the entries whose results are wanted need go on.
    # Where each operand lies in the scratch buffer, and its size, both in floats for each entry.
    "source_at", "source_floats", "target_at", "target_floats", "side_at", "side_floats",
    "rows_each",  # of an entry
    "vectors_at",  # of a norm's [gain, shift], a product's epilogue, or a mixer's own values
    "prologue",
    # Products.
    "is_float32", "weights_at", "inputs", "panels", "depth", "scheme",
    "experts", "per_entry", "is_sigmoid", "renormalizes",
    # Mixers.
    "layer", "planes", "num_heads", "head_dim", "group", "key_dim", "taps", "window",
    "reach",  # of disentangled attention's buckets, and otherwise 0
    "has_keys", "head_norms", "norms_first", "rotary_at", "frequencies", "growth_span",
)  # fmt: skip
_FLOATS = "epsilon", "scale", "soft_cap", "growth_rate"
PHASE = np.dtype([(n, np.int64) for n in _INTEGERS] + [(n, np.float64) for n in _FLOATS])
