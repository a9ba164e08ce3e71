"""Finds where JSX's tags and JavaScript's expressions end, without parsing the program."""

import re
from typing import NamedTuple

_NAME = r"[^\W\d][\w$.:-]*"
_TAG_START = re.compile(rf"<(/\s*)?({_NAME}|(?=>))")
_IN_TAG = re.compile(
    rf"""\s*(?:(?P<end>/?\s*>)|(?P<spread>(?=\{{))"""
    rf"""|(?P<name>{_NAME})(?:\s*=\s*(?:(?P<value>"[^"]*"|'[^']*')|(?P<code>(?=\{{))))?)"""
)
_TOKEN = re.compile(
    r"""(?P<blank>\s+|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z))"""
    r"""|"(?:[^"\\\n]|\\(?s:.))*"?|'(?:[^'\\\n]|\\(?s:.))*'?|[\w$]+|(?s:.)"""
)
_REGEX = re.compile(r"/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.){0,500}\]){1,1000}/")
_IN_TEMPLATE = re.compile(r"\\(?s:.)|`|\$\{")
_AMONG_CHILDREN = re.compile(r"[<{]")
_BEFORE_A_VALUE = frozenset([*"([{,;=:?&|!>+-*%", "return", "default", "case", "yield", "await"])
_EMPTY_LINE = re.compile(r"\n[ \t]*\n")


class Unclosed(Exception):
    """An expression has no end."""


class JsxTag(NamedTuple):
    name: str  # empty for a fragment
    start: int
    end: int
    closes: bool
    is_empty: bool
    strings: dict[str, tuple[int, int]]  # where each attribute's value is, with its quotes


def tag_at(text: str, start: int) -> JsxTag | None:
    if not (opening := _TAG_START.match(text, start)):
        return None
    place, strings = opening.end(), dict[str, tuple[int, int]]()
    while part := _IN_TAG.match(text, place):
        place = part.end()
        if part["end"]:
            return JsxTag(opening[2], start, place, bool(opening[1]), part["end"] != ">", strings)
        if part["value"]:
            strings[part["name"]] = part.span("value")
        elif part.lastgroup in ("spread", "code"):
            place = end_of_expression(text, place)
    return None


def end_of_expression(text: str, start: int) -> int:
    """After the brace that closes the one at `start`."""
    return _end_of_code(text, start, is_module=False)


def end_of_module(text: str, start: int) -> int:
    """Imports and exports go on until an empty line outside all brackets."""
    return _end_of_code(text, start, is_module=True)


def _end_of_code(text: str, place: int, is_module: bool) -> int:
    depth, last = 0, "("
    while token := _TOKEN.match(text, place):
        own, start, place = token[0], place, token.end()
        if token["blank"]:
            is_whole = is_module and not depth and last not in ("=", ">", ",")
            if is_whole and own.isspace() and _EMPTY_LINE.search(own):
                return start
            continue
        depth += (own in "([{") - (own in ")]}")
        if not depth and not is_module:
            return place
        if own == "`":
            place = _end_of_template(text, place)
        elif own == "/" and last in _BEFORE_A_VALUE and (found := _REGEX.match(text, start)):
            own, place = "value", found.end()
        elif own == "<" and last in _BEFORE_A_VALUE and (tag := tag_at(text, start)):
            own, place = "value", _end_of_element(text, tag)
        last = own
    if depth:
        raise Unclosed
    return len(text.rstrip())


def _end_of_template(text: str, place: int) -> int:
    while found := _IN_TEMPLATE.search(text, place):
        if found[0] == "`":
            return found.end()
        place = end_of_expression(text, found.end() - 1) if found[0] == "${" else found.end()
    raise Unclosed


def _end_of_element(text: str, first: JsxTag) -> int:
    """Its children are text, in which a quotation mark opens no string."""
    depth, place = int(not first.is_empty), first.end
    while depth:
        if not (found := _AMONG_CHILDREN.search(text, place)):
            raise Unclosed
        if found[0] == "{":
            place = end_of_expression(text, found.start())
        elif tag := tag_at(text, found.start()):
            depth, place = depth + (-1 if tag.closes else not tag.is_empty), tag.end
        else:
            place = found.end()
    return place
