"""What CommonMark takes for paragraphs or code, and other dialects give a meaning."""

import re
from collections.abc import Iterator
from typing import Any

from markdown_it.token import Token

from accel_pipelines.jobs.formats.documents.markdown_parser import block_tokens

_ADMONITION = r"(?:!!!|\?\?\?\+?|===) +"
DIRECTIVE = re.compile(
    rf"\[![\w-]+\][-+]?$|:::|{_ADMONITION}[\w\"]|--8<--|\[(?:TOC|\[_?(?:TOC|toc)_?\])\]$"
    r"|\{%[^{}]*%\}$|\{\{[<%][^{}]*[>%]\}\}$|\{:[^{}]*\}$|\*\[[^\]]+\]:"
    r"|import .* from ['\"]|export (?:const|default) "
)
TITLE = re.compile(rf'{_ADMONITION}[\w -]*"(.+)"$|:::+ *\w+\[(.+)\]$|:::+ *\w+ +([^{{}}=]+)$')
STARTS_AN_ITEM = re.compile(r"\[\^[^\s\]]+\]: +|: +|\[![\w-]+\][-+]? +")
_HAS_A_BODY = re.compile(rf"{_ADMONITION}|\[\^[^\s\]]+\]:")
_VERBATIM = (
    (r"\{%-? *highlight\b.*", r"\{%-? *endhighlight"),
    (r"\{\{[<%] *highlight\b.*", r"\{\{[<%] */highlight"),
    (r"\\begin\{(?!.*\\end\{).*", r"\\end\{"),
    (r"\$\$", r"\$\$"),
    (r"\\\[", r"\\\]"),
    (r"`{3,}[^`]*", "```"),
    (r"~{3,}[^~]*", "~~~"),
)
_LONGEST_VERBATIM = 100_000


def end_of_verbatim(source: str, start: int, end: int) -> int | None:
    """For a line that opens code or maths."""
    for opening, closing in _VERBATIM:
        if re.fullmatch(opening, source[start:end].rstrip()):
            found = re.compile(closing).search(source, end, end + _LONGEST_VERBATIM)
            return found and found.end()
    return None


def with_bodies(
    tokens: list[Token], environment: dict[str, Any], first: int = 0
) -> Iterator[Token]:
    """What is indented under an admonition or a footnote is Markdown again."""
    for at, token in enumerate(tokens):
        token.map = token.map and [line + first for line in token.map]
        follows = at > 1 and tokens[at - 1].type == "paragraph_close"
        if token.type == "code_block" and follows and _HAS_A_BODY.match(tokens[at - 2].content):
            assert token.map
            own = {"references": dict(environment.get("references", {}))}
            yield from with_bodies(block_tokens(token.content, own), environment, token.map[0])
        else:
            yield token
