"""YAML's nodes at their places in the text, and a string in a node's style. Aliases stay."""

import re
from dataclasses import dataclass, field
from typing import Any

from accel_pipelines.formats.base.source_document import SourceDocument

SCALAR, ALIAS, MAPPING, SEQUENCE = "Scalar", "Alias", "MappingStart", "SequenceStart"  # as events
_DEEPEST = 100
_MOST_ALIASED = 1_000_000  # nodes, that a program would make of the aliases
_BEFORE_CONTENT = re.compile(r"(?:\s|#[^\r\n]*|[&!]\S*)*")  # an anchor, a tag and comments
_BLOCK = re.compile(r"([|>][-+\d]*)([^\r\n]*)(?:[ \r\n]*[\r\n])?( *)")
_UNPRINTABLE = r"\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff"
# What starts with a letter and is none of these words is a string, in YAML 1.1 and 1.2 alike.
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[^\W\d_](?!.*(?:: | #|[: ]\Z))")
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "\\": r"\\"}


@dataclass(eq=False)
class YamlNode:
    kind: str
    start: int  # with its anchor and tag
    end: int
    value: str = ""
    style: str = ""  # a scalar's quotation mark, `|` or `>`, or a collection's bracket
    anchor: str | None = None
    tag: str | None = None
    in_flow: bool = False  # within brackets
    key: "YamlNode | None" = None
    entry_start: int = 0  # at its key, or its dash
    children: list["YamlNode"] = field(default_factory=list)
    size: int = 1  # in nodes, were its aliases expanded

    @property
    def is_block_scalar(self) -> bool:
        return self.style in ("|", ">")

    @property
    def text(self) -> str:
        """A block's last line ends are its header's business."""
        return self.value.rstrip("\n") if self.is_block_scalar else self.value


def read_yaml(document: SourceDocument) -> YamlNode:
    import yaml  # It would slow every start.

    source = re.sub("\\A\ufeff", "\n", document.source)  # libyaml would not count a second mark.
    anchors, aliased = dict[str, YamlNode](), 0
    opened, key = [YamlNode(SEQUENCE, 0, 0, style="stream")], None
    try:
        # libyaml's parser, which Ruby has too. Unlike the composer, it tells where an alias stands.
        for event in yaml.parse(source, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            kind, parent = type(event).__name__.removesuffix("Event"), opened[-1]
            if isinstance(event, yaml.CollectionEndEvent):
                parent.end = event.end_mark.index if parent.style else parent.children[-1].end
                parent.size += sum(child.size for child in opened.pop().children)
            if not isinstance(event, yaml.NodeEvent):
                continue
            node = _node(source, kind, event)
            node.in_flow = parent.style in ("[", "{")
            if kind == ALIAS:
                if event.anchor not in anchors:
                    raise document.error(node.start, f"has *{event.anchor}, but no anchor for it")
                node.size = anchors[event.anchor].size
                if (aliased := aliased + node.size) > _MOST_ALIASED:
                    fault = f"has aliases for more than {_MOST_ALIASED:,} values"
                    raise document.error(node.start, f"{fault}, which is the limit")
            elif event.anchor:
                node.anchor, anchors[event.anchor] = event.anchor, node
            if parent.kind == MAPPING and key is None:
                if kind not in (SCALAR, ALIAS):
                    raise document.error(node.start, "has a list or a map as a key. Quote it")
                key = node
                continue
            node.key, node.entry_start, key = key, (key or node).start, None
            if parent.kind == SEQUENCE and not parent.style:
                before = parent.children[-1].end if parent.children else parent.start
                node.entry_start = content_start(source, before)
            parent.children.append(node)
            opened += [node] if kind in (MAPPING, SEQUENCE) else []
            if len(opened) > _DEEPEST:
                raise RecursionError
    except yaml.MarkedYAMLError as error:
        raise document.error(error.problem_mark.index, f"is not YAML ({error.problem})") from None
    except yaml.reader.ReaderError as error:
        place = max(source.find(chr(error.character)), 0)
        raise document.error(place, f"is not YAML ({error.reason})") from None
    roots = [each for each in opened[0].children if each.start < each.end]
    if len(roots) > 1:
        raise document.error(roots[1].start, "starts a second document. Give it a file of its own")
    return roots[0] if roots else YamlNode(MAPPING, len(source), len(source))


def _node(source: str, kind: str, event: Any) -> YamlNode:
    node = YamlNode(kind, event.start_mark.index, event.end_mark.index)
    node.tag = getattr(event, "tag", None)
    if kind == SCALAR:
        node.value, node.style = event.value, event.style or ""
    elif kind != ALIAS and event.flow_style:
        node.style = "{" if kind == MAPPING else "["
    if node.is_block_scalar:  # It ends with its last line.
        header, _, indent = _block_of(source, node)
        lines = source[node.start : node.end].split("\n")
        while not lines[-1].removeprefix(indent).strip("\r") or lines[-1].strip("\r") in indent:
            lines.pop()
            if "+" in header:
                break
        node.end = node.start + len("\n".join(lines).rstrip("\r"))
    return node


def content_start(source: str, place: int) -> int:
    return _BEFORE_CONTENT.match(source, place).end()  # type: ignore[union-attr]


def _block_of(source: str, node: YamlNode) -> tuple[str, str, str]:
    """Its header, the comment after that, and its lines' indent."""
    header, comment, spaces = _BLOCK.match(source, content_start(source, node.start)).groups()  # type: ignore[union-attr]
    first = next((line for line in node.value.split("\n") if line.strip(" ")), "")
    return header, comment, spaces[len(first) - len(first.lstrip(" ")) :]


def scalar(text: str, style: str = "", in_flow: bool = False) -> str:
    """On one line: in that style if it then reads as this string, and else in double quotes."""
    if not re.search(rf"[\t\n{_UNPRINTABLE}]", text):
        if not style and _PLAIN.match(text) and not (in_flow and re.search(r"[][{},:?]", text)):
            return text
        if style == "'":
            return "'" + text.replace("'", "''") + "'"
    special = rf'[\t\n"\\{_UNPRINTABLE}]'
    return '"' + re.sub(special, lambda x: _ESCAPES.get(x[0], f"\\u{ord(x[0]):04X}"), text) + '"'


def rewritten(document: SourceDocument, node: YamlNode, text: str) -> str:
    """The scalar with another `text`. It needs no tag, and with a `!` Ruby would ignore quotes."""
    anchor = f"&{node.anchor} " if node.anchor else ""
    if not node.is_block_scalar:
        return anchor + scalar(text, node.style, node.in_flow)
    header, comment, indent = _block_of(document.source, node)
    ending = node.value[len(node.text) :]
    if re.search(rf"\A\s|\n\Z|[{_UNPRINTABLE}]", text):
        return anchor + scalar(text + ending, '"') + comment
    if node.style == ">":  # One line end between two lines of words would be a space.
        text = re.sub(r"(?m)^[^ \t\n].*(?=\n+[^ \t\n])", "\\g<0>\n", text)
    lines = (line and indent + line for line in (text + ending[1:]).split("\n"))
    return document.newline.join([anchor + header + comment, *lines])


def _in_brackets(source: str, node: YamlNode) -> str:
    """The node on one line, as it may stand anywhere."""
    written = source[node.start : node.end]
    if node.kind == ALIAS or re.fullmatch(r"[\w.:~+<-]+", written):
        return written
    tag = node.tag not in (None, "!") and f"!<{node.tag}> "
    head = (f"&{node.anchor} " if node.anchor else "") + (tag or "")
    if node.kind == SCALAR:
        is_bare = not node.style and re.fullmatch(r"[\w.:~+-]*", node.value)
        return head + ((node.value or "~") if is_bare else scalar(node.value, '"'))
    inner = ", ".join(entry_in_brackets(source, child) for child in node.children)
    return head + (f"{{{inner}}}" if node.kind == MAPPING else f"[{inner}]")


def entry_in_brackets(source: str, node: YamlNode) -> str:
    return (f"{_in_brackets(source, node.key)}: " if node.key else "") + _in_brackets(source, node)
