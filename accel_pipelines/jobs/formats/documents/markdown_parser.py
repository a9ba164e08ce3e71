"""markdown-it, set up to tell where each inline token stands, and to leave extensions alone."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from accel_pipelines.jobs.formats.documents.embedded import MATHS, TEMPLATE

DEEPEST = 100
# Footnotes, wiki links, citations, maths, templates, attributes and emoji.
_EXTENSION = re.compile(
    r"\[\^[^\s\[\]]{1,100}\](?!\()|!?\[\[[^\[\]\n]{1,200}\]\](?![(\[])|\[-?@[^\[\]\n]{1,200}\](?![(\[])"
    rf"|{MATHS}|(?<!\w)\$(?![\s\d]*\s)[^$`\n]{{1,300}}(?<![\s\\])\$(?!\w)"
    rf"|{TEMPLATE.pattern}|\{{:? ?[.#][^{{}}\n]{{1,200}}\}}|(?<!\w):[a-z][a-z0-9_+-]{{1,60}}:(?!\w)"
)
_TEMPLATED_TARGET = re.compile(rf"\]\((?:[^\s(){{}}`]{{0,200}}(?:{TEMPLATE.pattern}))+")
_Rule = Callable[[StateInline, bool], bool]


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": DEEPEST}).enable(["table", "strikethrough"])
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.core.ruler.disable(["inline", "text_join"])
    parser.inline.ruler.after("text", "extension", _placed(_extension))
    for name in "link", "image", "autolink", "html_inline":
        parser.inline.ruler.at(name, _placed(getattr(rules_inline, name)))
    parser.inline.ruler.at("backticks", _placed(rules_inline.backtick))
    return parser


def block_tokens(text: str, environment: dict[str, Any]) -> list[Token]:
    return _parser().parse(text, environment)


def inline_tokens(text: str, environment: dict[str, Any]) -> list[Token]:
    """The last token of code, a link, an image or a tag has `start` and `end` in its `meta`."""
    # A template in a link's target has spaces, and will be gone before Markdown is read.
    text = _TEMPLATED_TARGET.sub(lambda target: "](" + "-" * (len(target[0]) - 2), text)
    return _parser().inline.parse(text, _parser(), environment, [])


def _placed(rule: _Rule) -> _Rule:
    def placed(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if not silent and len(state.tokens) > count:
            token = state.tokens[-1]
            token.meta |= {"start": start, "end": state.pos}
            if token.type in ("link_close", "image") and token.markup != "autolink":
                label = start + (token.type == "image")
                token.meta["label"] = label + 1, state.md.helpers.parseLinkLabel(state, label)
        return True

    return placed


def _extension(state: StateInline, silent: bool) -> bool:
    if not (found := _EXTENSION.match(state.src, state.pos, state.posMax)):
        return False
    if silent and found[0][0] == "[":  # Within a link's text, it must not pass for a link.
        return False
    if not silent:
        state.push("extension", "", 0).content = found[0]
    state.pos = found.end()
    return True
