"""markdown-it, set up to tell where each inline token stands, and to leave extensions alone."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from accel_pipelines.formats.markup.embedded import MATHS, SERVER_SIDE, TEMPLATE
from accel_pipelines.formats.markup.markdown_blocks import add_block_rules
from accel_pipelines.formats.markup.markdown_dialects import HAS_A_BODY, Dialect
from accel_pipelines.formats.markup.markdown_spans import keep_whole, kept_span, link, paired_span
from accel_pipelines.formats.markup.mdx_parser import add_mdx_block_rules, inline_jsx

DEEPEST = 100
# Footnotes, wiki links, citations, maths, templates, attributes and emoji.
_EXTENSION = re.compile(
    r"\[\^[^\s\[\]]{1,100}\](?!\()|!?\[\[[^\[\]\n]{1,200}\]\](?![(\[])|\[-?@[^\[\]\n]{1,200}\](?![(\[])"
    rf"|{MATHS}|(?<!\w)\$(?![\s\d]*\s)[^$`\n]{{1,300}}(?<![\s\\])\$(?!\w)"
    rf"|{TEMPLATE.pattern}|\{{:? ?[.#][^{{}}\n]{{1,200}}\}}|(?<!\w):[a-z][a-z0-9_+-]{{1,60}}:(?!\w)"
    rf"|(?=<%){SERVER_SIDE.pattern}"
)
_TEMPLATED_TARGET = re.compile(rf"\]\((?:[^\s(){{}}`]{{0,200}}(?:{TEMPLATE.pattern}))+")
_Rule = Callable[[StateInline, bool], bool]


@cache
def _parser(dialect: Dialect) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": DEEPEST}).enable(["table", "strikethrough"])
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.core.ruler.disable(["inline", "text_join"])
    parser.inline.ruler.after("text", "extension", _placed(_extension))
    for name in "link", "image", "autolink", "html_inline":
        parser.inline.ruler.at(name, _placed(getattr(rules_inline, name)))
    parser.inline.ruler.at("backticks", _placed(rules_inline.backtick))
    if dialect is not Dialect.FIRST:
        parser.inline.ruler.at("link", _placed(link))
        parser.inline.ruler.after("extension", "kept_span", _placed(kept_span))
        parser.inline.ruler.after("extension", "paired_span", paired_span)
        add_block_rules(parser, has_jsx=dialect is Dialect.MDX)
    if dialect is Dialect.MDX:
        parser.inline.ruler.disable("html_inline")
        parser.inline.ruler.before("extension", "jsx", _placed(inline_jsx))
        add_mdx_block_rules(parser)
    return parser


def block_tokens(text: str, environment: dict[str, Any]) -> list[Token]:
    """`environment` names the dialect, and gains the links' definitions."""
    tokens = _parser(dialect := environment["dialect"]).parse(text, environment)
    return list(_with_bodies(tokens, environment)) if dialect is Dialect.FIRST else tokens


def _with_bodies(tokens: list[Token], environment: dict[str, Any]) -> Iterator[Token]:
    """What is indented under an admonition or a footnote is Markdown again."""
    for at, token in enumerate(tokens):
        follows = at > 1 and tokens[at - 1].type == "paragraph_close"
        if token.type == "code_block" and follows and HAS_A_BODY.match(tokens[at - 2].content):
            assert token.map
            own = environment | {"references": dict(environment.get("references", {}))}
            for inner in block_tokens(token.content, own):
                inner.map = inner.map and [line + token.map[0] for line in inner.map]
                yield inner
        else:
            yield token


def inline_tokens(text: str, environment: dict[str, Any]) -> list[Token]:
    """The last token of code, a link, an image or a tag has `start` and `end` in its `meta`."""
    # A template in a link's target has spaces, and will be gone before Markdown is read.
    text = _TEMPLATED_TARGET.sub(lambda target: "](" + "-" * (len(target[0]) - 2), text)
    parser = _parser(environment["dialect"])
    return parser.inline.parse(text, parser, environment, [])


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
    found = _EXTENSION.match(state.src, state.pos, state.posMax)
    return keep_whole(state, found, "extension", silent)
