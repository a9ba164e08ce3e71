"""Tells equal or like sources apart: by their rows' other values, and by the texts around them."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from accel_pipelines.common.digests import digest
from accel_pipelines.formats.base.records import MOST_FIELDS, Record
from accel_pipelines.memory.resaving import canonical
from accel_pipelines.translate.units import Unit

SOMEWHAT_ALIKE, ALIKE = 0.25, 0.6
_MOST, _FEWEST_TRIGRAMS = 0.7, 4


def trigrams(text: str) -> set[str]:
    plain = " " + re.sub(r"\W+", " ", text.casefold()).strip() + " "
    return {plain[at : at + 3] for at in range(len(plain) - 2)}


def leans_to(text: str, one: str, other: str) -> bool:
    """Whether it has most of what sets one apart from the other, and little of the reverse."""
    own, ones, others = map(trigrams, (text, one, other))
    for_one, for_other = (len(own & x) / (len(x) or 1) for x in (ones - others, others - ones))
    return len(ones - others) >= _FEWEST_TRIGRAMS and for_one >= _MOST and for_other <= 1 - _MOST


def likeness(one: set[str], other: set[str]) -> float:
    """Dice's coefficient."""
    return 2 * len(one & other) / (len(one) + len(other) or 1)


Features = Mapping[Hashable, int]  # each with its weight
NEIGHBOURS = 3  # on each side
_SIZE = 4  # bytes of a stored feature
_ROW, _COLUMN, _KEY, _WORDS, _NUMBER, _NEXT_TO, _NEAR = 2000, 1000, 250, 200, 100, 8, 1
_NAMES_A_KEY = re.compile(r"(?i:(?:^|[\W_])(?:id|key|sku|code|uuid|context|name)$)|[a-z]I[Dd]$")
_LONGEST_NUMBER = 30
_MOST_HOLDERS = 30  # of a feature that is to bring two together


class Described(NamedTuple):
    own: Features
    around: Features


def field_features(record: Record) -> dict[Hashable, int]:
    """A column that only counts the rows has no weight, and the leftmost has a little more."""
    found: dict[Hashable, int] = {}
    counters = (str(record.row), str(record.row - 1)) if record.row else ()
    for at, (name, value) in enumerate(islice(record.fields(), MOST_FIELDS)):
        text = str(value)
        is_number = len(text) <= _LONGEST_NUMBER and text.lstrip("-+.,")[:1].isdigit()
        weight = _COLUMN if name == "column" else _NUMBER if is_number else _WORDS
        shown = f"{name}\0{canonical(text) if is_number else text}".encode(errors="surrogatepass")
        own = zlib.crc32(shown).to_bytes(_SIZE, "big")
        is_counter = text in counters and not _key_weight(name)
        found[own] = 0 if is_counter else max(weight, _key_weight(name)) + (MOST_FIELDS - at)
    return found


def has_another_key(record: Record, stored: bytes) -> bool:
    """Whether it has an id or the like, and the stored row had none of those."""
    keys = {own for own, weight in field_features(record).items() if _KEY <= weight < _COLUMN}
    return bool(keys) and keys.isdisjoint(unpacked(stored))


@lru_cache(1024)
def _key_weight(name: str) -> int:
    return _KEY if _NAMES_A_KEY.search(name) else 0


def features_in(record: Record) -> Callable[[Unit], Features]:
    """For each of its units. The first two are digests of the row and of the column."""
    row, fields = digest(record.content, size=_SIZE), field_features(record)
    weight = _ROW if all(fields.values()) else 0
    return lambda unit: {row: weight, _column(unit.shared_column or ""): _COLUMN, **fields}


@lru_cache(1024)
def _column(name: str) -> bytes:
    return digest(name, size=_SIZE)


def packed(features: Features) -> bytes:
    return b"".join(each for each in features if isinstance(each, bytes))


def unpacked(stored: bytes) -> dict[Hashable, int]:
    """Without their weights, which the other side brings."""
    return {stored[at : at + _SIZE]: 1 for at in range(0, len(stored), _SIZE)}


def surroundings(before: Sequence[bytes], after: Sequence[bytes]) -> Features:
    """From the keys of the nearest texts, the nearest first. The file's edge counts as one."""
    found: dict[Hashable, int] = {}
    for side, keys in enumerate((before, after)):
        near = [*keys, b""][:NEIGHBOURS]
        found |= {(side, key): _NEAR for key in near} | {(side, near[0], 0): _NEXT_TO}
    return found


def pair_up(old: Sequence[Described], new: Sequence[Described]) -> dict[int, int]:
    """For as many of the new as there are old ones, the index of the one that it was."""
    alike: dict[frozenset[Hashable], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, all_of_them in enumerate((old, new)):
        for at, each in enumerate(all_of_them):
            alike[frozenset(filter(each.own.get, each.own))][side].append(at)
    pairs: dict[int, int] = {}
    for ones, others in alike.values():
        pairs |= _best_pairs(old, new, ones, others)
    left = sorted({*range(len(old))} - {*pairs.values()})
    return pairs | _best_pairs(old, new, left, [at for at in range(len(new)) if at not in pairs])


def _best_pairs(
    old: Sequence[Described], new: Sequence[Described], ones: Sequence[int], others: Sequence[int]
) -> dict[int, int]:
    """Those that share the most come first, and the rest keep their order."""
    if not ones or not others or len(ones) == len(others) == 1:
        return dict(zip(others, ones, strict=False))
    features = [{*old[at].own, *old[at].around} for at in ones]
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for rank, own in enumerate(features):
        for feature in own:
            holders[feature].append(rank)
    scored = []
    for rank, at in enumerate(others):
        weights = {**new[at].own, **new[at].around}
        lists: Iterable[list[int]] = (holders.get(feature, []) for feature in weights)
        for other in {each for own in lists if len(own) <= _MOST_HOLDERS for each in own}:
            score = sum(weights[feature] for feature in features[other] & weights.keys())
            scored.append((-score, abs(rank - other), at, ones[other]))
    pairs, taken = dict[int, int](), set[int]()
    for *_, at, one in sorted(scored):
        if at not in pairs and one not in taken:
            pairs[at] = one
            taken.add(one)
    rest = (at for at in others if at not in pairs), (at for at in ones if at not in taken)
    return pairs | dict(zip(*rest, strict=False))
