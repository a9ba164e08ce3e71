"""Merges two files of one format entry by entry. The target gives the order and the bytes."""

import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from accel_pipelines.formats.base.records import ExistingTarget
from accel_pipelines.formats.base.source_document import LINE_END, SourceDocument, start_of_space
from accel_pipelines.formats.takeover.outline import Group, Item, Outline, numbered

_ROOT_TAG = re.compile(r"""<!--.*?-->|(<[A-Za-z](?:[^>"']|"[^"]*"|'[^']*')*)>""", re.S)
_PREFIX = re.compile(r"""\sxmlns:([\w.-]+)\s*=\s*(?:"[^"]*"|'[^']*')""")


class _Piece(NamedTuple):
    lead: str  # all since the item before, but the separator
    text: str


class Merge:
    def __init__(
        self,
        target: SourceDocument,
        source: SourceDocument,
        outline: Outline,
        existing: ExistingTarget,
        replaces: Callable[[Item, Item], bool],
    ) -> None:
        """`replaces` says of an entry in both whether the source's is to be taken."""
        self._target, self._source = target, source
        self._existing, self._replaces = existing, replaces
        self._warn = replace(target.options, is_output=False).warn
        ours, theirs = _with_texts(outline(target), target), _with_texts(outline(source), source)
        self._roots = ours, theirs.nested_like(ours) if theirs.nested_like else theirs

    def write(self) -> bytes:
        ours, theirs = self._roots
        self._existing.stale_keys.clear()
        text = self._target.source
        if not text[ours.start : ours.end].strip():
            return self._target.encoded(self._copied(0, len(self._source.source)))
        inner = self._group(ours, theirs, self._target.name)
        return self._target.encoded(
            self._with_prefixes(text[: ours.start], inner) + inner + text[ours.end :]
        )

    def _copied(self, start: int, end: int) -> str:
        return LINE_END.sub(self._target.newline, self._source.source[start:end])

    def _taken(self, item: Item, into: Group, old: Item | None = None) -> str:
        """The source's entry: in an old one's place, or else with its comments."""
        text = self._copied(item.start, item.end) if old else self._copied(*item.margins)
        is_followed = bool(old and old.end < old.margins[1])
        return item.fitted(text, into, is_followed) if item.fitted else text

    def _with_prefixes(self, head: str, inner: str) -> str:
        """A new entry may use a namespace that only the source declares."""
        tags = (_root_tag(text) for text in (head, self._source.source))
        if not ((own := next(tags)) and (other := next(tags))):
            return head
        known = {each[1] for each in _PREFIX.finditer(own[1])}
        new = (
            x[0] for x in _PREFIX.finditer(other[1]) if x[1] not in known and f"{x[1]}:" in inner
        )
        return head[: own.end(1)] + "".join(new) + head[own.end(1) :]

    def _group(self, ours: Group, theirs: Group, name: str) -> str:
        text = self._target.source
        old, new = _by_key(ours), _by_key(theirs)
        new = {key: item for key, item in new.items() if item.revived is None}
        moved = dict(_moved(old, new))
        if ours.is_list and len(old) < len(new) and not all(map(self._is_known, ours.leaves())):
            self._warn(
                f"The list {name} in {self._target.name} had {len(old)} items, and its source has "
                f"{len(new)}. The last were added. Check that each stands in its place."
            )
        added: dict[Item | None, list[Item]] = {}
        anchor = next(reversed([*takewhile(lambda item: item.is_optional, ours.items)]), None)
        for key, item in new.items():
            if key in old:
                anchor = old[key]
            elif not item.is_optional:
                added.setdefault(anchor, []).append(item)

        def new_pieces(anchor: Item | None) -> Iterator[_Piece]:
            for item in added.get(anchor, ()):
                own = self._moved_text(moved, item) or self._taken(item, ours)
                yield _Piece(self._gap(item, ours, theirs, anchor), own)

        # What stands before the first item, such as a licence, stays first.
        pieces, left_over, inner = list(new_pieces(None)), "", text[ours.start : ours.end]
        place = ours.items[0].margins[0] if ours.items else ours.start + len(inner.rstrip())
        head, first_gap = text[ours.start : place], pieces[0].lead if pieces else ""
        for key, item in old.items():
            lead = text[place : item.margins[0]].replace(ours.separator, "", 1)
            lead = first_gap if item is ours.items[0] else left_over + lead
            place, left_over = item.margins[1], ""
            if (own := self._entry(item, new.get(key), moved, ours)) is None:
                left_over = lead.rstrip()
            else:
                above, after = text[item.margins[0] : item.start], text[item.end : place]
                pieces.append(_Piece(lead, above + own + after))
            pieces += new_pieces(item)
        if pieces and ours.items:
            pieces[0] = pieces[0]._replace(lead=pieces[0].lead.lstrip())
        joined = ours.separator.join(map("".join, pieces))
        return head + joined + left_over + text[place : ours.end]

    def _gap(self, item: Item, ours: Group, theirs: Group, anchor: Item | None) -> str:
        """The source's empty lines, and the target's indent. Before a first item, neither shows."""
        later = theirs.items[1:2] if item is theirs.items[0] else [item]
        gap = _space_before(self._source.source, (later or [item])[0])
        if ours.indent is not None:
            lines = max(len(LINE_END.findall(gap)) * bool(later), 1) * len(ours.least_gap)
            return self._target.newline * lines + ours.indent
        near = [anchor] if anchor and anchor is not ours.items[0] else ours.items[:2]
        own = _space_before(self._target.source, near[-1]) if near else gap
        if not (ours.least_gap or LINE_END.search(own if len(ours.items) > 1 else own + gap)):
            return own if len(ours.items) > 1 else gap
        lines = max(len(LINE_END.findall(gap)) * bool(later), len(ours.least_gap), 1)
        return self._target.newline * lines + LINE_END.split(own)[-1]

    def _entry(
        self, ours: Item, theirs: Item | None, moved: dict[Item, Item], within: Group
    ) -> str | None:
        """Its new text, or None if it goes."""
        own = self._target.source[ours.start : ours.end]
        if theirs is None:
            return None if ours in moved.values() or self._is_dropped(ours) else own
        if ours.group and theirs.group and ours.group.is_list == theirs.group.is_list:
            text, group = self._target.source, ours.group
            is_empty = not text[group.start : group.end].strip()
            if theirs.group.items and is_empty and not theirs.is_optional:
                return self._taken(theirs, within, ours)  # It may be written as `<a/>`.
            inner = self._group(group, theirs.group, ours.name)
            return text[ours.start : group.start] + inner + text[group.end : ours.end]
        if ours.is_optional and theirs.is_optional:
            return own
        if (ours.group or theirs.group) and not (ours.is_blank or self._is_models(ours)):
            # A text has become a group, or the reverse.
            if not (ours.group and ours.is_counted and theirs.is_counted):
                self._existing.stale_keys.append(ours.name)
            if theirs.group and not (ours.group or theirs.is_counted):
                self._warn(
                    f"{ours.name} is a text in {self._target.name}, and has keys in its source. "
                    "They were not added. Take that text out, and update again."
                )
            return own
        if not (ours.group or theirs.group or theirs in moved or self._replaces(ours, theirs)):
            return ours.revived or own
        if ours not in moved.values() and (ours.holds_more or not self._is_known(ours)):
            self._existing.stale_keys.append(ours.name)
            self._existing.loses_text = True
        return self._moved_text(moved, theirs) or self._taken(theirs, within, ours)

    def _moved_text(self, moved: dict[Item, Item], item: Item) -> str | None:
        return own.with_key(item.key) if (own := moved.get(item)) and own.with_key else None

    def _is_dropped(self, item: Item) -> bool:
        """Of one that the source lacks. Any that is not the model's stays, and is reported."""
        if item.is_optional or item.revived is not None:
            return False
        if self._is_models(item):
            return True
        leaves = [x for x in _leaves(item) if not x.is_optional and x.revived is None]
        self._existing.stale_keys += [leaf.name for leaf in leaves]
        return False

    def _is_models(self, item: Item) -> bool:
        entries = [leaf for leaf in _leaves(item) if not leaf.is_optional]
        return bool(entries) and all(
            leaf.texts
            and not leaf.holds_more
            and all(text.key in self._existing.by_model for text in leaf.texts)
            for leaf in entries
        )

    def _is_known(self, item: Item) -> bool:
        """Whether replacing it would lose no translation that the memory lacks."""
        if item.revived is not None:
            return False
        texts = (text for leaf in _leaves(item) for text in leaf.texts)
        is_output = self._target.options.is_output
        filled = (text for text in texts if is_output or text.existing)
        return all(text.key in self._existing.replaceable for text in filled)


def _leaves(item: Item) -> list[Item]:
    return list(item.group.leaves()) if item.group else [item]


def _by_key(group: Group) -> dict[Hashable, Item]:
    return dict(zip(numbered(item.key for item in group.items), group.items, strict=True))


def _moved(old: dict[Hashable, Item], new: dict[Hashable, Item]) -> Iterator[tuple[Item, Item]]:
    """Each of the source's units with the target's that it was, where ids are reused, as they are
    by a tool that only counts its units."""
    units = [{key: item for key, item in own.items() if item.with_key} for own in (old, new)]
    same = {key for key in units[0].keys() & units[1].keys() if old[key].translates(new[key])}
    is_reused = bool(units[0].keys() & units[1].keys() - same)
    are_counted = is_reused and all(str(item.key).isdecimal() for item in units[1].values())
    groups: dict[str, tuple[list[Hashable], list[Hashable]]] = {}
    for side, own in enumerate(units):
        for key, item in own.items():
            groups.setdefault(item.source, ([], []))[side].append(key)
    for ones, others in groups.values():
        if not (are_counted and len(ones) == len(others)):
            ones, others = ([key for key in keys if key not in same] for keys in (ones, others))
        for one, other in zip(ones, others, strict=False):
            if one != other and (are_counted or other in old or one in new):
                yield new[other], old[one]


def _space_before(text: str, item: Item) -> str:
    return text[start_of_space(text, item.margins[0]) : item.margins[0]]


def _root_tag(text: str) -> re.Match[str] | None:
    is_xml = text.lstrip().startswith("<")
    return next((each for each in _ROOT_TAG.finditer(text) if each[1]), None) if is_xml else None


def _with_texts(root: Group, document: SourceDocument) -> Group:
    leaves = list(root.leaves())
    for text in document.texts:
        at = bisect_right(leaves, text.place, key=lambda leaf: leaf.start) - 1
        if at >= 0 and text.place < leaves[at].end:
            leaves[at].texts.append(text)
    return root
