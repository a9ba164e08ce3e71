"""A tokenizer's control tokens, which a user's text must never become."""

from collections.abc import Iterator, Mapping
from typing import Any

import regex

_BRACKETED = regex.compile(r"<\S+>|\[\S+\]")
# Gemma has these as added tokens, and they are ordinary text to it.
_HTML = regex.compile(
    r"</?(?:[abisu]|em|strong|su[bp]|code|span|div|img|ul|li|h\d|t[rhd]|t(?:able|head|body|foot)"
    r"|caption|blockquote|html|body|iframe|footer)>"
)


class ControlTokens:
    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = ids
        self._pattern = regex.compile(r"\L<tokens>", tokens=[*filter(None, ids), "\0\0"])

    @classmethod
    def of(cls, tokenizer: Any) -> "ControlTokens":
        """The special ones, and added ones such as Qwen's `<think>`. An added word is none."""
        template = str(getattr(tokenizer, "chat_template", None) or "")
        ids = dict(zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=False))
        for index, token in tokenizer.added_tokens_decoder.items():
            text = token.content
            is_markup = _BRACKETED.fullmatch(text) and not _HTML.fullmatch(text)
            in_template = text in template and regex.search(r"[^\w\s▁]", text)
            if token.special or is_markup or in_template:
                ids[text] = index
        return cls(ids)

    def first_in(self, text: str) -> str | None:
        found = self._pattern.search(text)
        return found and found[0]

    def cuts(self, text: str) -> Iterator[int]:
        """Places that leave no control token whole."""
        return (each.start() + 1 for each in self._pattern.finditer(text, overlapped=True))
