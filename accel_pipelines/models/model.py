"""A model as the engine runs it. On the CPU's kernels it is NumPy arrays throughout."""

from dataclasses import dataclass
from typing import Any

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.descriptions import CacheShape, Heads
from accel_pipelines.kernels.output import OutputLayer
from accel_pipelines.kernels.runtime import Forward, Runtime, Values
from accel_pipelines.models.spec import ModelSpec


@dataclass(frozen=True)
class ListedTokens:
    """The tokens of a shortlist's output layer, and what scores any other."""

    tokens: Array
    columns: dict[int, int]  # by token
    whole_table: Values
    whole_bias: Array


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    runtime: Runtime
    encoder: Forward | None  # to cross-attention's keys and values, [entries, layers * 2 * inner]
    decoder: Forward  # to the hidden states
    output_layer: OutputLayer
    cache_shape: CacheShape
    state_shape: tuple[int, int]  # as in `Stack`
    positions: int | None  # the most that it has
    shortlist: ListedTokens | None
    # Whisper's torch modules, in the encoder's place. The first stops short of the second.
    audio_encoder: Any = None
    to_cross_kv: Any = None

    @property
    def is_decoder_only(self) -> bool:
        return self.encoder is None and self.audio_encoder is None

    @property
    def cross_attention(self) -> tuple[int, Heads]:
        """Its layers, and the heads that they all have."""
        return len(self.cache_shape.layers), self.cache_shape.layers[0]

    @property
    def is_on_cpu(self) -> bool:
        return self.runtime.device_name == "cpu"
