"""Which of the glossary's terms a model may inflect, and whether it has used them."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import regex

from accel_pipelines.languages.scripts import UNSPACED

_WORD = regex.compile(r"[\p{L}\p{M}]+")
_ONLY_WORDS = regex.compile(r"[\p{L}\p{M}]+(?:[ '\u2019-][\p{L}\p{M}]+)*")
_INNER_CAPITAL = regex.compile(r"\p{L}\p{Lu}")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}])\p{M}+")
_ENDING = regex.compile(r"(?<=.{3})[aeiouyаеиоуыэюяьαεηιουω]{1,2}$|(?<=.{4}).$")  # noqa: RUF001
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_SHORTEST_STEM, _SHORTEST_IN_COMPOUNDS = 3, 4
# Languages with compounds, or with articles and prepositions as prefixes.
_JOINING_WORDS = (
    "af", "ar", "da", "de", "et", "fi", "he", "hu", "is", "ko", "lb", "nb", "nl", "nn", "no", "sv",
)  # fmt: skip


def may_inflect(term: str, translation: str) -> bool:
    """A term that is kept, or that has digits, signs or inner capitals, is set in as it stands."""
    are_words = _ONLY_WORDS.fullmatch(term) and _ONLY_WORDS.fullmatch(translation)
    is_name = term.casefold() == translation.casefold() or _INNER_CAPITAL.search(translation)
    return bool(are_words) and not is_name


def uses_all(text: str, terms: Sequence[tuple[str, str]], language: str | None) -> bool:
    """Whether the text has each word of the terms' translations as often, with any ending."""
    words = Counter(word for _, each in terms for word in _words_that_count(_folded(each)))
    untranslated = {word for term, _ in terms for word in _WORD.findall(_folded(term))} - {*words}
    plain = _WORD.sub(lambda word: "" if word[0] in untranslated else word[0], _folded(text))
    joins = language is None or language in _JOINING_WORDS
    return all(len(regex.findall(_pattern(w, joins), plain)) >= n for w, n in words.items())


def _folded(text: str) -> str:
    """Without accents, which a form may gain, as "Häuser" does."""
    bare = _ACCENT.sub("", unicodedata.normalize("NFD", text.casefold()))
    return unicodedata.normalize("NFC", bare)


def _words_that_count(term: str) -> list[str]:
    """An article or a preposition within a term may change altogether."""
    words = _WORD.findall(term)
    return [w for w in words if len(w) >= _SHORTEST_STEM or not w.isascii()] or words


def _pattern(word: str, joins: bool) -> str:
    if _UNSPACED.search(word):
        return regex.escape(word)
    stem = _ENDING.sub("", word)
    start = "" if joins and len(stem) >= _SHORTEST_IN_COMPOUNDS else r"\b"
    return (
        start
        + regex.escape(stem)
        + (r"\b" if len(stem) < _SHORTEST_STEM and stem.isascii() else "")
    )
