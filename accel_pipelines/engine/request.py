"""A generation request, and its results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from accel_pipelines.engine.audio import AudioWindow, HeldWindow, SpeechOptions, SpeechSigns

# The options whose tokens an output may have, whatever a shortlist says.
FORCED_TOKENS = ("eos_token_id", "forced_bos_token_id", "forced_eos_token_id")
_NO_SIGNS = SpeechSigns()
OnFinished = Callable[[int, list["Hypothesis"]], object]  # takes an input's index


@dataclass(frozen=True)
class GenerationRequest:
    """Tokenized inputs, and the complete `generate` options to run them with."""

    sources: Sequence[Sequence[int]]  # for the encoder, or else for the decoder to continue
    settings: Mapping[str, Any] = field(default_factory=dict)
    with_scores: bool = False
    batch_size: int | None = None
    # Each input's own `max_new_tokens`, in place of the settings' limit. Only the engine reads it.
    new_tokens: Sequence[int] | None = None
    seeds: Sequence[int] | None = None  # for sampling, below 2**62, in place of torch's own draws
    audio: Sequence[AudioWindow] = ()  # one for each input, if that is what the encoder reads
    speech: SpeechOptions | None = None
    # While the caller's thread waits, the engine hands it the results that are there so far.
    on_finished: OnFinished | None = None

    def part(self, indices: Sequence[int]) -> "GenerationRequest":
        def picked(values: Sequence[Any] | None) -> Any:
            return values and [values[index] for index in indices]

        by_input = self.sources, self.new_tokens, self.seeds, self.audio
        sources, limits, seeds, audio = map(picked, by_input)
        settings = dict(self.settings)
        for name in "decoder_input_ids", "decoder_attention_mask":
            given: Any = settings.get(name)
            is_array = hasattr(given, "shape")
            rows: Any = given if is_array and given.ndim else token_list(given)
            if len(rows) == len(self.sources) > 1:
                settings[name] = rows[list(indices)] if is_array else picked(rows)
        whole = self.on_finished
        own = whole and (lambda index, found: whole(indices[index], found))
        return replace(
            self,
            sources=sources,
            settings=settings,
            new_tokens=limits,
            seeds=seeds,
            audio=audio,
            on_finished=own,
        )


@dataclass(frozen=True)
class Prompt:
    """One input of a request."""

    index: int
    source: Sequence[int]  # the tokens that the encoder reads, or its positions in `audio`
    limit: int  # the most tokens in its output, with those that it begins with
    seed: int = 0
    prompt_tokens: Sequence[int] = ()  # what its output begins with, if not the start token
    shared: int = 0  # how many of those the prompt before it has too
    was_preempted: bool = False
    audio: AudioWindow | None = None
    signs: SpeechSigns = _NO_SIGNS  # once the audio is encoded
    held: HeldWindow | None = field(default=None, compare=False)  # the same
    forced_first: Sequence[int] = ()  # in place of the batch's `forced_bos_token_id`
    request: Any = field(default=None, compare=False)  # in a shared queue

    @property
    def size(self) -> int:
        return len(self.source) + len(self.prompt_tokens)


@dataclass(frozen=True)
class Hypothesis:
    """`tokens` has no padding, and begins with the start token, or with a prompt."""

    tokens: list[int]
    score: float
    prompt_length: int = 1
    # For speech: the new tokens' mean log-probability among the allowed ones, at temperature 1.
    confidence: float = 0.0
    signs: SpeechSigns = _NO_SIGNS
    # With a `TokenAlignment`, for each new token:
    end_positions: Sequence[int] = ()  # in the audio, as the encoder counts. The last has none.
    probabilities: Sequence[float] = ()

    @property
    def new_tokens(self) -> list[int]:
        return self.tokens[self.prompt_length :]


def token_list(tokens: Any) -> list[int]:
    """A token option, which may be None, one id, a sequence or a tensor."""
    if hasattr(tokens, "tolist"):
        tokens = tokens.tolist()
    if tokens is None:
        return []
    return list(tokens) if hasattr(tokens, "__iter__") else [tokens]


def decoder_inputs(given: Any, start: int | None, count: int) -> list[list[int]]:
    """For each of `count` inputs. As in `generate`, `start` comes first unless one row has it."""
    if not (rows := token_list(given)):
        return [[]] * count
    if not hasattr(rows[0], "__iter__") or len(rows) not in (1, count):
        raise ValueError("decoder_input_ids needs one row of tokens, or one for each input.")
    lists = list(map(token_list, rows))
    if start is not None and all(row[:1] != [start] for row in lists):
        lists = [[start, *row] for row in lists]
    return lists * (count // len(lists))


def length_limit(settings: Mapping[str, Any], prompt_length: int = 1) -> int:
    """The most tokens in an output, with those that it begins with."""
    if settings.get("max_new_tokens") is not None:
        return int(settings["max_new_tokens"]) + prompt_length
    return int(settings["max_length"])


def with_limit(settings: Mapping[str, Any], new_tokens: int) -> dict[str, Any]:
    others = {name: value for name, value in settings.items() if name != "max_length"}
    return others | {"max_new_tokens": new_tokens}
