"""Which pairs are worth learning, and which are held back to judge the result."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import regex

from accel_pipelines.common.digests import digest
from accel_pipelines.evaluation.references import REASONS as OF_READING
from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.evaluation.scores import FEWEST_TEXTS
from accel_pipelines.languages.detection import other_language
from accel_pipelines.languages.scripts import has_letters
from accel_pipelines.translate.checks.replies import weighted_length
from accel_pipelines.translate.protect.tags import without_tags
from accel_pipelines.translate.segment.layout import prose_of

REASONS = OF_READING | {
    "repeated": "whose source comes again",
    "untranslated": "not translated",
    "other_language": "in another language",
    "strange_length": "of very unequal length",
    "misaligned": "that may translate another text",
    "unfit": "with a sentence that a job would never ask or get",
    "no_time": "for which there was no time",
}
FEWEST_PAIRS = 2 * FEWEST_TEXTS
_HELD_BACK, _MOST_HELD_BACK = 0.1, 300
_MOST_GROWTH, _LEEWAY = 2.5, 15  # of a length, and characters beyond that
_NO_LETTERS = regex.compile(r"\P{L}+")


class SortedPairs:
    """In an order that looks random. Sources that differ only in case, numbers and signs stay
    together, so that none is learnt and then judged. A pair is cleaned only once it is needed."""

    def __init__(
        self,
        pairs: Sequence[TextPair],
        languages: tuple[str | None, str | None],
        left_out: Counter[str],
    ) -> None:
        """Of several for one text and context, the last stands."""
        latest = {(pair.source.strip(), pair.context): pair for pair in pairs}.values()
        distinct = {(pair.source.strip(), pair.translation.strip()): pair for pair in latest}
        left_out["repeated"] += len(pairs) - len(distinct)
        groups: dict[bytes, list[TextPair]] = {}
        for pair in distinct.values():
            groups.setdefault(digest(_letters_of(pair.source)), []).append(pair)
        self._groups, self._count = (groups[key] for key in sorted(groups)), len(groups)
        self._languages, self._left_out = languages, left_out

    def hold_back(self) -> list[TextPair]:
        count = min(max(round(_HELD_BACK * self._count), FEWEST_TEXTS), _MOST_HELD_BACK)
        groups = list(islice(filter(None, map(self._cleaned, self._groups)), count))
        self._left_out["repeated"] += sum(len(own) - 1 for own in groups)
        return [own[0] for own in groups]

    def rest(self, most: float) -> list[TextPair]:
        found: list[TextPair] = []
        for group in self._groups:
            if len(found) < most:
                found += self._cleaned(group)
            else:
                self._left_out["no_time"] += len(group)
        return found

    def _cleaned(self, pairs: Sequence[TextPair]) -> list[TextPair]:
        faults = [_fault_of(pair, self._languages) for pair in pairs]
        self._left_out.update(filter(None, faults))
        return [pair for pair, fault in zip(pairs, faults, strict=True) if not fault]


def _fault_of(pair: TextPair, languages: tuple[str | None, str | None]) -> str | None:
    texts = [prose_of(without_tags(each)) for each in (pair.source, pair.translation)]
    if _letters_of(pair.source) == _letters_of(pair.translation) or not has_letters(texts[0]):
        return "untranslated"
    shorter, longer = sorted(
        map(weighted_length, map(without_tags, (pair.source, pair.translation)))
    )
    if longer > _MOST_GROWTH * shorter + _LEEWAY:
        return "strange_length"
    sides = zip(texts, languages, strict=True)
    is_other = any(own and has_letters(text) and other_language(text, own) for text, own in sides)
    return "other_language" if is_other else None


def _letters_of(text: str) -> str:
    return _NO_LETTERS.sub("", without_tags(text)).lower()
