"""What a program parses in its own strings: `[name]`, dates, shortcuts, filters and separators."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from operator import attrgetter

import regex

from accel_pipelines.translate.protect.spans import (
    RARER_SYMFONY,
    SYMFONY,
    Role,
    Rules,
    Span,
    finder,
    gaps,
)
from accel_pipelines.translate.protect.tags import TAG, span_of

_BRACKETED = re.compile(r"(?<![\w\]!\\])\[([A-Za-z_][\w.:-]{0,60})(?<![.:-])\](?![(\[])")
_IDENTIFIER = re.compile(r"_|[a-z][A-Z\d]|\w\w[.:]\w\w")
# What programs usually fill in, alone or at the end of a compound such as `username`.
_VALUE_NAME = re.compile(
    r"(?:[a-z-]*(?:name|count|number|amount|date|time|title|url|email|link|address|price|total)"
    r"|n|x|num|id|user|value|code|version|city|country|company|product|item|player|sender|author"
    r"|recipient|customer|site|year|month|day|days|hours|minutes|seconds|size|phone|token)"
)
_PROSE = re.compile(
    r"[a-z-]{2,}(?:ed|ing|al|able|ible|ive|ous|ly)|default|empty|none|new|more|edit|beta|sic|off|on"
    r"|unknown|hidden|draft|error|warning|note|yes|no|ok|other|auto|private|public|close|delete"
    r"|show|hide|help|obsolete|options?|enter|esc|tab|space|cancel|save|update|validate|discount"
)
_USAGE = re.compile(r"(?i)^usage:|(?<![\w-])--?[a-z]|\]\.\.\.")  # of a command


class BracketKind(Enum):
    PLACEHOLDER = auto()
    UNCLEAR = auto()


def bracket_names(text: str) -> Iterator[tuple[re.Match[str], BracketKind]]:
    """Without those that are surely prose."""
    if "[" not in text or _USAGE.search(text):
        return
    is_label = bool(_BRACKETED.fullmatch(text.strip()))
    tags = set(re.findall(r"\[/\w+\]", text))
    for found in _BRACKETED.finditer(text):
        name = found[1].lower()
        if _IDENTIFIER.search(found[1]):
            yield found, BracketKind.PLACEHOLDER
        elif not (is_label or _PROSE.fullmatch(name) or f"[/{found[1]}]" in tags):
            yield (
                found,
                BracketKind.PLACEHOLDER if _VALUE_NAME.fullmatch(name) else BracketKind.UNCLEAR,
            )


# The patterns by which programs format dates: CLDR's, and those of Qt, .NET, moment, PHP and C.
_LONGEST_DATE = 80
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
_DATE_IN_SENTENCE = rf"(?<![\w./:-]){_PART}(?:[-./:T]{_PART}){{1,6}}+(?!\w)"
_MODIFIER = (
    "(?i:ctrl|ctl|control|cmd|command|(?:cmd|command)or(?:ctrl|control)|alt|altgr|opt|option|shift"
    "|meta|super|hyper|win|windows|mod|accel|primary|fn|num)"
)
_NAMED_KEY = (
    r"(?i:F\d\d?|(?:page|pg) ?(?:up|down|dn)|(?:arrow ?)?(?:up|down|left|right)(?: arrow)?"
    r"|(?:caps|num|scroll) ?lock|esc(?:ape)?|tab|backtab|space(?:bar)?|backspace|enter|return"
    r"|del(?:ete)?|ins(?:ert)?|home|end|pause|break|print(?: ?screen)?|plus|minus|comma|period)"
)
_KEY = rf"(?:{_MODIFIER}|{_NAMED_KEY}|\w)(?!\w)"
_SHORTCUT = (
    rf"(?<![\w+-])(?:(?:{_MODIFIER}\+){{1,4}}(?:{_KEY}|\p{{Lu}}\w{{1,20}}+|[^\w\s<{{%])"
    rf"|(?=\p{{Lu}})(?:{_MODIFIER}(?: \+ |-)){{1,4}}{_KEY})"
    rf"|(?:<{_MODIFIER}>){{1,4}}\w++|[⌘⌥⇧⌃]{{1,4}}\+?(?:{_KEY})?"
)
_GLOB = r"[\w.?-]{0,40}+\*[\w.*?\[\]+-]{0,40}+"
_FILE = rf"(?:{_GLOB}|[\w.-]{{1,40}}+)"
_FILTER = rf"\( ?(?:[A-Z][\w.-]{{0,40}}+ ){{0,9}}{_GLOB}(?:[ ,;]{{1,2}}{_FILE}){{0,200}}+ ?\)"
_ATTRIBUTES = r"\]\([a-z]\w*+: ?[^()\n]{1,200}+\)"  # Apple's, as in ^[2 book](inflect: true)
RULES: Rules = {
    "last_filter": (Role.BREAK, rf"{_FILTER}(?=;;|\||\s*+$|\n)|;;"),
    "globs": (Role.BREAK, rf"(?<=\|){_GLOB}(?:[; ]{_GLOB}){{0,200}}+"),
    "filter": (Role.WORD, rf"{_FILTER}|(?<![\w*])\*\.[\w*?]++(?:\.\w++)*+"),
    "shortcut": (Role.WORD, _SHORTCUT),
    "date": (Role.WORD, _DATE_IN_SENTENCE),
    "attributed_start": (Role.OPENING, rf"\^\[(?=[^\[\]]{{1,500}}+{_ATTRIBUTES})"),
    "attributed_end": (Role.CLOSING, _ATTRIBUTES),
    "start_tag": (Role.OPENING, r"\[(?P<tag>[a-z]\w{0,30}+)\](?=(?s:.){0,500}?\[/(?P=tag)\])"),
    "end_tag": (Role.CLOSING, r"\[/[a-z]\w{0,30}+\]"),
    "apple_plural": (Role.POSITIONAL, r"%#@\w++@"),
    "numbered_apple_plural": (Role.WORD, r"%\d++\$#@\w++@"),
    "symfony": (Role.WORD, f"{SYMFONY}|{RARER_SYMFONY}"),
    "mediawiki": (Role.WORD, r"\$\d(?![.,]?\d)|\$\[\w++\]"),
    "swift": (Role.WORD, r"\\\(\w++\)"),
    "laravel": (Role.WORD, r"(?<![\w:\\\])>]):[A-Za-z_]\w++(?!:\S)"),
}
_parsed_parts = finder(RULES)
# A whole string that is a setting, as GTK's `default:LTR` is, a name in the code, or one key.
_VALUE = regex.compile(
    r"[a-z][\w-]*+(?:[:=][\w.+-]++)++|[a-z]\w*+(?:\.\w{2,}+){2,}+"
    r"|[A-Z][A-Z\d]*+(?:_[A-Z\d]++)++"
    r"|(?:sans-serif|serif|monospace)(?:-[a-z]++)*+"  # Android's fonts, and Swing's keys
    r"|(?:(?:control|ctrl|shift|alt|meta) )++(?:pressed |released )?[A-Z\d_]++"
    r"|(?i:ltr|rtl)|F\d\d?|Esc|Del|Ins|Pg(?:Up|Dn|Down)|#[\da-fA-F]{3,8}"
    r"|(?:application|audio|font|image|text|video)/(?:[\w.+-]*[.+-][\w.+-]++|plain|html|json|xml)",
    regex.ASCII,
)
_KEYWORDS = regex.compile(r"(?:[^\s;&][^;&\n]*+;){2,}+")  # of a desktop entry
_BARS_AND_BRACKETS = regex.compile(r"(?<!\\)\|++|[()\[\]{}]")
# Laravel's and Symfony's, before a plural's form: {0}, [2,*] or ]1,Inf[.
INTERVAL = regex.compile(
    r"(?<=^|\|) *+\K(?:\{[\d, ]++\}"
    r"|[\[\]] ?-?(?:[\d.]++|\*|Inf) ?(?:, ?\+?(?:[\d.]++|\*|Inf) ?)?[\[\]])"
)
# A placeholder. It is also sought in a whole file, where `"a":true` is none.
OF_PHP = re.compile(r"(?<![\w:\"/]):[a-z]\w+|%[a-z_]\w+%|\{\{ \w+ \}\}")
_PLURAL = regex.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|selectordinal)\s*+,")


def with_message_syntax(spans: Sequence[Span], text: str) -> Sequence[Span]:
    """`spans` were found by their looks, and give way to one of these that holds them."""
    whole = text.strip()
    if _VALUE.fullmatch(whole) or _is_date_pattern(TAG.sub(" ", whole)):
        between = gaps(list(map(span_of, TAG.finditer(text))), 0, len(text))
        own = [Span(a, b, Role.WORD, text[a:b]) for a, b in between if a < b]
        tags = (span for span in spans if TAG.fullmatch(span.output))
        return sorted([*own, *tags], key=attrgetter("start"))
    for found in _separators(text), _parsed_parts(text, 0, len(text)), _names_in_brackets(text):
        spans = _over(spans, list(found))
    return spans


def _names_in_brackets(text: str) -> Iterator[Span]:
    for found, kind in bracket_names(text):
        if kind is BracketKind.PLACEHOLDER:
            yield Span(*found.span(), Role.WORD, found[0])


def _separators(text: str) -> Iterator[Span]:
    if _KEYWORDS.fullmatch(text):
        yield from (_span(each, Role.BREAK) for each in regex.finditer(";", text))
    elif _PLURAL.search(text):
        yield from (_span(each, Role.WORD) for each in regex.finditer("#", text))
    elif "|" in text:
        intervals = [_span(each, Role.BREAK) for each in INTERVAL.finditer(text)]
        # To vue-i18n, the start of "{0} file | {0} files" is a placeholder.
        is_ranged = len({each.output for each in intervals}) == len(intervals)
        has_range = any("," in each.output for each in intervals)
        is_ranged &= len(intervals) > 1 or has_range or bool(OF_PHP.search(text.replace('"', " ")))
        yield from intervals if is_ranged else ()
        yield from bars_in(text)


def bars_in(text: str) -> Iterator[Span]:
    """Those between a plural's forms. One within brackets parts a command's choices."""
    depth = 0
    for sign in _BARS_AND_BRACKETS.finditer(INTERVAL.sub(lambda each: " " * len(each[0]), text)):
        if sign[0][0] != "|":
            depth = max(0, depth + (1 if sign[0] in "([{" else -1))
        elif not depth:
            yield _span(sign, Role.BREAK)


def _span(match: regex.Match, role: Role) -> Span:
    return Span(match.start(), match.end(), role, match[0])


def _over(spans: Sequence[Span], found: Sequence[Span]) -> Sequence[Span]:
    """One that would cut a span, or hide a parser's tag, is left out."""
    taken, covered = [], set[int]()
    for own in found:
        first = bisect_right(spans, own.start, key=attrgetter("end"))
        last = bisect_left(spans, own.end, key=attrgetter("start"))
        is_whole = all(own.start <= s.start and s.end <= own.end for s in spans[first:last])
        if is_whole and not TAG.search(own.output):
            taken.append(own)
            covered.update(range(first, last))
    kept = (span for at, span in enumerate(spans) if at not in covered)
    return sorted([*kept, *taken], key=attrgetter("start"))


def _is_date_pattern(text: str) -> bool:
    """Whether all its letters are fields, or quoted between fields. `Add` and `Hmm` are words."""
    if len(text) > _LONGEST_DATE or _ABBREVIATION.search(text):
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
