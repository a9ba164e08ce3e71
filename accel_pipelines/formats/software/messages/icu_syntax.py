"""Parses an ICU message, which may have a document's codes among its characters."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accel_pipelines.formats.base.inline import InlineCode, Piece, literal, plain_text
from accel_pipelines.translate.protect.tags import PAIR, WORD

CHOICE = re.compile(r"\{\s*(\w+)\s*,\s*(plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?")
_CASE, _END = re.compile(r"(\s*)(=?[\w.-]+)(\s*)\{"), re.compile(r"\s*\}")
_ARGUMENT = re.compile(r"\{\s*(\w+)\s*(?:,[^{}\0]*)?\}")
# What is quoted to ICU is an argument in quotation marks to Flutter, so it stays as it is.
_QUOTED = re.compile(r"'[{}][^\s'\0]*'")
_TEXT = re.compile(r"''|'(#)'|[^{}#'\0]+|['\0]")
_NUMBER = re.compile("#")
_INTERPOLATION = re.compile(r"""\b(?:id|equiv)=["'](INTERPOLATION\w*)""")  # Angular's


class Choice(NamedTuple):
    head: re.Match[str]
    cases: dict[str, tuple[re.Match[str], list["Part"]]]
    end: str


class Argument(NamedTuple):
    name: str  # "#" for the number of the plural that it is in
    code: InlineCode
    is_markup: bool = False  # of the document, and so not to be escaped


class CodePair(NamedTuple):
    code: InlineCode
    parts: list["Part"]


Part = str | Argument | Choice | CodePair


def parsed(pieces: Sequence[Piece], in_plural: bool = False) -> list[Part]:
    """Raises `SyntaxError` for what is no such message."""
    codes, texts, length = {}, [], 0
    for piece in pieces:
        if isinstance(piece, InlineCode):
            codes[length] = piece
        texts.append(piece if isinstance(piece, str) else "\0")
        length += len(texts[-1])
    parts, end = _parts("".join(texts), codes, 0, in_plural)
    if end < length:
        raise SyntaxError("a brace closes nothing")
    return parts


def _parts(
    text: str, codes: dict[int, InlineCode], place: int, in_plural: bool
) -> tuple[list[Part], int]:
    parts: list[Part] = []
    while place < len(text) and text[place] != "}":
        if code := codes.get(place):
            parts.append(_part_for(code, in_plural))
            place += 1
            continue
        if head := CHOICE.match(text, place):
            own, place = {}, head.end()
            while case := _CASE.match(text, place):
                inner, place = _parts(text, codes, case.end(), in_plural or head[2] != "select")
                own[case[2]], place = (case, inner), place + 1
            if not own or not (found := _END.match(text, place)):
                raise SyntaxError("a plural or a choice is not closed")
            parts.append(Choice(head, own, found[0]))
        elif found := _ARGUMENT.match(text, place):
            parts.append(Argument(found[1], literal(WORD, found[0])))
        elif found := _QUOTED.match(text, place):
            parts.append(Argument("", literal(WORD, found[0])))
        elif found := _TEXT.match(text, place):
            parts.append(found[1] or found[0].replace("''", "'"))
        elif found := _NUMBER.match(text, place):
            parts.append(Argument("#", literal(WORD, "#")) if in_plural else "#")
        else:
            raise SyntaxError("a brace opens no argument")
        place = found.end()
    return parts, place


def _part_for(code: InlineCode, in_plural: bool) -> Part:
    if code.kind == PAIR:
        return CodePair(code, parsed(code.children, in_plural))
    shown = plain_text(code.children)  # as in Android's <xliff:g>{count}</xliff:g>
    found = _INTERPOLATION.search(code.portable[0] if code.portable else "")
    found = found or _ARGUMENT.fullmatch(shown)
    name = found[1] if found else "#" if shown == "#" and in_plural else ""
    return Argument(name if code.kind == WORD else "", code, is_markup=True)


def arguments_in(parts: Sequence[Part]) -> Iterator[Argument]:
    """Without those in a choice's cases."""
    for part in parts:
        if isinstance(part, Argument):
            yield part
        elif isinstance(part, CodePair):
            yield from arguments_in(part.parts)


def words_of(parts: Sequence[Part], marked: Argument | None = None) -> str:
    """With a null character for that argument."""
    return "".join(
        words_of(part.parts, marked) if isinstance(part, CodePair)
        else part if isinstance(part, str)
        else "\0" * (part is marked)
        for part in parts
    )  # fmt: skip
