"""Restores a capital that the vocabulary lacks, where the model wrote its unknown token for it.

t5-small has `ö` and no `Ö`, so it writes `<unk>ffentlich` and `<unk>sterreich`. Its vocabulary has
`öffentlich`, which settles the first. For the second, the model scores the word with each such
small letter, and `österreich` is far likelier than the others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import regex

from accel_pipelines.engine.options import unsupported_options
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, token_list, with_limit
from accel_pipelines.engine.search.logits_processors import AllowedOutputs
from accel_pipelines.translate.on_engine.inputs import TOKENIZER_LOCK
from accel_pipelines.translate.on_engine.interfaces import GenerationRunner
from accel_pipelines.translate.on_engine.outputs import text_of
from accel_pipelines.translate.on_engine.resolved_options import ResolvedOptions

_UNKNOWN = "\N{REPLACEMENT CHARACTER}"
# It starts a word, or is the first word, as French "À" may be.
_AT_A_START = regex.compile(rf"(?<![\w{_UNKNOWN}]){_UNKNOWN}\p{{L}}++|^{_UNKNOWN} \p{{L}}++")
_SENTENCE_START = regex.compile(r"(?<=(?:^|[\p{STerm}:]\s)\W*)")
_CONTEXT = regex.compile(r"(?r)(?:\S{1,30} ){0,6}\S{0,30}")
_WORD_START, _STEM = "\u2581", 5  # SentencePiece's mark, and the letters that identify a word
_CLEAR_LEAD = 2.0  # in log-probability, over the second-best letter
_MOST_UNKNOWNS = 8  # An output with more is a loop, or in another script.
_SCORING = {
    "num_beams": 4,
    "num_return_sequences": 2,
    "do_sample": False,
    "length_penalty": 0.0,
    "early_stopping": False,
    "renormalize_logits": False,
}


@dataclass(frozen=True)
class UnknownCapitals:
    runner: GenerationRunner
    tokenizer: Any
    call: ResolvedOptions
    tokens_of: Callable[[str], list[int]]
    capital_nouns: bool  # as in German

    def restored(self, source: Sequence[int], output: Hypothesis) -> tuple[str, bool]:
        """The output's text, and whether an unknown token is still missing from it."""
        unknown = self.tokenizer.unk_token_id
        places = [at for at, token in enumerate(output.tokens) if at and token == unknown]
        if len(places) > _MOST_UNKNOWNS or not self._letters:
            return self._text(output.tokens), True
        # Decoding drops the unknown token, so a letter holds its place.
        letter = min(self._letters.values())
        tokens = [letter if at in places else token for at, token in enumerate(output.tokens)]
        text = self._text(tokens)
        for end in (len(self._text(tokens[: at + 1])) for at in places):
            text = text[: end - 1] + _UNKNOWN + text[end:]
        for word in _AT_A_START.finditer(text):
            if not self.capital_nouns and not _SENTENCE_START.match(text, word.start()):
                continue  # It may as well be a small letter, as in French "œuvre".
            before = _CONTEXT.match(text, 0, word.start())[0].replace(_UNKNOWN, "")
            if small := self._clear_choice(source, before, word[0][1:]):
                text = text[: word.start()] + small.upper() + text[word.start() + 1 :]
        return text.replace(_UNKNOWN, ""), _UNKNOWN in text

    @property
    def _can_score(self) -> bool:
        lacking = unsupported_options({**self.call.settings, **_SCORING})
        return self.runner.takes_logits_processors and not lacking

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        with TOKENIZER_LOCK:
            return self.tokenizer.get_vocab()

    @cached_property
    def _letters(self) -> dict[str, int]:
        """The small letters whose capitals the vocabulary lacks, with their tokens."""
        small = sorted(
            each for each in self._vocabulary if len(each.upper()) == 1 and each.islower()
        )
        unknown = self.tokenizer.unk_token_id
        return {
            each: self._vocabulary[each]
            for each in small
            if unknown in self.tokens_of(each.upper())
        }

    @cached_property
    def _stems(self) -> set[str]:
        """How the vocabulary's words begin, of those with one of the letters first."""
        words = (piece[1:] for piece in self._vocabulary if piece.startswith(_WORD_START))
        return {word[:_STEM] for word in words if word[:1] in self._letters}

    def _text(self, tokens: list[int]) -> str:
        return text_of(Hypothesis(tokens, 0.0), self.tokenizer, self.call.options)

    def _clear_choice(self, source: Sequence[int], before: str, rest: str) -> str | None:
        known = [letter for letter in self._letters if (letter + rest)[:_STEM] in self._stems]
        if len(known) == 1:
            return known[0]
        likeliest = self._likeliest(source, before, rest) if self._can_score else None
        return likeliest if not known or likeliest in known else None

    def _likeliest(self, source: Sequence[int], before: str, rest: str) -> str | None:
        """One beam search, which may only spell the word with one of the letters."""
        settings = self.call.settings
        first = token_list(settings.get("forced_bos_token_id"))[:1]
        end = token_list(settings.get("eos_token_id"))[:1]
        letter_of = {
            (*first, *self.tokens_of(before + letter + rest), *end): letter
            for letter in self._letters
        }
        only = [AllowedOutputs(letter_of)]
        settings = with_limit({**settings, **_SCORING}, max(map(len, letter_of)))
        request = GenerationRequest([source], {**settings, "logits_processor": only}, True)
        [[best, second]] = self.runner.generate(request)
        is_clear = best.score - second.score >= _CLEAR_LEAD
        return letter_of.get(tuple(best.tokens[1:])) if is_clear else None
