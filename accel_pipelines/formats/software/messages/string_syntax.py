"""The ways in which programs write placeholders, and the signs that must not become new ones."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from accel_pipelines.translate.protect.spans import PRINTF, RARER_SYMFONY

# Symfony's `%name%` only starts as these do, and a job knows it by its looks.
PRINTF_AMONG_OTHERS = rf"{RARER_SYMFONY}|(?<!\d)(?!%[a-z_]\w{{2,60}}%(?![\w%(@])){PRINTF}"
_ONLY_REPLACED = re.compile(r"%[A-Za-z_][\w.-]+%")  # so that its string has no escapes
_QUOTED = re.compile(r"''|'([{}]+)'")

# Apostrophes, the last of which may start a quotation in ICU, with what it would quote.
_BEFORE_SYNTAX = re.compile(r"(?<!')('+)(\{(?!\{)[^{}]*\}|\}|<[^<>]*>)('?)")
_LINK = re.compile(r"(@(?:\.\w+)?:)(\w(?:[\w.-]*\w)?)(?=([^\s|]?))")  # vue-i18n's


@dataclass(frozen=True)
class StringSyntax:
    placeholder: re.Pattern[str]
    # For a string that has a placeholder with that sign: how the sign is written as text.
    escapes: Mapping[str, str] = field(default_factory=dict)
    access_key: str = ""  # the signs that may mark one
    always_escapes: bool = False
    quotes: bool = False  # with apostrophes, as Java's MessageFormat does
    quotable: str = "{"  # the signs before which an apostrophe would quote, should ICU read it
    is_icu: bool = False  # even in a string without a plural or a choice
    refuses_bad_icu: bool = False  # No other syntax would look like it there.
    has_bars: bool = False  # They may stand between a plural's forms.

    def unquoted(self, text: str) -> str:
        return _QUOTED.sub(lambda each: each[1] or "'", text) if self.quotes else text

    def guarded(self, text: str, placeholders: Collection[str]) -> str:
        """Only those are placeholders."""
        if self.quotes:
            kept = "".join(f"{re.escape(each)}|" for each in placeholders)
            signs = rf"{kept}(?P<signs>(?:(?!{kept}\Z)[{{}}'])+)"
            return re.sub(signs, lambda each: _quoted(each[0]) if each["signs"] else each[0], text)
        formatting = [each for each in placeholders if not _ONLY_REPLACED.fullmatch(each)]
        escapes = {
            sign: escape
            for sign, escape in self.escapes.items()
            if self.always_escapes or any(sign in each for each in formatting)
        }
        whole = sorted({*placeholders, *escapes.values(), *escapes}, key=len, reverse=True)
        pattern = "|".join(map(re.escape, whole))
        return (
            re.sub(pattern, lambda each: escapes.get(each[0], each[0]), text) if escapes else text
        )

    def mended(self, translation: str, source: str) -> str:
        """Where the model's words touch the syntax, they must not become a part of it."""
        if self.quotes:
            return translation
        ends = {each[2]: each[3] for each in _LINK.finditer(source)}

        def link(found: re.Match[str]) -> str:
            """Its key reaches as far as the next space."""
            is_cut = found[3] not in ("", ends.get(found[2], found[3]))
            return f"{found[1]}{{'{found[2]}'}}" if is_cut else found[0]

        def apostrophe(found: re.Match[str]) -> str:
            """A flat file does not show whether ICU reads it, and a typographic one suits all."""
            is_elision = translation[found.start() - 1 : found.start()].isalpha()
            is_sources = found[1] + found[2] in source and not (is_elision and found[2][0] == "{")
            if len(found[1]) % 2 == 0 or is_sources or found[2][0] not in self.quotable:
                return found[0]
            is_pair = found[3] and not is_elision
            marks = ("\u2018", "\u2019") if is_pair else ("\u2019", found[3])
            return found[1][:-1] + found[2].join(marks)

        return _LINK.sub(link, _BEFORE_SYNTAX.sub(apostrophe, translation))


def _quoted(signs: str) -> str:
    own = signs.replace("'", "''")
    return f"'{own}'" if signs.strip("'") else own


QT = StringSyntax(re.compile(r"%L?(?:\d\d?|n)"), access_key="&")
C_FORMAT = StringSyntax(re.compile(rf"%%|(?<!\d){PRINTF}"), {"%": "%%"})
# The syntax of a choice, as in "{0,choice,0#no files|1#one file}", stands around texts.
CHOICE = re.compile(r"\{\d+,\s*choice,\s*[-\d.]+[#<≤]|\|\s*[-\d.]+[#<≤]|\}")
_JAVA_ARGUMENT = re.compile(r"\{\d+(?:,(?!\s*choice)[^{}]*)?\}")
_JAVA = StringSyntax(_JAVA_ARGUMENT, quotes=True)
JAVA_WITH_CHOICES = StringSyntax(
    re.compile(f"{_JAVA_ARGUMENT.pattern}|{CHOICE.pattern}"), quotes=True
)


def message_format(text: str) -> StringSyntax:
    return JAVA_WITH_CHOICES if re.search(r"\{\d+,\s*choice", text) else _JAVA
