"""Finds translations that have moved away from their sources, as a sorted column's have.

Taken for edits, each would be kept for good under another text's source.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from accel_pipelines.memory.resaving import canonical
from accel_pipelines.memory.update.output_rows import OutputRow
from accel_pipelines.memory.update.output_version import StoredCell
from accel_pipelines.memory.update.pairing import ALIKE, SOMEWHAT_ALIKE, likeness, trigrams
from accel_pipelines.translate.units import PERSON

_MOST_COMPARISONS = 500_000
_LEAST_LIKENESS, _FEWEST_WORDS = 0.45, 4


class Change(NamedTuple):
    old: str
    new: str
    sources: frozenset[str] = frozenset()
    is_by_model: bool = True  # the old text
    row: OutputRow | None = None


def displaced_rows(
    pairs: Sequence[tuple[OutputRow, OutputRow]], cells: Mapping[int, Sequence[StoredCell]]
) -> tuple[OutputRow, OutputRow] | None:
    """One that shows another's translation, and that other. `cells` are by the old rows."""
    columns: dict[int | None, list[Change]] = defaultdict(list)
    for old, new in sorted(pairs, key=lambda pair: pair[0].number):
        for column, change in _changes(old, new, cells[old.number]):
            columns[column].append(change)
    for changes in columns.values():
        if (found := first_displaced(changes)) and found[0].row and found[1].row:
            return found[0].row, found[1].row
    return None


def _changes(
    old: OutputRow, new: OutputRow, cells: Sequence[StoredCell]
) -> Iterator[tuple[int | None, Change]]:
    """By column. A cue's lines count as one text."""
    flags = (flag for cell in cells for flag in cell.translation.flags)
    earlier_edits = {flag.details.get("old_edit") for flag in flags}
    is_one = len(old.texts) != len(new.texts) or any(cell.has_lines for cell in cells)
    texts = [(" ".join(old.texts), " ".join(new.texts))] if is_one else zip(old.texts, new.texts)  # noqa: B905
    for at, (before, after) in enumerate(texts):
        own = cells if is_one else cells[at : at + 1]
        before, after = canonical(before).strip(), canonical(after).strip()
        if before != after and after not in earlier_edits:
            sources = frozenset(cell.source for cell in own)
            is_by_model = all(cell.origin != PERSON for cell in own)
            yield None if is_one else at, Change(before, after, sources, is_by_model, new)


def first_displaced(changes: Sequence[Change]) -> tuple[Change, Change] | None:
    """One that now has the text of another, which has in turn lost it or has a third's.

    One such link alone is usual: a person gives a label to the source that it suits better. It is
    not for a whole sentence that has gone to its neighbour.
    """
    holders: dict[str, list[int]] = defaultdict(list)
    for at, change in enumerate(changes):
        holders[change.old].append(at)
    olds = [trigrams(each.old) if each.is_by_model else set() for each in changes]
    reach, links = _MOST_COMPARISONS // (len(changes) or 1), dict[int, list[int]]()
    sources = {
        text: {source for at in own for source in changes[at].sources}
        for text, own in holders.items()
    }
    for at, change in enumerate(changes):
        own = likeness(trigrams(change.old), new := trigrams(change.new))
        if change.new and change.new in holders:
            is_anothers = sources[change.new].isdisjoint(change.sources)
            found = holders[change.new][:100] if is_anothers else []
        elif change.is_by_model and own < ALIKE:
            near = range(max(at - reach, 0), min(at + reach + 1, len(changes)))
            least = max(_LEAST_LIKENESS, own + SOMEWHAT_ALIKE)
            found = [other for other in near if likeness(olds[other], new) > least]
        else:
            continue
        links |= {at: found} if found else {}
        is_sentence = len(change.new.split()) >= _FEWEST_WORDS and own < SOMEWHAT_ALIKE
        for other in (changes[each] for each in found):
            is_next = change.row and other.row and abs(change.row.number - other.row.number) <= 2
            if not other.new or (is_sentence and is_next):
                return change, other
    chains = ((at, other) for at, own in links.items() for other in own if other in links)
    return next(((changes[at], changes[other]) for at, other in chains), None)
