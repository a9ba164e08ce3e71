"""The outline of YAML messages, whose entries must take the indent of the file that they join."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from accel_pipelines.formats.base.locales import is_for_target, needed_tag
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.yaml_tree import (
    MAPPING,
    SCALAR,
    SEQUENCE,
    YamlNode,
    content_start,
    entry_in_brackets,
    read_yaml,
    scalar,
)
from accel_pipelines.formats.software.yaml_messages import locale_key
from accel_pipelines.formats.takeover.outline import Group, Item, with_margins

# An entry's key, after the comments above it.
_KEY = re.compile(
    r"""((?:\s|#[^\r\n]*)*)(?:"(?:\\.|[^"\\])*"|'(?:''|[^'])*'|.+?)(?=\s*:(?:\s|\Z))""", re.S
)


def of_yaml(document: SourceDocument) -> Group:
    root = read_yaml(document)
    if not (key := locale_key(document, root)):
        group = _group(document, root, "", 0)
        group.nested_like = partial(_nested_like, document, group)
        return group
    locale, tag = key.value.lstrip(":"), needed_tag(document.options, document.name)
    is_for_target(locale, tag, True, document.name)
    group = _group(document, root, None, 0)
    group.items[0].key = None  # `pt-BR` is `pt_BR`.
    return group


def _group(document: SourceDocument, node: YamlNode, path: str | None, start: int) -> Group:
    """`path` is None above the locale. A block's comments may begin at `start`."""
    source, items, is_list = document.source, [], node.kind == SEQUENCE
    first = node.children[0].entry_start if node.children else 0
    column = first - document.line_starts[document.line_at(first) - 1]
    for at, child in enumerate(node.children):
        key = child.key.value if child.key else at
        name = "" if path is None else f"{path}.{key}" if path else str(key)
        item = Item(key, name or str(key), child.entry_start, child.end)
        item.is_blank = child.kind == SCALAR and (
            not child.value.strip() or (not child.style and child.value in ("~", "null"))
        )
        has_other = any(each.key and each.key.value == "other" for each in child.children)
        item.is_counted = has_other or "%{count}" in child.value
        if child.kind in (MAPPING, SEQUENCE):
            item.group = _group(document, child, name, child.entry_start)
            item.end = max(item.end, item.group.end)
        item.fitted = partial(_fitted, source, child, column)
        items.append(item)
    if node.style:
        inner = content_start(source, node.start) + 1, node.end - 1
        return with_margins(Group(*inner, items, ",", "", is_list, " "), source, None)
    group = Group(
        start, items[-1].end if items else len(source), items, "", "\n", is_list, " " * column
    )
    with_margins(group, source, re.compile(rf"(?m)(?<=^ {{{column}}})#[^\r\n]*"))
    # A comment that is indented further goes with the entry above, or a new block would swallow it.
    after = re.compile(rf"(?:[ \t]*#[^\r\n]*)?(?:\s*\n {{{column + 1},}}#[^\r\n]*)*")
    for item in items:
        group.end = after.match(source, item.end).end()  # type: ignore[union-attr]
        item.margins = item.margins[0], group.end
    return group


def _fitted(
    source: str, node: YamlNode, column: int, text: str, into: Group, is_followed: bool
) -> str:
    last = node
    while last.children:
        last = last.children[-1]
    if into.separator or node.in_flow or (is_followed and last.is_block_scalar):
        return "- " * (into.is_list and not into.separator) + entry_in_brackets(source, node)
    return re.sub(rf"(?<=\n) {{0,{column}}}(?=[^\r\n])", into.indent or "", text)


def _members(item: Item) -> list[Item]:
    return item.group.items if item.group and not item.group.is_list else []


def _paths(items: list[Item], above: tuple[Item, ...] = ()) -> Iterator[tuple[Item, ...]]:
    """Each entry, after the maps that it is in."""
    for item in items:
        yield (*above, item)
        yield from _paths(_members(item), (*above, item))


def _nested_like(document: SourceDocument, source: Group, target: Group) -> Group:
    """An entry goes where the target has its name, or else into the deepest map that suits it."""
    there = {path[-1].name: path for path in _paths(target.items)}
    shared = ((own, there[own[-1].name]) for own in _paths(source.items) if own[-1].name in there)
    if all([x.key for x in own] == [x.key for x in other] for own, other in shared):
        return source
    # A map comes whole, unless the target has a part of it, or its key would be there twice.
    names = Counter(path[-1].name for path in _paths(source.items))
    parted = {x for name in there for x in _starts(name)} | {x for x in names if names[x] > 1}
    root = replace(source, items=[])
    groups: dict[Item, Group] = {}  # for the target's maps

    def place(item: Item) -> None:
        if item.name in parted and _members(item):
            for each in _members(item):
                place(each)
            return
        homes = (there[x] for x in _starts(item.name) if x in there and _members(there[x][-1]))
        above = there[item.name][:-1] if item.name in there else next(homes, ())
        key, group = item.name.removeprefix(f"{above[-1].name}." if above else ""), root
        if (item.key == "<<" != key) or (item.name in there and _members(there[item.name][-1])):
            fault = f"has {item.name}, which does not fit its target's nesting. Nest both alike"
            raise document.error(item.start, fault)
        for own in above:
            if own not in groups:
                groups[own] = replace(source, items=[])
                group.items.append(replace(item, key=own.key, group=groups[own]))
            group = groups[own]
        group.items.append(item if key == item.key else _under(key, item))

    for item in source.items:
        place(item)
    return root


def _starts(name: str) -> list[str]:
    """`a.b` and `a`, of `a.b.c`."""
    return [name[:at] for at in reversed(range(len(name))) if name[at] == "."]


def _under(key: str, item: Item) -> Item:
    def fitted(text: str, into: Group, is_followed: bool) -> str:
        text = item.fitted(text, into, is_followed) if item.fitted else text
        return _KEY.sub(lambda old: old[1] + scalar(key, in_flow=True), text, 1)

    return replace(item, key=key, fitted=fitted)
