"""XLIFF 1.2 and 2. Each source without a translation gets a target, marked for review."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import (
    Code,
    Piece,
    has_words,
    markup_of,
    plain_text,
)
from accel_pipelines.jobs.formats.documents.locales import is_for_target, needed_tag
from accel_pipelines.jobs.formats.documents.tree import (
    OTHER,
    TEXT,
    Node,
    code_of,
    escaped,
    set_attribute,
    start_tag,
    with_attribute,
)
from accel_pipelines.jobs.formats.documents.xml_tree import read_xml
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.formats.software.dialects import C_FORMAT
from accel_pipelines.jobs.formats.software.strings import String
from accel_pipelines.jobs.text.tags import BREAK, MARK, PAIR, WORD

# Markup that does not nest as XML is given by two elements, with their ids.
_ENDS = {"ept": "bpt", "ex": "bx", "ec": "sc", "em": "sm"}
_MARKS = (*_ENDS, *_ENDS.values(), "it", OTHER)
_TO_DO = ("new", "needs-translation", "initial")
_FOR_REVIEW, _SUBSTATE = "needs-review-translation", "mt:needs-review"


def parse(data: bytes, name: str, reading: Reading) -> Draft:
    draft, root = read_xml(data, name, reading)
    if root.name != "xliff":
        raise ValueError(f"{name} is XML, but not XLIFF: it starts with <{root.name}>.")
    tag, is_first = (
        needed_tag(reading, name),
        not root.attributes.get("version", "1").startswith("2"),
    )
    for holder in root.named("file") if is_first else [root]:
        first, attribute = len(draft.texts), "target-language" if is_first else "trgLang"
        for key, segment in _segments(holder, ""):
            _segment(draft, key, segment, tag)
        has_translations = any(text.existing for text in draft.texts[first:])
        if not is_for_target(holder.attributes.get(attribute), tag, has_translations, name):
            set_attribute(draft, holder, attribute, tag)
    return draft


def _segments(node: Node, path: str, translates: bool = True) -> Iterator[tuple[str, Node]]:
    translates = node.attributes.get("translate", "yes" if translates else "no") != "no"
    if own := node.attributes.get("id") or node.attributes.get("original"):
        path = f"{path}/{own}".lstrip("/")
    if node.name in ("trans-unit", "segment") and translates and node.child("source"):
        yield path, node
    for child in node.elements:
        if child.name in ("file", "body", "group", "unit", "trans-unit", "segment"):
            yield from _segments(child, path, translates)


def _segment(draft: Draft, key: str, segment: Node, tag: str) -> None:
    [source], target = (
        (segment.named("seg-source") or segment.named("source"))[:1],
        segment.child("target"),
    )
    is_first = segment.name == "trans-unit"
    state = (target if is_first and target else segment).attributes.get("state")
    existing = None
    if target and (target.text.strip() or any(n.name != "mrk" for n in target.elements)):
        is_copy = state in _TO_DO and target.text == source.text
        existing = None if is_copy else draft.source[target.inner_start : target.inner_end]
    shown = (target.children if target else []) if draft.reading.is_output else source.children
    string = String(_pieces(draft, shown), C_FORMAT, draft, key, None, existing)
    text = draft.add(string.text, segment.start)
    is_marked = (state or "").startswith("needs") or segment.attributes.get("subState") == _SUBSTATE
    text.is_approved = not is_marked and state not in _TO_DO

    def write_target() -> str | None:
        if not text.is_new:
            return None
        opening = start_tag(draft, target) if target else f"<{source.prefix}target>"
        for name, value in ("xml:space", source.attributes.get("xml:space")), ("xml:lang", tag):
            if name in (target if target and name == "xml:lang" else source).attributes:
                opening = with_attribute(opening, name, value)
        if is_first:
            opening = with_attribute(
                opening, "state", "translated" if text.is_by_person else _FOR_REVIEW
            )
        inner = (
            existing
            if text.translation == existing
            else markup_of(text.translated(), lambda t: escaped(string.guarded(t)))
        )
        before = "" if target else draft.indent_at(source.start)
        return f"{before}{opening}{inner}</{source.prefix}target>"

    def write_state() -> str | None:
        opening = with_attribute(
            start_tag(draft, segment), "state", "reviewed" if text.is_by_person else "translated"
        )
        return (
            with_attribute(opening, "subState", None if text.is_by_person else _SUBSTATE)
            if text.is_new
            else None
        )

    draft.replace(
        *((target.start, target.end) if target else (source.end, source.end)), write_target
    )
    if not is_first:
        draft.replace(segment.start, segment.inner_start, write_state)


def _pieces(draft: Draft, nodes: Sequence[Node]) -> list[Piece]:
    pieces: list[Piece] = []
    opened: list[tuple[Node, int]] = []
    for node in nodes:
        own = node.attributes
        is_kept = own.get("translate") == "no" or own.get("mtype") == "protected"
        if node.name == TEXT:
            pieces.append(node.own_text)
        elif node.name in ("g", "pc", "mrk") and not is_kept and has_words(node.text):
            pieces.append(code_of(draft, node, PAIR, _pieces(draft, node.children)))
        elif opened and _closes(node, opened[-1][0]):
            first, start = opened.pop()
            if first.attributes.get("translate") == "no" or not has_words(
                plain_text(pieces[start:])
            ):
                pieces[start:] = [code_of(draft, replace(first, end=node.end), WORD)]
            else:
                whole = replace(first, inner_start=first.end, inner_end=node.start, end=node.end)
                pieces[start:] = [code_of(draft, whole, PAIR, pieces[start + 1 :])]
        else:
            if node.name in _ENDS.values() or own.get("id", "").startswith("START_"):
                opened.append((node, len(pieces)))
            pieces.append(_single(draft, node))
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


def _single(draft: Draft, node: Node) -> Code:
    is_break = node.attributes.get("ctype") == "lb" or node.attributes.get("subType") == "xlf:lb"
    is_mark = node.name in _MARKS or node.attributes.get("id", "").startswith(("START_", "CLOSE_"))
    return code_of(draft, node, BREAK if is_break else MARK if is_mark else WORD)
