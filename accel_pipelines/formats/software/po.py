"""gettext's PO and POT. What is empty is filled, and marked fuzzy."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.messages.counts import count_in
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.plurals import Form
from accel_pipelines.formats.software.messages.string_syntax import (
    PRINTF_AMONG_OTHERS,
    QT,
    StringSyntax,
    message_format,
)
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.formats.software.po_entries import (
    CHARSET,
    Header,
    PoEntry,
    entries,
    set_fuzzy,
    whole_line,
    written,
)
from accel_pipelines.formats.software.review import (
    MACHINE_NOTE,
    ReviewState,
    Status,
    notes_on_guess,
)
from accel_pipelines.formats.software.sphinx import SphinxMessage, is_sphinx_catalog, paragraph_of
from accel_pipelines.translate.protect.spans import PRINTF

_BRACES = StringSyntax(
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
        kind: StringSyntax(re.compile(f"%%|{own}"), {"%": "%%"}, "_", True)
        for kind, own in _PERCENT.items()
    },
    **dict.fromkeys(("python-brace", "csharp", "rust", "c++"), _BRACES),
    **dict.fromkeys(("kde", "qt", "qt-plural"), QT),
    **dict.fromkeys(("lisp", "scheme"), StringSyntax(re.compile(r"~[\d,:@]*\S"), {"~": "~~"})),
}
_PLAIN = StringSyntax(re.compile(f"%%|{PRINTF_AMONG_OTHERS}"), access_key="_&", has_bars=True)
_OUR_NOTE = re.compile(rf"#\s*{MACHINE_NOTE}(?: \([0-9a-f]{{8}}\))?\s*")
_NOT_FOR_A_MODEL = ("translator-credits", "translator_credits")


class _Catalog(SourceDocument):
    charset: str | None = None  # its own, if its translations are to keep their bytes

    def encoded(self, text: str) -> bytes:
        if self.charset:
            with suppress(UnicodeEncodeError):
                return text.encode(self.charset)
        return super().encoded(text)


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document = _Catalog(data, name, options, CHARSET)
    header = Header(document, list(entries(document)))
    if header.keeps_charset and (declared := CHARSET.search(document.source)):
        with suppress(LookupError, UnicodeError):
            document.charset = declared[1] if document.source.encode(declared[1]) == data else None
    is_sphinx = is_sphinx_catalog(header.messages)
    for entry in header.messages:
        if entry.value("msgid") not in _NOT_FOR_A_MODEL:
            _message(document, entry, header, is_sphinx)
    return document


def note_for(sources: Sequence[str]) -> str:
    """On an entry that the model filled, with a checksum of what it translated."""
    return f"{MACHINE_NOTE} ({zlib.crc32(ascii([*sources]).encode()):08x})"


def _message(document: SourceDocument, entry: PoEntry, header: Header, is_sphinx: bool) -> None:
    ours = [each for each in entry.notes if _OUR_NOTE.fullmatch(each.value)]
    note = note_for(entry.sources)
    # msgmerge copies comments with its guess, but leaves no `#|` lines for one that was fuzzy.
    is_anothers = any("(" in each.value and note not in each.value for each in ours)
    is_stale = entry.is_stale or (is_anothers and "fuzzy" in entry.flags)
    values = [] if is_stale or header.is_template else entry.values
    strings = _strings(document, entry, values, header.forms, is_sphinx)
    status = Status.of("fuzzy" in entry.flags, bool(ours))
    outcome = ReviewState(
        [text for each in strings for text in each.texts], status, header.is_template
    ).outcome

    def new_notes() -> str | None:
        if (new := outcome()) is None:
            return None
        notes = []
        if is_stale and not header.is_template:
            old = entry.previous
            sources = [old.get("msgid"), old.get("msgid_plural")]
            notes = notes_on_guess(old.get("msgctxt"), sources, entry.values)
        notes += [note] if new is Status.MACHINE else []
        return "".join(f"# {each}{document.newline}" for each in notes)

    document.replace(entry.notes_end or 0, entry.notes_end or 0, new_notes)
    # With its `#|` lines, an entry that we fill would be a stale guess to the next run.
    for line in *ours, *entry.previous_lines:
        document.replace(*whole_line(document, line), lambda: "" if outcome() else None)
    set_fuzzy(document, entry, lambda: (new := outcome()) and new in (Status.MACHINE, Status.DRAFT))
    write = partial(_translations, document, entry, strings)
    start, end = entry.translations[0].start, entry.translations[-1].end
    document.replace(start, end, lambda: write() if outcome() else None)


def _strings(
    document: SourceDocument,
    entry: PoEntry,
    values: Sequence[str],
    forms: Sequence[Form],
    is_sphinx: bool,
) -> list[Message | SphinxMessage]:
    singular, plural = entry.value("msgid") or "", entry.value("msgid_plural")
    kinds = (flag.removesuffix("-format") for flag in entry.flags)
    dialect = next((_DIALECTS[kind] for kind in kinds if kind in _DIALECTS), _PLAIN)
    dialect = message_format(singular) if "java-format" in entry.flags else dialect
    count = count_in(dialect.placeholder, singular, plural or "", document.options.is_output)
    context, strings = entry.value("msgctxt"), []
    if not any(values):
        values = [""] * (1 if plural is None else len(forms))
    for at, value in enumerate(values):
        source, sample, name = singular, None, context or ""
        if plural is not None:
            is_singular, sample = (forms[at] if at < len(forms) else Form(())).source(count)
            source, name = singular if is_singular else plural, f"{name}[{at}]"
        key = Key("po", f"{context}\n{singular}\n{at}", name)
        place = entry.fields["msgid"].start
        strings.append(
            paragraph_of(document, entry, is_sphinx, key, value)
            or Message(source, dialect, document, key, place, count.showing(sample), value)
        )
        for text in strings[-1].texts:
            text.label = context
    return strings


def _translations(
    document: SourceDocument, entry: PoEntry, strings: Sequence[Message | SphinxMessage]
) -> str:
    lines, source = [], entry.value("msgid") or ""
    for at, string in enumerate(strings):
        if (value := string.filled()) == string.existing:
            lines.append(document.source[slice(*entry.translations[at][1:])])
            continue
        if value.strip("\n"):  # msgfmt wants the same line ends.
            value = _line_ends(source) + value.strip("\n") + _line_ends(source[::-1])
        keyword = f"msgstr[{at}]" if "msgid_plural" in entry.fields else "msgstr"
        lines.append(written(keyword, value, document.newline))
    return document.newline.join(lines)


def _line_ends(text: str) -> str:
    return text[: len(text) - len(text.lstrip("\n"))]
