"""Messages in YAML: Rails', under their locale's key, and Symfony's and the like, without one."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.inline import has_words
from accel_pipelines.formats.base.locales import locale_in, rails_locale, target_tag
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.yaml_tree import (
    MAPPING,
    SCALAR,
    YamlNode,
    read_yaml,
    rewritten,
    scalar,
)
from accel_pipelines.formats.software.messages.counts import Count, count_in
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.plurals import CATEGORIES, cases, target_forms
from accel_pipelines.formats.software.messages.string_syntax import (
    PRINTF_AMONG_OTHERS,
    StringSyntax,
)
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.languages.codes import may_be_same_language
from accel_pipelines.translate.checks.registry import PLURAL_FORMS

_OF_RUBY = rf"%%|%\{{\w+\}}|%<\w+>[-+#\d.]*[A-Za-z]|\{{\{{.+?\}}\}}|{PRINTF_AMONG_OTHERS}"
_RAILS = StringSyntax(re.compile(_OF_RUBY), refuses_bad_icu=True)
_RAILS_HTML = StringSyntax(
    re.compile(rf"</?[A-Za-z!][^<>]*>|&#?\w+;|{_OF_RUBY}"),
    {"&": "&amp;", "<": "&lt;"},
    always_escapes=True,
)
_SYMFONY = StringSyntax(  # Most of its `%name%` are known by their looks.
    re.compile(
        r"(?<!\d)%(?![a-z_]\w{2,60}%(?![\w%(@]|[-+#.*]\d))"
        r"[A-Za-z_](?:[\w.-]{2,}%|[\w.-]?%(?!\w))"
        rf"|\{{\{{.+?\}}\}}|%?\{{\w+\}}|{PRINTF_AMONG_OTHERS}"
    ),
    refuses_bad_icu=True,
    has_bars=True,
)
_ICU = replace(_SYMFONY, is_icu=True, has_bars=False)
_NO_STRING = re.compile(
    r"(?i:true|false|null|[-+]?\.(?:inf|nan)|0[xo][\da-f_]+|[-+.]?\d[\d_.,:]*(?:e[-+]?\d+)?)"
    r"|\d{4}-\d\d?-\d\d?(?:[Tt ][-+\d:. Z]+)?"
)
_NO_STRING_IN_RUBY = re.compile(r"(?i:yes|no|on|off)|:.+")
_SETTING = re.compile(  # of Rails, by its path
    r"i18n\.(?:plural|transliterate)|(?:date|time|datetime)\.(?:formats|order)"
    r"|number\.(?:.*[._])?(?:format|separator|delimiter|unit|mode)"
)
_COUNT = re.compile(r"[{<]count[}>]")
_AFTER_ENTRY = re.compile(r"[ \t]*,?(?:[ \t]*#[^\r\n]*)?")
_Write = Callable[[], str]


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document = SourceDocument(data, name, options)
    if (root := read_yaml(document)).kind != MAPPING:
        raise ValueError(f"{name} is no map of keys to messages.")
    named = locale_in(options.output) if options.output else None
    if not may_be_same_language(named, tag := target_tag(options)):
        options.warn(
            f"{options.output} is named after {named}, but the target is {tag}. Rename it, or in a "
            f"folder take only the source language's files, as with {Option.INCLUDE('*en.yml')}."
        )
    if not (key := locale_key(document, root)):
        top = root.children[0].key if len(root.children) == 1 else None
        is_unsure = top and root.children[0].children and not locale_in(PurePath(name))
        if top and is_unsure and (_is_in_cldr(top.value) or "%{" in document.source):
            options.warn(
                f"The top key {top.value} of {name} stays. If it is Rails' locale, name the file "
                f"after it, as {top.value}.yml, or set the output's key by hand."
            )
        _YamlMessages(document, _ICU if "+intl-icu" in PurePath(name).name else _SYMFONY).read(
            root, ()
        )
        return document
    if (locale := rails_locale(options, name)) != key.value and not options.is_output:
        symbol = ":" * key.value.startswith(":")
        document.replace(key.start, key.end, symbol + scalar(locale, key.style))
    if root.children[0].children:
        _YamlMessages(document, _RAILS).read(root.children[0], ())
    return document


def locale_key(document: SourceDocument, root: YamlNode) -> YamlNode | None:
    """Rails' top key. `app` and `sms` name languages too, so three letters must be the target's or
    the file's. `hr` is only the domain of `hr.en.yml`."""
    tag = target_tag(document.options)
    *domain, named = PurePath(document.name.removesuffix(".gz")).stem.split(".")

    def is_locale(node: YamlNode) -> bool:
        code = node.key.value.lstrip(":") if node.key else ""
        is_expected = bool(tag and code) and may_be_same_language(code, tag)
        is_map = node.kind == MAPPING or node.start == node.end
        is_known = locale_in(PurePath(f"{code}.yml")) or (code == named and _is_in_cldr(code))
        is_domain = code != named and code in domain and locale_in(PurePath(document.name))
        return is_map and bool(is_expected or is_known) and not is_domain

    if not root.children or not all(map(is_locale, root.children)):
        return None
    if len(root.children) > 1:
        raise document.error(
            root.children[1].entry_start, "starts a second locale. Give it a file of its own"
        )
    return root.children[0].key


def _is_in_cldr(code: str) -> bool:
    from babel.localedata import locale_identifiers

    return re.split("[-_]", code)[0] in locale_identifiers()


class _YamlMessages:
    def __init__(self, document: SourceDocument, syntax: StringSyntax) -> None:
        self._document, self._syntax = document, syntax
        self._paths: dict[str, tuple[str, ...]] = {}

    def read(self, node: YamlNode, path: tuple[str, ...]) -> None:
        if self._syntax is _RAILS and _SETTING.fullmatch(".".join(path)):
            return
        if self._is_text(node):
            self._document.replace(node.start, node.end, self._writer(node, path, node, None))
        named = [(x.key.value if x.key else str(at), x) for at, x in enumerate(node.children)]
        forms = self._plural_in(dict(named))
        # An alias elsewhere may need any form, and one in a form may stand for any text.
        is_tied = any(each.anchor or not self._is_text(each) for each in forms.values())
        first = len(self._document.texts)
        for name, child in named:
            if is_tied or forms.get(name) is not child:
                self.read(child, (*path, name))
        if forms and not is_tied:
            self._plural(forms, path)
        elif forms and target_forms(self._document).keys() - forms.keys():
            for text in self._document.texts[first:]:
                text.faults.append(PLURAL_FORMS)

    def _is_text(self, node: YamlNode) -> bool:
        if node.kind != SCALAR or node.tag not in (None, "!", "tag:yaml.org,2002:str"):
            return False
        is_rubys = self._syntax is _RAILS and _NO_STRING_IN_RUBY.fullmatch(node.value)
        is_other = not (node.style or node.tag) and (is_rubys or _NO_STRING.fullmatch(node.value))
        return has_words(node.value) and not is_other

    def _plural_in(self, members: dict[str, YamlNode]) -> dict[str, YamlNode]:
        """`one`, `two` and `other` may also be the choices of a menu."""
        if self._syntax is not _RAILS or "other" not in members:
            return {}
        is_pair = {*members} - {"zero", "other"} == {"one"}
        is_plural = is_pair or _COUNT.search(members["other"].value)
        return {name: node for name, node in members.items() if is_plural and name in CATEGORIES}

    def _plural(self, forms: dict[str, YamlNode], path: tuple[str, ...]) -> None:
        document, is_output = self._document, self._document.options.is_output
        singular = forms["one"].text if "one" in forms else ""
        count = count_in(_RAILS.placeholder, singular, forms["other"].text, is_output)
        writers: dict[str, list[tuple[str, _Write]]] = {name: [] for name in forms}
        for case in cases([*forms], target_forms(document), count, is_output, {*forms} & {"zero"}):
            own, shown = (*path, case.category), count.showing(case.sample)
            write = self._writer(forms[case.source], own, forms[case.beside], shown)
            writers[case.beside].append((case.category, write))

        def entries(name: str, node: YamlNode, gap: str) -> str:
            head = document.source[node.entry_start : node.start]
            own = (head.replace(name, category, 1) + write() for category, write in writers[name])
            return (", " if node.in_flow else gap).join(own)

        for name, node in forms.items():
            start, gap = node.entry_start, document.indent_at(node.entry_start)
            if writers[name]:
                column = start - document.line_starts[document.line_at(start) - 1]
                gap = document.newline + " " * column
                document.replace(start, node.end, partial(entries, name, node, gap))
            else:
                end = _AFTER_ENTRY.match(document.source, node.end).end()  # type: ignore[union-attr]
                document.replace(
                    start - len(gap) * document.source.endswith(gap, 0, start), end, ""
                )

    def _writer(
        self, node: YamlNode, path: tuple[str, ...], beside: YamlNode, count: Count | None
    ) -> _Write:
        """`beside` is the node in whose place it is written."""
        document, key, syntax = self._document, ".".join(path), self._syntax
        existing = document.options.existing
        if (
            self._paths.setdefault(key, path) != path
            and existing
            and existing.name == document.name
        ):
            raise document.error(node.start, f"has {key} again. Nest it as the source does")
        if syntax is _RAILS and re.search(
            r"(?<![^._])html\Z", ".".join(path[: -1 if count else None])
        ):
            syntax = _RAILS_HTML
        message = Message(node.text, syntax, document, Key("yaml", key), beside.start, count)

        def write() -> str:
            if (new := message.value()) is None and node is beside:
                return document.source[node.start : node.end]
            return rewritten(document, beside, node.text if new is None else new)

        return write
