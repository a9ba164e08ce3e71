"""XLIFF's inline elements, as codes."""

from collections.abc import Sequence
from dataclasses import replace

from accel_pipelines.formats.base.inline import InlineCode, Piece, has_words, plain_text
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import OTHER, TEXT, Node, code_of
from accel_pipelines.translate.protect.tags import BREAK, MARK, PAIR, WORD

# Markup that does not nest as XML is given by two elements, with their ids.
_ENDS = {"ept": "bpt", "ex": "bx", "ec": "sc", "em": "sm"}
_MARKS = (*_ENDS, *_ENDS.values(), "it", OTHER)


def pieces_of(document: SourceDocument, nodes: Sequence[Node]) -> list[Piece]:
    pieces: list[Piece] = []
    opened: list[tuple[Node, int]] = []
    for node in nodes:
        own = node.attributes
        is_kept = own.get("translate") == "no" or own.get("mtype") == "protected"
        if node.name == TEXT:
            pieces.append(node.own_text)
        elif node.name in ("g", "pc", "mrk") and not is_kept and has_words(node.text):
            pieces.append(code_of(document, node, PAIR, pieces_of(document, node.children)))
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
