"""i18next's plurals, which have a key for each form: `a_one`, `a_ordinal_two` or `a_plural`."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

from accel_pipelines.formats.base.json_text import Member
from accel_pipelines.formats.base.locales import target_tag
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.messages.counts import Count, count_in
from accel_pipelines.formats.software.messages.plurals import (
    CATEGORIES,
    Rules,
    cases,
    library_forms,
    target_forms,
)
from accel_pipelines.formats.software.messages.string_syntax import StringSyntax

_COUNT = re.compile(r"\{\W*count\b")
_ALIKE = 0.6
_FORM = re.compile(rf"(|.*_)({'|'.join(CATEGORIES)})", re.S)
# Before version 21, these languages had their forms under `a_0`, `a_1` and so on.
_RULES: Rules = {
    **{own: own for own in ("ar", "cs", "gd", "lt", "ro", "sk")},
    "be bs cnr dz hr ru sr uk": "ru",
    "csb pl": "pl",
    "ay bo cgg fa ht id ja jbo ka km ko ky lo ms sah su th tt ug vi wo zh": (1, "0"),
    "cy": (4, "n==1 ? 0 : n==2 ? 1 : n==8 || n==11 ? 3 : 2"),
    "ga": (5, "n==1 ? 0 : n==2 ? 1 : n<=6 ? 2 : n<=10 ? 3 : 4"),
    "he": (4, "n==1 ? 0 : n==2 ? 1 : n>10 && n%10==0 ? 2 : 3"),
    "jv": (2, "n != 0"),
    "kw": (4, "n>=1 && n<=3 ? n-1 : 3"),
    "lv": (3, "n%10==1 && n%100!=11 ? 0 : n != 0 ? 1 : 2"),
    "man mnk": (3, "n<2 ? n : 2"),
    "mt": (4, "n==1 ? 0 : n==0 || n%100>=2 && n%100<=10 ? 1 : n%100>=11 && n%100<=19 ? 2 : 3"),
    "or": (2, "n != 1"),
    "sl": (4, "n%100==1 ? 1 : n%100==2 ? 2 : n%100==3 || n%100==4 ? 3 : 0"),
}


class _PluralEntry(NamedTuple):
    """One of a plural's texts in the output."""

    key: str
    name: str  # for the memory
    source: Member
    number: Count | None


Plurals = dict[str | int, list[_PluralEntry]]  # for each form's key, those to write in its place


def plurals_in(
    document: SourceDocument, values: Mapping[str, Member], dialect: StringSyntax
) -> Plurals:
    texts = {key: member for key, member in values.items() if isinstance(member.value, str)}
    groups: dict[str, dict[str, Member]] = {}
    for key, member in texts.items():
        if form := _FORM.fullmatch(key):
            groups.setdefault(form[1], {})[form[2]] = member
    plurals: Plurals = {}
    for stem, own in groups.items():
        is_ordinal = stem.endswith("_ordinal_") and "other" in own
        if not (is_ordinal or _is_plural(own)) or (not stem and len(own) < len(values)):
            continue
        singular = own["one"].value if "one" in own else ""
        count = count_in(
            dialect.placeholder, singular, own["other"].value, document.options.is_output
        )
        plurals |= {member.key: [] for member in own.values()}
        forms = target_forms(document, is_ordinal)
        exact = () if is_ordinal else own.keys() & {"zero"}
        for case in cases(list(own), forms, count, document.options.is_output, exact, is_ordinal):
            key, shown = stem + case.category, count.showing(case.sample, case.is_fixed)
            name = f"{stem[:-1]}[{case.category}]" if is_ordinal else key
            plurals[stem + case.beside].append(_PluralEntry(key, name, own[case.source], shown))
    if not document.options.is_output:
        plurals.update(_numbered(document, texts, dialect))
    return plurals


def _is_plural(forms: Mapping[str, Member]) -> bool:
    """`gender_other` is none, and neither are `step_one` and `step_other`."""
    if "other" not in forms or _COUNT.search(plural := forms["other"].value):
        return "other" in forms
    return "one" in forms and SequenceMatcher(None, forms["one"].value, plural).ratio() > _ALIKE


def _numbered(
    document: SourceDocument, texts: Mapping[str, Member], dialect: StringSyntax
) -> Iterator[tuple[str, list[_PluralEntry]]]:
    """`a` stays, for calls without a count. So does an `a_plural` that may be a plain label."""
    forms = library_forms(_RULES, target_tag(document.options) or "", document.name)
    for stem, singular in texts.items() if forms else ():  # Other languages have just those two.
        plural = texts.get(key := f"{stem}_plural")
        if plural is None or f"{stem}_0" in texts:
            continue
        count = count_in(dialect.placeholder, singular.value, plural.value, is_output=False)
        entries = [] if _COUNT.search(plural.value) else [_PluralEntry(key, key, plural, None)]
        for at, form in enumerate(forms):
            (is_singular, sample), own = form.source(count), f"{stem}_{at}"
            source = singular if is_singular else plural
            entries.append(_PluralEntry(own, own, source, count.showing(sample)))
        yield key, entries
