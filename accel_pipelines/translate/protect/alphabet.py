"""Characters that the model's vocabulary lacks: each gets a likeness, or is kept from the model."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

import regex

from accel_pipelines.languages.scripts import IN_WORD, LETTER, NOT_LATIN
from accel_pipelines.translate.protect.spans import Role, Span

_LIKENESSES = (
    (regex.compile(r"[\u2018-\u201b\u2032\u2039\u203a\u02bc\u00b4`]"), "'"),
    (regex.compile(r"[\p{Quotation_Mark}\u2033]"), '"'),
    (regex.compile(r"[\p{Pd}\u2212]"), "\N{EN DASH}-"),
    (regex.compile(r"\p{Zs}"), " "),
)
_INVISIBLE = "\u00ad\u200b\u2060\ufeff"  # These only guide line breaking.
_SURROGATE = regex.compile(r"\p{Cs}")  # No tokenizer takes half an emoji.
_NO_LETTERS = regex.compile(r"\P{L}+")
_PIECE = regex.compile(rf"(?P<word>{IN_WORD}+)|\X", regex.V1)


class Alphabet:
    def __init__(self, can_read: Callable[[str], bool], special_tokens: Sequence[str]) -> None:
        self._can_read = cache(lambda sign: not _SURROGATE.match(sign) and can_read(sign))
        self._readable: set[str] = set()
        tokens = [*filter(None, special_tokens), "\0\0"]
        self._special = regex.compile(r"\L<tokens>", tokens=tokens)
        self._special_start = re.compile(f"[{re.escape(''.join({each[0] for each in tokens}))}]")

    def has(self, text: str) -> bool:
        if text.isascii():  # several times as fast as the set
            return not text.encode().translate(None, self._readable_ascii)
        if self._readable.issuperset(text):
            return True
        self._readable.update(filter(self._can_read, set(text)))
        return self._readable.issuperset(text)

    @cached_property
    def _readable_ascii(self) -> bytes:
        return bytes(code for code in range(128) if self._can_read(chr(code)))

    def readable(self, text: str) -> str:
        """The text in the vocabulary's own quotes and dashes."""
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).translate(dict.fromkeys(map(ord, _INVISIBLE)))
        return text if self.has(text) else "".join(map(self._likeness, text))

    def writable(self, text: str) -> str | None:
        """The same for an output, whose letters must stay. A lost capital can be restored."""
        text = _NO_LETTERS.sub(
            lambda signs: self.readable(signs[0]), unicodedata.normalize("NFC", text)
        )
        return text if all(self.has(each) or self.has(each.lower()) for each in set(text)) else None

    def lacks_script_of(self, text: str) -> bool:
        """Whether many of the letters are of a script that the model cannot read.

        t5-small has some small Cyrillic letters by chance, and none of their capitals.
        """
        unreadable = [each for each in NOT_LATIN.findall(text) if not self.has(each + each.upper())]
        return len(unreadable) > 1 and 4 * len(unreadable) > len(LETTER.findall(text))

    def special_tokens(self, text: str, start: int, end: int) -> Iterator[Span]:
        if not self._special_start.search(text, start, end):
            return
        for token in self._special.finditer(text, start, end):
            yield Span(token.start(), token.end(), Role.WORD, token[0])

    def foreign_spans(self, text: str, start: int, end: int) -> Iterator[Span]:
        """What has no likeness: names, other scripts and signs."""
        if self.has(text[start:end]):
            return
        for piece in _PIECE.finditer(text, start, end):
            if not self._gets_by(piece[0], bool(piece["word"])):
                is_ornament = unicodedata.category(piece[0][0]) in ("So", "Cf", "Co")
                role = Role.ORNAMENT if is_ornament else Role.FOREIGN
                yield Span(piece.start(), piece.end(), role, piece[0])

    def _gets_by(self, piece: str, is_word: bool) -> bool:
        """A word in lower case is no name, and is better translated without its accents."""
        if is_word and not piece.islower():
            return self.has(unicodedata.normalize("NFC", piece))
        return piece.isspace() or self.has(self.readable(piece))

    def _likeness(self, character: str) -> str:
        if self._can_read(character):
            return character
        choices = next((each for kind, each in _LIKENESSES if kind.match(character)), "")
        if not choices and regex.match(r"\p{Latin}", character):
            choices = unicodedata.normalize("NFD", character)[0]
        return next(filter(self._can_read, choices), character)
