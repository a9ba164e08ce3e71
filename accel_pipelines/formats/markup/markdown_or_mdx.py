"""Docusaurus and others read `.md` files as MDX, and such a page shows it by its JSX."""

import re
from contextlib import suppress

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.markup import markdown, mdx
from accel_pipelines.formats.markup.markdown_dialects import Dialect
from accel_pipelines.formats.markup.markdown_parser import block_tokens

# A template's `{{` and `{%` are no expressions, and `style={{a: 1}}` is one.
_JSX = re.compile(
    r"""\Aimport [\w{*][^'"]{0,500} from ['"][^'"\n]+['"];?(?:\n|\Z)|(?<!\\)\{/\*"""
    r"|<[A-Za-z][\w.]*\s(?:[^<>]{0,500}\s)?[\w-]+=\{(?![{%#]|\s*$)|\sstyle=\{\{\s*\w+:"
)
_MAY_HAVE_JSX = re.compile(rb"import |\{/\*|=\{")
_CODE = re.compile(
    r"(?s)(`+).{1,2000}?\1|<(code|pre|script|style)\b.*?(?:</\2>|\Z)|<!--.*?(?:-->|\Z)"
)


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    if _MAY_HAVE_JSX.search(data.replace(b"\0", b"")) and _has_jsx(
        SourceDocument(data, name, options)
    ):
        with suppress(ValueError):  # Then it is no MDX after all.
            return mdx.parse(data, name, options)
    return markdown.parse(data, name, options)


def _has_jsx(document: SourceDocument) -> bool:
    tokens = block_tokens(document.source, {"dialect": Dialect.EXTENDED})
    texts = (token.content for token in tokens if token.type in ("inline", "html_block"))
    return any(_JSX.search(_CODE.sub(" ", text)) for text in texts)
