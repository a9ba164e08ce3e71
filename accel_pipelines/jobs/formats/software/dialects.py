"""The ways in which programs write placeholders, and the signs that must not become new ones."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

PRINTF = (
    r"%(?:\d+\$|\(\w[^()]*\))?[-+#0',I]{0,3}(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d*|\*(?:\d+\$)?))?"
    r"(?:(?:hh|ll|[hlLqjzt])?[A-Za-z@]|<\w+>)"
)
_NAMED_COUNT = re.compile(r"%L?n|%arg|\W+(?:n|num|number|count|counter|total)\b.*")
_INTEGER = re.compile(r"%(?:\d+\$|\(\w+\))?[\d',]*(?:hh|ll|[hlqjzt])?[diu]")
_QUOTED = re.compile(r"''|'([{}]+)'")


@dataclass(frozen=True)
class Dialect:
    placeholder: re.Pattern[str]
    # For a string that has a placeholder with that sign: how the sign is written as text.
    escapes: Mapping[str, str] = field(default_factory=dict)
    access_key: str = ""  # the signs that may mark one
    always_escapes: bool = False
    quotes: bool = False  # with apostrophes, as Java's MessageFormat does

    def unquoted(self, text: str) -> str:
        return _QUOTED.sub(lambda each: each[1] or "'", text) if self.quotes else text

    def guarded(self, text: str, placeholders: Collection[str]) -> str:
        """Only those are placeholders."""
        if self.quotes:
            kept = "".join(f"{re.escape(each)}|" for each in placeholders)
            signs = rf"{kept}(?P<signs>(?:(?!{kept}\Z)[{{}}'])+)"
            return re.sub(signs, lambda each: _quoted(each[0]) if each["signs"] else each[0], text)
        escapes = {
            sign: escape
            for sign, escape in self.escapes.items()
            if self.always_escapes or any(sign in each for each in placeholders)
        }
        whole = sorted({*placeholders, *escapes.values(), *escapes}, key=len, reverse=True)
        pattern = "|".join(map(re.escape, whole))
        return (
            re.sub(pattern, lambda each: escapes.get(each[0], each[0]), text) if escapes else text
        )

    def count_in(self, singular: str, plural: str) -> tuple[str | None, bool]:
        """The placeholder that shows a plural's number, and whether the singular has it too."""
        one, other = (
            Counter(each for each in self.placeholder.findall(text) if each.strip("%{}$"))
            for text in (singular, plural)
        )
        # "%s file" and "%s files", but not "%s has a song" and "%s has songs".
        is_alone = other.total() == 1 and len(singular.split()) == len(plural.split())
        choices = [
            *filter(_NAMED_COUNT.fullmatch, other),
            *(other - one),
            *filter(_INTEGER.fullmatch, reversed(other)),
            *(other if is_alone else ()),
        ]
        return (choices[0], one[choices[0]] >= other[choices[0]]) if choices else (None, False)


def _quoted(signs: str) -> str:
    own = signs.replace("'", "''")
    return f"'{own}'" if signs.strip("'") else own


QT = Dialect(re.compile(r"%L?(?:\d\d?|n)"), access_key="&")
C_FORMAT = Dialect(re.compile(rf"%%|(?<!\d){PRINTF}"), {"%": "%%"})
# The syntax of a choice, as in "{0,choice,0#no files|1#one file}", stands around texts.
CHOICE = re.compile(r"\{\d+,\s*choice,\s*[-\d.]+[#<≤]|\|\s*[-\d.]+[#<≤]|\}")
_JAVA_ARGUMENT = re.compile(r"\{\d+(?:,(?!\s*choice)[^{}]*)?\}")
_JAVA = Dialect(_JAVA_ARGUMENT, quotes=True)
JAVA_WITH_CHOICES = Dialect(re.compile(f"{_JAVA_ARGUMENT.pattern}|{CHOICE.pattern}"), quotes=True)


def message_format(text: str) -> Dialect:
    return JAVA_WITH_CHOICES if re.search(r"\{\d+,\s*choice", text) else _JAVA
