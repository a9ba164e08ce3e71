"""Finds what must come out as it went in."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

import regex

from accel_pipelines.languages.scripts import UNSPACED


class Role(Enum):
    WORD = auto()  # stands for a word of the sentence, and may move
    POSITIONAL = auto()  # the same, but keeps its order among its kind
    FOREIGN = auto()  # a word or sign that the vocabulary lacks
    TERM = auto()  # from the glossary
    OPENING = auto()
    CLOSING = auto()
    ORNAMENT = auto()  # no part of the grammar, such as an emoji
    BREAK = auto()  # ends a sentence


class Span(NamedTuple):
    start: int
    end: int
    role: Role
    output: str


Finder = Callable[[str, int, int], Iterable[Span]]  # in a text, from a start to an end
WORDS = (Role.WORD, Role.POSITIONAL, Role.FOREIGN, Role.TERM)
TAGS = (Role.OPENING, Role.CLOSING)

_VALUE = r"""(?:"[^"<]*+"|"[^"]{0,2000}"|'[^'<]*+'|'[^']{0,2000}')"""
_PROSE = r"(?: [\p{L}',]++){2,}+[.!?]?>"  # as in "<Press any key>" and "if a<b and if c>d"
_ANY_ATTRIBUTES = rf"""\s(?:{_VALUE}|[^<>"']++|["']){{0,200}}+"""
_BOOLEAN = (
    "allowfullscreen|async|autofocus|autoplay|checked|contenteditable|controls|crossorigin|default"
    "|defer|disabled|download|draggable|formnovalidate|hidden|inert|ismap|itemscope|loop|multiple"
    "|muted|noshade|novalidate|nowrap|open|playsinline|readonly|required|reversed|selected"
)
_ATTRIBUTES = rf"(?:(?i: (?:{_BOOLEAN})\b){{1,20}}+(?=>)|(?!{_PROSE}){_ANY_ATTRIBUTES})?"
# Whatever words follow, these are tags: WebVTT's voice, a custom element, and one that is closed.
_SURE_NAME = (
    r"(?<!\w<)v(?:\.[\w.-]++)?|[a-z]++[-:][\w:.-]++"
    r"|(?P<name>[A-Za-z]\w{0,30}+)(?=\s(?s:.){0,500}?</(?P=name)>)"
)
_BLOCK = "br|p|div|li|[uod]l|d[td]|t[rdh]|table|t(?:head|body)|h[1-6r]|blockquote|title|option"
_BBCODE = "[bius]|url|color|size|quote|code"
_PRINTF = (
    r"[-+#0']{0,3}(?:,(?=[\d.]*[df]))?(?:\d+|\*)?(?:\.(?:\d+|\*))?"
    r"(?:hh?|ll?|z)?(?:[sdifuxXeEgGcpr@]|[So]\b)"
)
_ADDRESS_CHARACTER = (
    r"""(?:[^\s<>"`()\[\]\p{Cc}\p{Pi}\p{Pf}\p{ExtPict}\u3000-\u303f\uff00-\uffef"""
    rf"{UNSPACED}]"
    rf"|(?<=[/=#_-])[{UNSPACED}]++)"  # In such scripts, the sentence goes on without a space.
)
_ADDRESS = (
    rf"(?:{_ADDRESS_CHARACTER}|\({_ADDRESS_CHARACTER}*+\)|\[{_ADDRESS_CHARACTER}*+\])+"
    r"(?<![.,;:!?'*…])"
)
_DOMAINS = "com|org|net|edu|gov|io|dev|app|ai|info|eu|uk|de|fr"
_LINK_TEXT = r"(?:[^\[\]]|\[[^\[\]]*+\])++"
_LINK_TARGET = r"""\((?:[^\s()]|\([^\s()]*+\))++(?: ++(?:"[^"\n]*+"|'[^'\n]*+'))?\)"""
_LINK_NAME = r"\[[^\[\]\n]{1,100}+\]"
# Words stand between two prices, or a space before the second, or a digit after its sign.
_NO_PRICES = (
    r"(?!\d[^$\\]{0,300}?(?: \p{L}{2,}+ |/\p{L}{2})|[^$\\]{0,300}?\p{L}{3},? \p{L}{3}(?!\())"
)
_DOLLAR_MATHS = (
    rf"(?<![\w$\\])\$(?![\s{{]){_NO_PRICES}[^$\n]{{1,300}}+(?<![\s\\])\$(?:th\b)?(?![\w{{(])"
    rf"|(?<![\w$\\])\$ {_NO_PRICES}(?=[^$\n]{{0,300}}[=^_\\])[^$\n]{{1,300}}+\$(?! ?\d|\w)"
    rf"|(?<!\$)\$\${_NO_PRICES}(?=[^$]{{0,2000}}[=^_\\]|\S|\s*+\n)[^$]{{1,2000}}+\$\$(?!\$)"
)
_TEX_ARGUMENT = r"\{(?:[^{}]|\{[^{}]*+\})*+\}"
_TEX_COMMAND = r"\\(?:[a-mo-qsu-z][a-z]++|text[a-z]*+|ref|tag)"  # and no "\n" before a word
_PLURAL_CASE = r"[=\w]{1,30}\s*\{"
_EMPHASIZED = r"[^\s*_~][^\n*_~]{0,200}?(?<!\s)"
_EMPHASIS = (  # with M for its mark
    (Role.OPENING, rf"(?<![\w*~\\/])M(?={_EMPHASIZED}M(?![\w*~]))"),
    (Role.CLOSING, rf"M(?![\w*~])(?<=(?<![\w*~\\/])M{_EMPHASIZED}M)"),
)
# In a row that starts with one, or within 30 rows of a table's rule, or just above that.
_TABLE_RULE = r"(?m:^)[ |:-]{0,9}-[ :]*+\|[ |:-]{2,999}+\r?(?m:$)"
_TABLE_BAR = (
    r"(?<!\\)\|(?:(?<=(?m:^)[ >]{0,9}\|[^\n]{0,2000}?)"
    rf"|(?=[^\n]{{0,2000}}+\n{_TABLE_RULE})"
    r"|(?<=-[ :]*\|[ |:-]{2,999}\r?(?:\n[^\n]{1,300}){1,30}))"
)
_PATHS = (
    (Role.WORD, rf"\b[A-Z]:\\(?:[\w.-]++(?: [\w().-]++){{0,3}}+\\(?=\w))*+{_ADDRESS}"),
    (Role.WORD, rf"\bdata:\w++/{_ADDRESS}"),
    (Role.WORD, rf"(?<![\w\\])\\\\[\w.-]++\\{_ADDRESS}"),
)
_IN_ANY_TEXT = (
    (Role.WORD, rf"(?i:(?<![a-z0-9])(?:[a-z][a-z0-9+]{{1,15}}://|www\.|mailto:){_ADDRESS})"),
    (Role.WORD, r"(?<![\w.+%-])\w[\w.+%'-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63})+"),
    (Role.WORD, rf"(?<![\w.-])(?:[\w-]{{1,63}}\.){{1,8}}(?:{_DOMAINS})\b(?:/(?:{_ADDRESS})?)?"),
    (Role.WORD, rf"(?<![\w.-])(?:[\w-]{{2,63}}\.){{1,8}}[a-z]{{2,6}}/{_ADDRESS}"),
    (Role.WORD, r"<%[=-](?:(?!<%|%>).){1,500}+%>"),  # ERB's and EJS's templates
    (Role.BREAK, r"<%(?:(?!<%|%>).){1,500}+%>"),
    # The syntax of an ICU message, around the texts of its cases.
    (Role.BREAK, rf"\{{\s*\w++\s*,\s*(?:plural|select\w*)\s*,\s*(?:offset:\d\s*)?{_PLURAL_CASE}"),
    (Role.BREAK, rf"\}}\s*{_PLURAL_CASE}|\}}\s*\}}|\{{%[^{{}}]*%\}}"),
    (Role.POSITIONAL, r"\{(?:[:!][^{}]{0,20})?\}"),
    (Role.WORD, r"\$?\{\{\{?[^{}]++\}?\}\}|[$%#]?\{[^{}\n]{1,100}+\}"),
    (Role.WORD, r"\{\w++:[^{}\s]{0,9}\{\w++\}[^{}\s]{0,9}\}|\$\(\w++\)"),
    (Role.WORD, rf"%(?:\d+\$|\([^()\s]++\)){_PRINTF}|%[A-Z_][A-Z_\d]++%|%%"),
    # "5%off" holds no placeholder.
    (Role.POSITIONAL, rf"(?<!\d)%{_PRINTF}|%{_PRINTF}(?!\p{{L}})"),
    (Role.WORD, r"(?<!\d)%\d{1,2}(?!\d)|(?<![A-Z])\$[A-Za-z_][A-Za-z_\d]*+|&#?\w{2,32};"),
    (Role.WORD, r"(?<![\w&])[@#]\p{L}\w++"),
    # Footnote marks, and whatever else would pass for a placeholder or a language's tag.
    (Role.WORD, r"\[\s*\d{1,4}\s*\]|(?i:X\d{1,4}X|ZQ\d{1,4})|>>\w++<<"),
    (Role.ORNAMENT, r"(?:\p{Regional_Indicator}++|(?=[\p{ExtPict}♪♫]|[\d#*]\ufe0f?\u20e3)\X)++"),
)  # fmt: skip
# The first that matches at a place wins. Every repeat is bounded or cannot start again inside
# itself, so that the search takes linear time.
_PATTERNS: tuple[tuple[Role, str], ...] = (
    (Role.BREAK, r"(?s:```(?:(?!```).)*+```)"),
    (Role.BREAK, r"```[\w+#-]*+(?=\r?\n|$)"),
    (Role.BREAK, r"(?si:<(?P<raw>pre|script|style)\b(?:(?!</?(?P=raw)\b).)*+</(?P=raw)>)"),
    (Role.WORD, r"(?si:<(?P<code>code|kbd|samp)\b(?:(?!</?(?P=code)\b).)*+</(?P=code)>)"),
    (Role.WORD, r"``[^\n]{1,500}?``|(?<!\p{Latin})`[^`\n]++`_{0,2}"),
    (Role.WORD, _DOLLAR_MATHS),
    (Role.WORD, r"(?s:\\\((?:(?!\\[()]).)++\\\)|\\\[(?:(?!\\[\[\]]).)++\\\])"),
    (Role.BREAK, r"(?s:\\begin\{(?P<maths>(?:equation|align|gather|math)\*?)\}"
     r"(?:(?!\\(?:begin|end)\{(?P=maths)\}).)*+\\end\{(?P=maths)\})"),
    (Role.WORD, rf"{_TEX_COMMAND}\*?(?:\[[^\[\]]*+\])?(?:{_TEX_ARGUMENT})++"),
    (Role.BREAK, r"<\?[a-z][^<>]*+>|(?i:<!doctype [^<>]*+>)"),
    (Role.ORNAMENT, r"(?s:<!--(?:(?!<!--|-->).)*+-->)|\{\\[^{}]++\}|<[\d:.]{5,20}>"),
    (Role.ORNAMENT, r"\x1b\[[\d;]{0,30}[A-Za-z]"),  # a terminal's colour
    *_PATHS,
    (Role.BREAK, rf"(?i:</?(?:{_BLOCK}){_ATTRIBUTES}/?>)|(?:\\[nrtN])++"),
    (Role.WORD, rf"(?<!\w){_TEX_COMMAND}\b|\\[*_#$%&~|\[\]]"),
    (Role.WORD, rf"<[\w:.-]++{_ATTRIBUTES}(?:(?<=/)|/)>|<img{_ATTRIBUTES}>"),
    (Role.OPENING, rf"<(?:[A-Za-z][\w:.-]*+{_ATTRIBUTES}|\d{{1,3}})>"),
    (Role.OPENING, rf"<(?:{_SURE_NAME}){_ANY_ATTRIBUTES}>"),
    # A link's definition, and links whose text is their name. Then footnotes, and indices.
    (Role.BREAK, rf"""(?m:^) {{0,3}}{_LINK_NAME}: ++(?=\S*[/.#]\w)\S++(?: ++["'(].*+)?(?m:\r?$)"""),
    (Role.BREAK, r"(?m:^)\[\^[\w-]++\]:"),
    (Role.WORD, rf"!?{_LINK_NAME}\[\]|\[{_LINK_NAME}\]|\[\^[\w-]++\]"),
    (Role.WORD, r"(?<!\w)[A-Za-z_]\w*+(?:\[[\w'\"]{1,30}+\]){2,}+(?<!\d\]\[\d++\])"),
    (Role.WORD, r"(?<!\w)[A-Za-z_]\w*+\[[ijkn](?: ?[-+] ?\d)?\](?![(\[]|(?s:.){0,500}?\[/i\])"),
    (Role.OPENING, rf"\[(?:{_BBCODE})(?:=[^\[\]]++)?\]"),
    (Role.CLOSING, rf"</[\w:.-]++\s*>|\[/(?:{_BBCODE})\]|\]{_LINK_TARGET}"),
    (Role.OPENING, rf"!?\[(?={_LINK_TEXT}\]{_LINK_TARGET}|(?!\d++\])[^\[\]]++\]{_LINK_NAME})"),
    (Role.CLOSING, rf"\](?<=\[[^\[\]]++\]){_LINK_NAME}"),
    (Role.OPENING, r"(?<![\w*])\*\*\*?(?=[^\s*])"),
    (Role.CLOSING, r"(?<=[^\s*])\*\*\*?(?![\w*])"),
    *((role, own.replace("M", mark)) for mark in (r"\*", "_", "~~") for role, own in _EMPHASIS),
    (Role.WORD, r"(?<!\w)__\p{L}\w{0,60}?__(?!\w)"),
    (Role.BREAK, _TABLE_BAR),
    *_IN_ANY_TEXT,
)  # fmt: skip
_DEFINITION = regex.compile(rf" *({_LINK_NAME}): ")
_BRACKETS = regex.compile(_LINK_NAME)
# Every pattern needs one of these, and most sentences have none.
_ASCII_SIGNS = r"[`<{}\\\[\]*_~|@%$&#]|:[/\w]|\.(?<=\w\.)\w|[XQxq]\d"
_SIGN = regex.compile(rf"{_ASCII_SIGNS}|[♪♫\p{{ExtPict}}\p{{Regional_Indicator}}\u20e3]")
_SIGN_IN_ASCII = re.compile(_ASCII_SIGNS)  # `re` looks several times as fast.
# Its sign comes before its first space, so none starts in these, and the search passes over them.
_PLAIN_WORDS = r"(?:[A-Za-z,]{1,30}+ (?=[A-Za-z]))++"


def _finder(patterns: Sequence[tuple[Role, str]]) -> Finder:
    source = "|".join(f"(?P<_{index}>{pattern})" for index, (_, pattern) in enumerate(patterns))
    compiled = cache(partial(regex.compile, f"{_PLAIN_WORDS}|{source}", regex.V1))

    def find(text: str, start: int, end: int) -> Iterator[Span]:
        has_sign = (_SIGN_IN_ASCII if text.isascii() else _SIGN).search(text, start, end)
        for match in compiled().finditer(text, start, end) if has_sign else ():
            if name := match.lastgroup:
                yield Span(match.start(), match.end(), patterns[int(name[1:])][0], match[0])

    return find


_all_spans = _finder(_PATTERNS)
spans_in_prose = _finder((*_PATHS, *_IN_ANY_TEXT))  # where a parser has found the markup


def marked_spans(text: str) -> list[Span]:
    """Addresses, placeholders, tags, code and emoji."""
    if not (spans := list(_all_spans(text, 0, len(text)))):
        return []
    # A link may be only its name, which its definition shows.
    definitions = (_DEFINITION.match(span.output) for span in spans if span.role is Role.BREAK)
    names = {each[1].casefold() for each in definitions if each}

    def links(text: str, start: int, end: int) -> Iterator[Span]:
        for link in _BRACKETS.finditer(text, start, end):
            if link[0].casefold() in names:
                yield Span(link.start(), link.end(), Role.WORD, link[0])

    return with_more(spans, links, text) if names else spans


def with_more(spans: Sequence[Span], find: Finder, text: str) -> list[Span]:
    """The spans, and those that `find` gives between them."""
    found = [span for gap in gaps(spans, 0, len(text)) for span in find(text, *gap)]
    return sorted([*spans, *found], key=attrgetter("start"))


def gaps(spans: Sequence[Span], start: int, end: int) -> Iterator[tuple[int, int]]:
    """The stretches before, between and after the spans, empty ones included."""
    for span in spans:
        yield start, span.start
        start = span.end
    yield start, end


def partners(spans: Sequence[Span]) -> dict[Span, Span]:
    """Each tag that is both opened and closed, in both directions."""
    found: dict[Span, Span] = {}
    opened: list[Span] = []
    for span in spans:
        if span.role is Role.OPENING:
            opened.append(span)
        elif span.role is Role.CLOSING and opened:
            found[span] = opened.pop()
            found[found[span]] = span
    return found
