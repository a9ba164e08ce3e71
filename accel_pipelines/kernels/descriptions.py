"""What a back end makes its layers from. A description reads none of its weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from torch import Tensor

STATE_COLUMNS = 32  # of a delta net's matrix, which lie together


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
    weight: Weight
    bias: Weight | None
    epsilon: float
    is_centered: bool  # Layer norm is, and root-mean-square norm is not.


@dataclass(frozen=True)
class Activation:
    """When gated, a row holds two halves, and the result is function(first) * second."""

    function: Prologue
    gated: bool = False


@dataclass(frozen=True)
class Linear:
    """scale * (weight @ prologue(x) + bias)"""

    weight: Weight  # [outputs, inputs]
    bias: Weight | None = None
    prologue: Norm | Activation | None = None
    has_massive_inputs: bool = False  # as decoder-only models do: a few, far above the rest
    precision: Literal["float32", "int4"] | None = None  # of its weights, in place of the model's
    scale: float = 1.0  # It is kept apart, since bfloat16 weights would round it.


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
    layers: tuple[Heads, ...]  # those that have keys and values of their own
    has_outliers: bool = False  # as decoder-only models' keys do, which then suit no int8


class AttentionKind(IntEnum):
    VARLEN = 0  # [queries | keys | values]: each entry sees all of its prompt's entries.
    PAGED = 1  # The same, written to the cache: an entry sees its sequence up to itself.
    SHARED = 2  # [queries]: as paged, on the keys and values that an earlier layer wrote.
    CROSS = 3  # [queries]: each entry sees its prompt's encoded source.

    @property
    def has_keys(self) -> bool:
        return self <= AttentionKind.PAGED


@dataclass(frozen=True, eq=False)
class Rotary:
    """Of n frequencies. Features i and n + i turn by position * frequencies[i]. The rest stay."""

    frequencies: "Tensor"  # float32
    scale: float = 1.0  # of the cosines and sines


class Distances(NamedTuple):
    """Disentangled attention: a score gains query @ keys[bucket] + key @ queries[bucket]."""

    keys: "Tensor"  # float32 [buckets, inner]
    queries: "Tensor"
    buckets: "Tensor"  # [2 * reach + 1], by key minus query position. They never fall.


@dataclass(frozen=True)
class Attention:
    """Cross-attention has only the first three, and takes its queries already scaled."""

    kind: AttentionKind
    heads: Heads
    layer: int = 0  # its place in the KV cache
    query_scale: float = 1.0
    # Queries grow by 1 + rate * log(1 + position // span).
    query_growth: tuple[float, int] = (0.0, 1)
    rotary: Rotary | None = None
    head_norms: tuple[Norm, ...] = ()  # RMS norms of each head: of the queries, keys and values
    norms_first: bool = True  # whether those come before the rotation
    is_gated: bool = False  # If so [gates] follow the rest, and their sigmoids scale the result.
    window: int = 0  # An entry sees only those that are fewer positions away. 0 is all.
    soft_cap: float = 0.0  # Over the cache, a score becomes cap * tanh(score / cap), if not 0.
    distances: Distances | None = None  # for varlen attention without a window or a bias


class DeltaSizes(NamedTuple):
    key_heads: int
    key_dim: int
    value_heads: int  # Those side by side share a head of queries and keys.
    value_dim: int
    taps: int  # of the convolution

    @property
    def channels(self) -> int:
        """Of the queries, keys and values."""
        return 2 * self.key_heads * self.key_dim + self.inner

    @property
    def inner(self) -> int:
        return self.value_heads * self.value_dim

    @property
    def state_floats(self) -> int:
        """The heads' matrices and the latest inputs, with room to fill whole blocks."""
        columns = -(-self.value_dim // STATE_COLUMNS) * STATE_COLUMNS
        history = -(-(self.taps - 1) * self.channels // STATE_COLUMNS) * STATE_COLUMNS
        return self.value_heads * self.key_dim * columns + history


@dataclass(frozen=True)
class DeltaNet:
    """The gated delta rule, on [queries | keys | values | gates | strengths | steps].

    The first three pass through a causal convolution and `activation`. Each head has a matrix S,
    which first decays by exp(-rate * softplus(step + bias)). With q and k of unit length,

        S += k * sigmoid(strength) * (v - k @ S)
        result = norm(q @ S / sqrt(key_dim)) * silu(gate)
    """

    sizes: DeltaSizes
    layer: int  # its place in a sequence's state
    convolution: "Tensor"  # [taps, channels], the latest last
    activation: Activation
    rates: "Tensor"  # [value heads]
    step_biases: "Tensor"
    norm: Norm


@dataclass(frozen=True)
class LayerEmbeddings:
    """Each layer's own values for a token: norm(projection(first x)) + scale * table[token]."""

    projection: Linear  # to all layers' values, end to end
    norm: Norm
    table: Weight  # [tokens, all layers' values]
    scale: float


@dataclass(frozen=True)
class EmbeddingGate:
    """activation(projected) * this layer's values of the stack's `LayerEmbeddings`"""

    layer: int
    activation: Activation


_Mixer = Attention | DeltaNet | EmbeddingGate


@dataclass(frozen=True)
class Branch:
    """output(mixer(inputs(x))). A feed-forward one has only the second layer's prologue."""

    inputs: Linear
    mixer: _Mixer | None
    output: Linear


@dataclass(frozen=True)
class Routing:
    """Each entry takes the experts of the best scores. The lower one wins a tie."""

    per_entry: int
    scales: "Tensor"  # [experts], of their weights
    sigmoid_biases: "Tensor | None" = None  # for the choice alone. Without them it is a softmax.
    renormalizes: bool = True  # whether the chosen weights then add up to one


@dataclass(frozen=True)
class Experts:
    """norms[0](the chosen experts' weighted sum) + gate * norms[1](shared(x))"""

    router: Linear  # A further output is the gate, before its sigmoid.
    routing: Routing
    experts: Sequence[Branch]  # feed-forward, and alike but for their matrices
    shared: Branch | None = None
    norms: tuple[Norm, Norm] | None = None

    @property
    def is_gated(self) -> bool:
        return self.router.weight.shape[0] > len(self.experts)


@dataclass(frozen=True)
class Block:
    """scale_after * norm_after(x + output_norm(branch(x)))"""

    branch: Branch | Experts
    norm_after: Norm | None = None
    output_norm: Norm | None = None
    scale_after: float = 1.0

    @property
    def mixer(self) -> _Mixer | None:
        return self.branch.mixer if isinstance(self.branch, Branch) else None


@dataclass(frozen=True)
class Stack:
    blocks: Sequence[Block]
    # [heads, 2 * reach + 1], by key minus query position. Cross-attention has none.
    relative_position_bias: "Tensor | None" = None
    layer_embeddings: LayerEmbeddings | None = None

    @property
    def last_mixing(self) -> int:
        """After this block's mixer, no entry gives anything to another."""
        mixing = (
            index
            for index, block in enumerate(self.blocks)
            if isinstance(own := block.mixer, DeltaNet)
            or (isinstance(own, Attention) and own.kind != AttentionKind.SHARED)
        )
        return max(mixing, default=-1)

    @property
    def cache_shape(self) -> CacheShape:
        heads, has_outliers = {}, False
        for branch in self._mixing_branches():
            if isinstance(own := branch.mixer, Attention) and own.kind != AttentionKind.VARLEN:
                heads[own.layer] = own.heads
                has_outliers |= branch.inputs.has_massive_inputs
        return CacheShape(tuple(heads[layer] for layer in range(len(heads))), has_outliers)

    @property
    def state_shape(self) -> tuple[int, int]:
        """A sequence's recurrent state: (layers, floats in each)."""
        mixers = (branch.mixer for branch in self._mixing_branches())
        sizes = [each.sizes.state_floats for each in mixers if isinstance(each, DeltaNet)]
        return len(sizes), max(sizes, default=0)

    def _mixing_branches(self) -> Iterator[Branch]:
        return (own for block in self.blocks if isinstance(own := block.branch, Branch))
