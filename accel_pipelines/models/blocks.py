"""The blocks that a layer is made of: their kinds and sizes, and their weights' names within it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import (
    Activation,
    AttentionKind,
    DeltaSizes,
    Heads,
    Prologue,
)

_ACTIVATIONS = {
    "relu": Prologue.RELU,
    "gelu": Prologue.GELU,
    "gelu_python": Prologue.GELU,
    "gelu_new": Prologue.GELU_TANH,
    "gelu_fast": Prologue.GELU_TANH,
    "gelu_pytorch_tanh": Prologue.GELU_TANH,
    "silu": Prologue.SILU,
    "swish": Prologue.SILU,
}


@dataclass(frozen=True)
class NormSpec:
    gain: str | None  # Without one it is 1.
    bias: str | None
    epsilon: float
    is_centered: bool
    gain_offset: float = 0.0  # It is added to the stored gain.


@dataclass(frozen=True)
class MatrixSpec:
    """Linear modules that are joined into one matrix, in this order, and that matrix's format."""

    modules: tuple[str, ...]
    has_bias: bool = True
    without_bias: tuple[str, ...] = ()  # those of the modules that have none all the same
    is_transposed: bool = False  # whether they are stored as [inputs, outputs]
    # As in `kernels.descriptions.Linear`.
    has_massive_inputs: bool = False
    precision: Literal["float32"] | None = None
    scale: float = 1.0


@dataclass(frozen=True)
class RotarySpec:
    frequencies: tuple[float, ...]
    scale: float
    name: str | None  # of the buffer in which a module holds the frequencies, in full
    reach: int | None  # In a longer sequence they change with its length.


@dataclass(frozen=True)
class DistancesSpec:
    """DeBERTa's embeddings of distances, which each layer projects to keys and queries.

    Their names are the model's, and the matrices' the layer's.
    """

    name: str
    norm: NormSpec | None
    keys: MatrixSpec | None
    queries: MatrixSpec | None
    reach: int  # All distances from this one on are alike.
    buckets: int  # on each side, of which half are exact. With 0 every distance has its own.


@dataclass(frozen=True)
class BlockSpec:
    """It adds to the hidden state what its `output` makes of its `inputs`."""

    norm: NormSpec | None
    inputs: MatrixSpec
    output: MatrixSpec
    _: KW_ONLY
    norm_first: bool = True  # If not, the norm follows the sum.
    output_norm: NormSpec | None = None  # before the sum
    scale_after: str | None = None  # one value, by which the sum is multiplied


@dataclass(frozen=True)
class AttentionSpec(BlockSpec):
    """Its `inputs` are one module, or one each for queries, keys and values."""

    kind: AttentionKind
    heads: Heads
    _: KW_ONLY
    scales_weights: bool = False  # whether 1 / sqrt(head_dim) is folded into the queries' weights
    source_inputs: MatrixSpec | None = None  # cross-attention's keys and values
    keys_from: int | None = None  # the layer whose keys and values shared attention reads
    # As in `kernels.descriptions.Attention`.
    query_scale: float = 1.0
    query_growth: tuple[float, int] = (0.0, 1)
    rotary: RotarySpec | None = None
    head_norms: tuple[NormSpec, ...] = ()
    norms_first: bool = True
    is_gated: bool = False  # In the queries' module, each head is then followed by its gates.
    window: int = 0
    soft_cap: float = 0.0
    distances: DistancesSpec | None = None


@dataclass(frozen=True)
class FeedForwardSpec(BlockSpec):
    """Under a gated activation, its `inputs` are two modules or one of twice the width."""

    width: int
    activation: Activation


@dataclass(frozen=True)
class ExpertsSpec(FeedForwardSpec):
    """The modules' names have {} for an expert's number, unless the weights are `stacked`."""

    _: KW_ONLY
    stacked: tuple[str, str]  # [experts, outputs, inputs] each
    count: int
    per_entry: int
    router: MatrixSpec  # A second module is the gate of the shared expert.
    router_norm: NormSpec | None = None  # in place of the block's
    renormalizes: bool = True
    sigmoid_biases: str | None = None
    scale: float = 1.0
    scales: str | None = None  # one for each expert
    shared: FeedForwardSpec | None = None
    norms: tuple[NormSpec, NormSpec] | None = None  # of the experts' sum, and of the shared one's


@dataclass(frozen=True)
class DeltaNetSpec(BlockSpec):
    """Its `inputs` are four modules: [queries | keys | values], gates, strengths and steps."""

    sizes: DeltaSizes
    activation: Activation
    _: KW_ONLY
    convolution: str
    log_rates: str
    step_biases: str
    head_norm: NormSpec


@dataclass(frozen=True)
class EmbeddingGateSpec(BlockSpec):
    width: int
    activation: Activation


def rms_norm(module: str | None, epsilon: float, gain_offset: float = 0.0) -> NormSpec:
    return NormSpec(module and f"{module}.weight", None, epsilon, False, gain_offset)


def layer_norm(module: str, epsilon: float, has_bias: bool = True) -> NormSpec:
    return NormSpec(f"{module}.weight", f"{module}.bias" if has_bias else None, epsilon, True)


def matrix(*modules: str, **fields: Any) -> MatrixSpec:
    return MatrixSpec(modules, **fields)


def activation_named(name: str, gated: bool = False) -> Activation:
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"the kernels have no {name!r} activation")
    return Activation(_ACTIVATIONS[name], gated)


def even_heads(num_heads: int, width: int) -> Heads:
    return Heads(num_heads, width // num_heads)
