"""Android's string resources."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.inline import Piece, has_words, plain_text
from accel_pipelines.formats.base.lines import with_whole_characters
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import (
    LARGEST_DOCUMENT,
    SourceDocument,
    start_of_space,
)
from accel_pipelines.formats.base.tree import OTHER, TEXT, Node, code_of, escaped, with_attribute
from accel_pipelines.formats.base.xml_tree import read_xml
from accel_pipelines.formats.software.messages.counts import Count, count_in
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.plurals import cases, target_forms
from accel_pipelines.formats.software.messages.string_syntax import C_FORMAT
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.translate.protect.tags import MARK, PAIR, WORD

_TOKEN = re.compile(r'\\u[0-9a-fA-F]{4}|\\.|"|[ \t\r\n]+|[^\\" \t\r\n]+', re.S)
_SPECIAL = re.compile(r"""[\\'"\0-\x1f\ufffe\uffff]|(?<= ) """)
_ESCAPES = {"\n": "\\n", "\t": "\\t", **{sign: f"\\{sign}" for sign in "\\'\""}}
_REFERENCE = re.compile(
    r"\s*[@?][\w.:+/*-]+\s*|#[0-9a-fA-F]{3,8}|true|false|[\d.]+(?:di?p|sp|px)"
)  # or no text
ARRAYS = ("string-array", "array")


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document, root = read_xml(data, name, options)
    if root.name != "resources":
        raise ValueError(
            f"{name} is XML, but starts with <{root.name}>, and not with Android's <resources>."
            + Option.FORMAT.advice(
                f" For XLIFF, Qt's TS or XHTML, name the format with {Option.FORMAT}."
            )
        )
    # In a language's folder, a copy would hide each later change to the default's value.
    keeps_all = options.is_output or (options.output and options.output.parent.name == "values")
    for node in root.elements:
        if not keeps_all and not _is_for_languages(document, root, node):
            document.replace(start_of_space(document.source, node.start), node.end, "")
            continue
        if not (_is_translatable(root) and _is_translatable(node)):
            continue
        key = node.attributes.get("name", "")
        if node.name == "plurals" and node.named("item"):
            _plurals(document, node, key)
        items = enumerate(node.named("item")) if node.name in ARRAYS else ()
        named = [(key, node)] if _is_string(node) else [(f"{key}[{at}]", n) for at, n in items]
        for own, item in named:
            if _is_translatable(item) and (string := _string(document, item, _key(node, own))):
                document.replace(
                    item.inner_start, item.inner_end, partial(_written, document, item, string)
                )
    return document


def lacks_strings(file: Path) -> bool:
    """Of resources such as `colors.xml`. What is wrong with a file is told when a job reads it."""
    try:
        with file.open("rb") as stream:
            document, root = read_xml(stream.read(LARGEST_DOCUMENT), file.name, ReadOptions())
    except (OSError, ValueError):
        return False
    has_strings = any(_is_for_languages(document, root, node) for node in root.elements)
    return root.name == "resources" and (file.name.startswith("donottranslate") or not has_strings)


def _is_for_languages(document: SourceDocument, root: Node, node: Node) -> bool:
    if not (_is_translatable(root) and _is_translatable(node)):
        return False
    if node.name in ARRAYS:
        return any(_is_translatable(item) and _words(document, item) for item in node.named("item"))
    return node.name == "plurals" or (_is_string(node) and not _REFERENCE.fullmatch(node.text))


def _is_string(node: Node) -> bool:
    return node.name == "string" or node.attributes.get("type") == "string"


def _is_translatable(node: Node) -> bool:
    return node.attributes.get("translatable") != "false"


def _key(resource: Node, value: str) -> Key:
    """A name may stand once for each product."""
    product = resource.attributes.get("product")
    return Key("android", value, f"{value} ({product})" if product else None)


def _plurals(document: SourceDocument, node: Node, key: str) -> None:
    items = {item.attributes.get("quantity", ""): item for item in node.named("item")}
    forms = target_forms(document)
    singular, plural = (
        plain_text(_words(document, items[name])) if name in items else ""
        for name in ("one", "other")
    )
    count = count_in(C_FORMAT.placeholder, singular, plural, document.options.is_output)
    strings: dict[str, list[tuple[str, Node, Message | None]]] = {name: [] for name in items}
    for case in cases(list(items), forms, count, document.options.is_output):
        own = _key(node, f"{key}[{case.category}]")
        string = _string(document, items[case.source], own, count.showing(case.sample))
        strings[case.beside].append((case.category, items[case.source], string))

    def write(name: str, indent: str) -> str:
        parts = []
        for category, item, string in strings[name]:
            opening = document.source[item.start : item.inner_start]
            if item.attributes.get("quantity") != category:
                opening = with_attribute(opening, "quantity", category)
            inner = string and _written(document, item, string)
            parts += [indent, opening, inner or document.source[item.inner_start : item.inner_end]]
            parts.append(document.source[item.inner_end : item.end])
        return "".join(parts)

    for name, item in items.items():
        indent = document.indent_at(item.start)
        start = item.start - len(indent) * document.source.endswith(indent, 0, item.start)
        document.replace(start, item.end, partial(write, name, document.source[start : item.start]))


def _words(document: SourceDocument, node: Node) -> list[Piece]:
    """Its pieces, if it has text."""
    pieces = _Value(document, node).pieces
    return pieces if has_words(plain_text(pieces)) and not _REFERENCE.fullmatch(node.text) else []


def _string(
    document: SourceDocument, node: Node, key: Key, count: Count | None = None
) -> Message | None:
    if not (pieces := _words(document, node)):
        return None
    is_formatted = node.attributes.get("formatted") != "false"
    dialect = C_FORMAT if is_formatted else replace(C_FORMAT, escapes={})
    return Message(pieces, dialect, document, key, node.start, count)


def _written(document: SourceDocument, node: Node, message: Message) -> str | None:
    is_data = document.source[node.inner_start : node.inner_end].lstrip().startswith("<![CDATA[")
    is_data &= not node.elements and all("]]>" not in (x.translation or "") for x in message.texts)

    def escape(text: str) -> str:
        own = _SPECIAL.sub(_escape, text)
        return own if is_data else escaped(own)

    if (text := message.value(escape)) is None:
        return None
    text = re.sub(r"^ | $", r"\\u0020", text)
    text = re.sub(r"^(?=[@?])", r"\\", text)
    return f"<![CDATA[{text}]]>" if is_data else text


def _escape(sign: re.Match[str]) -> str:
    return _ESCAPES.get(sign[0], f"\\u{ord(sign[0]):04X}")


class _Value:
    """Outside quotation marks, white space is one space, and none at the ends."""

    def __init__(self, document: SourceDocument, node: Node) -> None:
        self._document, self._is_quoted = document, False
        self._ends = node.inner_start, node.inner_end
        self.pieces = self._pieces(node.children)

    def _pieces(self, nodes: Sequence[Node]) -> list[Piece]:
        pieces: list[Piece] = []
        for node in nodes:
            if node.name == TEXT:
                pieces.append(self._text(node))
            elif node.name == "g":  # xliff:g
                whole = code_of(self._document, node, WORD)
                pieces.append(replace(whole, children=[node.text]))
            elif has_words(node.text):
                pieces.append(code_of(self._document, node, PAIR, self._pieces(node.children)))
            else:
                pieces.append(code_of(self._document, node, MARK if node.name == OTHER else WORD))
        return pieces

    def _text(self, node: Node) -> str:
        text, parts = node.own_text, []
        text = text.lstrip(" \t\r\n") if node.start == self._ends[0] else text
        for token in _TOKEN.finditer(text):
            own = token[0]
            if own == '"':
                self._is_quoted = not self._is_quoted
            elif own[0] == "\\":
                parts.append(
                    chr(int(own[2:], 16))
                    if len(own) > 2
                    else {"n": "\n", "t": "\t"}.get(own[1], own[1])
                )
            elif own[0] not in " \t\r\n" or self._is_quoted:
                parts.append(own)
            elif token.end() < len(text) or node.end < self._ends[1]:
                parts.append(" ")
        return with_whole_characters("".join(parts))
