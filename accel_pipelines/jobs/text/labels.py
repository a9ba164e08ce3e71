"""Bullets, numbers and letters that label an item, and are no part of its sentence."""

import regex

_BULLET = r"[-*+•◦▪‣·●○■□→\u2013\u2014]|\[[ xX]\]"
_COUNTER = r"(?:\d{1,3}|\p{Ll}|\p{Lu}|[ivx]{2,6}|[IVX]{2,6})"
_SECTION = r"(?:\d{1,3}|\p{Lu})(?:\.\d{1,3}){1,5}"
# "1.5 million" and "1.5 Million" start with an amount.
_NO_AMOUNT = r"(?=\s++(?![MB]illi|Trilli|Thousand)\p{Lu}\p{Ll})"
_ABBREVIATION = r"\p{Ll}\.\s\p{L}\."  # as in German "z. B."
_LABEL = (
    rf"\(?{_COUNTER}\)|\[\p{{L}}\]|(?!{_ABBREVIATION}){_COUNTER}\.|\p{{Lu}}:"
    rf"|{_SECTION}(?:[.)]|{_NO_AMOUNT})"
)

ITEM = regex.compile(rf"(?:{_BULLET}|{_LABEL})\s")
LINE_START = regex.compile(rf"\s*+(?:(?:{_BULLET}|>++|#{{1,6}})\s++)*+")
SENTENCE_START = regex.compile(rf"\s*+(?:(?:{_LABEL})\s++){{0,3}}+")
# Of all labels, only this may as well be a name's initial.
INITIALS = regex.compile(r"(?r)(?<![\w.])(?:\p{Lu}\.\s++){1,3}")
MONSIEUR = regex.compile(r"\s*+M\.\s")
_USUAL_LETTERS = "ABCDEFGHIVX"


def is_likely_a_label(initials: str) -> bool:
    """Few lists get as far as "J."."""
    return len(initials.split()) == 1 and initials[0] in _USUAL_LETTERS
