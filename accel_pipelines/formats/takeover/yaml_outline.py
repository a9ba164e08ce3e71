"""The outline of YAML messages, whose entries must take the indent of the file that they join."""

import re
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
)
from accel_pipelines.formats.software.yaml_messages import locale_key
from accel_pipelines.formats.takeover.outline import Group, Item, with_margins


def of_yaml(document: SourceDocument) -> Group:
    root = read_yaml(document)
    if not (key := locale_key(document, root)):
        return _group(document, root, "", 0)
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
        name = "" if path is None else f"{path}.{key}".lstrip(".")
        item = Item(key, name or str(key), child.entry_start, child.end)
        item.is_blank = child.kind == SCALAR and (
            not child.value.strip() or (not child.style and child.value in ("~", "null"))
        )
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
