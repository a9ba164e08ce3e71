"""One typed description for encoders and decoders: their structure, and their weights' names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import Activation, Heads, Mixer, Prologue

if TYPE_CHECKING:
    from torch import Tensor

TAPS, STRIDE = 3, 2  # of both of an audio encoder's convolutions, and of the second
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
class BlockSpec:
    """Modules' names within a layer. `inputs` are joined into one matrix, in this order."""

    mixer: Mixer
    norm: str
    inputs: tuple[str, ...]
    output: str
    source_inputs: tuple[str, ...] = ()  # cross-attention's keys and values
    input_bias: bool = True
    output_bias: bool = True
    output_norm: str | None = None  # before the residual is added
    head_norms: tuple[str, str] | None = None  # of the queries and the keys


@dataclass(frozen=True)
class LayerSpec:
    blocks: tuple[BlockSpec, ...]
    width: int
    heads: Heads
    feed_forward_width: int
    activation: Activation
    norm_first: bool
    epsilon: float
    centered_norm: bool = True
    scaled_queries: bool = True  # whether 1 / sqrt(head_dim) is folded into their weights
    gain_offset: float = 0.0  # A norm's gain is its weight and this.
    transposed: bool = False  # whether matrices are stored as [inputs, outputs]
    massive_activations: bool = False


@dataclass(frozen=True)
class RotarySpec:
    frequencies: tuple[float, ...]
    scale: float
    name: str | None  # of the buffer in which a module holds the frequencies
    reach: int | None  # In a longer sequence they change with its length.


@dataclass(frozen=True)
class AttentionSpec:
    """One layer's, in the terms of `kernels.descriptions.Attention`."""

    query_scale: float
    rotary: RotarySpec | None = None
    norms_first: bool = True
    window: int = 0
    soft_cap: float = 0.0


@dataclass(frozen=True)
class RelativeBiasSpec:
    """T5's bias by bucketed distance, which all of a stack's layers share."""

    name: str
    buckets: int
    max_distance: int
    bidirectional: bool


@dataclass(frozen=True)
class StackSpec:
    prefix: str  # of a layer's names, with {} for its number
    layers: int
    layer: LayerSpec
    relative_bias: RelativeBiasSpec | None = None
    attentions: tuple[AttentionSpec, ...] = ()  # by layer, in a decoder-only model
    unbiased: tuple[str, ...] = ()  # endings of the modules that lack their block's bias


@dataclass(frozen=True)
class PositionsSpec:
    name: str
    rows: int
    first: int = 0
    unpositioned_token: int = -1  # It takes no position of its own, and reads the row at its id.
    # For a checkpoint that leaves the table out.
    generate: Callable[[], "Tensor"] | None = field(default=None, repr=False)
    is_state: bool = True  # False for a table that is never stored, and that a model may lengthen

    def __getstate__(self) -> dict[str, object]:
        """It is stored beside the packed table, and `generate` would need torch."""
        return {**vars(self), "generate": None}


@dataclass(frozen=True)
class TransformerSpec:
    """An encoder or a decoder, from its tokens to its last hidden state."""

    embedding: str
    vocabulary: int
    stack: StackSpec
    embedding_scale: float = 1.0
    positions: PositionsSpec | None = None
    embedding_norm: str | None = None
    final_norm: str | None = None


@dataclass(frozen=True)
class AudioEncoderSpec:
    convolutions: tuple[str, str]
    mel_bins: int
    positions: PositionsSpec
    stack: StackSpec
    final_norm: str


@dataclass(frozen=True)
class ModelSpec:
    encoder: TransformerSpec | None  # of tokens
    decoder: TransformerSpec
    shared_embedding: str | None  # a further name of the one table that both sides have, if they do
    output: str = "lm_head.weight"
    output_bias: str | None = None  # [1, vocabulary], and zeros if a checkpoint leaves it out
    output_scale: float = 1.0
    soft_cap: float = 0.0  # of the logits
    may_untie_output: bool = False  # whether a config that unties it leaves the embeddings tied
    base_prefix: str = ""  # A checkpoint of the model without its head lacks it.
    renamed: tuple[tuple[str, str], ...] = ()  # prefixes in a checkpoint, and in the model
    # Patterns of names, as in a shell.
    ignored: tuple[str, ...] = ()  # what is no part of the model's state
    unused: tuple[str, ...] = ()  # what is, though text never meets it
    never_float16: tuple[str, ...] = ()  # endings of the names that load as float32 instead
    audio_encoder: AudioEncoderSpec | None = None

    @property
    def sides(self) -> list[TransformerSpec]:
        return [side for side in (self.encoder, self.decoder) if side is not None]

    @property
    def rotary_reach(self) -> int | None:
        rotaries = [each.rotary for each in self.decoder.stack.attentions if each.rotary]
        return min((each.reach for each in rotaries if each.reach), default=None)


@dataclass(frozen=True)
class EncoderSpec:
    """A stack within a transformers model, whose own modules do what comes before and after."""

    stack: StackSpec
    inputs: tuple[str, ...]  # what `embed` takes, the main input first
    embed: Callable[..., "Tensor"]
    output: str = "BaseModelOutput"  # the class in `transformers.modeling_outputs`
    final_norm: str | None = None

    @property
    def layers(self) -> str:
        """The name of their list."""
        return self.stack.prefix.removesuffix(".{}.")


def activation_named(name: str, gated: bool = False) -> Activation:
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"the kernels have no {name!r} activation")
    return Activation(_ACTIVATIONS[name], gated)


def even_heads(num_heads: int, width: int) -> Heads:
    return Heads(num_heads, width // num_heads)
