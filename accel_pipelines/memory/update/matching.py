"""Matches the rows of an output with those that were written there, though people edited them.

By key, source or times, then by their other values, and then by their place between matched rows.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby, pairwise, product, takewhile, zip_longest

from accel_pipelines.formats.takeover.outline import numbered
from accel_pipelines.languages.scripts import LETTER
from accel_pipelines.memory.update.displacement import displaced_rows
from accel_pipelines.memory.update.output_rows import OutputRow
from accel_pipelines.memory.update.output_version import StoredCell
from accel_pipelines.memory.update.pairing import (
    ALIKE,
    SOMEWHAT_ALIKE,
    Described,
    field_features,
    likeness,
    pair_up,
    trigrams,
    unpacked,
)

_FEWEST_TO_JUDGE, _NEARLY_ALL = 8, 0.9  # A person may well write fewer rows all anew.
_NEARLY_EQUAL, _MOST_COMPARISONS = 0.75, 10_000
_Pair = tuple[OutputRow, OutputRow]  # as it was written, and as it is
_Cells = Mapping[int, Sequence[StoredCell]]  # by the number of a row that was written


@dataclass
class Alignment:
    changed: list[_Pair] = field(default_factory=list)  # in their texts, and surely the same row
    cells: _Cells = field(default_factory=dict)
    is_rearranged: bool = False  # Rows came, went or moved, or changed beyond their translations.
    misfits: int = 0  # rows that came, went or moved
    problem: str | None = None  # why the file cannot be written anew, and what would mend that

    @property
    def rewritten(self) -> int:
        """How many rows are nothing like they were."""
        texts = ([trigrams(" ".join(row.texts)) for row in pair] for pair in self.changed)
        return sum(likeness(*pair) < SOMEWHAT_ALIKE for pair in texts)


def match_by_key(
    written: Iterable[OutputRow],
    found: Iterable[OutputRow],
    cells_in: Callable[[Collection[int]], _Cells],
) -> Alignment:
    old, new = (
        dict(zip(numbered(row.identity for row in rows), rows, strict=True))
        for rows in (list(written), list(found))
    )
    pairs = [(row, new[key]) for key, row in old.items() if key in new]
    changed = [(one, other) for one, other in pairs if one.texts != other.texts]
    cells = cells_in([one.number for one, _ in changed])
    return Alignment(changed, cells, [*old] != [*new], len(old.keys() ^ new.keys()))


def match(
    written: Iterable[OutputRow],
    found: Iterable[OutputRow],
    cells_in: Callable[[Collection[int]], _Cells],
) -> Alignment:
    old, new, with_words = _unequal(written, found)
    known = {row.content for row in old.values()}
    for row in new.values():
        if row.record and row.record.problem and row.content not in known:
            return Alignment(misfits=len(new), problem=f"{row.place} {row.record.problem}. Mend it")
    cells, pairs = cells_in(old), [(row, new[at]) for at, row in old.items() if at in new]
    is_in_place = len(pairs) == len(old) == len(new) and all(a[1:3] == b[1:3] for a, b in pairs)
    is_anonymous = not any(row.identity for row in [*old.values(), *new.values()])
    may_have_moved = is_anonymous and len({row.frame for row in old.values()}) < len(old)
    if is_in_place and not (may_have_moved and displaced_rows(pairs, cells)):
        old, new = {}, {}
    else:
        pairs = _realigned(old, new, cells)
    changed = [(one, other) for one, other in pairs if one.texts != other.texts]
    pairs.sort(key=lambda pair: pair[1].number)
    steps = (b[0].number - a[0].number != b[1].number - a[1].number for a, b in pairwise(pairs))
    misfits = len(old) + len(new) + sum(a.identity != b.identity for a, b in pairs)
    misfits += sum(steps) if may_have_moved else 0  # People sort tables into any order.
    is_rearranged = bool(old or new) or any(one[:3] != other[:3] for one, other in pairs)
    alignment = Alignment(changed, cells, is_rearranged, misfits)
    if moved := displaced_rows(changed, cells):
        alignment.changed, alignment.problem = [], (
            f"{moved[0].place} has the translation that was written for {moved[1].place}, and "
            "others have moved too, as when a column is sorted or shifted without the rest. Put "
            "them back beside their sources"
        )  # fmt: skip
    elif 0 < with_words == sum(a.frame != b.frame and not any(b.texts) for a, b in changed):
        problem = "its translations are no longer in their column. Give that its old name"
        alignment.changed, alignment.problem = [], problem
    elif alignment.rewritten > max(_NEARLY_ALL * with_words, _FEWEST_TO_JUDGE):
        problem = "it is nothing like what was written there. Give the output another name"
        alignment.changed, alignment.problem = [], problem
    else:
        alignment.problem = _added(sorted(filter(_has_words, new.values())))
    return alignment


def _added(rows: Sequence[OutputRow]) -> str | None:
    """Rows without letters are none, as a spreadsheet turns such cells into numbers and dates."""
    if not rows:
        return None
    last = [row for at, row in enumerate(rows) if row.number == rows[0].number + at][-1]
    where = f"at {last.place}" if last is rows[0] else f"from {rows[0].place} to {last.place}"
    return (
        f"text was added, joined, split, or both moved and edited {where}. Undo that, and add any "
        "new text to the input instead"
    )


def _has_words(row: OutputRow) -> bool:
    return any(map(LETTER.search, row.texts))


def _unequal(
    written: Iterable[OutputRow], found: Iterable[OutputRow]
) -> tuple[dict[int, OutputRow], dict[int, OutputRow], int]:
    """By number, with the count of all rows with text. Editors add and drop empty last lines."""
    old: dict[int, OutputRow] = {}
    new: dict[int, OutputRow] = {}
    filled = 0
    for one, other in zip_longest(written, found):
        filled += bool(one and any(one.texts))
        if one and other and one.content == other.content:
            continue
        if (one and other) or (one or other).frame or "".join((one or other).texts).strip():
            old |= {one.number: one} if one else {}
            new |= {other.number: other} if other else {}
    return old, new, filled


def _realigned(old: dict[int, OutputRow], new: dict[int, OutputRow], cells: _Cells) -> list[_Pair]:
    """Takes out the rows that it pairs."""
    all_old, all_new, pairs = {*old}, {*new}, list[_Pair]()

    def take(found: Iterable[_Pair]) -> None:
        for one, other in list(found):
            pairs.append((old.pop(one.number), new.pop(other.number)))

    for ones, others in _groups(old, new, lambda row: row.identity):
        take(_by_features(ones, others, cells))
    for ones, others in _groups(old, new, lambda row: not row.identity and row.content):
        take(zip(ones, others, strict=False))
    for ones, others in _groups(old, new, lambda row: row.frame):
        take(zip(ones, others, strict=True) if len(ones) == len(others) == 1 else ())
    for ones, others in _groups(old, new, lambda row: any(row.texts) and row.texts):
        take(_by_features(ones, others, cells))

    # Between two rows that are still neighbours but for these, as many rows are the same rows.
    was = {other.number: one.number for one, other in pairs}
    for _, run in groupby(enumerate(sorted(new)), lambda each: each[1] - each[0]):
        others = [new[number] for _, number in run]
        before, after = others[0].number - 1, others[-1].number + 1
        first = was.get(before, before) + 1
        ones = [old[at] for at in takewhile(old.__contains__, count(first))]
        end = first + len(ones)
        are_last = after not in was and end not in all_old and (end > after or end in all_new)
        if len(ones) != len(others):
            ones, others = (list(filter(_has_words, rows)) for rows in (ones, others))
        if was.get(after, after) == end or are_last:
            take(
                zip(ones, others, strict=True) if len(ones) == len(others) else _alike(ones, others)
            )
    return pairs


def _alike(ones: Sequence[OutputRow], others: Sequence[OutputRow]) -> list[_Pair]:
    """Those that are like each other and like no third, so that none was joined or split."""
    if len(ones) * len(others) > _MOST_COMPARISONS:
        return []
    olds, news = ([trigrams(" ".join(row.texts)) for row in rows] for rows in (ones, others))
    near = [
        (at, other)
        for (at, old), (other, new) in product(enumerate(olds), enumerate(news))
        if len(old & new) > ALIKE * min(len(old), len(new))
    ]
    counts = Counter(at for at, _ in near), Counter(other for _, other in near)
    return [
        (ones[at], others[other])
        for at, other in near
        if counts[0][at] == counts[1][other] == 1
        and likeness(olds[at], news[other]) > _NEARLY_EQUAL
    ]


def _groups(
    old: Mapping[int, OutputRow], new: Mapping[int, OutputRow], key: Callable[[OutputRow], Hashable]
) -> list[tuple[list[OutputRow], list[OutputRow]]]:
    groups: dict[Hashable, tuple[list[OutputRow], list[OutputRow]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate((old, new)):
        for row in rows.values():
            groups[key(row)][side].append(row)
    return [sides for own, sides in groups.items() if own and all(sides)]


def _by_features(
    ones: Sequence[OutputRow], others: Sequence[OutputRow], cells: _Cells
) -> list[_Pair]:
    if len(ones) == len(others) == 1:
        return [(ones[0], others[0])]

    def described(row: OutputRow, fields: Mapping[Hashable, int]) -> Described:
        return Described({**fields, row.frame: 10_000}, {row.texts: 2, row.number: 1})

    old = [
        described(row, unpacked(b"".join(cell.features for cell in cells[row.number])))
        for row in ones
    ]
    new = [described(row, field_features(row.record) if row.record else {}) for row in others]
    return [(ones[one], others[other]) for other, one in pair_up(old, new).items()]
