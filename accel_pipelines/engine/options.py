"""The options of search, and how the keywords of `generate` become them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.imports import is_transformers_from
from accel_pipelines.engine.audio import SpeechOptions
from accel_pipelines.engine.request import length_limit, token_list
from accel_pipelines.kernels.output import TokenQuery, Truncation
from accel_pipelines.weights.configs import generation_defaults

_PLAIN = {
    "num_beams", "num_return_sequences", "min_length", "length_penalty", "early_stopping",
    "repetition_penalty", "no_repeat_ngram_size", "renormalize_logits", "do_sample", "temperature",
    "top_k", "top_p", "min_p", "min_new_tokens", "encoder_no_repeat_ngram_size", "streamer",
}  # fmt: skip
_TOKENS = {
    "eos_token_id", "forced_bos_token_id", "forced_eos_token_id", "suppress_tokens",
    "begin_suppress_tokens",
}  # fmt: skip
_DERIVED = {
    "max_length", "max_new_tokens", "decoder_start_token_id", "bos_token_id", "bad_words_ids",
    "logits_processor", "sequence_bias", "stop_strings", "decoder_input_ids",
}  # fmt: skip
_WITHOUT_EFFECT_ON_SEARCH = {
    "pad_token_id", "use_cache", "tokenizer", "cache_implementation", "prefill_chunk_size",
    "return_dict_in_generate", "output_scores", "output_logits",
}  # fmt: skip
# The caller's own code, which expects to be shown `generate`'s very batch.
CALLBACKS = ("logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn", "streamer")
# What a search over columns, or one that was compiled whole, does not have.
BEYOND_PLAIN_SEARCH = (
    *CALLBACKS, "sequence_bias", "stop_strings", "decoder_input_ids", "begin_suppress_tokens",
    "encoder_no_repeat_ngram_size",
)  # fmt: skip
_UNKNOWN_TOKEN = 2**40  # It matches no part of a stop string.
_FOR_SAMPLING = {"top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"}


def active_options(settings: Mapping[str, Any]) -> set[str]:
    defaults = generation_defaults()
    return {
        name
        for name, value in settings.items()
        if value is not None
        and not (isinstance(value, int | float | str) and value == defaults.get(name))
        and not (value is False and defaults.get(name) is None)
        and not (isinstance(value, list | tuple) and not value)
    }


def unsupported_options(settings: Mapping[str, Any], has_shortlist: bool = False) -> list[str]:
    """The settings that would change `generate`'s result, and that the engine does not have."""
    known = _PLAIN | _TOKENS | _DERIVED | _WITHOUT_EFFECT_ON_SEARCH | {*CALLBACKS}
    unsupported = active_options(settings) - known
    if not settings.get("do_sample"):
        unsupported -= _FOR_SAMPLING
    if settings.get("cache_implementation") == "quantized":
        unsupported.add("a quantised cache")
    # These name tokens, or show them to the caller, where search has only columns.
    beyond = active_options(settings) & {*BEYOND_PLAIN_SEARCH} if has_shortlist else ()
    return sorted(unsupported) + [f"{name} beside a shortlist" for name in sorted(beyond)]


def needs_generates_loop(settings: Mapping[str, Any]) -> bool:
    """Whether our search would show a callback other things than `generate` does, even for one
    input. There, a processor of transformers' own may also replace an option's."""
    rows = max(settings.get(name) or 1 for name in ("num_beams", "num_return_sequences"))
    kinds = [type(each) for each in settings.get("logits_processor") or ()]
    return bool(
        active_options(settings) & {"stopping_criteria", "prefix_allowed_tokens_fn"}
        or (settings.get("streamer") is not None and rows > 1)
        or any(kind.__module__.startswith("transformers.") for kind in kinds)
    )


def for_a_decoder(settings: Mapping[str, Any], vocabulary: int) -> dict[str, Any]:
    """Its prompts bring their own first tokens. People turn the end off with an id such as -1."""
    possible = {
        name: [token for token in token_list(settings.get(name)) if 0 <= token < vocabulary]
        for name in ("eos_token_id", "suppress_tokens", "begin_suppress_tokens")
    }
    return {**settings, **possible, "decoder_start_token_id": 0}


class StopStrings:
    """transformers' criterion, on arrays. Calls with equal ones share their batches."""

    def __init__(self, strings: str | Sequence[str], tokenizer: Any) -> None:
        self.key, self.last_tokens = (repr(strings), tokenizer), None
        if hasattr(tokenizer, "line_breaks"):  # A light one stops at nothing else.
            assert strings == ["\n"]
            self.last_tokens = tokenizer.line_breaks
        else:
            from transformers import StopStringCriteria

            self._criteria = StopStringCriteria(tokenizer, strings)

    def end(self, rows: Array) -> Array:
        """Whether each ends with one. They are padded with -1."""
        if self.last_tokens is not None:
            return np.isin(rows[:, -1], self.last_tokens)
        import torch

        tokens = torch.from_numpy(np.where(rows < 0, _UNKNOWN_TOKEN, rows))
        return self._criteria(tokens, None).numpy()


@dataclass(frozen=True)
class SearchOptions:
    """Named as in `GenerationConfig`. Lengths count the tokens that an output begins with."""

    start_token: int
    max_length: int  # after the start token alone
    max_new_tokens: int | None = None  # in its place, after a prompt of any length
    decoder_input_ids: Sequence[Any] = ()  # one row of tokens, or one for each input
    min_length: int = 0
    min_new_tokens: int = 0
    eos_token_id: Sequence[int] = ()
    num_beams: int = 1
    num_return_sequences: int = 1
    length_penalty: float = 1.0
    early_stopping: bool | str = False
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    bad_words_ids: Sequence[Sequence[int]] = ()
    encoder_no_repeat_ngram_size: int = 0
    sequence_bias: Sequence[tuple[Sequence[int], float]] = ()
    suppress_tokens: Sequence[int] = ()
    begin_suppress_tokens: Sequence[int] = ()
    forced_bos_token_id: Sequence[int] = ()
    forced_eos_token_id: Sequence[int] = ()
    processors: Sequence[Callable[[Any, Any], Any]] = ()  # as transformers calls them
    renormalize_logits: bool = False
    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    min_p: float = 0.0
    stop_strings: StopStrings | None = None
    streamer: Any = None
    with_scores: bool = False
    speech: SpeechOptions | None = None
    # Before 5.24, transformers leaves sampled beams as they were drawn. Before 5.18, it lets no
    # banned or biased phrase begin with the start token.
    sorts_sampled_beams: bool = True
    phrases_see_start_token: bool = True

    def limit_after(self, prompt_length: int) -> int:
        new = self.max_new_tokens
        return self.max_length if new is None else prompt_length + new

    def check_tokens(self, vocabulary: int) -> None:
        """The kernels check no bounds."""
        named = {name: getattr(self, name) for name in sorted(_TOKENS)} | {
            "bad_words_ids": chain(*self.bad_words_ids),
            "sequence_bias": chain(*(phrase for phrase, _ in self.sequence_bias)),
            "decoder_start_token_id": [self.start_token],
        }
        for name, tokens in named.items():
            if unknown := [token for token in tokens if not 0 <= token < vocabulary]:
                raise ValueError(f"{name} has {unknown}, but the model has {vocabulary} tokens.")

    @property
    def rows(self) -> int:
        """The most rows that one prompt has in a step."""
        return max(self.num_beams, self.num_return_sequences)

    @property
    def candidates(self) -> int:
        """Enough that a full set of beams goes on, even if each also ends in every way."""
        return max(2, 1 + len(self.eos_token_id)) * self.num_beams

    @property
    def truncation(self) -> Truncation:
        """A beam must keep one way to go on, beside every way to end."""
        fewest = 1 if self.num_beams == 1 else self.candidates // self.num_beams
        top_k, top_p, min_p = int(self.top_k), float(self.top_p), float(self.min_p)
        return Truncation(float(self.temperature), top_k, top_p, min_p, fewest)

    @property
    def reads_whole_rows(self) -> bool:
        """Whether a step needs more of the scores than a `TokenQuery` gives."""
        for_speech = self.speech and (self.speech.timestamps or self.speech.with_confidence)
        return bool(self.processors or self.do_sample or for_speech)

    @property
    def query(self) -> TokenQuery:
        if self.num_beams > 1:
            return TokenQuery(self.candidates, True, bool(self.renormalize_logits))
        return TokenQuery(1, False, bool(self.with_scores))

    @property
    def with_confidence(self) -> bool:
        return self.speech is not None and self.speech.with_confidence

    @property
    def argmax_only(self) -> bool:
        """Whether search needs only each row's best token, and no score."""
        reweights = self.repetition_penalty != 1.0 or self.sequence_bias
        return self.num_beams == 1 and not (self.with_scores or reweights or self.reads_whole_rows)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], vocabulary: int) -> "SearchOptions":
        given = {name: value for name, value in settings.items() if value is not None}
        values = {name: given[name] for name in _PLAIN & given.keys()}
        if "top_k" in settings:
            values["top_k"] = settings["top_k"] or 0
        if "min_new_tokens" in given:
            values["min_length"] = 0

        values.update({name: token_list(given.get(name)) for name in _TOKENS})
        start = given.get("decoder_start_token_id", given.get("bos_token_id"))
        if len(token_list(start)) != 1:
            raise ValueError(f"decoder_start_token_id must be one token id, not {start!r}.")
        words = list(map(token_list, given.get("bad_words_ids", ())))
        biases = given.get("sequence_bias") or {}
        if not isinstance(biases, Mapping):
            biases = {tuple(tokens): bias for tokens, bias in biases}
        values["sequence_bias"] = [(token_list(k), bias) for k, bias in biases.items()]
        if stops := given.get("stop_strings"):
            if "tokenizer" not in given:
                raise ValueError("stop_strings needs the model's tokenizer. Pass tokenizer=.")
            values["stop_strings"] = StopStrings(stops, given["tokenizer"])
        ends = [[token] for token in values["eos_token_id"]]
        options = cls(
            start_token=token_list(start)[0],
            max_length=length_limit(settings),
            bad_words_ids=[word for word in words if word not in ends],
            processors=list(given.get("logits_processor", ())),
            sorts_sampled_beams=is_transformers_from(5, 24),
            phrases_see_start_token=is_transformers_from(5, 18),
            **values,
        )
        options.check_tokens(vocabulary)
        return options
