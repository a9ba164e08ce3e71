"""A file with keys as a tree of entries, at their places in its text."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from accel_pipelines.formats.base.inline import Text
from accel_pipelines.formats.base.source_document import SourceDocument

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(eq=False)
class Item:
    key: Hashable  # among its siblings
    name: str  # for people
    start: int
    end: int
    group: "Group | None" = None
    is_blank: bool = False
    is_optional: bool = False  # It is neither added nor reported, as a header is not.
    is_counted: bool = False  # a plural, or a text with a number, for which a plural may stand
    # In a file with both languages:
    source: str = ""  # what its translation must be of
    resource_name: str | None = None  # Symfony's key, which is the source of its English file
    revived: str | None = None  # An obsolete entry's text, should its key return.
    with_key: Callable[[Hashable], str] | None = None  # its text under another key
    holds_more: bool = False  # of people's work than its texts: a comment, or another language
    # Where layout has a meaning: its text for another file's group, and before a comment or not.
    fitted: Callable[[str, "Group", bool], str] | None = None
    texts: list[Text] = field(default_factory=list)
    margins: tuple[int, int] = (0, 0)  # its start and end with its own comments

    def translates(self, original: "Item") -> bool:
        return original.source in (self.source, self.resource_name)


@dataclass
class Group:
    start: int
    end: int
    items: list[Item]
    separator: str = ""
    least_gap: str = ""  # the line ends that two items need between them
    is_list: bool = False  # Its keys are only places.
    indent: str | None = None  # of its items, where that has a meaning
    # Where `a.b` is also `b` within `a`: its entries, in the groups of another file.
    nested_like: "Callable[[Group], Group] | None" = None

    def leaves(self) -> Iterator[Item]:
        for item in self.items:
            yield from item.group.leaves() if item.group else [item]


Outline = Callable[[SourceDocument], Group]


def numbered(keys: Iterable[_Key]) -> Iterator[tuple[_Key, int]]:
    """A key that recurs is told apart by its turn."""
    seen: Counter[_Key] = Counter()
    for key in keys:
        seen[key] += 1
        yield key, seen[key]


def with_margins(group: Group, text: str, comment: re.Pattern[str] | None) -> Group:
    """An item owns the comments right above it, and those after it on its line."""
    place, previous = group.start, None
    for item in [*group.items, None]:
        stop = item.start if item else group.end
        found = [each.span() for each in comment.finditer(text, place, stop)] if comment else []
        while previous and found and not _line_ends(text[previous.margins[1] : found[0][0]]):
            previous.margins = previous.margins[0], found.pop(0)[1]
        if item:
            while found and _line_ends(text[found[-1][1] : stop]) < 2:
                stop = found.pop()[0]
            item.margins, place, previous = (stop, item.end), item.end, item
    return group


def _line_ends(gap: str) -> int:
    return gap.count("\n") or gap.count("\r")
