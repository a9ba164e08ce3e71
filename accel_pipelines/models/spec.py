"""One typed description for encoders and decoders: their structure, and their weights' names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from accel_pipelines.models.blocks import AttentionSpec, BlockSpec, MatrixSpec, NormSpec
from accel_pipelines.models.kinds import Kind

if TYPE_CHECKING:
    from torch import Tensor

TAPS, STRIDE = 3, 2  # of both of an audio encoder's convolutions, and of the second
Layer = tuple[BlockSpec, ...]


@dataclass(frozen=True)
class RelativeBiasSpec:
    """T5's bias by bucketed distance, which all of a stack's layers share."""

    name: str
    buckets: int
    max_distance: int
    bidirectional: bool


@dataclass(frozen=True)
class LayerEmbeddingsSpec:
    """scale * (norm(projection(first hidden state)) + table_scale * table[token]), by layer."""

    width: int  # for each layer
    projection: MatrixSpec
    norm: NormSpec
    table: str
    tokens: int
    table_scale: float
    scale: float


@dataclass(frozen=True)
class StackSpec:
    prefix: str  # of a layer's names, with {} for its number
    width: int
    layers: tuple[Layer, ...]
    relative_bias: RelativeBiasSpec | None = None
    layer_embeddings: LayerEmbeddingsSpec | None = None

    @property
    def attentions(self) -> list[AttentionSpec]:
        return [own for layer in self.layers for own in layer if isinstance(own, AttentionSpec)]

    @property
    def knows_distances(self) -> bool:
        """Whether it matters to the layers how far apart two tokens are."""
        by_layer = (own.rotary or own.window or own.distances for own in self.attentions)
        return self.relative_bias is not None or any(by_layer)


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
    embedding_norm: NormSpec | None = None
    final_norm: NormSpec | None = None


@dataclass(frozen=True)
class AudioEncoderSpec:
    convolutions: tuple[str, str]
    mel_bins: int
    positions: PositionsSpec
    stack: StackSpec
    final_norm: NormSpec


@dataclass(frozen=True)
class ModelSpec:
    encoder: TransformerSpec | None  # of tokens
    decoder: TransformerSpec
    shared_embedding: str | None  # a further name of the one table that both sides have, if they do
    output: str = "lm_head.weight"
    output_bias: str | None = None  # [1, vocabulary], and zeros if a checkpoint leaves it out
    output_scale: float = 1.0
    soft_cap: float = 0.0  # of the logits
    read_as: tuple[tuple[int, int], ...] = ()  # pairs of a token and what is read in its place
    may_untie_output: bool = False  # whether a config that unties it leaves the embeddings tied
    base_prefix: str = ""  # A checkpoint of the model without its head lacks it.
    renamed: tuple[tuple[str, str], ...] = ()  # as for `re.sub`, from other layouts to this one
    # Patterns of names, as in a shell.
    ignored: tuple[str, ...] = ()  # what is no part of the model's state
    unused: tuple[str, ...] = ()  # what is, though text never meets it
    never_float16: tuple[str, ...] = ()  # endings of the names that load as float32 instead
    always_float32: tuple[str, ...] = ()
    audio_encoder: AudioEncoderSpec | None = None

    @property
    def sides(self) -> list[TransformerSpec]:
        return [side for side in (self.encoder, self.decoder) if side is not None]

    @property
    def blocks(self) -> list[tuple[str, BlockSpec]]:
        """The decoder's, each with the prefix of its weights' names."""
        stack = self.decoder.stack
        return [
            (stack.prefix.format(n), own) for n, each in enumerate(stack.layers) for own in each
        ]

    @cached_property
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
    beside: tuple[str, ...] = ()  # further modules whose work the stack does
    unused: tuple[str, ...] = ()  # patterns of the weights that it may leave over
    classifies_first: bool = True  # whether a classifier of sequences reads only the first token

    @property
    def layers(self) -> str:
        """The name of their list."""
        return self.stack.prefix.removesuffix(".{}.")

    @property
    def replaced(self) -> tuple[str, ...]:
        """The modules that never run."""
        return self.layers.partition(".")[0], *self.beside


class Family(NamedTuple):
    title: str
    kind: Kind
    classes: Mapping[str, Callable[[Any], Any]]  # transformers' name, and from a config to its spec
    # The model types on whose answers masked padding has no effect, even without fused layers. Each
    # has a function from a config to the most tokens in an input, or None if positions never end.
    padded_types: Mapping[str, Callable[[Any], int | None]] = {}
