"""The patterns by which programs format dates: CLDR's, and those of Qt, .NET, moment, PHP and C."""

import regex

_LONGEST = 80
_LITERAL = regex.compile(r"""'[^']*+'|"[^"]*+"|\[[^\[\]]*+\]|\\.""")
_STRFTIME = regex.compile(r"%[-_0^#:]?[EO]?[A-Za-z]")
_ABBREVIATION = regex.compile(r"(?i)(?<![\w.%])(?:[ap]\.m|e\.g|i\.e)\b")
_LETTERS = regex.compile(r"\p{L}++")
# A field is one letter, as often as its width says.
_FIELD = regex.compile(r"([A-Za-z])\1{0,5}|[DMQWdw]{1,3}o|jS|LTS?|AP|ap")
_RUN_TOGETHER = regex.compile(r"(?:[yYMLdDEHhjmsSQGTZzXa])++")
_TELLING = regex.compile(
    r"yy|YY|MMM|LLL|EEE|ddd|MM(?:dd|DD)|[Hh]{2}mm|mmss|^(?:yM+E?d?|ME?d|[Hj]ms?|LTS?|HH|hh|mm)$"
)
_PART = r"(?:yyyy|YYYY|yy|YY|MM{1,3}+|mm|dd|DD|HH|hh|ss|SS)"
DATE_IN_SENTENCE = rf"(?<![\w./:-]){_PART}(?:[-./:T]{_PART}){{1,6}}+(?!\w)"


def is_date_pattern(text: str) -> bool:
    """Whether all its letters are fields, or quoted between fields. `Add` and `Hmm` are words."""
    if len(text) > _LONGEST or _ABBREVIATION.search(text):
        return False
    unquoted = _LITERAL.sub(" ", text)
    rest, conversions = _STRFTIME.subn(" ", unquoted)
    words = _LETTERS.findall(rest)
    if not all(_FIELD.fullmatch(each) or _is_run_of_fields(each) for each in words):
        return False
    if conversions or any(map(_TELLING.search, words)):
        return unquoted == text or not conversions
    return len(words) > (1 if unquoted == text else 2)


def _is_run_of_fields(word: str) -> bool:
    return bool(_RUN_TOGETHER.fullmatch(word) and _TELLING.search(word))
