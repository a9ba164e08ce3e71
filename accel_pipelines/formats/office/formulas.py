"""The texts that a workbook's formulas look for, which would not be found in translation."""

import fnmatch
import re
from collections.abc import Container, Iterable
from functools import lru_cache

from accel_pipelines.formats.base.tree import Node
from accel_pipelines.formats.office.cells import from_workbook, in_workbook

STRING = re.compile(r'"(?:[^"]|"")*"')
_WILDCARD = re.compile(r"~[*?~]|.", re.S)
_FORMULAS = "f", "formula", "formula1", "formula2", "definedName", "calculatedColumnFormula"
_ARGUMENT = re.compile(rf"((?:SEARCH|FIND)B?\(\s*)?({STRING.pattern})", re.I)
# With these, a cell's text may name something, by the elements and attributes that hold the names.
_NAMING = {
    re.compile(r"\bINDIRECT\(", re.I): ("definedName", "sheet", "table", "tableColumn"),
    re.compile(r"\[#(?:Headers|All)\]", re.I): ("tableColumn",),
}


def comparable(text: str) -> str:
    """Excel ignores letter case."""
    return text.casefold().strip()


@lru_cache(256)
def wildcards(pattern: str) -> re.Pattern[str]:
    """Excel's, where `~` is the escape. It matches up to a text's end."""
    glob = _WILDCARD.sub(lambda s: f"[{s[0][-1]}]" if s[0] == "[" or s[0][1:] else s[0], pattern)
    return re.compile(fnmatch.translate(glob), re.I)


def quoted(text: str) -> str:
    return '"' + in_workbook(text).replace('"', '""') + '"'


def unquoted(string: str) -> str:
    return from_workbook(string[1:-1].replace('""', '"'))


class SoughtTexts:
    def __init__(
        self,
        roots: Iterable[Node],
        followed: Container[Node],
        whole: Iterable[str],
        parts: Iterable[str],
    ) -> None:
        """The `followed` formulas are rewritten. Others than formulas need `whole` and `parts`."""
        roots = list(roots)
        formulas = {n.text for root in roots for n in root.walk(*_FORMULAS) if n not in followed}
        strings = {(bool(a), unquoted(b)) for own in formulas for a, b in _ARGUMENT.findall(own)}
        self.whole, patterns = set(map(comparable, whole)), set()
        for is_part, string in strings | {(True, part) for part in parts}:
            own = string.casefold().lstrip("<>=")
            self.whole |= {each.strip() for each in (own, *own.split(","))}
            if (is_part or {"*", "?"} & {*own}) and any(map(str.isalpha, own)):
                pattern = re.escape(own.strip("*")).replace(r"\*", ".{0,50}").replace(r"\?", ".")
                start, end = (
                    "" if is_part or own[at] == "*" else edge for at, edge in ((0, "^"), (-1, "$"))
                )
                patterns.add(start + pattern + end)
        self._pattern = re.compile("|".join(patterns) or "(?!)")
        for call, kinds in _NAMING.items():
            for root in roots if any(map(call.search, formulas)) else ():
                names = {comparable(node.attributes.get("name", "")) for node in root.walk(*kinds)}
                self.whole |= names | {name.replace("_", " ") for name in names}

    def __contains__(self, text: str) -> bool:
        return (own := comparable(text)) in self.whole or bool(self._pattern.search(own))
