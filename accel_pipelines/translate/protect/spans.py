"""Finds what must come out as it went in."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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


_Finder = Callable[[str, int, int], Iterable[Span]]  # in a text, from a start to an end
Rules = Mapping[str, tuple[Role, str]]  # by their names. The first that matches at a place wins.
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
_ARGUMENT = r"(?:\d+\$|\([^()\s][^()]*\))"
PRINTF = (
    rf"%{_ARGUMENT}?[-+#0',I]{{0,3}}(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d*|\*(?:\d+\$)?))?"
    r"(?:(?:hh|ll|[hlLqjzt])?[A-Za-z@]|<\w+>)"
)
SYMFONY = r"%[a-z_]\w{2,60}%(?![\w%(@]|[-+#.*]\d)"
# The same with a dot, with a capital or beside a word, unless both signs start a printf's.
RARER_SYMFONY = (
    rf"(?<!\d)(?!{SYMFONY})%(?!l{{0,2}}[sdiuf][\w.-]*%(?:l{{0,2}}[sdiuf]|[\d(@.]|%(?!\w+%)))"
    r"[A-Za-z_](?:\w{2,60}|\w{1,60}(?:[.-][A-Za-z]\w{1,60}){1,5})%(?![\d(@])"
)
# Unless a format says that a text has them, the rare forms are prose, as in "5%(or more)people".
_RARE = rf"%\([^()]*\s|%{_ARGUMENT}?[-+#'.*,\d]*?(?:[ILqjt]|\.(?![\d*])|,(?![\d.]*[df])|\*\d)"
_USUAL_PRINTF = rf"(?!{_RARE}){PRINTF}(?<=[sdifuxXeEgGcpr@]|[So]\b)"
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
_NAMED_LINK = rf"(?!\d++\])[^\[\]]++\]{_LINK_NAME}"
_DEFINED_TARGET = r"""(?=\S*[/.#]\w)\S++(?: ++["'(].*+)?"""
_PICTURE = r"[\p{ExtPict}♪♫]|[\d#*]\ufe0f?\u20e3"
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
_CASE = r"[=\w]{1,30}\s*\{"
_EMPHASIZED = r"[^\s*_~][^\n*_~]{0,200}?(?<!\s)"
_INLINE_CODE = r"``[^\n]{1,500}?``|(?<!\p{Latin})`[^`\n]++`_{0,2}"
# GNU's and TeX's, as in "`this' or ``that''". The second backtick opens, and closes no code.
_TWO_QUOTATIONS = r"``?[^`'\s][^`'\n]{0,200}+'(?!\w)[^`\n]*+(?<=[\s(\[/])`++\S"
# In a row that starts with one, or within 30 rows of a table's rule, or just above that.
_TABLE_RULE = r"(?m:^)[ |:-]{0,9}-[ :]*+\|[ |:-]{2,999}+\r?(?m:$)"
_TABLE_BAR = (
    r"(?<!\\)\|(?:(?<=(?m:^)[ >]{0,9}\|[^\n]{0,2000}?)"
    rf"|(?=[^\n]{{0,2000}}+\n{_TABLE_RULE})"
    r"|(?<=-[ :]*\|[ |:-]{2,999}\r?(?:\n[^\n]{1,300}){1,30}))"
)


def _emphasis(name: str, mark: str) -> Rules:
    before, after = r"(?<![\w*~\\/])", r"(?![\w*~])"
    return {
        f"{name}_start": (Role.OPENING, f"{before}{mark}(?={_EMPHASIZED}{mark}{after})"),
        f"{name}_end": (Role.CLOSING, f"{mark}{after}(?<={before}{mark}{_EMPHASIZED}{mark})"),
    }


_WORD, _BREAK, _OPENING, _CLOSING = Role.WORD, Role.BREAK, Role.OPENING, Role.CLOSING
_PATHS: Rules = {
    "windows_path": (_WORD, rf"\b[A-Z]:\\(?:[\w.-]++(?: [\w().-]++){{0,3}}+\\(?=\w))*+{_ADDRESS}"),
    "data_url": (_WORD, rf"\bdata:\w++/{_ADDRESS}"),
    "network_path": (_WORD, rf"(?<![\w\\])\\\\[\w.-]++\\{_ADDRESS}"),
}
_IN_ANY_TEXT: Rules = {
    "url": (_WORD, rf"(?i:(?<![a-z0-9])(?:[a-z][a-z0-9+]{{1,15}}://|www\.|mailto:){_ADDRESS})"),
    "email": (_WORD, r"(?<![\w.+%-])\w[\w.+%'-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63})+"),
    "site": (_WORD, rf"(?<![\w.-])(?:[\w-]{{1,63}}\.){{1,8}}(?:{_DOMAINS})\b(?:/(?:{_ADDRESS})?)?"),
    "page": (_WORD, rf"(?<![\w.-])(?:[\w-]{{2,63}}\.){{1,8}}[a-z]{{2,6}}/{_ADDRESS}"),
    "erb_value": (_WORD, r"<%[=-](?:(?!<%|%>).){1,500}+%>"),
    "erb_statement": (_BREAK, r"<%(?:(?!<%|%>).){1,500}+%>"),
    "icu_head": (_BREAK, rf"\{{\s*\w++\s*,\s*(?:plural|select\w*)\s*,\s*(?:offset:\d\s*)?{_CASE}"),
    "icu_case": (_BREAK, rf"\}}\s*{_CASE}|\}}\s*\}}"),
    "jinja_statement": (_BREAK, r"\{%[^{}]*%\}"),
    "unnamed_field": (Role.POSITIONAL, r"\{(?:[:!][^{}]{0,20})?\}"),
    "field": (_WORD, r"\$?\{\{\{?[^{}]++\}?\}\}|[$%#]?\{[^{}\n]{1,100}+\}"),
    "nested_field": (_WORD, r"\{\w++:[^{}\s]{0,9}\{\w++\}[^{}\s]{0,9}\}"),
    "named_printf": (_WORD, rf"(?=%{_ARGUMENT}){_USUAL_PRINTF}|%[A-Z_][A-Z_\d]++%|%%"),
    "printf": (Role.POSITIONAL, rf"(?<!\d){_USUAL_PRINTF}|{_USUAL_PRINTF}(?!\p{{L}})"),  # no 5%off
    "variable": (_WORD, r"\$\(\w++\)|(?<!\d)%\d{1,2}(?!\d)|(?<![A-Z])\$[A-Za-z_][A-Za-z_\d]*+"),
    "entity": (_WORD, r"&#?\w{2,32};"),
    "mention": (_WORD, r"(?<![\w&])[@#]\p{L}\w++"),
    # Footnote marks, and whatever else would pass for a placeholder or a language's tag.
    "like_a_placeholder": (_WORD, r"\[\s*\d{1,4}\s*\]|(?i:X\d{1,4}X|ZQ\d{1,4})|>>\w++<<"),
    "emoji": (Role.ORNAMENT, rf"(?:\p{{Regional_Indicator}}++|(?={_PICTURE})\X)++"),
}  # fmt: skip
# Every repeat is bounded or cannot start again inside itself, so that the search takes linear time.
RULES: Rules = {
    "fenced_code": (_BREAK, r"(?s:```(?:(?!```).)*+```)"),
    "lone_fence": (_BREAK, r"```[\w+#-]*+(?=\r?\n|$)"),
    "raw_html": (_BREAK, r"(?si:<(?P<raw>pre|script|style)\b(?:(?!</?(?P=raw)\b).)*+</(?P=raw)>)"),
    "html_code": (_WORD, r"(?si:<(?P<code>code|kbd|samp)\b(?:(?!</?(?P=code)\b).)*+</(?P=code)>)"),
    "inline_code": (_WORD, rf"(?!{_TWO_QUOTATIONS})(?:{_INLINE_CODE})"),
    "dollar_maths": (_WORD, _DOLLAR_MATHS),
    "bracket_maths": (_WORD, r"(?s:\\\((?:(?!\\[()]).)++\\\)|\\\[(?:(?!\\[\[\]]).)++\\\])"),
    "equation": (_BREAK, r"(?s:\\begin\{(?P<maths>(?:equation|align|gather|math)\*?)\}"
                 r"(?:(?!\\(?:begin|end)\{(?P=maths)\}).)*+\\end\{(?P=maths)\})"),
    "tex_call": (_WORD, rf"{_TEX_COMMAND}\*?(?:\[[^\[\]]*+\])?(?:{_TEX_ARGUMENT})++"),
    "declaration": (_BREAK, r"<\?[a-z][^<>]*+>|(?i:<!doctype [^<>]*+>)"),
    "html_comment": (Role.ORNAMENT, r"(?s:<!--(?:(?!<!--|-->).)*+-->)"),
    "subtitle_tag": (Role.ORNAMENT, r"\{\\[^{}]++\}|<[\d:.]{5,20}>"),
    "terminal_colour": (Role.ORNAMENT, r"\x1b\[[\d;]{0,30}[A-Za-z]"),
    **_PATHS,
    "block_tag": (_BREAK, rf"(?i:</?(?:{_BLOCK}){_ATTRIBUTES}/?>)"),
    "escaped_break": (_BREAK, r"(?:\\[nrtN])++"),
    "tex_command": (_WORD, rf"(?<!\w){_TEX_COMMAND}\b|\\[*_#$%&~|\[\]]"),
    "empty_tag": (_WORD, rf"<[\w:.-]++{_ATTRIBUTES}(?:(?<=/)|/)>|<img{_ATTRIBUTES}>"),
    "start_tag": (_OPENING, rf"<(?:[A-Za-z][\w:.-]*+{_ATTRIBUTES}|\d{{1,3}})>"),
    "wordy_start_tag": (_OPENING, rf"<(?:{_SURE_NAME}){_ANY_ATTRIBUTES}>"),
    "link_definition": (_BREAK, rf"(?m:^) {{0,3}}{_LINK_NAME}: ++{_DEFINED_TARGET}(?m:\r?$)"),
    "footnote": (_BREAK, r"(?m:^)\[\^[\w-]++\]:"),
    "link_by_name": (_WORD, rf"!?{_LINK_NAME}\[\]|\[{_LINK_NAME}\]|\[\^[\w-]++\]"),
    "nested_item": (_WORD, r"(?<!\w)[A-Za-z_]\w*+(?:\[[\w'\"]{1,30}+\]){2,}+(?<!\d\]\[\d++\])"),
    "item": (_WORD, r"(?<!\w)[A-Za-z_]\w*+\[[ijkn](?: ?[-+] ?\d)?\](?![(\[]|(?s:.){0,500}?\[/i\])"),
    "bbcode_start": (_OPENING, rf"\[(?:{_BBCODE})(?:=[^\[\]]++)?\]"),
    "end_tag": (_CLOSING, rf"</[\w:.-]++\s*>|\[/(?:{_BBCODE})\]"),
    "link_end": (_CLOSING, rf"\]{_LINK_TARGET}|\](?<=\[[^\[\]]++\]){_LINK_NAME}"),
    "link_start": (_OPENING, rf"!?\[(?={_LINK_TEXT}\]{_LINK_TARGET}|{_NAMED_LINK})"),
    "strong_start": (_OPENING, r"(?<![\w*])\*\*\*?(?=[^\s*])"),
    "strong_end": (_CLOSING, r"(?<=[^\s*])\*\*\*?(?![\w*])"),
    **_emphasis("star", r"\*"), **_emphasis("underscore", "_"), **_emphasis("tildes", "~~"),
    "dunder": (_WORD, r"(?<!\w)__\p{L}\w{0,60}?__(?!\w)"),
    "table_bar": (_BREAK, _TABLE_BAR),
    **_IN_ANY_TEXT,
}  # fmt: skip
_DEFINITION = regex.compile(rf" *({_LINK_NAME}): ")
_BRACKETS = regex.compile(_LINK_NAME)
# Every rule needs one of these, and most sentences have none.
# `re` passes over text quickly where a pattern starts with a set of characters.
_SIGN = re.compile(
    r"[`<{}\\\[\]*_~|@%$&#:.\d](?:(?<=[^%$&:.\d])|(?<=[%&])\S|(?<=\$)(?:[A-Za-z_(]|[^$]*\$)"
    r"|(?<=:)/|(?<=[aoO]:)\S|(?<=\S\.)[a-z]{2}|(?<=[wW]{3}\.)|(?<=[XQxq]\d))"
)
_PICTURE_SIGN = regex.compile(r"[♪♫\p{ExtPict}\p{Regional_Indicator}\u20e3]")
# Its sign comes before its first space, so none starts in these, and the search passes over them.
_PLAIN_WORDS = r"(?:[A-Za-z,]{1,30}+ (?=[A-Za-z]))++"


def finder(rules: Rules, skipped: str = "(?!)") -> _Finder:
    """One search for all the rules. What `skipped` matches holds no span."""
    source = "|".join([skipped, *(f"(?P<{name}>{own})" for name, (_, own) in rules.items())])
    compiled = cache(partial(regex.compile, source, regex.V1))

    def find(text: str, start: int, end: int) -> Iterator[Span]:
        for match in compiled().finditer(text, start, end):
            if name := match.lastgroup:
                yield Span(match.start(), match.end(), rules[name][0], match[0])

    return find


def _if_it_has_a_sign(find: _Finder, text: str, start: int, end: int) -> Iterable[Span]:
    has_a_picture = not text.isascii() and _PICTURE_SIGN.search(text, start, end)
    return find(text, start, end) if has_a_picture or _SIGN.search(text, start, end) else ()


_all_spans = partial(_if_it_has_a_sign, finder(RULES, _PLAIN_WORDS))
# Where a parser has found the markup.
spans_in_prose = partial(_if_it_has_a_sign, finder({**_PATHS, **_IN_ANY_TEXT}, _PLAIN_WORDS))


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


def with_more(spans: Sequence[Span], find: _Finder, text: str) -> list[Span]:
    """The spans, and those that `find` gives between them."""
    if not spans:
        found = list(find(text, 0, len(text)))
        return sorted(found, key=attrgetter("start")) if found else found
    found = [span for gap in gaps(spans, 0, len(text)) for span in find(text, *gap)]
    return sorted([*spans, *found], key=attrgetter("start"))


def gaps(spans: Sequence[Span], start: int, end: int) -> list[tuple[int, int]]:
    """The stretches before, between and after the spans, empty ones included."""
    found = []
    for span in spans:
        found.append((start, span.start))
        start = span.end
    found.append((start, end))
    return found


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
