"""gettext's PO and POT. What is empty is filled, and marked fuzzy."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.locales import (
    is_for_target,
    needed_tag,
    with_underscore,
)
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.formats.software.dialects import (
    C_FORMAT,
    PRINTF,
    QT,
    Dialect,
    message_format,
)
from accel_pipelines.jobs.formats.software.plurals import (
    Form,
    gettext_rule,
    numbered_forms,
    rule_in,
)
from accel_pipelines.jobs.formats.software.po_entries import Entry, entries, flags_in, written
from accel_pipelines.jobs.formats.software.strings import Count, String

_CHARSET = re.compile(r'(?im)^"Content-Type:[^"]*?charset=([\w.:-]+)')
_BRACES = Dialect(
    re.compile(r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}"), {"{": "{{", "}": "}}"}, "_", True
)
_PRINTF = rf"{PRINTF}|% \d*[dif]"
_PERCENT = {
    **dict.fromkeys(("awk", "c", "go", "java-printf", "javascript", "lua", "objc", "perl", "php",
                     "python", "tcl"), _PRINTF),
    "boost": rf"%\d+%|%\|[^|]*\||{_PRINTF}",
    "gcc-internal": r"%[<>'{}]|%(?:\d+\$)?[q+#lw]*(?:\.[\d*]+)?[A-Za-z]",
    "ruby": rf"%\{{\w+\}}|%<\w+>[-+#.\d]*[a-zA-Z]|{_PRINTF}",
}  # fmt: skip
_DIALECTS = {
    **{
        kind: Dialect(re.compile(f"%%|{own}"), {"%": "%%"}, "_", True)
        for kind, own in _PERCENT.items()
    },
    **dict.fromkeys(("python-brace", "csharp", "rust", "c++"), _BRACES),
    **dict.fromkeys(("kde", "qt", "qt-plural"), QT),
    **dict.fromkeys(("lisp", "scheme"), Dialect(re.compile(r"~[\d,:@]*\S"), {"~": "~~"})),
}
_PLAIN = replace(C_FORMAT, escapes={}, access_key="_&")
_NOT_FOR_A_MODEL = ("translator-credits", "translator_credits")


def parse(data: bytes, name: str, reading: Reading) -> Draft:
    draft = Draft(data, name, reading, _CHARSET)
    found = list(entries(draft))
    header = next((e for e in found if e.value("msgid") == "" and "msgctxt" not in e.fields), None)
    messages = [entry for entry in found if entry is not header]
    forms = _header(draft, header, messages)
    for entry in messages:
        if entry.value("msgid") not in _NOT_FOR_A_MODEL:
            _message(draft, entry, forms)
    return draft


def _header(draft: Draft, entry: Entry | None, messages: Sequence[Entry]) -> list[Form]:
    """Sets the language, the charset and the plural forms, and returns those."""
    tag, old = needed_tag(draft.reading, draft.name), entry.translations[0].value if entry else ""
    fields = {
        k.strip().lower(): v.strip() for k, _, v in (x.partition(":") for x in old.split("\n"))
    }
    has_translations = any(own.value for each in messages for own in each.translations)
    is_ours = is_for_target(fields.get("language"), tag, has_translations, draft.name)
    new, forms = {} if is_ours else {"Language": with_underscore(tag)}, []
    if not re.search(r"charset=(?!CHARSET|(?i:(?:us-)?ascii))", fields.get("content-type", "")):
        new["Content-Type"] = "text/plain; charset=UTF-8"
    rule = rule_in(fields.get("plural-forms", "")) if is_ours or has_translations else None
    has_plurals = any("msgid_plural" in each.fields for each in messages)
    if not rule and (has_plurals or ("plural-forms" in fields and not is_ours)):
        new["Plural-Forms"] = gettext_rule(tag, draft.name)
        rule = rule_in(new["Plural-Forms"])
    if rule and has_plurals:
        try:
            forms = numbered_forms(*rule)
        except ValueError:
            raise ValueError(
                f"The Plural-Forms of {draft.name} cannot be read: {rule[1]}."
            ) from None
    text = old + "\n" if old and not old.endswith("\n") else old
    for name, value in new.items():
        text, count = re.subn(rf"(?im)^{name}:.*$", f"{name}: {value}", text)
        text += "" if count else f"{name}: {value}\n"
    msgstr, newline = written("msgstr", text, draft.newline), draft.newline
    if entry is None:
        draft.replace(0, 0, f'msgid ""{newline}{msgstr}{newline}{newline}')
    else:  # Editors change its dates, which is no edit to keep.
        draft.replace(*entry.translations[0][1:], lambda: msgstr if new else None)
        _mark(draft, entry, lambda: None if is_ours else False)
    return forms


def _message(draft: Draft, entry: Entry, forms: Sequence[Form]) -> None:
    singular, plural = entry.value("msgid") or "", entry.value("msgid_plural")
    kinds = (flag.removesuffix("-format") for flag in entry.flags)
    dialect = next((_DIALECTS[kind] for kind in kinds if kind in _DIALECTS), _PLAIN)
    dialect = message_format(singular) if "java-format" in entry.flags else dialect
    placeholder, counts = dialect.count_in(singular, plural or "")
    old, strings = entry.translations, []
    values = [each.value for each in old]
    for at, value in enumerate(
        [""] * len(forms) if plural is not None and not any(values) else values
    ):
        source, sample = singular, None
        if plural is not None:
            is_singular, sample = (forms[at] if at < len(forms) else Form(())).source(counts)
            source = singular if is_singular else plural
        key, shown = (
            f"{entry.value('msgctxt')}\n{singular}\n{at}",
            value if draft.reading.is_output else source,
        )
        strings.append(
            String(shown, dialect, draft, key, Count(placeholder, sample), value or None)
        )
        text = draft.add(strings[-1].text, entry.fields["msgid"].start)
        text.label, text.is_approved = entry.value("msgctxt"), "fuzzy" not in entry.flags
    draft.replace(
        old[0].start, old[-1].end, partial(_translations, draft, strings, plural is not None)
    )

    def is_fuzzy() -> bool | None:
        new = [each.text for each in strings if each.text.is_new]
        return not all(text.is_by_person for text in new) if new else None

    _mark(draft, entry, is_fuzzy)


def _translations(draft: Draft, strings: Sequence[String], is_plural: bool) -> str | None:
    if not any(each.text.is_new for each in strings):
        return None
    lines = []
    for at, string in enumerate(strings):
        source, value = string.text.tagged, string.filled()
        if value != string.text.existing and value.strip("\n"):  # msgfmt wants the same line ends.
            value = _line_ends(source) + value.strip("\n") + _line_ends(source[::-1])
        lines.append(written(f"msgstr[{at}]" if is_plural else "msgstr", value, draft.newline))
    return draft.newline.join(lines)


def _line_ends(text: str) -> str:
    return text[: len(text) - len(text.lstrip("\n"))]


def _mark(draft: Draft, entry: Entry, is_fuzzy: Callable[[], bool | None]) -> None:
    """None leaves its flags."""
    lines, newline = entry.flag_lines, draft.newline
    line = next(
        (each for each in lines if "fuzzy" in flags_in(each.value)), lines[-1] if lines else None
    )
    flags = [flag for flag in flags_in(line.value) if flag != "fuzzy"] if line else []

    def write() -> str | None:
        if (wanted := is_fuzzy()) in (None, "fuzzy" in entry.flags):
            return None
        own = ["fuzzy", *flags] if wanted else flags
        return f"#, {', '.join(own)}{newline}" if own else ""

    start = line.start if line else entry.start or 0
    draft.replace(start, draft.line_starts[draft.line_at(start)] if line else start, write)
