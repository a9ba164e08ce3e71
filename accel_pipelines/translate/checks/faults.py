"""The signs that a translation went wrong."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import regex

from accel_pipelines.languages.scripts import NOT_LATIN, UNSPACED
from accel_pipelines.translate.checks.numbers import changes_a_number
from accel_pipelines.translate.checks.registry import (
    CHANGED_NUMBER,
    CHANGED_SYMBOL,
    COPY,
    EMPTY,
    LENGTH_LIMIT,
    LOOP,
    STRANGE_LENGTH,
    UNKNOWN_TOKEN,
)
from accel_pipelines.translate.checks.replies import DENSE, weighted_length
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.protect.identifiers import is_name

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_SHORT_REPEATS = regex.compile(r"(?=.{0,3}\p{L})(.{2,11}?)\1{3}")
_LONG_REPEATS = regex.compile(r"(?=.{0,3}\p{L})(.{12,120}?)\1{2}")
_LONG = 12  # the shortest period of a long repeat
_LONGEST_COUNTED = 1000
_NO_WORD = regex.compile(r"\W+")
_BEYOND_LATIN = re.compile("[^\0-\xff\u2010-\u2027]")  # and beyond the usual dashes and quotes
_SIGNS_TO_SPACES = bytes(32 if _NO_WORD.match(chr(code)) else code for code in range(256))
_ALL_BUT_LETTERS_TO_SPACES = bytes(code if chr(code).isalpha() else 32 for code in range(256))
_SHIFTS = [(8 * period, bytes(3 * period)) for period in range(2, _LONG)]
_SHORTEST, _LONGEST, _LEEWAY = 0.6, 2.0, 12  # ratios of lengths, and characters beyond them
_SURPLUS_WORDS = 3
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_AROUND_A_WORD = "()\"',.:;!?"
_COPIED_SHARE, _COPIED_WORDS = 0.8, 3
_BRACKETS = "()", "[]", "{}"
_ALIKE = str.maketrans("【】\u3014\u3015", "[][]")
_MAY_BE_A_SYMBOL = re.compile(
    r"[^ !\"',-;?A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u036f\u0400-\u052f\u2010-\u2027]"
)
# German's low quotes count as opening, and are no bracket.
_ANY_SYMBOL = regex.compile(r"[[\p{Ps}\p{Pe}\p{Sm}*^\uff0a\uff3e]--[\u201a\u201e]]", regex.V1)
# A plus beside a word or after a number, as in "18+", may well be put in words.
_OPERATOR = regex.compile(r"[=*^<>≤≥≠≈±\u00d7÷√]|(?<=[\w)] ?)\+(?= ?[\d(])|(?<= )\+(?= )")


def flag_reasons(source: str, output: Output, language: str | None) -> Iterator[str]:
    """Both texts are as the model had them, less their placeholders. `language` is the source's."""
    text = output.text
    if output.cut:
        yield LENGTH_LIMIT
    if output.has_unknown:
        yield UNKNOWN_TOKEN
    if not any(map(str.isalnum, text)):
        yield EMPTY
        return
    if _loops(text) and not _loops(source):
        yield LOOP
    elif not output.cut and _has_strange_length(source, text):
        yield STRANGE_LENGTH
    if not _lacks_many_words(source, text.lower()) and _is_copy(source, text):
        yield COPY
    if changes_a_number(source, text, language):
        yield CHANGED_NUMBER
    if changes_a_symbol(source, text):
        yield CHANGED_SYMBOL


def _loops(text: str) -> bool:
    """The searches are slow, and few texts have the recurring parts that they need."""
    plain = _with_spaces_alone(text.lower()) + " "
    return bool(
        (_has_short_period(plain) and _SHORT_REPEATS.search(plain))
        or (_has_long_period(plain) and _LONG_REPEATS.search(plain))
    )


def _with_spaces_alone(text: str) -> str:
    """One for each run of signs. Bytes are several times as quick as the pattern."""
    if _BEYOND_LATIN.search(text):
        return _NO_WORD.sub(" ", text)
    words = f"a{text}a".encode("latin-1", "replace").translate(_SIGNS_TO_SPACES).split()
    return b" ".join(words)[1:-1].decode("latin-1")


def _has_short_period(text: str) -> bool:
    """Shifted by its period and compared with itself, a repeat leaves a run of zeros."""
    size, low_bytes = len(text), int.from_bytes(text.encode("utf-32-le", "replace")[::4], "little")
    for bits, zeros in _SHIFTS:
        if zeros in (low_bytes ^ low_bytes >> bits).to_bytes(size, "little"):
            return True
    return False


def _has_long_period(text: str) -> bool:
    """A repeat has a piece of its shortest period twice, and one of half that length thrice."""
    for at in range(_LONG, len(text), _LONG):
        if text[at - _LONG : at] in text[at : at + 10 * _LONG]:
            halves = (text[x : x + _LONG // 2] for x in range(0, len(text) - _LONG, _LONG // 2))
            return len(text) > _LONGEST_COUNTED or any(text.count(each) > 2 for each in halves)
    return False


def _has_strange_length(source: str, text: str) -> bool:
    expected, length = weighted_length(source), weighted_length(text)
    if _SHORTEST * expected <= length <= _LONGEST * expected:
        return False
    # One word may be much longer than another, so a short text is strange only with other words.
    fewer, more = sorted([len(_WORD.findall(source)), len(_WORD.findall(text.lower()))])
    became_a_sentence = more > fewer and source[-1:].isalpha() and text.endswith(".")
    has_other_words = became_a_sentence or more >= max(2 * fewer, fewer + _SURPLUS_WORDS)
    leeway = 0 if has_other_words and not _UNSPACED.search(source + text) else _LEEWAY
    return not _SHORTEST * (expected - leeway) <= length <= _LONGEST * (expected + leeway)


def _lacks_many_words(source: str, written: str) -> bool:
    """Of those in lower case, which are no names. It is a quick proof that a text is no copy."""
    if source.isascii():
        most = len(source.encode().translate(_ALL_BUT_LETTERS_TO_SPACES).split())
    elif DENSE.search(source):
        return False
    else:
        most = len(_WORD.findall(source))
    spare = (1 - _COPIED_SHARE) * most + 0.01
    for word in source.split():
        if word.islower() and word.isalpha() and word not in written and (spare := spare - 1) < 0:
            return True
    return False


def _plain_words(source: str) -> list[str]:
    """Without names. A capital shows none in the first word, unless it has more."""
    spelt = (each for each in source.split() if not is_name(each.strip(_AROUND_A_WORD)))
    words = _WORD.findall(" ".join(spelt))
    opens = words and _WORD.search(source)[0] == words[0] and words[0][1:] == words[0][1:].lower()
    return [word for at, word in enumerate(words) if (opens and not at) or not word[0].isupper()]


def _is_copy(source: str, text: str) -> bool:
    """Names are copied rightly, so they count only in a long text that has nothing else."""
    words, written = _WORD.findall(source), set(_WORD.findall(text.lower()))
    plain = _plain_words(source)
    is_a_phrase = len(plain) > 1 and " " in source
    if written == set(map(str.lower, words)) and (is_a_phrase or NOT_LATIN.search(source)):
        if len(words) == 2 and _WORD.findall(text.lower())[0] != words[0].lower():
            return False  # Two terms, in the target's order.
        return any(len(word) > 1 for word in plain[1:] or plain)
    if not source.isascii() and DENSE.search(source):
        plain, written = DENSE.findall(source), set(text)
    elif len(plain) < _COPIED_WORDS <= len(words) // 2:
        if any(word.lower() not in written for word in plain[1:]):
            return False  # What is no name was translated.
        plain = words
    copied = sum(word.lower() in written for word in plain)
    return copied >= max(_COPIED_WORDS, _COPIED_SHARE * len(plain))


def changes_a_symbol(source: str, text: str) -> bool:
    """An aside may gain or lose both its brackets, since languages set asides off differently."""
    if not (_MAY_BE_A_SYMBOL.search(both := source + text) and _ANY_SYMBOL.search(both)):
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
