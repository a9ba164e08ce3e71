"""A language's plural forms, each with a number that shows it to the model."""

import gettext
import re
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.locales import needed_tag, with_underscore

CATEGORIES = ("zero", "one", "two", "few", "many", "other")
_NUMBERS = (1, 5, 2, 3, *range(4, 200), 0, 1_000_000)  # in the order in which they serve as samples


class Form(NamedTuple):
    numbers: tuple[int, ...]  # none for a form that only fractions have

    def source(self, singular_has_count: bool) -> tuple[bool, int | None]:
        """Whether it is translated from the singular, and its sample.

        `One file` serves only a form for 1 alone, and Russian's for 1 has 21 too.
        """
        if self.numbers == (1,) or (
            singular_has_count and 1 in self.numbers and 5 not in self.numbers
        ):
            return True, 1 if singular_has_count else None
        return False, min(self.numbers, key=lambda number: number < 2, default=None)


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
def cldr_forms(tag: str, name: str) -> dict[str, Form]:
    rule = _locale(tag, name).plural_form
    names = [each for each in CATEGORIES if each in rule.tags or each == "other"]
    return dict(zip(names, _forms(rule, names), strict=True))


def target_forms(draft: Draft) -> dict[str, Form]:
    return cldr_forms(needed_tag(draft.reading, draft.name), draft.name)


def gettext_rule(tag: str, name: str) -> str:
    """As a PO file's header has it."""
    from babel.messages.plurals import PLURALS, get_plural
    from babel.plural import to_gettext

    locale = _locale(tag, name)
    if {str(locale), locale.language} & PLURALS.keys():
        return str(get_plural(locale))
    return str(to_gettext(locale.plural_form))


def rule_in(header: str) -> tuple[int, str] | None:
    """The number of forms, and the expression that chooses one."""
    found = re.search(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)", header)
    return found and (int(found[1]), found[2].strip())


@cache
def numbered_forms(count: int, expression: str) -> list[Form]:
    """Raises `ValueError` if the expression is not gettext's."""
    try:
        return _forms(gettext.c2py(expression), range(count))
    except ZeroDivisionError as error:
        raise ValueError(error) from None


class Case(NamedTuple):
    """One of a plural's texts in the output."""

    category: str
    source: str  # the category that it is translated from
    sample: int | None
    beside: str  # the category of the source in whose place it is written


def cases(
    existing: Sequence[str],
    forms: dict[str, Form],
    singular_has_count: bool,
    is_output: bool,
    exact: Collection[str] = (),
) -> list[Case]:
    """In the output's order: the source's, with the new ones before `other`.

    The `exact` ones are for one number in any language, and stay.
    """
    found, last = [], "other" if "other" in existing else existing[-1]
    for own in existing:
        new = (
            [each for each in forms if each not in existing]
            if own == last and not is_output
            else []
        )
        for category in [*new, own]:
            if category in exact:
                found.append(Case(category, category, None, own))
            elif category in forms or is_output:
                is_singular, sample = forms.get(category, Form(())).source(singular_has_count)
                singular = next((each for each in ("one", "=1") if each in existing), last)
                source = singular if is_singular else last
                if is_output or (category in existing and category not in ("one", "other")):
                    source = category
                found.append(Case(category, source, sample, own))
    return found
