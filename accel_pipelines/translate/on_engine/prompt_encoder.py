"""Sets texts into a prompt, in which they stay text."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from accel_pipelines.engine.prefix_cache import common_length
from accel_pipelines.translate.model import Query
from accel_pipelines.translate.on_engine.inputs import (
    TOKENIZER_LOCK,
    TextEncoder,
    plain_tokens,
    refuse_huge,
    token_limit,
    too_long,
)
from accel_pipelines.translate.prompts.direction import Instruction

_ANCHOR = "0"  # It joins no token after it, and takes the space that starts a text.


def within_frame(frame: Sequence[int], tokens: Sequence[int]) -> slice:
    """Where a text's own tokens lie: between the start and the end that `frame` has too."""
    start = common_length(frame, tokens)
    return slice(start, len(tokens) - common_length(frame[start:][::-1], tokens[start:][::-1]))


class PromptEncoder(TextEncoder):
    def __init__(
        self,
        tokenizer: Any,
        config: Any,
        truncation: Any,
        source: str | None,
        instruction: Instruction,
    ) -> None:
        is_decoder = not config.is_encoder_decoder
        own = config.get_text_config() if is_decoder else config
        super().__init__(tokenizer, own, truncation, source)
        self._instruction = instruction
        self._first, self._last = self._special_tokens(is_decoder)
        self.frame = self.tokens(Query(""))
        self.positions = token_limit(own) if is_decoder else self._limit
        # A decoder's positions must hold the translation too.
        self.longest = (self.positions - len(self.frame)) // (2 if is_decoder else 1)
        self._limit = self.positions
        if self.longest < 1:
            raise ValueError(
                f"The prompt has {len(self.frame)} tokens, which leaves a text no room in this "
                f"model's {self.positions}. Pass a shorter prompt."
            )

    def encode(self, texts: Sequence[str], first_index: int) -> list[list[int]]:
        return [self._fitted(text.strip(), index) for index, text in enumerate(texts, first_index)]

    def tokens(self, query: Query) -> list[int]:
        """Those of the whole prompt, which is cut only within a text's own control tokens."""
        prompt, cuts = "", []
        for part, is_given in self._instruction.parts(query):
            if is_given:
                cuts += [len(prompt) + cut for cut in self._instruction.controls.cuts(part)]
            prompt += part
        return [*self._first, *self._in_pieces(prompt, cuts), *self._last]

    def text_tokens(self, text: str) -> list[int]:
        """Without the prompt."""
        return self._in_pieces(text, list(self._instruction.controls.cuts(text)))

    def _in_pieces(self, text: str, cuts: list[int]) -> list[int]:
        first, *later = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
        return self._plain(first) + [each for piece in later for each in self.continuation(piece)]

    def _fitted(self, text: str, index: int) -> list[int]:
        """Truncation takes from the text, and never from the instruction."""
        if not self._truncation["truncation"]:
            refuse_huge(text, index, self.longest)
        text = self._part_to_read(text, index)
        most = len(self.frame) + self.longest
        while (surplus := len(tokens := self.tokens(Query(text))) - most) > 0:
            if not self._truncation["truncation"]:
                raise too_long(index, self.longest)
            kept = len(text) * self.longest // (self.longest + surplus)
            from_left = self._tokenizer.truncation_side == "left"
            text = text[len(text) - kept :] if from_left else text[:kept]
        self._check(tokens, index)
        return tokens

    def _plain(self, text: str) -> list[int]:
        return plain_tokens(self._tokenizer, text)

    def continuation(self, text: str) -> list[int]:
        anchor, tokens = self._plain(_ANCHOR), self._plain(_ANCHOR + text)
        return tokens[len(anchor) :] if tokens[: len(anchor)] == anchor else self._plain(text)

    def _special_tokens(self, is_decoder: bool) -> tuple[list[int], list[int]]:
        """Those before a text and after it. A decoder's prompt must not end."""
        if not self._instruction.adds_special_tokens:
            return [], []
        with TOKENIZER_LOCK, self._source_language():
            bare, whole = self._plain(_ANCHOR), self._tokenizer.encode(_ANCHOR)
        start = whole.index(bare[0])
        return whole[:start], [] if is_decoder else whole[start + len(bare) :]
