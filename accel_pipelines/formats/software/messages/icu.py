"""ICU messages. Each case of a plural or a choice is a text, and a word of the text around it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from accel_pipelines.formats.base.inline import (
    Escape,
    InlineCode,
    Piece,
    Text,
    has_words,
    literal,
    markup_of,
    plain_text,
    split,
)
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.messages.counts import Count, place_of_count, with_count
from accel_pipelines.formats.software.messages.habits import doubtful_names, with_bracket_names
from accel_pipelines.formats.software.messages.icu_syntax import (
    Argument,
    Choice,
    CodePair,
    Part,
    arguments_in,
    parsed,
    words_of,
)
from accel_pipelines.formats.software.messages.plurals import Case, cases, target_forms
from accel_pipelines.formats.software.messages.string_syntax import StringSyntax
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.translate.checks.registry import PLURAL_FORMS
from accel_pipelines.translate.protect.spans import marked_spans
from accel_pipelines.translate.protect.tags import COUNT, POSITIONAL, WORD

_JSON = ("arb", "messages", "yaml")  # YAML's messages are read as JSON's are.


@dataclass
class _CaseScope:
    """Of one text."""

    path: str  # within its message
    counted: str | None = None  # the argument of the plural that it is a case of
    count: Count = field(default_factory=Count)  # with a sample until a code has taken that
    shown: Argument | None = None  # how the plural writes its number
    is_ordinal: bool = False
    choices: Counter[str] = field(default_factory=Counter)  # so far, by their arguments


class Cases:
    def __init__(
        self,
        document: SourceDocument,
        dialect: StringSyntax,
        key: Key,
        pieces: Sequence[Piece],
        is_output: bool,
    ) -> None:
        """An output keeps its cases, and a source gets the target's. Raises `SyntaxError` for what
        is no such message."""
        self._document, self._dialect, self._key = document, dialect, key
        self._is_output = is_output
        self._doubles = "''" in plain_text(pieces)
        # The message may be a format string as well.
        found = dialect.placeholder.findall(plain_text(pieces))
        self._in_percents = [each for each in found if each[0] == "%" and key.kind not in _JSON]
        self._escape: Escape = str
        self.texts: list[Text] = []
        self.are_new = False
        self._write = self._text(parsed(pieces), _CaseScope(""))

    def write(self, escape: Escape) -> str:
        """`escape` is the file's."""
        self._escape = escape
        return self._write()

    def _text(self, parts: Sequence[Part], scope: _CaseScope) -> Callable[[], str]:
        count, pieces = scope.count, self._pieces(parts, scope)
        is_lacking = count.sample == 1 and count.in_singular is False and not scope.is_ordinal
        if is_lacking and count.around and scope.shown:
            pieces = with_count(pieces, count.around, self._code(scope.shown, 1))
            self.are_new = True
        # A record may have the whole message under the plain key, and this is no edit of that.
        key = self._key.within(scope.path or "/" * (self._key.kind not in _JSON))
        text = key.text(pieces, None, count.is_fixed)
        text.doubtful = doubtful_names(text.tagged, self._document)
        is_unseen = not scope.is_ordinal and count.is_unseen_in(plain_text(pieces))
        text.faults += [PLURAL_FORMS] if is_unseen or (is_lacking and not count.around) else []
        if has_words(plain_text(pieces)) or scope.is_ordinal:  # German's is only `#.`
            self.texts.append(text)
        return lambda: markup_of(
            text.translated(), lambda own: self._escaped(bool(scope.counted), own)
        )

    def _pieces(self, parts: Sequence[Part], scope: _CaseScope) -> list[Piece]:
        pieces: list[Piece] = []
        for part in parts:
            if isinstance(part, str):
                own = split([part], self._dialect.placeholder.finditer, self._placeholder)
                pieces += with_bracket_names(own, self._document)
            elif isinstance(part, Choice):
                pieces.append(self._choice(part, scope))
            elif isinstance(part, CodePair):
                pieces.append(replace(part.code, children=self._pieces(part.parts, scope)))
            elif scope.count.sample is not None and part.name in ("#", scope.counted):
                pieces.append(self._code(part, scope.count.sample))
                scope.count = Count()
            else:
                pieces.append(self._code(part))
        return pieces

    def _placeholder(self, found: re.Match[str]) -> Piece:
        is_text = found[0] not in self._in_percents or any(
            span.output == found[0] for span in marked_spans(found[0])
        )
        return found[0] if is_text else literal(POSITIONAL, found[0])

    def _code(self, argument: Argument, sample: int | None = None) -> InlineCode:
        code = argument.code
        if not argument.is_markup:
            code = replace(code, write=lambda inner: self._escape(argument.code.write(inner)))
        return code if sample is None else replace(code, kind=COUNT, sample=sample)

    def _choice(self, choice: Choice, outer: _CaseScope) -> InlineCode:
        argument, kind = choice.head[1], choice.head[2]
        stem = f"{outer.path}/{argument}{outer.choices[argument] or ''}/"
        outer.choices[argument] += 1
        counted, found = outer.counted, [Case(name, name, None, name) for name in choice.cases]
        count, shown = Count(), None
        if kind != "select":
            counted, own = _counted(choice), found
            count, shown = self._count(choice, counted)
            found = self._cases(choice, count)
            self.are_new |= [case[:2] for case in own] != [case[:2] for case in found]
        is_ordinal, writers = kind == "selectordinal", []
        for name, source, sample, beside, is_fixed in found:
            path = stem + "ordinal_" * is_ordinal + name
            scope = _CaseScope(path, counted, count.showing(sample, is_fixed), shown, is_ordinal)
            writers.append(
                (choice.cases[beside][0], name, self._text(choice.cases[source][1], scope))
            )

        def write(_: str) -> str:
            own = (f"{case[1]}{name}{case[3]}{{{text()}}}" for case, name, text in writers)
            return choice.head[0] + "".join(own) + choice.end

        return InlineCode(WORD, argument, write)

    def _count(self, choice: Choice, counted: str) -> tuple[Count, Argument | None]:
        singular = (choice.cases.get("one") or choice.cases.get("=1") or (None, []))[1]
        plural = (choice.cases.get("other") or (None, []))[1]
        one, other = (
            next((each for each in arguments_in(own) if each.name in ("#", counted)), None)
            for own in (singular, plural)
        )
        count = Count(counted, bool(one) if one or other else None)
        around = words_of(plural, other).partition("\0")[::2]
        has_place = other and not one and place_of_count(words_of(singular), around)
        return count._replace(around=around) if has_place and not self._is_output else count, other

    def _cases(self, choice: Choice, count: Count) -> list[Case]:
        names, is_ordinal = list(choice.cases), choice.head[2] == "selectordinal"
        forms = target_forms(self._document, is_ordinal)
        if "=1" in names and "one" not in names and "one" in forms and forms["one"].numbers == (1,):
            forms = {name: form for name, form in forms.items() if name != "one"}
        exact = [name for name in names if name[0] == "=" or (name == "zero" and not is_ordinal)]
        found = cases(names, forms, count, self._is_output, exact, is_ordinal)
        is_lost = "zero" in exact and all(case.source != "zero" for case in found)
        # Where `zero` has more numbers, the source's words for none still serve 0.
        return [Case("=0", "zero", None, "zero")] * (is_lost and "=0" not in names) + found

    def _escaped(self, in_plural: bool, text: str) -> str:
        """An apostrophe quotes only before syntax, where a typographic one suits all readers."""
        signs = "{}#" if in_plural else "{}"
        text = re.sub(rf"'(?=[{signs}'<]|$)|(?<=[{signs}])'", "\u2019", text)
        text = text.replace("'", "''") if self._doubles else text
        if self._in_percents:
            text = self._dialect.guarded(text, self._in_percents)
        return self._escape(re.sub(f"[{signs}]+", r"'\g<0>'", text))


def _counted(plural: Choice) -> str:
    """The argument that shows its number. Angular names neither, so that must be the only one."""
    arguments = arguments_in(plural.cases["other"][1] if "other" in plural.cases else [])
    shown = {each.name for each in arguments if each.name.startswith("INTERPOLATION")}
    is_angulars = plural.head[1].startswith("VAR_PLURAL") and len(shown) == 1
    return shown.pop() if is_angulars else plural.head[1]
