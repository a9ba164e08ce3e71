"""Finds maths that no dollar signs mark: operands that operators and brackets join."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

import regex

from accel_pipelines.common.splicing import spliced
from accel_pipelines.translate.protect.spans import Role, Span, gaps

# The kinds of symbols, as `_TOKEN` names its groups.
_OPERAND, _OPERATOR, _COMMA, _OTHER = "operand", "operator", "comma", "other"
_OPENING, _CLOSING = "opening", "closing"


class _Symbol(NamedTuple):
    kind: str
    start: int
    end: int
    text: str


# Only maths has these between operands. Dates, scores and ranges have the others too.
_SURE, _UNSURE = "=+*^<>≤≥≠≈±∓\u00d7÷·√", "-/\u2212\u2013"
_PREFIXES = "-+\u2212±∓√"
_SPAN = "\ufffc"  # stands for a placeholder, which may be an operand
_FUNCTIONS = "sqrt|a?(?:sin|cos|tan)h?|cot|log|ln|exp|abs|pi"
_NUMBER = r"(?:\d++(?:[.,]\d++)*+|(?<![\w.])\.\d++)"
_LETTER = r"[A-Za-z\p{Greek}]"
_TOUCHED = r"[=+*^/()]"
_OPERANDS = (
    r"<<[^<>=\n]{1,200}+=[^<>\n]{1,100}+>>",  # a calculator's step, as in GSM8K
    rf"\p{{Sc}}?{_NUMBER}(?:%|°|{_LETTER}{{1,3}}+(?!\p{{L}}))?",
    rf"\p{{Sc}}(?=<<|\()|[²³¹⁰-ⁿ₀-₉½¼¾∞]|(?<=\w)!(?= =|[*/])|{_SPAN}++",
    rf"(?:{_FUNCTIONS})(?!\p{{L}})",
    # An article or a pronoun is no variable, and nor is the start of "x-ray".
    rf"(?!(?<= )[aAI] \p{{L}}{{2}}){_LETTER}(?:_\w{{1,9}}+|\d++)?"
    rf"(?![\p{{L}}'\u2019]|-\p{{L}}{{3}})",
    rf"{_LETTER}{{2,3}}+(?=[\^²³])|(?:(?<={_TOUCHED})[a-z]{{2}}|[a-z]{{2}}(?=[=+*/]))(?!\p{{L}})",
)
_TOKEN = regex.compile(
    rf"(?P<operator>(?<=[\d)%] )x(?= [\d($]))|(?P<operand>{'|'.join(_OPERANDS)})"
    rf"|(?P<operator>[<>!=]=|\*\*|[{regex.escape(_SURE + _UNSURE)}])"
    r"|(?P<opening>[(\[])|(?P<closing>[)\]])|(?P<comma>,)|(?P<other>\w[\w'\u2019]*+|[^ \xa0])"
)
_UNKNOWN = regex.compile(r"\d*+[xyzn]")
_MAY_HAVE_ONE = re.compile(
    rf"[-/\u2212({re.escape(_SURE)}](?:(?<![-/\u2212(])|(?<!\() ?[\d(xyzn]|(?<=\()\d[\d.]*, )"
)
_STAR = regex.compile(r"(?<=[\w)])[*]{1,2}(?=[\w(.])")


def with_formulas(spans: Sequence[Span], text: str) -> Sequence[Span]:
    if not _MAY_HAVE_ONE.search(text):
        return spans
    shadow = spliced(text, ((span.start, span.end, _filler(span, text)) for span in spans))
    inside = bytearray(len(text))
    for run in _runs(shadow):
        if _is_formula(run):
            inside[run[0].start : run[-1].end] = b"\1" * (run[-1].end - run[0].start)
    # A placeholder stays a span of its own, and a star that passed for emphasis does not.
    kept = [span for span in spans if not inside[span.start] or shadow[span.start] == _SPAN]
    found = [
        Span(part.start(), part.end(), Role.WORD, text[part.start() : part.end()])
        for start, end in gaps(kept, 0, len(text))
        for part in regex.finditer(b"\1+", inside, pos=start, endpos=end)
    ]
    return sorted([*kept, *found], key=attrgetter("start"))


def _filler(span: Span, text: str) -> str:
    if (star := _STAR.match(text, span.start)) and star.end() == span.end:
        return star[0]
    return (_SPAN if span.role in (Role.WORD, Role.POSITIONAL) else "\n") * (span.end - span.start)


def _runs(text: str) -> Iterator[list[_Symbol]]:
    """Expressions whose brackets are whole."""
    tokens = (_Symbol(m.lastgroup, m.start(), m.end(), m[0]) for m in _TOKEN.finditer(text))
    for is_other, group in groupby(tokens, lambda token: token.kind == _OTHER):
        if not is_other and len(own := list(group)) > 1:
            yield from filter(None, map(_trimmed, _expressions(own)))


def _expressions(tokens: Sequence[_Symbol]) -> Iterator[list[_Symbol]]:
    """Outside brackets, one ends at a comma, and where only a space parts two operands."""
    paired, depth = _paired(tokens), 0
    run: list[_Symbol] = []
    for token in tokens:
        is_bracket = token.kind in (_OPENING, _CLOSING)
        is_stray = (is_bracket and token not in paired) or (token.kind == _COMMA and not depth)
        if run and not depth and (is_stray or _are_apart(run[-1], token)):
            yield run
            run = []
        if not is_stray:
            run.append(token)
            depth += (token.kind == _OPENING) - (token.kind == _CLOSING)
    yield run


def _paired(tokens: Sequence[_Symbol]) -> set[_Symbol]:
    paired: set[_Symbol] = set()
    opened: list[_Symbol] = []
    for token in tokens:
        if token.kind == _OPENING:
            opened.append(token)
        elif token.kind == _CLOSING and opened:
            paired.update((opened.pop(), token))
    return paired


def _adjoin(left: _Symbol, right: _Symbol) -> bool:
    """Whether an operand follows another with no operator."""
    ends = left.kind in (_OPERAND, _CLOSING)
    return ends and right.kind in (_OPERAND, _OPENING)


def _are_apart(left: _Symbol, right: _Symbol) -> bool:
    is_argument = left.text.isalpha() and len(left.text) > 2  # as in "sin x"
    return left.end < right.start and _adjoin(left, right) and not is_argument


def _trimmed(run: list[_Symbol]) -> list[_Symbol]:
    """Without the operators that lead to words."""
    places = [at for at, token in enumerate(run) if token.kind != _OPERATOR]
    if not places:
        return []
    first = places[0]
    has_sign = first and run[first - 1].text in _PREFIXES and run[first - 1].end == run[first].start
    return run[first - bool(has_sign) : places[-1] + 1]


def _is_formula(run: Sequence[_Symbol]) -> bool:
    operands = [token.text for token in run if token.kind == _OPERAND]
    if all(each[0] == _SPAN for each in operands):
        return False
    if run[0].text == "√" or any(each.startswith("<<") for each in operands):
        return True
    is_tuple = run[0].kind == _OPENING and any(token.kind == _COMMA for token in run)
    if is_tuple and any("." in each for each in operands):  # Its points would become commas.
        return True
    between = [
        token
        for left, token in pairwise(run)
        if token.kind == _OPERATOR and left.kind in (_OPERAND, _CLOSING)
    ]
    if len(operands) < 2 or not between:
        return False
    if any(token.text[-1] in _SURE for token in between):
        return True
    is_grouped = any(token.kind == _OPENING for token in run[1:]) or any(
        token.kind == _CLOSING for token in run[:-1]
    )
    has_unknown = any(map(_UNKNOWN.fullmatch, operands)) and any(
        each[0].isdigit() for each in operands
    )
    return has_unknown or (is_grouped and len(between) > 1)
