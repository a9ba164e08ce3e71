"""The texts that a workbook's formulas look for, which would not be found in translation."""

import re
from collections.abc import Iterable

from accel_pipelines.jobs.formats.documents.tree import Node

_FORMULAS = "f", "formula", "formula1", "formula2", "definedName", "calculatedColumnFormula"
_STRING = re.compile(r'((?:SEARCH|FIND)B?\(\s*)?"((?:[^"]|"")*)"', re.I)


class SoughtTexts:
    def __init__(self, roots: Iterable[Node]) -> None:
        self._whole: set[str] = set()
        patterns = set()
        for formula in (node.text for root in roots for node in root.walk(*_FORMULAS)):
            for is_part, written in _STRING.findall(formula):
                own = written.replace('""', '"').casefold().lstrip("<>=")
                self._whole |= {each.strip() for each in (own, *own.split(","))}
                if (is_part or {"*", "?"} & {*own}) and any(map(str.isalpha, own)):
                    pattern = (
                        re.escape(own.strip("*")).replace(r"\*", ".{0,50}").replace(r"\?", ".")
                    )
                    start, end = (
                        "" if is_part or own[at] == "*" else edge
                        for at, edge in ((0, "^"), (-1, "$"))
                    )
                    patterns.add(start + pattern + end)
        self._pattern = re.compile("|".join(patterns) or "(?!)")

    def __contains__(self, text: str) -> bool:
        return (own := text.casefold().strip()) in self._whole or bool(self._pattern.search(own))
