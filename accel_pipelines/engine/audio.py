"""What a request for speech has beyond one for text."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from accel_pipelines.common.arrays import Array

if TYPE_CHECKING:
    from torch import Tensor

LANGUAGE_TO_DETECT = -1  # among a prompt's tokens


@dataclass(eq=False)
class AudioWindow:
    """The stretch of audio that the encoder reads at once."""

    features: "Tensor"  # [mel bins, frames]
    may_be_retried: bool = False  # If so its encoding is kept.
    encoded: "Tensor | None" = None
    heard: int | None = None  # of the encoder's positions, those before the padding


class HeldWindow(NamedTuple):
    """What a worker keeps of a window, to align its tokens once they are chosen."""

    slots: Array
    keys: "Tensor"  # [alignment heads, positions, head size]


@dataclass(frozen=True)
class TokenAlignment:
    heads: tuple[tuple[int, int], ...]  # of cross-attention, each after its layer
    filter_width: int
    with_probabilities: bool = False


@dataclass(frozen=True)
class TimestampRule:
    """The tokens from `first` on are times. The one before them says that there are none."""

    first: int
    end_token: int
    latest_start: int | None  # the most steps of time before the first segment
    prefers_times: bool  # whether a time is forced when all together beat the best other token


@dataclass(frozen=True)
class NoSpeech:
    token: int
    start_tokens: int  # Its probability is read after the first of these, which end the prompt.


class SpeechSigns(NamedTuple):
    """Probabilities, read where `NoSpeech` says."""

    no_speech: float = 0.0
    language: float | None = None  # of the likeliest, among the languages
    rival_language: float = 0.0  # of the likeliest other one in any few seconds, if asked for


@dataclass(frozen=True)
class SpeechOptions:
    languages: tuple[int, ...] = ()  # the tokens to detect among
    timestamps: TimestampRule | None = None
    no_speech: NoSpeech | None = None
    with_confidence: bool = False
    alignment: TokenAlignment | None = None
    with_rival_language: bool = False
