"""markdown-it's rules for what the dialects add within a paragraph."""

import re

from markdown_it import rules_inline
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_inline import StateInline

from accel_pipelines.formats.markup.markdown_dialects import SECTION_MARK

# Keys, critics' marks, included files, progress bars, text directives, roles, maths with brackets,
# what is escaped lest it link to an issue or a user, and a snippet's marks.
_KEPT = re.compile(
    r"(?<![\w+])\+\+(?=[\w\"])[^+\n]{1,60}(?:\+[^+\n]{1,60}){0,9}\+\+(?![\w+])"
    r"|\{(?P<mark>\+\+|--|==|~~)[^{}]{1,500}(?P=mark)\}|\{>>[^{}]{1,500}<<\}"
    r"|\{![^{}]{1,300}!\}|\[=+ ?[\d./]+%?(?: \"[^\"\n]{0,200}\")?\]"
    r"|(?<![\w:]):[a-z][\w-]{0,60}\[[^\[\]\n]{0,300}\](?![(\[])"
    r"|\{[a-z][\w:+-]{0,60}\}(?P<ticks>`{1,3})[^`]{1,500}(?P=ticks)"
    r"|\\\((?=(?:(?!\\\)).){0,200}[=^])(?s:(?!\\[()]).){1,1000}\\\)|\\[#@]\w+"
    rf"|{SECTION_MARK.pattern}"
)
_ROLE_WITH_LABEL = re.compile(
    r"\{(?:any|doc|download|numref|ref|term|external[\w:+-]{0,60})\}`([^`<>]{1,300}?)\s<[^`<>]+>`"
    r"|\{(?:guilabel|dfn)\}`([^`<>]{1,300})`"
)
_PAIR = re.compile(
    r"(?<![\w=])==(?![\s=])([^=]{1,500})(?<!\s)==(?![\w=])"
    r"|(?<![\w^])\^\^(?![\s^])([^^]{1,500})(?<!\s)\^\^(?![\w^])"
    r"|(?<![\w~])~(?![\s~/])([^~`\\]{1,500})(?<!\s)~(?![\w~])"
    r"|\[([^\[\]]{1,500})\](?=\{:? ?(?:[.#]|[\w-]+=))"
)
_ATTACHED = re.compile(r"(?<=[)\]`*_:+=^~])\{[^{}\n]{1,300}\}")
_NAME = re.compile(r"\[(?!\d+\])([^\s\[\]]{0,200})\]")


def kept_span(state: StateInline, silent: bool) -> bool:
    found = _KEPT.match(state.src, state.pos, state.posMax)
    is_attached = not found and not state.pending and state.tokens
    found = _ATTACHED.match(state.src, state.pos, state.posMax) if is_attached else found
    return keep_whole(state, found, "attributes" if is_attached else "extension", silent)


def keep_whole(state: StateInline, found: re.Match[str] | None, kind: str, silent: bool) -> bool:
    """As one token. Within a link's text, it must not pass for a link."""
    if not found or (silent and found[0][0] == "["):
        return False
    if not silent:
        state.push(kind, "", 0).content = found[0]
    state.pos = found.end()
    return True


def paired_span(state: StateInline, silent: bool) -> bool:
    """`==marked==`, `^^inserted^^`, `~low~`, `[words]{.class}`, or a role's plain label."""
    role = _ROLE_WITH_LABEL.match(state.src, state.pos, state.posMax)
    if silent or not (found := role or _PAIR.match(state.src, state.pos, state.posMax)):
        return False
    (start, end), limit = found.span(found.lastindex or 0), state.posMax
    is_defined = normalizeReference(state.src[start:end]) in state.env.get("references", ())
    if found[0][0] == "[" and is_defined:  # It is a link.
        return False
    state.push("role_open" if role else "span_open", "", 1).markup = state.src[state.pos : start]
    if role:
        state.push("text", "", 0).content = " ".join(state.src[start:end].split())
    else:
        state.pos, state.posMax = start, end
        state.md.inline.tokenize(state)
    state.push("span_close", "", -1).markup = state.src[end : found.end()].replace("\n", " ")
    state.pos, state.posMax = found.end(), limit
    return True


def link(state: StateInline, silent: bool) -> bool:
    """`[words][name]` needs no definition here: autorefs or an included file may give it one."""
    start, source = state.pos, state.src
    if rules_inline.link(state, silent):
        return True
    state.pos = start
    is_index = source[start - 1 : start].isalnum() and source[start - 1].isascii()
    if source[start] != "[" or (start and is_index):
        return False
    end = state.md.helpers.parseLinkLabel(state, start, True)
    if end <= start + 1 or not (name := _NAME.match(source, end + 1, state.posMax)):
        return False
    if not name[1] and " " not in source[start:end]:  # as in `[package.Class][]`
        if not silent:
            state.push("extension", "", 0).content = source[start : name.end()]
        state.pos = name.end()
        return True
    label, environment = name[1] or source[start + 1 : end], state.env
    definition = {"href": label, "title": ""}
    state.env = {**environment, "references": {normalizeReference(label): definition}}
    is_link = rules_inline.link(state, silent)
    state.env = environment
    return is_link
