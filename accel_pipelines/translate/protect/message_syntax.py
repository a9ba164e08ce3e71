"""What a program parses in its own strings: date patterns, shortcuts, filters and separators.

These stay in a text as they are written, so that the memory's entries for it hold.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter

import regex

from accel_pipelines.translate.protect.bracket_names import BracketKind, bracket_names
from accel_pipelines.translate.protect.date_patterns import DATE_IN_SENTENCE, is_date_pattern
from accel_pipelines.translate.protect.spans import Role, Span
from accel_pipelines.translate.protect.tags import TAG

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
_PATTERNS = (
    (Role.BREAK, rf"{_FILTER}(?=;;|\||\s*+$|\n)|;;|(?<=\|){_GLOB}(?:[; ]{_GLOB}){{0,200}}+"),
    (Role.WORD, rf"{_FILTER}|(?<![\w*])\*\.[\w*?]++(?:\.\w++)*+"),
    (Role.WORD, _SHORTCUT),
    (Role.WORD, DATE_IN_SENTENCE),
    (Role.OPENING, rf"\^\[(?=[^\[\]]{{1,500}}+{_ATTRIBUTES})"),
    (Role.CLOSING, _ATTRIBUTES),
    (Role.OPENING, r"\[(?P<tag>[a-z]\w{0,30}+)\](?=(?s:.){0,500}?\[/(?P=tag)\])"),
    (Role.CLOSING, r"\[/[a-z]\w{0,30}+\]"),
    (Role.POSITIONAL, r"%#@\w++@"),
    # The placeholders of Apple's plurals, Symfony and Laravel.
    (Role.WORD, r"%\d++\$#@\w++@|%[a-z_]\w{2,60}+%(?![\w%(@]|[-+#.*]\d)"),
    (Role.WORD, r"\$\d(?![.,]?\d)|\$\[\w++\]|\\\(\w++\)"),  # MediaWiki's, and Swift's
    (Role.WORD, r"(?<![\w:\\\])>]):[A-Za-z_]\w++(?!:\S)"),
)
_ANY = regex.compile("|".join(f"(?P<_{at}>{own})" for at, (_, own) in enumerate(_PATTERNS)))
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
_OF_PHP = regex.compile(r"(?<![\w:]):[a-z]\w+|%[a-z_]\w+%")  # a placeholder
_PLURAL = regex.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|selectordinal)\s*+,")


def with_message_syntax(spans: Sequence[Span], text: str) -> Sequence[Span]:
    """`spans` were found by their looks, and give way to one of these that holds them."""
    whole = text.strip()
    if _VALUE.fullmatch(whole) or is_date_pattern(TAG.sub(" ", whole)):
        edges = [0, *(at for tag in TAG.finditer(text) for at in tag.span()), len(text)]
        between = zip(edges[::2], edges[1::2], strict=True)
        own = [Span(a, b, Role.WORD, text[a:b]) for a, b in between if a < b]
        tags = (span for span in spans if TAG.fullmatch(span.output))
        return sorted([*own, *tags], key=attrgetter("start"))
    for find in _separators, _parsed_parts, _names_in_brackets:
        spans = _over(spans, list(find(text)))
    return spans


def _parsed_parts(text: str) -> Iterator[Span]:
    for match in _ANY.finditer(text):
        yield _span(match, _PATTERNS[int(match.lastgroup[1:])][0])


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
        is_ranged &= len(intervals) > 1 or has_range or bool(_OF_PHP.search(text))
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
