"""What CommonMark takes for paragraphs or code, and other dialects give a meaning."""

import re
from enum import Enum, auto


class Dialect(Enum):
    EXTENDED = auto()  # with the blocks and spans of the documentation tools
    MDX = auto()
    FIRST = auto()  # without those: the rows of outputs were recorded so before revision 1


_ATTRIBUTE = r"""(?:[.#][^\s{}]+|[\w:-]+=(?:"[^"]*"|'[^']*'|[^\s{}"']+)|data-[\w-]+)"""
ATTRIBUTES = rf"\{{:? *{_ATTRIBUTE}(?: +(?:{_ATTRIBUTE}|[a-z]+)){{0,50}} *\}}"  # as `{ .a b=c }`
_ADMONITION = r"(?:!!!|\?\?\?\+?|===) +"
DIRECTIVE = re.compile(
    rf"\[![\w-]+\][-+]?$|:::|{_ADMONITION}[\w\"]|--8<--|\[(?:TOC|\[_?(?:TOC|toc)_?\])\]$"
    r"|\{%[^{}]*%\}$|\{\{[<%][^{}]*[>%]\}\}$|\{:[^{}]*\}$|\*\[[^\]]+\]:"
    r"|import .* from ['\"]|export (?:const|default) "
)
TITLE = re.compile(rf'{_ADMONITION}[\w -]*"(.+)"$|:::+ *\w+\[(.+)\]$|:::+ *\w+ +([^{{}}=]+)$')
STARTS_AN_ITEM = re.compile(r"\[\^[^\s\]]+\]: +|: +|\[![\w-]+\][-+]? +")
LETTERED_ITEM = re.compile(r"\(?(?:[A-Za-z#]|[ivxlc]{2,6}|[IVXLC]{2,6}|[0-9]{1,9})[.)] +")
SECTION_MARK = re.compile(r"(?<!-)-+8<-+[ \t]+\[ *(?i:start|end) *: *[\w-]+ *\]")  # of a snippet
HAS_A_BODY = re.compile(rf"{_ADMONITION}|\[\^[^\s\]]+\]:")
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
