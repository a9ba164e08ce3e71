"""ICU messages. Each case of a plural or a choice is a text, and a word of the text around it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import (
    Code,
    Escape,
    Piece,
    Text,
    has_words,
    markup_of,
    plain_text,
)
from accel_pipelines.jobs.formats.software.icu_syntax import (
    Choice,
    Pair,
    Part,
    argument_names,
    parsed,
)
from accel_pipelines.jobs.formats.software.plurals import Case, cases, target_forms
from accel_pipelines.jobs.formats.software.strings import Key
from accel_pipelines.jobs.text.tags import COUNT, WORD


def message(draft: Draft, value: str, key: Key, place: int) -> Callable[[], str | None]:
    """Returns its writer. Raises `SyntaxError` for what is no such message."""
    own = Message(draft, [value], key, draft.reading.is_output)
    for text in own.texts:
        draft.add(text, place)
    return lambda: (
        own.write() if own.has_new_cases or any(text.is_changed for text in own.texts) else None
    )


def refusal(draft: Draft, place: int, error: SyntaxError) -> ValueError:
    return draft.error(place, f"has an ICU message in which {error}")


@dataclass
class _Scope:
    """Of one text."""

    key: str
    counted: str | None = None  # the argument of the plural that it is a case of
    sample: int | None = None  # until the count has taken it
    is_ordinal: bool = False
    is_fixed: bool = False
    choices: Counter[str] = field(default_factory=Counter)  # so far, by their arguments


class Message:
    def __init__(
        self, draft: Draft, pieces: Sequence[Piece], key: Key, is_output: bool, escape: Escape = str
    ) -> None:
        """An output keeps its cases, and a source gets the target's. `escape` is the file's."""
        self._draft, self._kind, self._is_output, self._escape = draft, key.kind, is_output, escape
        self._doubles = "''" in plain_text(pieces)
        self.texts: list[Text] = []
        self.has_new_cases = False
        self.write = self._text(parsed(pieces), _Scope(key.value))

    def _text(self, parts: Sequence[Part], scope: _Scope) -> Callable[[], str]:
        pieces = self._pieces(parts, scope)
        text = Key(self._kind, scope.key).text(pieces, None, scope.is_fixed)
        if has_words(plain_text(pieces)) or scope.is_ordinal:  # German's is only `#.`
            self.texts.append(text)
        return lambda: markup_of(text.translated(), partial(self._escaped, bool(scope.counted)))

    def _pieces(self, parts: Sequence[Part], scope: _Scope) -> list[Piece]:
        pieces: list[Piece] = []
        for part in parts:
            if isinstance(part, str):
                pieces.append(part)
            elif isinstance(part, Choice):
                pieces.append(self._choice(part, scope))
            elif isinstance(part, Pair):
                pieces.append(replace(part.code, children=self._pieces(part.parts, scope)))
            elif scope.sample is not None and part.name in ("#", scope.counted):
                pieces.append(replace(part.code, kind=COUNT, sample=scope.sample))
                scope.sample = None
            else:
                pieces.append(part.code)
        return pieces

    def _choice(self, choice: Choice, outer: _Scope) -> Code:
        argument, kind = choice.head[1], choice.head[2]
        stem = f"{outer.key}/{argument}{outer.choices[argument] or ''}/"
        outer.choices[argument] += 1
        counted, found = outer.counted, [Case(name, name, None, name) for name in choice.cases]
        if kind != "select":
            counted, own = _counted(choice), found
            found = self._cases(choice, counted)
            self.has_new_cases |= [case[:2] for case in own] != [case[:2] for case in found]
        is_ordinal, writers = kind == "selectordinal", []
        for name, source, sample, beside, is_fixed in found:
            key = stem + "ordinal_" * is_ordinal + name
            scope = _Scope(key, counted, sample, is_ordinal, is_fixed)
            writers.append(
                (choice.cases[beside][0], name, self._text(choice.cases[source][1], scope))
            )

        def write(_: str) -> str:
            own = (f"{case[1]}{name}{case[3]}{{{text()}}}" for case, name, text in writers)
            return choice.head[0] + "".join(own) + choice.end

        return Code(WORD, argument, write)

    def _cases(self, choice: Choice, counted: str) -> list[Case]:
        names, is_ordinal = list(choice.cases), choice.head[2] == "selectordinal"
        forms = target_forms(self._draft, is_ordinal)
        singular = (choice.cases.get("one") or choice.cases.get("=1") or (None, []))[1]
        plural = (choice.cases.get("other") or (None, []))[1]
        one, other = ({"#", counted} & {*argument_names(own)} for own in (singular, plural))
        counts = bool(one) if one or other else None
        if "=1" in names and "one" not in names and "one" in forms and forms["one"].numbers == (1,):
            forms = {name: form for name, form in forms.items() if name != "one"}
        exact = [name for name in names if name[0] == "=" or (name == "zero" and not is_ordinal)]
        found = cases(names, forms, counts, self._is_output, exact, is_ordinal)
        is_lost = "zero" in exact and all(case.source != "zero" for case in found)
        # Where `zero` has more numbers, the source's words for none still serve 0.
        return [Case("=0", "zero", None, "zero")] * (is_lost and "=0" not in names) + found

    def _escaped(self, in_plural: bool, text: str) -> str:
        """An apostrophe quotes only before syntax, where a typographic one suits all readers."""
        signs = "{}#" if in_plural else "{}"
        text = re.sub(rf"'(?=[{signs}'<]|$)|(?<=[{signs}])'", "\u2019", text)
        text = text.replace("'", "''") if self._doubles else text
        return self._escape(re.sub(f"[{signs}]+", r"'\g<0>'", text))


def _counted(plural: Choice) -> str:
    """The argument that shows its number. Angular names neither, so that must be the only one."""
    names = argument_names(plural.cases["other"][1]) if "other" in plural.cases else []
    shown = {name for name in names if name.startswith("INTERPOLATION")}
    is_angulars = plural.head[1].startswith("VAR_PLURAL") and len(shown) == 1
    return shown.pop() if is_angulars else plural.head[1]
