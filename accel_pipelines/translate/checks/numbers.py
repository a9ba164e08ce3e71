"""Whether a translation has its source's numbers, and no others."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import regex
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

_DIGITS = regex.compile(r"\d+")
_AS_WRITTEN = regex.compile(r"[-\u2212]?\d(?:[.,:'\u2019\s\u066c]{0,2}\d)*+")
_THOUSANDS = regex.compile(r"(?<=\d)[.,'\u2019\s\u066c] ?(?=\d{3}(?!\d))")
_NO_FRACTION = regex.compile(r"(?<=\d)[:.,]00(?!\d)")
_CLOCK = regex.compile(r"(?i)(?<![\d:.])(\d{1,2})(?:[:.]\d\d)? ?(?:[ap]\.? ?m\b|o'clock|Uhr|h\b)")
_DECIMAL = regex.compile(r"(?<![\d.,])([0-9]{1,9})[.,]([0-9]{0,9}[1-9])0*(?![.,]?\d)")
_NEGATIVE = regex.compile(r"(?<=^|[^\d\s]\s|\()[-\u2212]([0-9]+)")
_OFTEN_SPELT_OUT = 12
_MOST_DIGITS_IN_WORDS = 15
_PURPOSES = (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL, FormatPurpose.YEAR)
_NOT_A_LETTER = regex.compile(r"\band\b|[^\p{L}\p{M}]")
# Amounts that English gives in other words than their own.
_ENGLISH = [
    (regex.compile(pattern), words)
    for pattern, words in (
        (r"\ban? (?=hundred|thousand|[mb]illion)", "one "),
        (r"\b(?:dozen|noon|midday)\b", "twelve"),
        (r"\bhalf\b", "five thirty fifty"),
        (r"\bfortnight\b", "fourteen"),
        (r"\bdecade\b", "ten"),
        (r"ties\b", "ty"),
    )
]


def changes_a_number(source: str, text: str, language: str | None) -> bool:
    """Separators, the order, a clock of 24 hours and numbers in words are no change."""
    if not _DIGITS.search(source + text) or _AS_WRITTEN.findall(source) == _AS_WRITTEN.findall(
        text
    ):
        return False
    ours, theirs = _numbers(source), _numbers(text)
    lost, new = ours - theirs, theirs - ours
    for hour in map(int, _CLOCK.findall(source) + _CLOCK.findall(text)):
        for one, other in (hour, (hour + 12) % 24), ((hour + 12) % 24, hour):
            if lost[str(one)] and new[str(other)]:
                lost, new = lost - Counter([str(one)]), new - Counter([str(other)])
    if any(map(_is_large, lost)) or (lost and new) or _changes_a_fraction_or_sign(source, text):
        return True
    return not all(number in ours or _is_in_words(number, source, language) for number in new)


def _is_large(number: str) -> bool:
    return len(number) > 2 or int(number) > _OFTEN_SPELT_OUT


def _is_in_words(number: str, source: str, language: str | None) -> bool:
    if (speller := _speller(language)) is None or len(number) > _MOST_DIGITS_IN_WORDS:
        return not _is_large(number)
    source = source.casefold()
    for pattern, words in _ENGLISH if language == "en" else ():
        source = pattern.sub(words, source)
    letters = _NOT_A_LETTER.sub("", source)
    spellings = (_NOT_A_LETTER.sub("", each.casefold()) for each in _spellings(speller, number))
    if language == "en":  # Its number words stand apart, so "often" holds no "ten".
        apart = (r"(?:\W|\band\b)*+".join(each) for each in spellings if each in letters)
        return any(regex.search(rf"\b{each}s?\b", source) for each in apart)
    return any(each in letters for each in spellings)


@cache
def _speller(language: str | None) -> RbnfEngine | None:
    is_known = language in RbnfEngine.get_supported_languages()
    return RbnfEngine.for_language(language) if language and is_known else None


def _spellings(speller: RbnfEngine, number: str) -> Iterator[str]:
    for purpose in _PURPOSES:
        with suppress(RbnfError, ValueError):  # A language may lack such numbers.
            yield from speller.format_number(int(number), purpose).text_by_ruleset.values()


def _changes_a_fraction_or_sign(source: str, text: str) -> bool:
    source, text = (_THOUSANDS.sub("", each) for each in (_CLOCK.sub("", source), text))
    for whole, fraction in _DECIMAL.findall(source):
        written = rf"(?<!\d)0*{whole.lstrip('0')}\D{{1,2}}{fraction}0*(?!\d)"
        if not regex.search(written, text) and regex.search("[0-9]", text):
            return True
    return any(
        not regex.search(rf"(?:[\p{{Pd}}\u2212]|(?i:minus|moins|menos)) ?{number}", text)
        for number in _NEGATIVE.findall(source)
    )


def _numbers(text: str) -> Counter[str]:
    runs = _DIGITS.findall(_THOUSANDS.sub("", _NO_FRACTION.sub("", text)))
    digits = ("".join(str(unicodedata.digit(digit, 0)) for digit in run) for run in runs)
    return Counter(number.lstrip("0") or "0" for number in digits)
