"""markdown-it's rules for MDX: JSX in HTML's place, JavaScript, and no indented code."""

import re

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from accel_pipelines.formats.markup.jsx import (
    JsxTag,
    Unclosed,
    end_of_expression,
    end_of_module,
    tag_at,
)
from accel_pipelines.formats.markup.markdown_blocks import (
    ENDS_OTHERS,
    ending_at,
    first_line,
    text_of,
)

MODULE = re.compile(r"(?:import|export) ")
_SPACES = re.compile(r"[ \t]*")
_COMMENT = re.compile(r"<!--(?s:.*?)(?:-->|\Z)")  # Docusaurus and MDX 1 allow it.
_LONGEST_IN_A_QUOTE = 200  # lines


def add_mdx_block_rules(parser: MarkdownIt) -> None:
    ruler = parser.block.ruler
    ruler.disable(["code", "html_block", "lheading"])
    ruler.before("table", "module", _module)
    for rule in _maths, _flow:
        ruler.before("table", rule.__name__, rule, {"alt": ENDS_OTHERS})
    ruler.at("paragraph", _paragraph)


def part_at(text: str, start: int) -> tuple[JsxTag | None, int] | None:
    """A tag, an expression or a comment, and its end."""
    if text.startswith("{", start):
        return None, end_of_expression(text, start)
    if comment := _COMMENT.match(text, start):
        return None, comment.end()
    return (tag, tag.end) if (tag := tag_at(text, start)) else None


def inline_jsx(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "<{":
        return False
    if not (part := part_at(state.src, state.pos)) or part[1] > state.posMax:
        return False
    if not silent:
        token = state.push("html_inline" if part[0] else "expression", "", 0)
        token.content = state.src[state.pos : part[1]]
    state.pos = part[1]
    return True


def _push(state: StateBlock, kind: str, line: int, count: int) -> None:
    token = state.push(kind, "", 0)
    state.line = line + count
    token.content, token.map = state.getLines(line, state.line, 0, False), [line, state.line]
    token.content = token.content[state.tShift[line] :]  # which may hold a list's marker


def _module(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    start = state.bMarks[line]
    if state.level or not MODULE.match(state.src, start):
        return False
    try:
        stop = end_of_module(state.src, start)
    except Unclosed:
        raise Unclosed(line) from None
    _push(state, "module", line, state.src.count("\n", start, stop) + 1)
    return True


def _maths(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Its braces are TeX's."""
    text = text_of(state, line)
    if not (opens := text.startswith("$$") and "$" not in text.lstrip("$")) or silent:
        return opens
    closing = first_line(line + 1, end, lambda at: text_of(state, at).endswith("$$"))
    state.line = min(closing + 1, end)
    return True


def _flow(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Lines with only tags and expressions. An empty line ends none of those."""
    text, start = state.src, state.bMarks[line] + state.tShift[line]
    if not text.startswith(("<", "{"), start):
        return False
    if state.bMarks[line] and text[state.bMarks[line] - 1] != "\n":  # Without a quote's marks.
        text = state.getLines(line, min(line + _LONGEST_IN_A_QUOTE, end), 0, False)
        start = state.tShift[line]
    place = start
    while place < len(text) and text[place] != "\n":
        try:
            part = part_at(text, place)
        except Unclosed:
            raise Unclosed(line) from None
        if part is None:
            return False
        place = _SPACES.match(text, part[1]).end()  # type: ignore[union-attr]
    if not silent:
        _push(state, "flow", line, min(text.count("\n", start, place) + 1, end - line))
    return True


def _paragraph(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Another block ends it, however deeply that is indented."""
    others = state.md.block.ruler.getRules("paragraph")

    def is_beyond(at: int) -> bool:
        if state.isEmpty(at):
            return True
        is_underline = not (text := text_of(state, at)).strip(text[:1]) and text[:1] in "-="
        is_lazy = state.sCount[at] < 0
        return not (is_underline or is_lazy) and any(own(state, at, end, True) for own in others)

    before = state.parentType, state.listIndent
    state.parentType, state.listIndent = "paragraph", -1
    stop = first_line(line + 1, end, is_beyond)
    with ending_at(state, stop):
        if not rules_block.lheading(state, line, stop, False):
            rules_block.paragraph(state, line, stop, False)
    state.parentType, state.listIndent = before
    return True
