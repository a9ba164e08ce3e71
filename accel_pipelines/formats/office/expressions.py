"""A formula as a tree, and the values of its functions of text."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from accel_pipelines.formats.office.formulas import STRING, unquoted, wildcards

_BRACKETS = r"\[(?:'.|[^\[\]']|\[(?:'.|[^\[\]'])*\])*\]"
_TOKEN = re.compile(
    rf"(?P<string>{STRING.pattern})|(?P<call>[\w.]+)\("
    r"|(?P<number>\d*\.?\d+(?:E[-+]?\d+)?(?![\w:!.]))"
    rf"|(?P<name>(?:'(?:[^']|'')*'|{_BRACKETS}|[\w.$!#\\]|:(?![\w.]+\())+)|<>|[<>]=|\S"
)
COMPARISONS = {
    "=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge,
}  # fmt: skip
_LEVELS = tuple(COMPARISONS), ("&",), ("+", "-"), ("*", "/", "^")  # The loosest is first.
_SEPARATORS, _CLOSING = (",", ";"), (")", "}", "")
_SHOWING = {"&", "CONCAT", "CONCATENATE", "IFERROR", "LOWER", "PROPER", "TRIM", "UPPER"}
_ERROR = None  # any, such as #VALUE!


class Reference(NamedTuple):
    text: str


class FunctionCall(NamedTuple):
    name: str  # of a function or an operator. `{` is an array, and `*` any product or power.
    arguments: tuple["Expression", ...]


Expression = FunctionCall | Reference | str | float


def parsed(formula: str, names: Mapping[str, str]) -> Expression:
    """Any text gives one. `names` are the defined ones in lower case, whose formulas are put in."""
    return _Parser(formula, names).call("(")


class _Parser:
    def __init__(self, formula: str, names: Mapping[str, str]) -> None:
        self._tokens, self._names = list(_TOKEN.finditer(formula))[::-1], names
        self._bound: dict[str, Expression] = {}  # by LET

    def _next(self) -> str:
        return self._tokens[-1][0] if self._tokens else ""

    def call(self, name: str) -> Expression:
        arguments: list[Expression] = []
        while self._next() not in _CLOSING:
            arguments.append(self._operation(0))
            if name == "LET" and len(arguments) % 2 == 0 and isinstance(arguments[-2], Reference):
                self._bound[arguments[-2].text] = arguments[-1]
            if self._next() in _SEPARATORS:
                self._tokens.pop()
                arguments += [0.0] if self._next() in _CLOSING else []
        del self._tokens[-1:]
        if name in ("TRUE", "FALSE"):  # as LibreOffice writes them
            return name == "TRUE"
        is_plain = arguments and (name == "LET" or (name == "(" and len(arguments) == 1))
        return arguments[-1] if is_plain else FunctionCall(name, tuple(arguments))

    def _operation(self, level: int) -> Expression:
        """A run of operators is one call, since a sum may have a thousand terms."""
        if level == len(_LEVELS):
            return self._operand()
        terms, sign = [self._operation(level + 1)], ""
        while self._next() in _LEVELS[level]:
            sign, term = self._tokens.pop()[0], self._operation(level + 1)
            terms.append(FunctionCall("-", (term,)) if sign == "-" else term)
        return (
            FunctionCall(_LEVELS[level][0] if level else sign, tuple(terms)) if sign else terms[0]
        )

    def _operand(self) -> Expression:
        if self._next() in (*_SEPARATORS, *_CLOSING):
            return 0.0  # It is left out.
        token = self._tokens.pop()
        if token[0] in ("(", "{") or token["call"]:
            found = self.call((token["call"] or token[0]).rpartition("_xlfn.")[2].upper())
        elif token["name"]:
            found = self._named(token[0])
        elif token["string"] or token["number"]:
            found = unquoted(token[0]) if token["string"] else float(token[0])
        else:
            found = FunctionCall("-", (self._operand(),)) if token[0] == "-" else self._operand()
        if self._next() == "%":
            self._tokens.pop()
            return FunctionCall("*", (found, 0.01))
        return (
            FunctionCall("(", (found, self._operand())) if self._next().startswith(":") else found
        )

    def _named(self, text: str) -> Expression:
        if (name := text.rpartition("!")[2].casefold()) in ("true", "false"):
            return name == "true"
        if name not in self._names:
            return self._bound.get(text, Reference(text.lstrip(":")))
        return parsed(self._names[name], {k: v for k, v in self._names.items() if k != name})


def _text(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _compared(test: Callable[[Any, Any], bool], *values: Any) -> bool:
    """Any text is greater than any number, and letter case is ignored."""
    return test(*((1, v.casefold()) if isinstance(v, str) else (0, v + 0) for v in values))


def _middle(text: Any, start: float, count: float) -> str:
    if start < 1 or count < 0:
        raise ValueError
    return _text(text)[int(start) - 1 :][: int(count)]


def _search(part: Any, text: Any, start: float = 1) -> int:
    if found := wildcards(f"{_text(part)}*").search(_text(text), int(start) - 1):
        return found.start() + 1
    raise ValueError


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{sign: partial(_compared, test) for sign, test in COMPARISONS.items()},
    "&": lambda *values: "".join(map(_text, values)),
    "+": lambda *values: sum(values),
    "-": operator.neg,
    "EXACT": lambda one, other: _text(one) == _text(other),
    "FIND": lambda part, text, start=1: _text(text).index(_text(part), int(start) - 1) + 1,
    "IFERROR": lambda value, other: other if value is _ERROR else value,
    "ISERR": lambda value: value is _ERROR,
    "ISERROR": lambda value: value is _ERROR,
    "ISNUMBER": lambda value: type(value) in (int, float),
    "LEFT": lambda text, count=1: _middle(text, 1, count),
    "LEN": lambda text: len(_text(text)),
    "LOWER": lambda text: _text(text).lower(),
    "MID": _middle,
    "PROPER": lambda text: _text(text).title(),
    "RIGHT": lambda text, count=1: _middle(_text(text)[::-1], 1, count)[::-1],
    "SEARCH": _search,
    "SUBSTITUTE": lambda text, old, new: _text(text).replace(_text(old), _text(new)),
    "TRIM": lambda text: re.sub(" +", " ", _text(text)).strip(" "),
    "UPPER": lambda text: _text(text).upper(),
}


def is_known(expression: Expression) -> bool:
    """Whether it is a call that `value_of` computes."""
    if not isinstance(expression, FunctionCall) or expression.name not in _FUNCTIONS:
        return False
    return expression.name != "SUBSTITUTE" or len(expression.arguments) == 3


def parts_of(expression: Expression) -> Iterator[Expression]:
    yield expression
    for argument in expression.arguments if isinstance(expression, FunctionCall) else ():
        yield from parts_of(argument)


def without_previews(formula: Expression) -> Expression:
    """With the whole text where it only shows a part, as `LEFT(A2,20)&"..."` does.

    A short part without an ellipsis, as of `LEFT(A2,3)`, is a code.
    """
    has_ellipsis = any(isinstance(p, str) and re.search(r"\.\.|…", p) for p in parts_of(formula))

    def shown(expression: Expression) -> Expression:
        match expression:
            case FunctionCall("IF", (condition, *results)):
                return FunctionCall("IF", (condition, *map(shown, results)))
            case FunctionCall(name, arguments) if name in _SHOWING:
                return FunctionCall(name, tuple(map(shown, arguments)))
            case FunctionCall(
                "LEFT" | "MID" | "REPLACE" | "RIGHT" | "TEXTBEFORE", (text, *_, size) as own
            ):
                details = (part for each in own[1:] for part in parts_of(each))
                seeks_words = any(isinstance(p, str) and any(map(str.isalpha, p)) for p in details)
                is_long = expression.name == "LEFT" and isinstance(size, float) and size >= 10
                return shown(text) if (has_ellipsis or is_long) and not seeks_words else expression
        return expression

    return shown(formula)


def unknowns_in(expression: Expression) -> set[Expression]:
    """Its references, and the calls that we cannot compute."""
    if isinstance(expression, FunctionCall) and is_known(expression):
        return set().union(*map(unknowns_in, expression.arguments))
    return {expression} if isinstance(expression, FunctionCall | Reference) else set()


def value_of(expression: Expression, unknown: str) -> Any:
    """With that text for each of its unknowns."""
    if not (isinstance(expression, FunctionCall) and is_known(expression)):
        return unknown if isinstance(expression, FunctionCall | Reference) else expression
    try:
        return _FUNCTIONS[expression.name](*(value_of(e, unknown) for e in expression.arguments))
    except (OverflowError, TypeError, ValueError):
        return _ERROR
