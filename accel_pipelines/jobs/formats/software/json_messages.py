"""Messages in JSON: i18next's and the like, Flutter's ARB, and browser extensions'."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import partial

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import has_words
from accel_pipelines.jobs.formats.documents.locales import arb_locale
from accel_pipelines.jobs.formats.json_text import Member, members, on_one_line, skip
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.formats.software import icu
from accel_pipelines.jobs.formats.software.dialects import PRINTF, Dialect
from accel_pipelines.jobs.formats.software.json_object import read_object
from accel_pipelines.jobs.formats.software.plurals import CATEGORIES, cases, target_forms
from accel_pipelines.jobs.formats.software.strings import Count, Key, String

_I18NEXT = Dialect(
    re.compile(
        rf"\$t\((?:[^()]|\([^()]*\))*\)|\{{\{{.+?\}}\}}|%?\{{\w+\}}|@(?:\.\w+)?:[\w.]*\w|(?<!\d){PRINTF}"
    )
)
_EXTENSION = Dialect(re.compile(r"\$\$|\$\w+\$|\$\d"), {"$": "$$"}, always_escapes=True)
_COUNT = re.compile(r"\{\W*count\b")
_ALIKE = 0.6
_FORM = re.compile(rf"(|.*(?<!_ordinal)_)({'|'.join(CATEGORIES)})", re.S)
_Write = Callable[[], str | None]


def parse(data: bytes, name: str, reading: Reading) -> Draft:
    draft, start = read_object(data, name, reading)
    found, messages = list(members(draft.source, start)), _Messages(draft, is_arb=False)
    for name, dialect in ("message", _EXTENSION), ("defaultMessage", _I18NEXT):
        if all(isinstance(x.value, dict) and isinstance(x.value.get(name), str) for x in found):
            for entry in found:  # The rest of each is for translators.
                own = next(each for each in members(draft.source, entry.start) if each.key == name)
                messages.in_place(own, str(entry.key), dialect)
            return draft
    messages.object(start, "")
    return draft


def parse_arb(data: bytes, name: str, reading: Reading) -> Draft:
    draft, start = read_object(data, name, reading)
    _Messages(draft, is_arb=True).object(start, "")
    return draft


class _Messages:
    def __init__(self, draft: Draft, is_arb: bool) -> None:
        self._draft, self._is_arb = draft, is_arb

    def object(self, start: int, path: str) -> None:
        """Or an array."""
        draft, found = self._draft, list(members(self._draft.source, start))
        values = {str(each.key): each for each in found}
        plurals = {} if self._is_arb else self._plurals(values)
        last = max((at for at, each in enumerate(found) if plurals.get(each.key) != []), default=0)
        for at, member in enumerate(found):
            key, begin = (
                f"{path}.{member.key}".lstrip("."),
                skip(draft.source, found[at - 1].end if at else start + 1),
            )
            if (forms := plurals.get(member.key)) == []:  # The target has no such form.
                span = (
                    (begin, skip(draft.source, member.end))
                    if at < last
                    else (found[at - 1].end, member.end)
                )
                draft.replace(*span, "")
            elif forms is not None:
                writers = [
                    (name, source, self._writer(source, f"{path}.{name}".lstrip("."), _I18NEXT, n))
                    for name, source, n in forms
                ]
                draft.replace(begin, member.end, partial(self._forms, member, begin, writers))
            elif member.key == "@@locale" and (locale := arb_locale(draft.reading)):
                draft.replace(member.start, member.end, on_one_line(locale))
            elif str(member.key).startswith("@" if self._is_arb else ("$schema", "@metadata")):
                continue
            elif isinstance(member.value, str):
                self.in_place(member, key, _I18NEXT)
            elif isinstance(member.value, dict | list):
                self.object(member.start, key)

    def _plurals(
        self, values: dict[str, Member]
    ) -> dict[str | int, list[tuple[str, Member, Count]]]:
        """For each form's key, those to write in its place: each with its source and sample."""
        draft, groups = self._draft, dict[str, dict[str, Member]]()
        for key, member in values.items():
            if (form := _FORM.fullmatch(key)) and isinstance(member.value, str):
                groups.setdefault(form[1], {})[form[2]] = member
        plurals: dict[str | int, list[tuple[str, Member, Count]]] = {}
        for stem, own in groups.items():
            if not _is_plural(own) or (not stem and len(own) < len(values)):
                continue
            forms = target_forms(draft)
            singular = own["one"].value if "one" in own else ""
            placeholder, counts = _I18NEXT.count_in(singular, own["other"].value)
            plurals |= {member.key: [] for member in own.values()}
            for case in cases(
                list(own),
                forms,
                counts,
                draft.reading.is_output,
                own.keys() & {"zero"},
            ):
                plurals[stem + case.beside].append(
                    (stem + case.category, own[case.source], Count(placeholder, case.sample))
                )
        return plurals

    def _forms(
        self, member: Member, begin: int, forms: Sequence[tuple[str, Member, _Write]]
    ) -> str:
        source = self._draft.source
        name, lines = source[begin : member.start], []
        for key, own, write in forms:
            head = name if key == member.key else on_one_line(key) + name[name.rindex('"') + 1 :]
            lines.append(head + (write() or source[own.start : own.end]))
        return f",{member.indent}".join(lines)

    def in_place(self, member: Member, key: str, dialect: Dialect) -> None:
        self._draft.replace(member.start, member.end, self._writer(member, key, dialect, None))

    def _writer(self, member: Member, key: str, dialect: Dialect, count: Count | None) -> _Write:
        draft, value = self._draft, member.value
        own = Key("arb" if self._is_arb else "messages", key)
        if self._is_arb or icu.CHOICE.search(value):
            try:
                write = icu.message(draft, value, own, member.start)
                return lambda: None if (new := write()) is None else on_one_line(new)
            except SyntaxError as error:
                if icu.CHOICE.search(value):
                    raise draft.error(
                        member.start, f"has an ICU message in which {error}"
                    ) from None
        string = String(value, dialect, draft, own, count)
        if has_words(value):
            draft.add(string.text, member.start)
        return lambda: on_one_line(string.value()) if string.text.is_changed else None


def _is_plural(forms: dict[str, Member]) -> bool:
    """`gender_other` is none, and neither are `step_one` and `step_other`."""
    if "other" not in forms or _COUNT.search(plural := forms["other"].value):
        return "other" in forms
    return "one" in forms and SequenceMatcher(None, forms["one"].value, plural).ratio() > _ALIKE
