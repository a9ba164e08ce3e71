"""The `generate` options that search implements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from accel_pipelines.common.compat import generation_defaults
from accel_pipelines.engine.request import length_limit, token_list

_PLAIN = {
    "num_beams", "num_return_sequences", "min_length", "length_penalty", "early_stopping",
    "repetition_penalty", "no_repeat_ngram_size", "renormalize_logits", "do_sample", "temperature",
    "top_k", "top_p",
}  # fmt: skip
_TOKENS = {"eos_token_id", "forced_bos_token_id", "forced_eos_token_id", "suppress_tokens"}
_DERIVED = {
    "max_length", "max_new_tokens", "min_new_tokens", "decoder_start_token_id", "bos_token_id",
    "bad_words_ids", "logits_processor",
}  # fmt: skip
_WITHOUT_EFFECT_ON_SEARCH = {"pad_token_id", "use_cache"}
_FOR_SAMPLING = {"min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"}

# In `generate`, a caller's processor of one of these classes replaces the option's own.
_PROCESSOR_OPTIONS = {
    "RepetitionPenaltyLogitsProcessor": ("repetition_penalty",),
    "NoRepeatNGramLogitsProcessor": ("no_repeat_ngram_size",),
    "NoBadWordsLogitsProcessor": ("bad_words_ids",),
    "MinLengthLogitsProcessor": ("min_length", "min_new_tokens"),
    "MinNewTokensLengthLogitsProcessor": ("min_new_tokens",),
    "ForcedBOSTokenLogitsProcessor": ("forced_bos_token_id",),
    "ForcedEOSTokenLogitsProcessor": ("forced_eos_token_id",),
    "SuppressTokensLogitsProcessor": ("suppress_tokens",),
}


def unsupported_options(settings: Mapping[str, Any]) -> list[str]:
    """The settings that would change `generate`'s result, and that search does not have."""
    defaults = generation_defaults()
    active = {
        name
        for name, value in settings.items()
        if value is not None
        and not (isinstance(value, int | float | str) and value == defaults.get(name))
        and not (value is False and defaults.get(name) is None)
    }
    unsupported = active - _PLAIN - _TOKENS - _DERIVED - _WITHOUT_EFFECT_ON_SEARCH
    if not settings.get("do_sample"):
        unsupported -= _FOR_SAMPLING
    for processor in settings.get("logits_processor") or ():
        kind = type(processor).__name__
        replaced = active.intersection(_PROCESSOR_OPTIONS.get(kind, ()))
        unsupported.update(f"{name} together with a {kind}" for name in replaced)
    return sorted(unsupported)


@dataclass(frozen=True)
class SearchOptions:
    """Named as in `GenerationConfig`. Lengths count the start token."""

    start_token: int
    max_length: int
    min_length: int = 0
    eos_token_id: Sequence[int] = ()
    num_beams: int = 1
    num_return_sequences: int = 1
    length_penalty: float = 1.0
    early_stopping: bool | str = False
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    bad_words_ids: Sequence[Sequence[int]] = ()
    suppress_tokens: Sequence[int] = ()
    forced_bos_token_id: Sequence[int] = ()
    forced_eos_token_id: Sequence[int] = ()
    processors: Sequence[Callable[[Tensor, Tensor], Tensor]] = ()
    renormalize_logits: bool = False
    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    with_scores: bool = False

    @property
    def rows(self) -> int:
        """The most rows that one prompt has in a step."""
        return max(self.num_beams, self.num_return_sequences)

    @property
    def candidates(self) -> int:
        """Enough that a full set of beams goes on, even if each also ends in every way."""
        return max(2, 1 + len(self.eos_token_id)) * self.num_beams

    @property
    def fewest_to_sample(self) -> int:
        """A beam must keep one way to go on, beside every way to end."""
        return 1 if self.num_beams == 1 else self.candidates // self.num_beams

    @property
    def edits_scores(self) -> bool:
        """Beyond banning tokens, and forcing one."""
        forces_several = max(len(self.forced_bos_token_id), len(self.forced_eos_token_id)) > 1
        penalizes = self.repetition_penalty != 1.0
        return bool(self.processors or self.do_sample or penalizes or forces_several)

    @property
    def argmax_only(self) -> bool:
        """Whether search needs only each row's best token, and no score."""
        return self.num_beams == 1 and not self.with_scores and not self.edits_scores

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], vocabulary: int) -> "SearchOptions":
        given = {name: value for name, value in settings.items() if value is not None}
        values = {name: given[name] for name in _PLAIN & given.keys()}
        if "top_k" in settings:
            values["top_k"] = settings["top_k"] or 0
        if "min_new_tokens" in given:
            values["min_length"] = given["min_new_tokens"] + 1

        def known(name: str, tokens: Any) -> list[int]:
            if unknown := [token for token in token_list(tokens) if not 0 <= token < vocabulary]:
                raise ValueError(f"{name} has {unknown}, but the model has {vocabulary} tokens.")
            return token_list(tokens)

        values.update({name: known(name, given.get(name)) for name in _TOKENS})
        start = given.get("decoder_start_token_id", given.get("bos_token_id"))
        if len(token_list(start)) != 1:
            raise ValueError(f"decoder_start_token_id must be one token id, not {start!r}.")
        words = [known("bad_words_ids", word) for word in given.get("bad_words_ids", ())]
        ends = [[token] for token in values["eos_token_id"]]
        return cls(
            start_token=known("decoder_start_token_id", start)[0],
            max_length=length_limit(settings),
            bad_words_ids=[word for word in words if word not in ends],
            processors=list(given.get("logits_processor", ())),
            **values,
        )
