"""Matches the rows of an output with those that were written there, though people edited them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import zip_longest
from statistics import median
from typing import NamedTuple

from accel_pipelines.jobs.memory.reading_back import Row

_ALIKE, _SURELY_ALIKE = 0.25, 0.6
_FEWEST_TO_JUDGE = 4  # rows, all of which a person may well have written anew
_MOST_COMPARISONS = 500_000


class Mismatch(Exception):
    """Its message is a clause that says why."""


class Changes(NamedTuple):
    rows: dict[int, tuple[Row, Row]]  # as written and as it is, by the first's number
    has_others: bool  # rows that moved or went, or that changed beyond their translations


def bag_of(rows: Iterable[Row]) -> Counter[int]:
    return Counter(hash(row[1:4]) for row in rows)


def distance(one: Counter[int], other: Counter[int]) -> int:
    """How many rows one has and the other lacks."""
    return (one - other).total() + (other - one).total()


def trigrams(text: str) -> set[str]:
    plain = " " + re.sub(r"\W+", " ", text.casefold()).strip() + " "
    return {plain[at : at + 3] for at in range(len(plain) - 2)}


def likeness(one: set[str], other: set[str]) -> float:
    """Dice's coefficient."""
    return 2 * len(one & other) / (len(one) + len(other) or 1)


def match(written: Iterable[Row], found: Iterable[Row]) -> Changes:
    old, new, total = _unequal(written, found)
    known = {row[1:4] for row in old.values()}
    if bad := next((row for row in new.values() if row.problem and row[1:4] not in known), None):
        raise Mismatch(f"{bad.place} {bad.problem}")
    before, is_anonymous = (
        dict(old),
        not any(row.identity for row in [*old.values(), *new.values()]),
    )
    if len(old) != len(new) and is_anonymous:
        difference = "more" if len(new) > len(old) else "fewer"
        first = min(new.values() or old.values())
        raise Mismatch(
            f"it has {difference} rows than were written, and differs from "
            f"{first.place or 'its end'} on"
        )
    pairs = _paired(old, new, lambda row: row[1:4], in_part=True)
    pairs += _paired(old, new, lambda row: row.identity and (row.identity, row.frame))
    pairs += _paired(old, new, lambda row: row.identity and (row.identity, row.texts), in_part=True)
    pairs += _paired(old, new, lambda row: row.identity)
    guesses = _paired(old, new, lambda row: (row.frame,))
    guesses += _paired(old, new, lambda row: (row.texts,))
    guesses += _paired(old, new, lambda row: (row.number,))
    if new:
        raise Mismatch(f"{min(new.values()).place} is no row that was written")
    _check(guesses, before, total)
    pairs += guesses
    has_others = bool(old) or any(one[:3] != other[:3] for one, other in pairs)
    return Changes({a.number: (a, b) for a, b in pairs if a.texts != b.texts}, has_others)


def _unequal(
    written: Iterable[Row], found: Iterable[Row]
) -> tuple[dict[int, Row], dict[int, Row], int]:
    """By number, with the count of all rows. Editors add and drop empty lines at the end."""
    old: dict[int, Row] = {}
    new: dict[int, Row] = {}
    total = 0
    for one, other in zip_longest(written, found):
        total += 1
        if one and other and one[1:4] == other[1:4]:
            continue
        if (one and other) or (one or other).frame or "".join((one or other).texts).strip():
            old |= {one.number: one} if one else {}
            new |= {other.number: other} if other else {}
    return old, new, total


def _paired(
    old: dict[int, Row], new: dict[int, Row], key: Callable[[Row], Hashable], in_part: bool = False
) -> list[tuple[Row, Row]]:
    """Takes out the rows with one key, in their order. Unless `in_part`, both need as many."""
    groups: dict[Hashable, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate((old, new)):
        for row in rows.values():
            groups[key(row)][side].append(row)
    pairs = [
        pair
        for own, (ones, others) in groups.items()
        if own and (in_part or len(ones) == len(others))
        for pair in zip(ones, others, strict=False)
    ]
    for one, other in pairs:
        del old[one.number], new[other.number]
    return pairs


def _check(guesses: list[tuple[Row, Row]], written: dict[int, Row], total: int) -> None:
    """A wrong guess would keep a translation for good, under another text's source."""

    def of(row: Row) -> set[str]:
        return trigrams(" ".join(row.texts))

    scores, doubtful = [], []
    for one, other in guesses:
        scores.append(score := 1.0 if one.texts == other.texts else likeness(of(one), of(other)))
        near = filter(None, (written.get(one.number + step) for step in (-1, 1)))
        is_elsewhere = one.number != other.number or one.identity != other.identity
        is_shifted = score < _SURELY_ALIKE and any(
            _is_anothers(of(other), score, of(row)) for row in near
        )
        if is_shifted or (score < _ALIKE and is_elsewhere):
            raise Mismatch(f"rows seem to have been added, removed or joined near {other.place}")
        doubtful += [(one, other)] if score < _SURELY_ALIKE else []
    if len(scores) > max(total / 2, _FEWEST_TO_JUDGE) and median(scores) < _ALIKE:
        raise Mismatch("most of it is nothing like what was written")
    pairs = [(" ".join(one.texts), " ".join(other.texts)) for one, other in doubtful]
    if (at := first_moved(pairs)) is not None:
        raise Mismatch(f"{doubtful[at][1].place} seems to have been both moved and edited")


def first_moved(changes: Sequence[tuple[str, str]]) -> int | None:
    """Of texts as they were and are: one that is now like another was, which has moved on too."""
    olds = [trigrams(old) for old, _ in changes]
    reach, origins = _MOST_COMPARISONS // (len(changes) or 1), {}
    for at, (_, text) in enumerate(changes):
        own = likeness(olds[at], new := trigrams(text))
        for other in range(max(at - reach, 0), min(at + reach + 1, len(olds))):
            if _is_anothers(new, own, olds[other]):
                origins[at] = other
    return next((at for at, origin in origins.items() if origin in origins), None)


def _is_anothers(text: set[str], own_score: float, other: set[str]) -> bool:
    least = max(_SURELY_ALIKE, own_score + _ALIKE)
    return own_score < _SURELY_ALIKE and likeness(other, text) > least
