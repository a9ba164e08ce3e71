"""Whether a translation has its source's brackets and operators."""

import unicodedata
from collections import Counter

import regex

_BRACKETS = "()", "[]", "{}"
_ALIKE = str.maketrans("【】\u3014\u3015", "[][]")
_ANY = regex.compile(r"[\p{Ps}\p{Pe}\p{Sm}*^\uff0a\uff3e]")
# A plus beside a word or after a number, as in "18+", may well be put in words.
_OPERATOR = regex.compile(r"[=*^<>≤≥≠≈±\u00d7÷√]|(?<=[\w)] ?)\+(?= ?[\d(])|(?<= )\+(?= )")


def changes_a_symbol(source: str, text: str) -> bool:
    """An aside may gain or lose both its brackets, since languages set asides off differently."""
    if not _ANY.search(source + text):
        return False
    source, text = (
        unicodedata.normalize("NFKC", each).translate(_ALIKE) for each in (source, text)
    )
    if any(_unpaired(source, pair) != _unpaired(text, pair) for pair in _BRACKETS):
        return True
    ours, theirs = (Counter(_OPERATOR.findall(each)) for each in (source, text))
    if any(source.count(sign) != text.count(sign) for sign in ours | theirs):
        return True
    return bool(ours) and any(source.count(pair[0]) > text.count(pair[0]) for pair in _BRACKETS)


def _unpaired(text: str, pair: str) -> tuple[int, int]:
    """How many open, and how many close, without a partner."""
    opened = stray = 0
    for sign in filter(pair.__contains__, text):
        if sign == pair[0]:
            opened += 1
        elif opened:
            opened -= 1
        else:
            stray += 1
    return opened, stray
