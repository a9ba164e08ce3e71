"""ICU messages. Each case of a plural or a choice is a text, and a word of the text around it."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import (
    Code,
    Piece,
    has_words,
    literal,
    markup_of,
    plain_text,
)
from accel_pipelines.jobs.formats.software.plurals import Case, cases, target_forms
from accel_pipelines.jobs.formats.software.strings import Key
from accel_pipelines.jobs.text.tags import COUNT, WORD

CHOICE = re.compile(r"\{\s*(\w+)\s*,\s*(plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?")
_CASE, _END = re.compile(r"(\s*)(=?[\w.-]+)(\s*)\{"), re.compile(r"\s*\}")
_ARGUMENT = re.compile(r"\{\s*(\w+)\s*(?:,[^{}]*)?\}")
# What is quoted to ICU is an argument in quotation marks to Flutter, so it stays as it is.
_QUOTED = re.compile(r"'[{}][^\s']*'")
_TEXT = re.compile(r"''|'(#)'|[^{}#']+|'")


class _Choice(NamedTuple):
    head: re.Match[str]
    cases: dict[str, tuple[re.Match[str], list["_Part"]]]
    end: str


class _Argument(NamedTuple):
    name: str  # "#" for the number of the plural that it is in
    written: str


_Part = str | _Argument | _Choice


def message(draft: Draft, value: str, key: Key, place: int) -> Callable[[], str | None]:
    """Returns its writer. Raises `SyntaxError` for what is no such message."""
    parts, end = _parsed(value, 0, in_plural=False)
    if end < len(value):
        raise SyntaxError("a brace closes nothing")
    first = len(draft.texts)
    reader = _Reader(draft, key.kind, place, doubles_apostrophes="''" in value)
    write = reader.text(parts, key.value, None, None)
    texts = draft.texts[first:]
    return lambda: write() if reader.has_new_cases or any(t.is_changed for t in texts) else None


def _parsed(text: str, place: int, in_plural: bool) -> tuple[list[_Part], int]:
    parts: list[_Part] = []
    while place < len(text) and text[place] != "}":
        if head := CHOICE.match(text, place):
            own, place = {}, head.end()
            while case := _CASE.match(text, place):
                inner, place = _parsed(text, case.end(), in_plural or head[2] != "select")
                own[case[2]], place = (case, inner), place + 1
            if not own or not (found := _END.match(text, place)):
                raise SyntaxError("a plural or a choice is not closed")
            parts.append(_Choice(head, own, found[0]))
        elif found := _ARGUMENT.match(text, place):
            parts.append(_Argument(found[1], found[0]))
        elif found := _QUOTED.match(text, place):
            parts.append(_Argument("", found[0]))
        elif found := _TEXT.match(text, place):
            parts.append(found[1] or found[0].replace("''", "'"))
        elif found := re.compile("#").match(text, place):
            parts.append(_Argument("#", "#") if in_plural else "#")
        else:
            raise SyntaxError("a brace opens no argument")
        place = found.end()
    return parts, place


class _Reader:
    def __init__(self, draft: Draft, kind: str, place: int, doubles_apostrophes: bool) -> None:
        self._draft, self._place, self._doubles = draft, place, doubles_apostrophes
        self._kind, self.has_new_cases = kind, False

    def text(
        self, parts: list[_Part], key: str, counted: str | None, sample: int | None
    ) -> Callable[[], str]:
        """`counted` names the argument of the plural that it is a case of."""
        pieces: list[Piece] = []
        for at, part in enumerate(parts):
            if isinstance(part, _Choice):
                number = sum(
                    isinstance(each, _Choice) and each.head[1] == part.head[1]
                    for each in parts[:at]
                )
                pieces.append(self._choice(part, f"{key}/{part.head[1]}{number or ''}", counted))
            elif isinstance(part, str):
                pieces.append(part)
            elif sample is not None and part.name in ("#", counted):
                pieces.append(replace(literal(COUNT, part.written), sample=sample))
                sample = None
            else:
                pieces.append(literal(WORD, part.written))
        text = Key(self._kind, key).text(pieces)
        if has_words(plain_text(pieces)):
            self._draft.add(text, self._place)
        return lambda: markup_of(text.translated(), lambda own: self._escaped(own, bool(counted)))

    def _choice(self, choice: _Choice, key: str, counted: str | None) -> Code:
        draft, names, argument = self._draft, list(choice.cases), choice.head[1]
        found = [Case(name, name, None, name) for name in names]
        if choice.head[2] == "plural":
            forms = target_forms(draft)
            singular = (choice.cases.get("one") or choice.cases.get("=1") or (None, []))[1]
            counts = any(isinstance(p, _Argument) and p.name in ("#", argument) for p in singular)
            if "=1" in names and "one" in forms and forms["one"].numbers == (1,):
                forms = {
                    name: form for name, form in forms.items() if name != "one" or name in names
                }
            found = cases(
                names,
                forms,
                counts,
                draft.reading.is_output,
                [n for n in names if n[0] == "=" or n == "zero"],
            )
        self.has_new_cases |= [(name, name) for name in names] != [case[:2] for case in found]
        counted = counted if choice.head[2] == "select" else argument
        writers = [
            (
                choice.cases[beside][0],
                name,
                self.text(choice.cases[source][1], f"{key}/{name}", counted, sample),
            )
            for name, source, sample, beside in found
        ]

        def write(_: str) -> str:
            own = (f"{case[1]}{name}{case[3]}{{{text()}}}" for case, name, text in writers)
            return choice.head[0] + "".join(own) + choice.end

        return Code(WORD, argument, write)

    def _escaped(self, text: str, in_plural: bool) -> str:
        """An apostrophe quotes only before a brace, where a typographic one suits all readers."""
        signs = "{}#" if in_plural else "{}"
        text = re.sub(rf"'(?=[{signs}']|$)|(?<=[{signs}])'", "\u2019", text)
        text = text.replace("'", "''") if self._doubles else text
        return re.sub(f"[{signs}]+", r"'\g<0>'", text)
