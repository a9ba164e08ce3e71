"""Qt Linguist's TS. What is empty is filled, and stays unfinished."""

import re
from collections.abc import Sequence

from accel_pipelines.formats.base.locales import is_for_target, needed_tag, with_underscore
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument, start_of_space
from accel_pipelines.formats.base.tree import (
    Node,
    escaped,
    set_attribute,
    start_tag,
    with_attribute,
)
from accel_pipelines.formats.base.xml_tree import read_xml
from accel_pipelines.formats.software.messages.counts import Count
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.plurals import Form, Rules, library_forms
from accel_pipelines.formats.software.messages.string_syntax import QT
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.formats.software.review import (
    MACHINE_NOTE,
    EntryTexts,
    ReviewState,
    Status,
    is_template,
    notes_on_guess,
)

# Qt's own forms. A language that is not named here has English's.
_AS_IN_GETTEXT = "ar be bs cs gd hr is lt pl ro ru sk sl sr uk"
_RULES: Rules = {
    **{own: own for own in _AS_IN_GETTEXT.split()},
    "bi bo dz fa fj gn hu id ja jv ko ms my na om su th tr tt vi yo za zh": (1, "0"),
    "br fil fr hy pt-BR ti tl wa": (2, "n > 1"),
    "dv ga gv ik iu mi sa se sm": (3, "n==1 ? 0 : n==2 ? 1 : 2"),
    "lv": (3, "n%10==1 && n%100!=11 ? 0 : n != 0 ? 1 : 2"),
    "mk": (3, "n%10==1 ? 0 : n%10==2 ? 1 : 2"),
    "mt": (4, "n==1 ? 0 : n==0 || n%100>=1 && n%100<=10 ? 1 : n%100>=11 && n%100<=19 ? 2 : 3"),
    "cy": (5, "n==0 ? 0 : n==1 ? 1 : n>=2 && n<=5 ? 2 : n==6 ? 3 : 4"),
}
_OPTIONAL_ENDING = re.compile(r"(?<=[^\W\d])\((e?s)\)")
_OUR_LINE = re.compile(rf"\r?\n{MACHINE_NOTE}(?=\r?\n|\Z)|\A{MACHINE_NOTE}(?:\r?\n|\Z)")


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document, root = read_xml(data, name, options)
    if root.name != "TS":
        raise ValueError(f"{name} is XML, but not Qt's TS: it starts with <{root.name}>.")
    tag, language = needed_tag(options, name), root.attributes.get("language")
    messages = [
        _QtMessage(document, context.text_of("name"), node, source)
        for context in root.named("context")
        for node in context.named("message")
        if (source := _source_of(node))
    ]
    wordings = [each.wording for each in messages]
    in_template = is_template(wordings, language, root.attributes.get("sourcelanguage"), tag)
    for message in messages:
        message.fill(tag, in_template)
    has_translations = not in_template and any(any(each.translations) for each in wordings)
    if not is_for_target(language, tag, has_translations, name):
        set_attribute(document, root, "language", with_underscore(tag))
    return document


def _source_of(message: Node) -> Node | None:
    """None for a message that is left alone."""
    source, old = message.child("source"), message.child("translation")
    is_gone = old and old.attributes.get("type") in ("obsolete", "vanished")
    return None if source is None or is_gone or source.elements else source


class _QtMessage:
    def __init__(self, document: SourceDocument, context: str, node: Node, source: Node) -> None:
        self._document, self._context, self._node = document, context, node
        self._source = source.text
        self._indent, self._old = document.indent_at(source.start), node.child("translation")
        self._is_plural = node.attributes.get("numerus") == "yes"
        self._comment = node.child("translatorcomment")
        holders = node.named("translation")[:1]
        if self._old and self._is_plural:
            holders = self._old.named("numerusform")
        self._values = [each.text for each in holders]

    @property
    def wording(self) -> EntryTexts:
        endings = (r"\g<0>", "", r"\1")
        return EntryTexts(
            [_OPTIONAL_ENDING.sub(each, self._source) for each in endings], self._values
        )

    def fill(self, tag: str, in_template: bool) -> None:
        document, old, old_source = self._document, self._old, self._node.text_of("oldsource")
        is_marked = old is None or "type" in old.attributes
        is_stale = is_marked and old_source not in ("", self._source)
        strings = self._strings(tag, [] if is_stale or in_template else self._values)
        status = Status.of(
            is_marked, bool(_OUR_LINE.search(self._node.text_of("translatorcomment")))
        )
        outcome = ReviewState(
            [text for each in strings for text in each.texts], status, in_template
        ).outcome
        notes = []
        if is_stale and not in_template:
            notes = notes_on_guess(self._node.text_of("oldcomment"), [old_source], self._values)

        def comment() -> str | None:
            if (new := outcome()) is None:
                return None
            return self._commented([*notes, MACHINE_NOTE] if new is Status.MACHINE else notes)

        # With its old source, a message that we fill would be a stale guess to the next run.
        for each in *self._node.named("oldsource"), *self._node.named("oldcomment"):
            document.replace(*self._with_indent(each), lambda: "" if outcome() else None)
        for start, end in self._places_of_comment():
            document.replace(start, end, comment)
        end = old.end if old else self._node.elements[-1].end
        document.replace(old.start if old else end, end, lambda: self._written(strings, outcome()))

    def _strings(self, tag: str, values: Sequence[str]) -> list[Message]:
        document, strings = self._document, []
        forms: Sequence[Form | None] = [None]
        if self._is_plural:
            forms = library_forms(_RULES, tag, document.name, (2, "n != 1"))
        placeholder = "%Ln" if "%Ln" in self._source else "%n"
        count = Count(placeholder, True) if placeholder in self._source else Count(None, False)
        comments = [each.text for each in self._node.named("comment")]
        name = self._context + "".join(f" ({each})" for each in comments if each)
        if number := self._node.attributes.get("id"):
            name = f"{name} #{number}".lstrip()
        for at, value in enumerate(values if any(values) else [""] * len(forms)):
            own, sample = self._source, None
            if form := forms[min(at, len(forms) - 1)]:  # as in "%n file(s)"
                is_singular, sample = form.source(count)
                own = _OPTIONAL_ENDING.sub("" if is_singular else r"\1", own)
            whole = "\n".join([self._context, self._source, *comments, str(at)])
            key = Key("qt", whole, f"{name}[{at}]" if form else name)
            strings.append(
                Message(own, QT, document, key, self._node.start, count.showing(sample), value)
            )
            for text in strings[-1].texts:
                text.label = self._context
        return strings

    def _with_indent(self, element: Node) -> tuple[int, int]:
        return start_of_space(self._document.source, element.start), element.end

    def _places_of_comment(self) -> list[tuple[int, int]]:
        """In an output, a person's own lines stay outside, so that a change to them is noticed."""
        if (comment := self._comment) is None:
            place = self._with_indent(self._old)[0] if self._old else self._node.elements[-1].end
            return [(place, place)]
        start, inner = comment.inner_start, self._inner_comment()
        if self._document.options.is_output and _OUR_LINE.sub("", inner).strip():
            return [(start + x.start(), start + x.end()) for x in _OUR_LINE.finditer(inner)]
        return [self._with_indent(comment)]

    def _inner_comment(self) -> str:
        own = self._comment
        return self._document.source[own.inner_start : own.inner_end] if own else ""

    def _commented(self, notes: Sequence[str]) -> str:
        kept = _OUR_LINE.sub("", self._inner_comment())
        inner = self._document.newline.join(filter(None, [kept, *map(escaped, notes)]))
        return inner and f"{self._indent}<translatorcomment>{inner}</translatorcomment>"

    def _written(self, strings: Sequence[Message], status: Status | None) -> str | None:
        if status is None:
            return None
        old, indent = self._old, self._indent
        opening = start_tag(self._document, old) if old else "<translation>"
        opening = with_attribute(
            opening, "type", None if status is Status.APPROVED else "unfinished"
        )
        opening = with_attribute(opening, "variants", None)
        inner = [escaped(each.filled()) for each in strings]
        if self._is_plural:
            inner = [*(f"{indent}    <numerusform>{each}</numerusform>" for each in inner), indent]
        return f"{'' if old else indent}{opening}{''.join(inner)}</translation>"
