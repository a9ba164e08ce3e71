"""XLIFF 1.2 and 2. Each source without a translation gets a target, marked for review."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from accel_pipelines.common.splicing import spliced
from accel_pipelines.formats.base.inline import InlineCode, Piece, has_words, plain_text
from accel_pipelines.formats.base.locales import is_for_target, needed_tag
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import (
    OTHER,
    TEXT,
    Node,
    code_of,
    escaped,
    set_attribute,
    start_tag,
    with_attribute,
)
from accel_pipelines.formats.base.xml_tree import read_xml
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.string_syntax import (
    PRINTF_AMONG_OTHERS,
    StringSyntax,
)
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.formats.software.review import EntryTexts, ReviewState, Status, is_template
from accel_pipelines.translate.protect.tags import BREAK, MARK, PAIR, WORD

_DIALECT = StringSyntax(re.compile(f"%%|{PRINTF_AMONG_OTHERS}"), {"%": "%%"}, has_bars=True)
_TO_DO = ("new", "needs-translation", "initial")
_Part = tuple[Message, Node | None]  # a unit's text or a marked segment, with any translation
_QUALIFIER, _SUBSTATE = "mt-suggestion", "mt:needs-review"
# A state and its refinement: in 1.2 of the target, and in 2 of the segment.
_FIRST_STATES = {
    Status.EMPTY: ("needs-translation", None),
    Status.MACHINE: ("needs-review-translation", _QUALIFIER),
    Status.DRAFT: ("needs-review-translation", None),
    Status.APPROVED: ("translated", None),
}
_SECOND_STATES = {
    Status.EMPTY: ("initial", None),
    Status.MACHINE: ("translated", _SUBSTATE),
    Status.DRAFT: ("initial", None),
    Status.APPROVED: ("reviewed", None),
}
# Markup that does not nest as XML is given by two elements, with their ids.
_ENDS = {"ept": "bpt", "ex": "bx", "ec": "sc", "em": "sm"}
_MARKS = (*_ENDS, *_ENDS.values(), "it", OTHER)


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document, root = read_xml(data, name, options)
    if root.name != "xliff":
        raise ValueError(f"{name} is XML, but not XLIFF: it starts with <{root.name}>.")
    tag = needed_tag(options, name)
    is_first = not root.attributes.get("version", "1").startswith("2")
    names = ("source-language", "target-language") if is_first else ("srcLang", "trgLang")
    for holder in root.named("file") if is_first else [root]:
        first, (source, language) = len(document.texts), map(holder.attributes.get, names)
        units = [_TransUnit(document, key, node, tag) for key, node in _segments(holder, "")]
        in_template = is_template((each.wording for each in units), language, source, tag)
        for unit in units:
            unit.fill(in_template)
        has_translations = any(text.existing for text in document.texts[first:])
        if not is_for_target(language, tag, has_translations, name):
            set_attribute(document, holder, names[1], tag)
    return document


def _segments(node: Node, path: str, translates: bool = True) -> Iterator[tuple[str, Node]]:
    translates = node.attributes.get("translate", "yes" if translates else "no") != "no"
    if own := node.attributes.get("id") or node.attributes.get("original"):
        path = f"{path}/{own}".lstrip("/")
    if node.name in ("trans-unit", "segment") and translates and node.child("source"):
        yield path, node
    for child in node.elements:
        if child.name in ("file", "body", "group", "unit", "trans-unit", "segment"):
            yield from _segments(child, path, translates)


def _marks(node: Node) -> dict[str, Node] | None:
    """The segments of 1.2, by their ids. None unless they have all its words, and an id each."""
    found: dict[str, Node] = {}
    for child in node.children:
        kind, own = child.attributes.get("mtype"), None
        if child.name == "mrk" and kind == "seg":
            own = {child.attributes["mid"]: child} if "mid" in child.attributes else None
        elif child.name in ("g", "mrk") and kind != "protected":
            own = _marks(child)
        elif not has_words(child.own_text):
            continue
        if own is None or own.keys() & found.keys():
            return None
        found |= own
    return found


def _has_content(node: Node) -> bool:
    own = node.elements
    return bool(node.text.strip()) or any(n.name != "mrk" or _has_content(n) for n in own)


class _TransUnit:
    """A <trans-unit> of 1.2, or a <segment> of 2."""

    def __init__(self, document: SourceDocument, key: str, node: Node, tag: str) -> None:
        self._document, self._key, self._node, self._tag = document, key, node, tag
        self._source = (node.named("seg-source") or node.named("source"))[0]
        self._target, self._is_first = node.child("target"), node.name == "trans-unit"
        self._states = (self._target if self._is_first and self._target else node).attributes

    @property
    def wording(self) -> EntryTexts:
        return EntryTexts([self._source.text], [self._target.text.strip()] if self._target else [])

    def _status(self) -> Status:
        state = self._states.get("state", "")
        is_marked = state.startswith("needs") or state in _TO_DO
        if self._is_first:
            is_marked &= self._node.attributes.get("approved") != "yes"
            return Status.of(is_marked, self._states.get("state-qualifier") == _QUALIFIER)
        is_ours = self._states.get("subState") == _SUBSTATE and state not in ("reviewed", "final")
        return Status.of(is_marked or is_ours, is_ours)

    def _translation(self, source: Node, target: Node | None) -> Node | None:
        """Tools copy the source into a target that is yet to be translated."""
        is_copy = target and self._states.get("state") in _TO_DO and target.text == source.text
        return target if target and not is_copy and _has_content(target) else None

    def fill(self, in_template: bool) -> None:
        document, node, source, target = self._document, self._node, self._source, self._target
        old = None if in_template else self._translation(source, target)
        marks = _marks(source) if source.name == "seg-source" else None
        old_marks = _marks(old) if marks and old else {}
        content: Callable[[], str]
        if marks and old_marks is not None and old_marks.keys() <= marks.keys():
            parts = {
                mid: self._part(f"{self._key}/{mid}", mark, old_marks.get(mid))
                for mid, mark in marks.items()
                if _has_content(mark) or _has_content(old_marks.get(mid, mark))
            }
            # What stands between the segments is the target's, unless that lacks some of them.
            frame = old if old and old_marks.keys() >= parts.keys() else source
            content = partial(self._in_frame, frame, parts)
        else:
            parts = {"": self._part(self._key, source, old)}
            content = partial(parts[""][0].filled, escaped)
        texts = [text for message, _ in parts.values() for text in message.texts]
        outcome = ReviewState(texts, self._status(), in_template).outcome

        span = (target.start, target.end) if target else (source.end, source.end)
        document.replace(*span, lambda: (new := outcome()) and self._written(new, content()))
        if self._is_first and document.options.is_output:  # Its other attributes are no marks.
            set_attribute(document, node, "approved", lambda: None)
        else:
            document.replace(node.start, node.inner_start, lambda: self._opening(outcome()))

    def _part(self, key: str, source: Node, target: Node | None) -> _Part:
        document, target = self._document, self._translation(source, target)
        existing = document.source[target.inner_start : target.inner_end] if target else None
        own, there = (
            _pieces_of(document, each.children) if each else [] for each in (source, target)
        )
        name, place = Key("xliff", key), self._node.start
        return Message(own, _DIALECT, document, name, place, None, there, existing), target

    def _in_frame(self, frame: Node, parts: dict[str, _Part]) -> str:
        source, splices = self._document.source, []
        for mid, mark in (_marks(frame) or {}).items():
            if mid in parts:
                message, own = parts[mid][0], parts[mid][1] or mark
                closing = source[own.inner_end : own.end] or f"</{own.prefix}mrk>"
                new = start_tag(self._document, own) + message.filled(escaped) + closing
                splices.append((mark.start, mark.end, new))
        return spliced(source, splices, frame.inner_start, frame.inner_end)

    def _written(self, status: Status, content: str) -> str:
        document, source, target = self._document, self._source, self._target
        opening = start_tag(document, target) if target else f"<{source.prefix}target>"
        if "xml:space" in source.attributes:
            opening = with_attribute(opening, "xml:space", source.attributes["xml:space"])
        if "xml:lang" in (target or source).attributes:
            opening = with_attribute(opening, "xml:lang", self._tag)
        if self._is_first:
            opening = _with_state(opening, "state-qualifier", *_FIRST_STATES[status])
        before = "" if target else document.indent_at(source.start)
        return f"{before}{opening}{content}</{source.prefix}target>"

    def _opening(self, status: Status | None) -> str | None:
        if status is None:
            return None
        opening = start_tag(self._document, self._node)
        if not self._is_first:
            return _with_state(opening, "subState", *_SECOND_STATES[status])
        return None if status is Status.APPROVED else with_attribute(opening, "approved", None)


def _with_state(tag: str, name: str, state: str, refinement: str | None) -> str:
    return with_attribute(with_attribute(tag, "state", state), name, refinement)


def _pieces_of(document: SourceDocument, nodes: Sequence[Node]) -> list[Piece]:
    pieces: list[Piece] = []
    opened: list[tuple[Node, int]] = []
    for node in nodes:
        own = node.attributes
        is_kept = own.get("translate") == "no" or own.get("mtype") == "protected"
        if node.name == TEXT:
            pieces.append(node.own_text)
        elif node.name in ("g", "pc", "mrk") and not is_kept and has_words(node.text):
            pieces.append(code_of(document, node, PAIR, _pieces_of(document, node.children)))
        elif opened and _closes(node, opened[-1][0]):
            first, start = opened.pop()
            if first.attributes.get("translate") == "no" or not has_words(
                plain_text(pieces[start:])
            ):
                pieces[start:] = [code_of(document, replace(first, end=node.end), WORD)]
            else:
                whole = replace(first, inner_start=first.end, inner_end=node.start, end=node.end)
                pieces[start:] = [code_of(document, whole, PAIR, pieces[start + 1 :])]
        else:
            if node.name in _ENDS.values() or own.get("id", "").startswith("START_"):
                opened.append((node, len(pieces)))
            pieces.append(_single(document, node))
    return pieces


def _closes(node: Node, first: Node) -> bool:
    """Angular writes a pair as two placeholders."""
    one, other = first.attributes, node.attributes
    if one.get("id", "").startswith("START_") and node.name == "x":
        return one["id"].removeprefix("START_").startswith(
            other.get("id", "").replace("CLOSE_", "", 1)
        ) and other.get("id", "").startswith("CLOSE_")
    name = other.get("startRef") or other.get("rid") or other.get("id")
    return _ENDS.get(node.name) == first.name and name in (one.get("id"), one.get("rid"))


def _single(document: SourceDocument, node: Node) -> InlineCode:
    is_break = node.attributes.get("ctype") == "lb" or node.attributes.get("subType") == "xlf:lb"
    is_mark = node.name in _MARKS or node.attributes.get("id", "").startswith(("START_", "CLOSE_"))
    return code_of(document, node, BREAK if is_break else MARK if is_mark else WORD)
