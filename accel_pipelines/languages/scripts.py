"""What depends on a script or a language: spaces between words, and capitals."""

from string import ascii_uppercase

import regex

# The inside of a character class, for scripts that put no spaces between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# A character that continues a word, so that no term can end before it or start after it.
IN_WORD = rf"[[\w]--[{UNSPACED}]]"
LINE_BREAKS = r"\p{Cc}\u2028\u2029"  # Tabs and other control characters part a text as well.
LETTER = regex.compile(r"\p{L}")
NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)
# At a line's end, these may well have more of their sentence after them.
TITLE = regex.compile(r"\b(?:Mrs?|Ms|Dr|Prof|St)\.$")
ABBREVIATION = regex.compile(rf"{TITLE.pattern}|\b\p{{L}}\.(?:\p{{L}}\.)?$|\b(?:vs|etc|No)\.$")

_WITHOUT_SPACES_BETWEEN_SENTENCES = ("zh", "ja", "yue")
_SHOUTED = regex.compile(r"\b(?=[\p{Lu} ']{0,12}\p{Lu}{4})\p{Lu}++(?:[ ']\p{Lu}++){2,}+\b")
_FOUR_CAPITALS = regex.compile(r"\p{Lu}{4}")  # far quicker to look for
_CAPITALS_AS_A = bytes.maketrans(ascii_uppercase.encode(), b"A" * len(ascii_uppercase))
_DOTTED_I = ("tr", "az")
_NO_SPACE = regex.compile(rf"[{UNSPACED}\u3001\u3002\uff0c]{{2}}")


def has_letters(text: str) -> bool:
    return text[:1].isalpha() or bool(LETTER.search(text))


def space_between(last: str, first: str) -> str:
    """What joins two lines, by the characters on either side."""
    return "" if _NO_SPACE.match(last + first) else " "


def sentence_gap(own: str, before: str, target: str | None) -> str:
    """What stands between two sentences. `before` is the last character of the first's source."""
    if target in _WITHOUT_SPACES_BETWEEN_SENTENCES:
        return "" if own == " " else own
    unspaced = not own and target and (not before.isascii() or before.isalpha())
    return " " if unspaced else own


def _has_four_capitals(text: str) -> bool:
    if text.isascii():
        return b"AAAA" in text.encode().translate(_CAPITALS_AS_A)
    return bool(_FOUR_CAPITALS.search(text))


def has_shouting(text: str) -> bool:
    """Whether a model would read any of it in lower case."""
    return in_capitals(text) or without_shouting(text, None) != text


def in_capitals(text: str) -> bool:
    """Wholly, or but for a word."""
    if not _has_four_capitals(text) and any(map(str.islower, text)):
        return False
    capitals, small = sum(map(str.isupper, text)), sum(map(str.islower, text))
    return capitals > 1 and (not small or (capitals > 4 * small and bool(_SHOUTED.search(text))))


def without_shouting(text: str, language: str | None) -> str:
    """Several words in capitals are lowered, unless all may be abbreviations."""
    if not _has_four_capitals(text):
        return text
    return _SHOUTED.sub(lambda run: lowered(run[0], language), text)


def lowered(text: str, language: str | None) -> str:
    if language in _DOTTED_I:
        text = text.replace("I", "\N{LATIN SMALL LETTER DOTLESS I}").replace("İ", "i")
    return regex.sub(r"\bi\b", "I", text.lower()) if language == "en" else text.lower()


def raised(text: str, language: str | None) -> str:
    return (text.replace("i", "İ") if language in _DOTTED_I else text).upper()


_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

ALIGNED_WORD = regex.compile(
    rf"\[\d+\]|(?=[{_UNSPACED}])\X|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+|\d+(?:[.,:]\d+)*|[^\s]",
    regex.V1,
)
