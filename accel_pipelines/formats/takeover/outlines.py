"""The outline of each format with keys."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable
from functools import partial

from accel_pipelines.formats.base.json_text import Member, members, skip
from accel_pipelines.formats.base.locales import is_for_target, target_tag
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, with_attribute
from accel_pipelines.formats.base.xml_tree import root_of
from accel_pipelines.formats.software import apple_strings, po_entries, properties
from accel_pipelines.formats.software.android import ARRAYS
from accel_pipelines.formats.software.review import MACHINE_NOTE
from accel_pipelines.formats.takeover.outline import Group, Item, with_margins

_XML_COMMENT = re.compile(r"<!--.*?-->", re.S)
_C_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?\*/", re.S)
_LINE_COMMENT = re.compile(r"[#!][^\r\n]*")
_OBSOLETE = re.compile(r"(?m)^#~[^\r\n]*(?:\r?\n#~(?! *msgctxt)[^\r\n]*)*")
_OBSOLETE_MARK = re.compile(r"(?m)(?<=^#)~(?=\|)|^#~(?!\|) ?")


def _flat(
    document: SourceDocument, items: Iterable[Item], comment: re.Pattern[str], gap: str
) -> Group:
    ordered = sorted(items, key=lambda item: item.start)
    return with_margins(Group(0, len(document.source), ordered, "", gap), document.source, comment)


def of_properties(document: SourceDocument) -> Group:
    items = (
        Item(key, key, entry.start(), entry.end("value"), is_blank=not value.strip())
        for key, value, entry in properties.entries(document)
    )
    return _flat(document, items, _LINE_COMMENT, "\n")


def of_apple_strings(document: SourceDocument) -> Group:
    items = (
        Item(key, key, *entry.span(), is_blank=not value.strip())
        for key, value, entry in apple_strings.entries(document)
    )
    return _flat(document, items, _C_COMMENT, "\n")


def of_po(document: SourceDocument) -> Group:
    items = list(map(_po_item, po_entries.entries(document)))
    for block in _OBSOLETE.finditer(document.source):
        text = _OBSOLETE_MARK.sub("", block[0])
        try:
            [entry] = po_entries.entries(
                SourceDocument(text.encode(), document.name, document.options)
            )
        except ValueError:  # To gettext it is a comment too.
            continue
        own = _po_item(entry)
        items.append(Item(own.key, own.name, *block.span(), source=own.source, revived=text))
    return _flat(document, items, _LINE_COMMENT, "\n\n")


def _po_item(entry: po_entries.PoEntry) -> Item:
    context, source = key = entry.value("msgctxt"), entry.value("msgid") or ""
    start = min(each.start for each in entry.fields.values())
    return Item(
        key, f"{context}|{source}" if context else source, start, entry.translations[-1].end,
        is_optional=key == (None, ""), source=entry.value("msgid_plural") or "",
        holds_more=not all(MACHINE_NOTE in note.value for note in entry.notes),
    )  # fmt: skip


def _elements(document: SourceDocument, node: Node, item: Callable[[Node], Item | None]) -> Group:
    """An element that is no entry is an optional item."""
    items = [
        item(each) or Item(each.name, each.name, each.start, each.end, is_optional=True)
        for each in node.elements
    ]
    return with_margins(
        Group(node.inner_start, node.inner_end, items), document.source, _XML_COMMENT
    )


def _element(node: Node, key: Hashable, name: str, group: Group | None = None) -> Item:
    is_blank = not node.elements and not node.text.strip()
    return Item(key, name, node.start, node.end, group, is_blank)


def of_android(document: SourceDocument) -> Group:
    places = {text.place for text in document.texts}

    def resource(node: Node) -> Item:
        own, group = node.attributes, None
        name, kind = own.get("name", ""), own.get("type", node.name)
        if node.name in ("plurals", *ARRAYS):
            group = _elements(document, node, partial(member, name))
            group.is_list = node.name in ARRAYS
        item = _element(node, (kind in ARRAYS or kind, name, own.get("product")), name, group)
        # What has no text is taken from the default language.
        item.is_optional = not item.is_blank and places.isdisjoint(n.start for n in node.walk())
        return item

    def member(name: str, node: Node) -> Item:
        quantity = node.attributes.get("quantity", "")
        return _element(node, quantity, f"{name}[{quantity}]")

    return _elements(document, root_of(document), resource)


def of_resx(document: SourceDocument) -> Group:
    places = {text.place for text in document.texts}

    def data(node: Node) -> Item | None:
        if node.name != "data":
            return None
        name, value = node.attributes.get("name", ""), node.child("value")
        # An empty value is filled beside its comment.
        group = _elements(document, node, partial(part, name)) if value else None
        item = _element(node, ("data", name), name, group)
        has_text = (value or node).start in places
        item.is_optional = not has_text and bool((value or node).text.strip())
        return item

    def part(name: str, node: Node) -> Item | None:
        return _element(node, node.name, name) if node.name == "value" else None

    return _elements(document, root_of(document), data)


def of_xliff(document: SourceDocument) -> Group:
    root, text = root_of(document), document.source

    def with_id(node: Node, key: Hashable) -> str:
        tag = with_attribute(text[node.start : node.inner_start], "id", str(key))
        return tag + text[node.inner_start : node.end]

    def item(node: Node) -> Item | None:
        name = node.attributes.get("id") or node.attributes.get("original", "")
        if node.name in ("file", "body", "group"):
            is_alone = node.name == "file" and len(root.named("file")) == 1
            key = node.name, "" if is_alone else name
            return _element(node, key, name, _elements(document, node, item))
        if node.name not in ("trans-unit", "unit"):
            return None
        found = _element(node, name, name)
        # Another tool may have cut it into other segments.
        parts = [node, *(each for each in node.elements if each.name in ("segment", "ignorable"))]
        sources = (source.text for part in parts for source in part.named("source"))
        found.source, found.with_key = "".join("".join(sources).split()), partial(with_id, node)
        found.resource_name = "".join(node.attributes.get("resname", "").split()) or None
        return found

    return _elements(document, root, item)


def of_qt(document: SourceDocument) -> Group:
    text = document.source

    def context(node: Node) -> Item | None:
        if node.name != "context":
            return None
        name = node.text_of("name")
        return _element(node, name, name, _elements(document, node, partial(message, name)))

    def message(context: str, node: Node) -> Item | None:
        if node.name != "message":
            return None
        source, old = node.text_of("source"), node.child("translation")
        key = node.attributes.get("id"), source, node.text_of("comment")
        found = _element(node, key, f"{context}|{source}")
        found.source = node.attributes.get("numerus", "no")
        if old and old.attributes.get("type") in ("obsolete", "vanished"):
            state = None if old.attributes["type"] == "vanished" else "unfinished"
            tag = with_attribute(text[old.start : old.inner_start], "type", state)
            found.revived = text[node.start : old.start] + tag + text[old.inner_start : node.end]
        return found

    return _elements(document, root_of(document), context)


def _members(text: str, start: int, end: int, item: Callable[[Member, Item], object]) -> Group:
    """`item` says more of each."""
    items, place = [], start + 1
    for member in members(text, start):
        is_blank = isinstance(member.value, str | None) and not (member.value or "").strip()
        items.append(Item(member.key, str(member.key), skip(text, place), member.end))
        items[-1].is_blank, place = is_blank, member.end
        item(member, items[-1])
    group = Group(start + 1, end - 1, items, ",", is_list=text[start] == "[")
    return with_margins(group, text, None)


def _object(document: SourceDocument, item: Callable[[Member, Item], object]) -> Group:
    return _members(document.source, skip(document.source, 0), len(document.source.rstrip()), item)


def of_messages(document: SourceDocument) -> Group:
    places = sorted(text.place for text in document.texts)

    def describe(path: str, member: Member, item: Item) -> None:
        if member.key == "@@locale" and (tag := target_tag(document.options)):
            is_for_target(str(member.value), tag, bool(document.texts), document.name)
        item.name = f"{path}.{member.key}".lstrip(".")
        has_texts = bisect_left(places, item.start) < bisect_left(places, item.end)
        item.is_optional = str(member.key).startswith(("@", "$schema")) and not has_texts
        if isinstance(member.value, dict | list) and not item.is_optional:
            within = partial(describe, item.name)
            item.group = _members(document.source, member.start, member.end, within)

    group = _object(document, partial(describe, ""))
    for name in "message", "defaultMessage":  # The rest of each entry is for translators.
        if all(item.group and name in (x.key for x in item.group.items) for item in group.items):
            for leaf in (x for item in group.items if item.group for x in item.group.items):
                leaf.is_optional = leaf.key not in (name, "placeholders")
    return group


def of_string_catalog(document: SourceDocument) -> Group:
    language = json.loads(document.source)["sourceLanguage"]

    def entry(member: Member, item: Item) -> None:
        localizations = member.value.get("localizations", {})
        source = json.dumps(localizations.get(language), sort_keys=True)
        item.source = " ".join(re.findall(r'"value": ("(?:[^"\\]|\\.)*")', source))
        item.holds_more = len(localizations.keys() - {language}) > 1

    def top(member: Member, item: Item) -> None:
        item.is_optional = member.key != "strings"
        if not item.is_optional:
            item.group = _members(document.source, member.start, member.end, entry)

    return _object(document, top)
