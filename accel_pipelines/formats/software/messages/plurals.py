"""A language's plural forms, each with a number that shows it to the model."""

import gettext
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from accel_pipelines.formats.base.locales import needed_tag, with_underscore
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.messages.counts import Count

CATEGORIES = ("zero", "one", "two", "few", "many", "other")
_NUMBERS = (1, 5, 2, 3, *range(4, 200), 0, 1_000_000)  # in the order in which they serve as samples
_SELDOM_SPELT_OUT = 20
_Rule = tuple[int, str]  # the number of forms, and gettext's expression that chooses one
Rules = Mapping[str, _Rule | str]  # for some languages: their rule, or whose they have in gettext


class Form(NamedTuple):
    numbers: tuple[int, ...]  # none for a form that only fractions have

    def source(self, count: Count) -> tuple[bool, int | None]:
        """Whether it is translated from the singular, and its sample.

        `One file` serves only a form for 1 alone. French's has 0 too, and Russian's 21, so for
        those the singular must take the number, unless no form shows it.
        """
        if count.in_singular is None and set(self.numbers) == {0, 1}:
            return True, None
        if self.numbers == (1,):
            return True, 1 if count.in_singular else None
        if (count.in_singular or count.around) and 1 in self.numbers and 5 not in self.numbers:
            return True, 1
        return False, min(self.numbers, key=lambda number: number < 2, default=None)

    def ordinal_source(self) -> tuple[str, int | None]:
        """Its sample, after the category that has that number in English."""
        english = {n: name for name, own in cldr_forms("en", "", True).items() for n in own.numbers}
        sample = min(
            self.numbers, key=lambda n: (english[n] != "other", n < _SELDOM_SPELT_OUT), default=None
        )
        return "other" if sample is None else english[sample], sample


def _forms(choose: Callable[[int], Any], names: Sequence[Any]) -> list[Form]:
    return [Form(tuple(n for n in dict.fromkeys(_NUMBERS) if choose(n) == name)) for name in names]


def _locale(tag: str, name: str) -> Any:
    from babel import Locale, UnknownLocaleError

    for code in with_underscore(tag), tag.partition("-")[0]:
        try:
            return Locale.parse(code)
        except (UnknownLocaleError, ValueError):
            continue
    raise ValueError(f"{name} has plurals, and the plural forms of {tag} are not known.")


@cache
def cldr_forms(tag: str, name: str, is_ordinal: bool = False) -> dict[str, Form]:
    locale = _locale(tag, name)
    rule = locale.ordinal_form if is_ordinal else locale.plural_form
    names = [each for each in CATEGORIES if each in rule.tags or each == "other"]
    return dict(zip(names, _forms(rule, names), strict=True))


def target_forms(document: SourceDocument, is_ordinal: bool = False) -> dict[str, Form]:
    return cldr_forms(needed_tag(document.options, document.name), document.name, is_ordinal)


def gettext_rule(tag: str, name: str) -> str:
    """As a PO file's header has it."""
    from babel.messages.plurals import PLURALS, get_plural
    from babel.plural import to_gettext

    locale = _locale(tag, name)
    if {str(locale), locale.language} & PLURALS.keys():
        return str(get_plural(locale))
    return str(to_gettext(locale.plural_form))


def rule_in(header: str) -> _Rule | None:
    found = re.search(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)", header)
    return found and (int(found[1]), found[2].strip())


@cache
def numbered_forms(count: int, expression: str) -> list[Form]:
    """Raises `ValueError` if the expression is not gettext's."""
    try:
        return _forms(gettext.c2py(expression), range(count))
    except ZeroDivisionError as error:
        raise ValueError(error) from None


def library_forms(rules: Rules, tag: str, name: str, default: _Rule | None = None) -> list[Form]:
    """Those of a library with rules of its own."""
    codes = tag, tag.partition("-")[0]
    own = (rule for code in codes for names, rule in rules.items() if code in names.split())
    rule = next(own, default)
    rule = rule_in(gettext_rule(rule, name)) if isinstance(rule, str) else rule
    return numbered_forms(*rule) if rule else []


class Case(NamedTuple):
    """One of a plural's texts in the output."""

    category: str
    source: str  # the category that it is translated from
    sample: int | None
    beside: str  # the category of the source in whose place it is written
    is_fixed: bool = False  # an ordinal for that number alone


def cases(
    existing: Sequence[str],
    forms: dict[str, Form],
    count: Count,
    is_output: bool,
    exact: Collection[str] = (),
    is_ordinal: bool = False,
) -> list[Case]:
    """In the output's order: the source's, with the new ones before `other`.

    The `exact` ones are for one number, and stay unless the target has them for more. So does
    Latvian's `zero`, which `No files` would not suit.
    """
    wide = {name for name in ("zero", "two") if len(forms.get(name, Form(())).numbers) > 1}
    found, last = [], "other" if "other" in existing else existing[-1]
    for own in existing:
        new = (
            [each for each in forms if each not in existing]
            if own == last and not is_output
            else []
        )
        for category in [*new, own]:
            if category in exact and category not in wide:
                found.append(Case(category, category, None, own))
            elif category in forms or is_output:
                form = forms.get(category, Form(()))
                is_singular, sample = form.source(count)
                singular = next((each for each in ("one", "=1") if each in existing), last)
                source = singular if is_singular else last
                if is_ordinal:
                    source, sample = form.ordinal_source()
                elif category in existing and category not in ("one", "other", *wide):
                    source = category
                source = category if is_output else source if source in existing else last
                is_fixed = is_ordinal and len(form.numbers) == 1
                found.append(Case(category, source, sample, own, is_fixed))
    return found
