"""What a back end makes its layers from. A description reads none of its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from torch import Tensor


class Weight(Protocol):
    """A tensor, or anything that gives its rows on demand. `weight[:]` reads it whole."""

    @property
    def shape(self) -> Sequence[int]: ...

    def __getitem__(self, rows: slice, /) -> "Tensor": ...


class Prologue(IntEnum):
    """What happens to each row on its way into a linear layer."""

    NONE = 0
    RMS_NORM = 1
    LAYER_NORM = 2
    RELU = 3
    GELU = 4
    GELU_TANH = 5
    SILU = 6


@dataclass(frozen=True)
class Norm:
    """Layer norm, or root-mean-square norm when there is no bias."""

    weight: Weight
    bias: Weight | None
    epsilon: float


@dataclass(frozen=True)
class Activation:
    """When gated, a row holds two halves, and the result is function(first) * second."""

    function: Prologue
    gated: bool = False


@dataclass(frozen=True)
class Linear:
    """weight @ prologue(x) + bias"""

    weight: Weight  # [outputs, inputs]
    bias: Weight | None = None
    prologue: Norm | Activation | None = None
    has_massive_inputs: bool = False  # as decoder-only models do: a few, far above the rest


@dataclass(frozen=True)
class Positions:
    """An absolute position embedding. Position 0 reads the row `first`."""

    table: Weight
    first: int = 0
    unpositioned_token: int = -1  # This token reads the row at its own id.


class Heads(NamedTuple):
    num_heads: int
    head_dim: int
    group: int = 1  # the query heads, side by side, that share one head of keys and values

    @property
    def inner(self) -> int:
        return self.num_heads * self.head_dim

    @property
    def kv_inner(self) -> int:
        return self.inner // self.group


class CacheShape(NamedTuple):
    layers: int
    heads: Heads
    has_outliers: bool = False  # as decoder-only models' keys do, which then suit no int8


class Mixer(IntEnum):
    """What a block does between its two linear layers."""

    FEED_FORWARD = 0  # Nothing: the activation is the second layer's prologue.
    VARLEN_ATTENTION = 1  # [queries | keys | values]: each entry sees all of its prompt's entries.
    PAGED_ATTENTION = 2  # The same, written to the cache: an entry sees its sequence up to itself.
    CROSS_ATTENTION = 3  # [queries]: each entry sees its prompt's encoded source.


@dataclass(frozen=True, eq=False)
class Rotary:
    """Rotary positions. Features i and i + head_dim / 2 turn by position * frequencies[i]."""

    frequencies: "Tensor"  # float32
    scale: float = 1.0  # of the cosines and sines


@dataclass(frozen=True)
class Attention:
    """What only paged attention has. The other kinds take their queries already scaled."""

    query_scale: float = 1.0
    rotary: Rotary | None = None
    head_norms: tuple[Norm, Norm] | None = None  # RMS norms of each query head, and each key head
    norms_first: bool = True  # whether those come before the rotation
    window: int = 0  # An entry sees this many positions, its own among them. 0 is all.
    soft_cap: float = 0.0  # A score becomes cap * tanh(score / cap), unless this is 0.


@dataclass(frozen=True)
class Block:
    """norm_after(x + output_norm(output(mixer(inputs(x)))))"""

    mixer: Mixer
    layer: int  # its place in the KV cache
    inputs: Linear
    output: Linear
    norm_after: Norm | None = None
    output_norm: Norm | None = None
    attention: Attention = Attention()


@dataclass(frozen=True)
class Stack:
    blocks: Sequence[Block]
    heads: Heads
    # [heads, 2 * reach + 1], by key minus query position. Cross-attention has none.
    relative_position_bias: "Tensor | None" = None

    @property
    def last_attention(self) -> int:
        """From this block's mixer on, no entry depends on another."""
        mixing = (i for i, block in enumerate(self.blocks) if block.mixer != Mixer.FEED_FORWARD)
        return max(mixing, default=-1)
