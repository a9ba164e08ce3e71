"""The header of a gettext catalog: its language, its charset and its plural forms."""

import re
from collections.abc import Iterable, Sequence

from accel_pipelines.formats.base.locales import gettext_name, is_for_target, needed_tag
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.messages.plurals import (
    Form,
    gettext_rule,
    numbered_forms,
    rule_in,
)
from accel_pipelines.formats.software.po_entries import PoEntry, set_fuzzy, written
from accel_pipelines.formats.software.review import EntryTexts, is_template

CHARSET = re.compile(r'(?im)^"Content-Type:[^"]*?charset=([\w.:-]+)')


def header_in(entries: Iterable[PoEntry]) -> tuple[PoEntry | None, dict[str, str]]:
    """With its fields, by their names in lower case."""
    entry = next((e for e in entries if e.value("msgid") == "" and "msgctxt" not in e.fields), None)
    lines = (line.partition(":") for line in (entry.values[0] if entry else "").split("\n"))
    return entry, {name.strip().lower(): value.strip() for name, _, value in lines}


class Header:
    def __init__(self, document: SourceDocument, entries: Sequence[PoEntry]) -> None:
        """Sets what the target needs, and leaves a header that has it all."""
        entry, fields = header_in(entries)
        self.messages = messages = [each for each in entries if each is not entry]
        self._document, self._text = document, entry.values[0] if entry else ""
        tag, language = needed_tag(document.options, document.name), fields.get("language")
        wordings = [EntryTexts(each.sources, each.values) for each in messages]
        self.is_template = is_template(wordings, language, fields.get("x-source-language"), tag)
        has_translations = not self.is_template and any(any(each.values) for each in messages)
        is_ours = is_for_target(language, tag, has_translations, document.name)
        self.keeps_charset = is_ours or has_translations

        new = {} if is_ours else {"Language": gettext_name(tag)}
        if not re.search(r"charset=(?!CHARSET|(?i:(?:us-)?ascii))", fields.get("content-type", "")):
            new["Content-Type"] = "text/plain; charset=UTF-8"
            self.keeps_charset = False
        rule = rule_in(fields.get("plural-forms", "")) if is_ours or has_translations else None
        has_plurals = any("msgid_plural" in each.fields for each in messages)
        if not rule and (has_plurals or ("plural-forms" in fields and not is_ours)):
            new["Plural-Forms"] = gettext_rule(tag, document.name)
            rule = rule_in(new["Plural-Forms"])
        self.forms = self._forms(*rule) if rule and has_plurals else []

        if entry is None:
            document.replace(0, 0, document.newline.join(['msgid ""', self._with(new), "", ""]))
            return
        if new:
            document.replace(*entry.translations[0][1:], self._with(new))
        set_fuzzy(document, entry, lambda: None if is_ours else False)

    def _forms(self, count: int, expression: str) -> list[Form]:
        try:
            return numbered_forms(count, expression)
        except ValueError:
            raise ValueError(
                f"The Plural-Forms of {self._document.name} cannot be read: {expression}."
            ) from None

    def _with(self, fields: dict[str, str]) -> str:
        text = self._text.removesuffix("\n") + "\n" if self._text else ""
        for name, value in fields.items():
            text, count = re.subn(rf"(?im)^{name}:.*$", f"{name}: {value}", text)
            text += "" if count else f"{name}: {value}\n"
        return written("msgstr", text, self._document.newline)
