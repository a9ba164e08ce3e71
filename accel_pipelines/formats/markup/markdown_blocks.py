"""markdown-it's rules for the blocks of MkDocs, Docusaurus, VitePress, MyST and Pandoc.

What a tool reads yields no token. A `title` token's `meta` has its distance from its line's end.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock

from accel_pipelines.formats.markup.markdown_dialects import ATTRIBUTES, LETTERED_ITEM

_BlockRule = Callable[[StateBlock, int, int, bool], bool]
ENDS_OTHERS = ["paragraph", "reference", "blockquote", "list"]
_INDENT = 4
_ADMONITION = re.compile(
    r'(?:!!!|\?\?\?\+?) ?(?=[\w"])[\w -]*(?:"(?P<title>.*)")?|===[+!]{0,2} +"(?P<tab>.*)"'
)
_CALLOUT = re.compile(r"\[![\w-]+(?: *\|[\w |-]*)?\][-+]?(?: +(?P<title>.+))?")
# A letter before one space may be an initial or an abbreviation.
_ITEM = re.compile(
    r"(?:\[\^[^\s\]]+\]:|(?::|(?:#|(?i:i[vx]|[vx]?iii?))[.)])(?=[ \t])|(?i:[a-z]|[vx]i)[.)](?=  ))"
    r"[ \t]*"
)
_SLASHES = re.compile(r"(/{3,})(?: *([\w-]+) *(?:\| *(?P<title>.*))?)?")
_HAS_NO_TITLE = re.compile(r"html|(?:[\w-]*-)?caption")  # Its argument is a selector or a number.
_RAW_HTML = re.compile(r"(?:pre|code|script|style|math|textarea)\b")
_RAW_OPTION = re.compile(r"""markdown: *["']?raw""")
_COLONS = re.compile(
    r":{2,} *[\w-]+(?:\[(?P<label>.+)\] *(?:\{[^{}]*\})?)"
    r"|:{3,} *[\w-]+ +(?P<title>(?:[^{}=`]|`[^`]*`){1,500}?)(?: {0,9}\{[^{}]*\})?(?: :+)?"
    r"|:{3,}.*|::(?:[a-z][\w-]*(?:\{.*\})?)?"
)
_OPTION = re.compile(r":[\w-]+:(?: |$)")
_YAML_KEY = re.compile(r":?[a-z][\w-]*:(?: |$)")
_MYST = re.compile(r"(:{3,}|`{3,}|~{3,}) ?\{([A-Za-z][\w:-]*)\} *(?P<title>.*)")
# MyST's directives that hold Markdown. Any other holds code, paths or data.
_WITH_TITLE = frozenset([
    "admonition", "attention", "card", "caution", "danger", "dropdown", "error", "exercise",
    "grid-item-card", "hint", "important", "list-table", "margin", "note", "rubric", "seealso",
    "sidebar", "tab", "tab-item", "table", "tip", "todo", "topic", "warning",
])  # fmt: skip
_WITH_ARGUMENT = frozenset([
    "aside", "container", "deprecated", "div", "epigraph", "figure", "grid", "grid-item",
    "highlights", "only", "pull-quote", "tab-set", "toggle", "versionadded", "versionchanged",
    "versionremoved",
])  # fmt: skip
_SNIPPETS = re.compile(r";?-+8<-+")
# Included files, a block's attributes, and MyST's targets and breaks.
_FOR_TOOLS = re.compile(
    rf";?-+8<-+ .*|<<< .*|\{{!.*!\}}|\{{\*.*\*\}}|{ATTRIBUTES}|\([\w:./ -]+\)=|\+\+\+(?: \{{.*)?"
)
_HOLDS_MARKDOWN = re.compile(r"<[a-z][^<>]*\smarkdown(?:=[^<>]*|\s[^<>]*)?>")
_RUNS_TO_ITS_END = re.compile(r"<(?:[!?]|(?:pre|script|style|textarea)\b)", re.I)


def add_block_rules(parser: MarkdownIt, has_jsx: bool) -> None:
    rules = [_admonition, _callout, _slashes, _myst, _item, _colons]
    for rule in rules if has_jsx else [*rules, _for_tools]:
        parser.block.ruler.before("table", rule.__name__, _unless_code(rule), {"alt": ENDS_OTHERS})
    parser.block.ruler.at("html_block", _html, {"alt": ENDS_OTHERS[:3]})


def text_of(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()


def first_line(start: int, end: int, is_it: Callable[[int], object]) -> int:
    return next((line for line in range(start, end) if is_it(line)), end)


@contextmanager
def ending_at(state: StateBlock, end: int) -> Iterator[None]:
    """A paragraph would run on beyond it."""
    before, state.lineMax = state.lineMax, end
    yield
    state.lineMax = before


def _unless_code(rule: _BlockRule) -> _BlockRule:
    return lambda state, line, end, silent: (
        not state.is_code_block(line) and rule(state, line, end, silent)
    )


def _push_title(state: StateBlock, line: int, header: re.Match[str]) -> None:
    if name := next((name for name, own in header.groupdict().items() if own), None):
        token = state.push("title", "", 0)
        token.content, token.map = header[name], [line, line + 1]
        start = state.bMarks[line] + state.tShift[line] + header.start(name)
        token.meta["before_end"] = state.eMarks[line] - start


def _read_body(state: StateBlock, start: int, end: int, indent: int) -> None:
    before, state.blkIndent, state.line = state.blkIndent, indent, start
    state.push("body_open", "", 1)
    state.md.block.tokenize(state, start, end)
    state.push("body_close", "", -1)
    state.blkIndent = before


def _end_of_deeper(state: StateBlock, header: int, end: int) -> int:
    """Of the lines straight after it that are indented further."""
    depth = state.sCount[header]
    return first_line(header + 1, end, lambda at: state.isEmpty(at) or state.sCount[at] <= depth)


def _closing(state: StateBlock, header: int, end: int, fence: str) -> int:
    def closes(line: int) -> bool:
        return (text := text_of(state, line)).startswith(fence) and not text.strip(fence)

    return first_line(header + 1, end, closes)


def _admonition(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """`!!! note "Title"`, `??? note` and `=== "Tab"`, with what is indented under them."""
    if not (header := _ADMONITION.fullmatch(text_of(state, line))) or silent:
        return bool(header)
    _push_title(state, line, header)
    depth = state.sCount[line]
    end = first_line(line + 1, end, lambda at: not state.isEmpty(at) and state.sCount[at] <= depth)
    with ending_at(state, end):
        first = min(state.skipEmptyLines(line + 1), end)
        _read_body(state, line + 1, end, max(min(depth + _INDENT, state.sCount[first]), depth + 1))
    return True


def _callout(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """`[!note] Title`, which opens a quote."""
    if silent or not (header := _CALLOUT.fullmatch(text_of(state, line))):
        return False
    _push_title(state, line, header)
    state.line = line + 1
    return True


def _item(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A footnote, a definition or a lettered item. Its text starts on that line or below."""
    start = state.bMarks[line] + state.tShift[line]
    follows_an_item = silent and state.sCount[line] < state.blkIndent
    if not (marker := _ITEM.match(state.src, start, state.eMarks[line])) or silent:
        return bool(marker or (follows_an_item and LETTERED_ITEM.match(text_of(state, line))))
    before = state.bMarks[line], state.tShift[line], state.sCount[line], state.listIndent
    indent, state.listIndent = state.sCount[line] + _INDENT, state.blkIndent
    state.bMarks[line], state.tShift[line], state.sCount[line] = marker.end(), 0, indent
    _read_body(state, line, end, indent)
    state.bMarks[line], state.tShift[line], state.sCount[line], state.listIndent = before
    return True


def _slashes(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """pymdownx's `/// tip | Title` with its YAML options, or the `///` that closes it."""
    if not (header := _SLASHES.fullmatch(text_of(state, line))) or silent:
        return bool(header)
    fence, name, argument = header.groups("")
    state.line = _end_of_deeper(state, line, end) if name else line + 1
    if not (_HAS_NO_TITLE.fullmatch(name) or re.match(r"[a-z]+=", argument)):
        _push_title(state, line, header)
    elif _RAW_HTML.match(argument) or _RAW_OPTION.search(state.getLines(line, state.line, 0, True)):
        state.line = _closing(state, line, end, fence)
    return True


def _colons(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """`:::tip Title`, `:::tip[Title]`, `::video{#id}`, or `::: module` with its YAML options."""
    if not (header := _COLONS.fullmatch(text_of(state, line))) or silent:
        return bool(header)
    _push_title(state, line, header)
    state.line = line + 1
    if header[0].strip(":") and state.line < end:
        if _YAML_KEY.match(text_of(state, line + 1)):
            state.line = _end_of_deeper(state, line, end)
        elif header[0].lstrip(":")[0] != " ":
            state.line = _after_options(state, line, end)
    return True


def _after_options(state: StateBlock, header: int, end: int) -> int:
    """They are `:name: value` lines, or YAML between two rules."""
    line = header + 1
    if line + 1 < end and text_of(state, line) == "---":
        has_yaml = _YAML_KEY.match(text_of(state, line + 1))
        return min(_closing(state, line, end, "---") + 1, end) if has_yaml else line
    while line < end and _OPTION.match(text_of(state, line)):
        line = _end_of_deeper(state, line, end)
    return line


def _myst(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """`:::{note}`, or the same in a code's fence."""
    if not (header := _MYST.fullmatch(text_of(state, line))):
        return False
    is_prose = header[2] in _WITH_TITLE or header[2] in _WITH_ARGUMENT
    if silent or not (is_prose or header[1][0] == ":"):
        return silent
    closing = _closing(state, line, end, header[1])
    if header[2] in _WITH_TITLE:
        _push_title(state, line, header)
    if is_prose:
        with ending_at(state, closing):
            _read_body(state, _after_options(state, line, closing), closing, state.blkIndent)
    state.line = min(closing + 1, end)
    return True


def _for_tools(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    text = text_of(state, line)
    is_comment = text.startswith("% ") and line > 0 and not silent  # In line 0 it is a title.
    is_list = _SNIPPETS.fullmatch(text)
    if not (found := bool(is_comment or is_list or _FOR_TOOLS.fullmatch(text))) or silent:
        return found
    if is_list:
        line = first_line(line + 1, end, lambda at: _SNIPPETS.fullmatch(text_of(state, at)))
    state.line = min(line + 1, end)
    return True


def _html(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """In CommonMark, only an empty line would end it."""

    def is_beyond(at: int) -> object:
        text = text_of(state, at)
        is_fence = _SLASHES.fullmatch(text) or text.startswith(":::")
        return not text or is_fence or _HOLDS_MARKDOWN.fullmatch(text_of(state, at - 1))

    text = text_of(state, line)
    if not silent and text.startswith("<") and not _RUNS_TO_ITS_END.match(text):
        end = first_line(line + 1, end, is_beyond)
    return rules_block.html_block(state, line, end, silent)
