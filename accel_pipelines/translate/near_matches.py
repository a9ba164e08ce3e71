"""How near a text is to the source of a person's translation, and when that may stand in."""

import unicodedata
from typing import NamedTuple

import regex
from rapidfuzz.distance import Indel

from accel_pipelines.languages import scripts
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.protect.protection import Protection
from accel_pipelines.translate.protect.tags import Syntax, without_tags
from accel_pipelines.translate.segment.layout import Reader

LEAST_SCORE = 0.6  # Unrelated sentences of one language reach about 0.45.
_NARROW, _WIDE = ".!?:;,", "。！？：；，"  # noqa: RUF001
_CLOSING = f"{_NARROW}{_WIDE}…؟।  \u202f"
_TO_WIDE, _TO_NARROW = str.maketrans(_NARROW, _WIDE), str.maketrans(_WIDE, _NARROW)
_WORD, _SHORTEST_WORD = regex.compile(r"[\p{L}\p{M}]+"), 3
_ENDS_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー]$")


class Match(NamedTuple):
    source: str
    translation: str
    score: float  # 1 only for the same text


def similarity(one: str, other: str) -> float:
    """The share of their characters that both have in the same order. Letter case counts half."""
    one, other = (" ".join(without_tags(each).split()) for each in (one, other))
    share = Indel.normalized_similarity
    return (share(one, other) + share(one.lower(), other.lower())) / 2


def loose_form(text: str) -> str:
    """Without letter case and closing punctuation. Case folding would make "Maße" "Masse"."""
    return unicodedata.normalize("NFC", text).strip().rstrip(_CLOSING).lower()


def fitted(
    match: Match, text: str, syntax: Syntax, protection: Protection, language: str | None
) -> str | None:
    """The translation of a source with the text's loose form, closed as the text is.

    None if their code differs, as `%s` and `%S` do. `language` is the translation's.
    """
    reader = Reader(Glossary({}), protection)
    layouts = (reader.layout(each.strip(), syntax) for each in (text, match.source))
    ours, theirs = (
        [without_tags(span.output) for span in own.spans_in(0, len(own.text))] for own in layouts
    )
    if ours != theirs or not scripts.has_letters(text):
        return None
    if _recases_a_copied_word(match, text):
        return None
    translation = match.translation
    if (closing := _closing_of(text)) != _closing_of(match.source):
        bare = translation.rstrip(_CLOSING)
        if translation.endswith(".") and not _closing_of(match.source):  # an abbreviation's
            bare, closing = translation, "" if closing == "." else closing
        is_wide = _ENDS_WIDE.search(bare) and "..." not in closing
        translation = bare + closing.translate(_TO_WIDE if is_wide else _TO_NARROW)
    is_shouted = not ours and text.isupper() and not match.source.isupper()
    return scripts.raised(translation, language) if is_shouted else translation


def _recases_a_copied_word(match: Match, text: str) -> bool:
    """As from `-v` to `-V`, or from `MB` to `Mb`. A longer word's first letter means less."""
    copied = set(_WORD.findall(match.translation))
    sides = (_WORD.findall(unicodedata.normalize("NFC", each)) for each in (text, match.source))
    for ours, theirs in zip(*sides, strict=False):
        differs_within = ours[1:] != theirs[1:] and not text.isupper()
        if ours != theirs and theirs in copied and (differs_within or len(ours) < _SHORTEST_WORD):
            return True
    return False


def _closing_of(text: str) -> str:
    text = text.strip()
    return text[len(text.rstrip(_CLOSING)) :].strip()
