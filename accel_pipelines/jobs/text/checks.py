"""The signs that a translation went wrong."""

import unicodedata
from collections import Counter
from collections.abc import Iterator

import regex

from accel_pipelines.pipelines.sentence_model import Output

LAST_RESORT = "last_resort"

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_DENSE = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}]")
_DENSE_WEIGHT = 2.5  # the Latin letters that say as much as one of those
_SHORT_REPEATS = regex.compile(r"(?=.{0,3}\p{L})(.{2,11}?)\1{3}")
_LONG_REPEATS = regex.compile(r"(?=.{0,3}\p{L})(.{12,120}?)\1{2}")
_RECURRING = 24  # A long repeat has this many characters twice over.
_THOUSANDS = regex.compile(r"(?<=\d)[.,'\u2019\s\u066c] ?(?=\d{3}(?!\d))")
_NO_FRACTION = regex.compile(r"(?<=\d)[:.,]00(?!\d)")
_CLOCK = regex.compile(r"(?i)(?<![\d:.])(\d{1,2})(?:[:.]\d\d)? ?(?:[ap]\.? ?m\b|o'clock|Uhr|h\b)")
_DECIMAL = regex.compile(r"(?<![\d.,])([0-9]{1,9})[.,]([0-9]{0,9}[1-9])0*(?![.,]?\d)")
_NEGATIVE = regex.compile(r"(?<=^|[^\d\s]\s|\()[-\u2212]([0-9]+)")
_SHORTEST, _LONGEST, _LEEWAY = 0.6, 2.0, 12  # ratios of lengths, and characters beyond them
_COPIED_SHARE, _COPIED_WORDS = 0.8, 3
_OFTEN_SPELT_OUT = 12


def flag_reasons(source: str, output: Output) -> Iterator[str]:
    """Both texts are as the model had them, less their placeholders."""
    text = output.text
    if output.cut:
        yield "length_limit"
    if output.has_unknown:
        yield "unknown_token"
    if not any(map(str.isalnum, text)):
        yield "empty"
        return
    if _loops(text) and not _loops(source):
        yield "loop"
    elif not output.cut and _has_strange_length(source, text):
        yield "strange_length"
    if _is_copy(source, text):
        yield "copy"
    if _changes_a_number(source, text):
        yield "changed_number"


def _loops(text: str) -> bool:
    plain = regex.sub(r"\W+", " ", text.lower()) + " "
    # The search for long repeats is slow, and few texts can have one.
    windows = [plain[end - _RECURRING : end] for end in range(_RECURRING, len(plain) + 1)]
    recurs = len(set(windows)) < len(windows)
    return bool(_SHORT_REPEATS.search(plain) or (recurs and _LONG_REPEATS.search(plain)))


def _has_strange_length(source: str, text: str) -> bool:
    expected, length = (
        len(each) + (_DENSE_WEIGHT - 1) * len(_DENSE.findall(each)) for each in (source, text)
    )
    return not _SHORTEST * (expected - _LEEWAY) <= length <= _LONGEST * (expected + _LEEWAY)


def _is_copy(source: str, text: str) -> bool:
    """Names are copied rightly, so they count only in a long text that has nothing else."""
    words, written = _WORD.findall(source), set(_WORD.findall(text.lower()))
    plain = [word for at, word in enumerate(words) if at == 0 or not word[0].isupper()]
    if _DENSE.search(source):
        plain, written = _DENSE.findall(source), set(text)
    elif len(plain) < _COPIED_WORDS <= len(words) // 2:
        plain = words
    copied = sum(word.lower() in written for word in plain)
    return copied >= max(_COPIED_WORDS, _COPIED_SHARE * len(plain))


def _changes_a_number(source: str, text: str) -> bool:
    """Separators, the order, a clock of 24 hours and a small number in words are no change."""
    ours, theirs = _numbers(source), _numbers(text)
    lost, new = ours - theirs, theirs - ours
    for hour in map(int, _CLOCK.findall(source) + _CLOCK.findall(text)):
        for one, other in (hour, (hour + 12) % 24), ((hour + 12) % 24, hour):
            if lost[str(one)] and new[str(other)]:
                lost, new = lost - Counter([str(one)]), new - Counter([str(other)])
    large = any(len(number) > 2 or int(number) > _OFTEN_SPELT_OUT for number in lost)
    return large or bool(lost and new) or _changes_a_fraction_or_sign(source, text)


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
    runs = regex.findall(r"\d+", _THOUSANDS.sub("", _NO_FRACTION.sub("", text)))
    digits = ("".join(str(unicodedata.digit(digit, 0)) for digit in run) for run in runs)
    return Counter(number.lstrip("0") or "0" for number in digits)
