"""Carries a sentence's tags over to its plain translation, by how their words align."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.splicing import spliced
from accel_pipelines.translate.protect.spans import Role, Span
from accel_pipelines.translate.segment.sentences import Range

_MEMBERSHIP = 0.7  # the share of its own links and of the source's that takes a word into a pair
_ELSEWHERE = 0.3  # the weight of attention on no word, as that of an added "zu" is


@dataclass(frozen=True)
class Words:
    text: str
    ranges: Sequence[Range]

    def is_sign(self, index: int) -> bool:
        start, end = self.ranges[index]
        return end - start == 1 and not self.text[start].isalnum()


@dataclass(eq=False)
class _TagNode:
    """A pair of tags, or one tag alone. One of a pair may stand in another sentence."""

    opening: str
    start: int  # the source's words that it holds
    end: int
    closing: str = ""
    children: list["_TagNode"] = field(default_factory=list)

    @property
    def is_point(self) -> bool:
        return self.start >= self.end

    @property
    def least(self) -> int:
        """The words that it needs."""
        return 0 if self.is_point else max(1, sum(each.least for each in self.children))

    @property
    def tags(self) -> str:
        return self.opening + "".join(each.tags for each in self.children) + self.closing


def projected(tags: Sequence[Span], source: Words, target: Words, links: Array) -> str | None:
    """`tags` have their places in the source without them. `links` is [target, source words].

    None if the translation has too few words for its pairs.
    """
    projection = _Projection(source, target, links)
    try:
        inner = projection.written(_tree(tags, source), 0, len(target.ranges))
    except LookupError:
        return None
    return target.text[: target.ranges[0][0]] + inner + target.text[target.ranges[-1][1] :]


def _tree(tags: Sequence[Span], source: Words) -> _TagNode:
    """A pair holds each word that it touches, but an initial leaves its word to the next pair."""
    starts, ends = zip(*source.ranges, strict=True)
    opened = [root := _TagNode("", 0, len(starts))]
    for place, _, role, tag in tags:
        after = bisect_left(starts, place)
        if role is Role.CLOSING and len(opened) > 1:
            node = opened.pop()
            node.end, node.closing = after, tag
        elif role is Role.CLOSING:
            root.children = [_TagNode("", 0, after, tag, root.children)]
        elif role is Role.OPENING:
            node = _TagNode(tag, bisect_right(ends, place), len(starts))
            if node.start < after and place == starts[node.start] + 1:
                _end_before(opened[-1], node.start)
            opened[-1].children.append(node)
            opened.append(node)
        else:
            opened[-1].children.append(_TagNode(tag, after, after))
    return root


def _end_before(parent: _TagNode, word: int) -> None:
    for child in parent.children[-1:]:
        if child.closing and child.end > word:
            child.end = word
            _end_before(child, word)


class _Projection:
    def __init__(self, source: Words, target: Words, links: Array) -> None:
        self._source, self._target = source, target
        on_words = links.sum(1, keepdims=True)
        self._of_target = links / (on_words + _ELSEWHERE * (1 - on_words)).clip(1e-9)
        self._of_source = links / links.sum(0, keepdims=True).clip(1e-9)

    def written(self, node: _TagNode, start: int, end: int) -> str:
        """With its children, over those words of the translation."""
        words, text = self._target.ranges, self._target.text
        ranges = self._ranges(node, start, end)
        edits = [
            (words[a][0], words[b - 1][1], self.written(child, a, b))
            for child, (a, b) in ranges.items()
        ]
        for child in filter(lambda each: each.is_point, node.children):
            place = self._place(child, node, ranges, start, end)
            edits.append((place, place, child.tags))
        edits.sort(key=lambda edit: edit[:2])
        inner = spliced(text, edits, words[start][0], words[end - 1][1])
        return node.opening + inner + node.closing

    def _ranges(self, node: _TagNode, start: int, end: int) -> dict[_TagNode, Range]:
        """The surest pair chooses first, and those with one tag elsewhere before all."""
        waiting = {child: self._gains(child) for child in node.children if not child.is_point}
        free, ranges = [(start, end)], {}
        while waiting:
            needed = sum(child.least for child in waiting)
            room = sum(b - a for a, b in free)
            choices = [
                (not (child.opening and child.closing), score, (a, b), at, index)
                for index, (child, gains) in enumerate(waiting.items())
                for at, within in enumerate(free)
                for score, a, b in _best_range(child, node, gains, within, (start, end),
                                               room - needed + child.least)
            ]  # fmt: skip
            if not choices:
                raise LookupError
            *_, (a, b), at, index = max(choices)
            child = list(waiting)[index]
            del waiting[child]
            ranges[child] = a, b
            free[at : at + 1] = [(free[at][0], a), (b, free[at][1])]
        return ranges

    def _gains(self, node: _TagNode) -> Array:
        """What each word of the translation adds to the pair, if it is taken in."""
        held = slice(node.start, node.end)
        gains = (self._of_target[:, held] + self._of_source[:, held]).sum(1) - _MEMBERSHIP
        signs = {self._source.text[slice(*each)] for each in self._source.ranges[held]}
        for index, each in enumerate(self._target.ranges):
            # A comma or a hyphen that the translation added may lie within, but at no edge.
            if self._target.is_sign(index) and self._target.text[slice(*each)] not in signs:
                gains[index] = min(gains[index], -0.01)
        ends_with_sign = self._source.is_sign(-1) and self._target.is_sign(-1)
        if ends_with_sign and node.end == len(self._source.ranges):
            # Little attends to a full stop.
            gains[-1] = max(gains[-1], 0.01)
        return gains

    def _place(
        self, point: _TagNode, parent: _TagNode, ranges: dict[_TagNode, Range], start: int, end: int
    ) -> int:
        """After what translates the word before it, and within no pair that it was outside of."""
        words = self._target.ranges
        if point.end <= parent.start or not point.opening:
            return words[start][0]
        if point.end >= parent.end or (point.children and not point.closing):
            return words[end - 1][1]
        after = start + int(self._of_source[start:end, point.end - 1].argmax())
        for a, b in ranges.values():
            after = b - 1 if a <= after < b else after
        return words[after][1]


def _best_range(
    node: _TagNode, parent: _TagNode, gains: Array, within: Range, whole: Range, most: int
) -> Iterator[tuple[float, int, int]]:
    """Nothing if it does not fit."""
    places = np.arange(within[0], within[1] + 1)
    starts, ends = places[:, None], places[None, :]
    sums = np.concatenate([[0], gains[slice(*within)].cumsum()])
    fits = (ends - starts >= node.least) & (ends - starts <= most)
    is_all = (node.start, node.end) == (parent.start, parent.end) and most == whole[1] - whole[0]
    if is_all or not node.opening:
        fits &= starts == whole[0]
    if is_all or not node.closing:
        fits &= ends == whole[1]
    if fits.any():
        scores = np.where(fits, sums[None, :] - sums[:, None], -np.inf)
        a, b = np.unravel_index(scores.argmax(), scores.shape)
        yield float(scores[a, b]), int(places[a]), int(places[b])
