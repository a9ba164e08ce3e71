"""Which language a text is in, by py3langid's naive Bayes model."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from accel_pipelines.languages.codes import base_language

_LONGEST = 400  # characters, which settle it
_NO_LANGUAGE = "zxx"
_CANDIDATES = 12
# A lead in log-likelihood is clear from this much, and from this much for the root of each byte,
# since the model counts overlapping n-grams as if they were independent.
_LEAD, _LEAD_BY_LENGTH = 8.0, 2.8
_LEAD_OF_A_TERM, _WORD = 2, re.compile(r"[A-Za-z]\S*")  # The first is in clear leads.
_SHORT = 40  # bytes. A longer text leans on its file no more than such a one.


@cache
def _identifier() -> Any:
    from accel_pipelines.languages.identifier import language_identifier

    return language_identifier()


@cache
def labels_of(language: str) -> list[str]:
    return [each for each in _identifier().labels if base_language(each) == base_language(language)]


def _clear_lead(size: int) -> float:
    return max(_LEAD, _LEAD_BY_LENGTH * math.sqrt(size))


class Evidence(NamedTuple):
    scores: dict[str, float]  # each language's log-likelihood, the best first
    size: int  # in bytes

    def language(self, shares: Mapping[str, float]) -> str:
        """`shares` are those of the languages in its file, which a short text leans on."""
        weighed = self._weighed(shares)
        return max(weighed, key=weighed.__getitem__)

    def probabilities(self, shares: Mapping[str, float]) -> dict[str, float]:
        """The likeliest first, and none below 1%. A clear lead counts as odds of 99 to 1."""
        weighed = self._weighed(shares)
        best, lead = max(weighed.values()), _clear_lead(self.size)
        odds = {language: 99 ** ((score - best) / lead) for language, score in weighed.items()}
        total = sum(odds.values())
        return {
            each: own / total for each, own in Counter(odds).most_common() if own >= total / 100
        }

    def leaning(self, shares: Mapping[str, float]) -> "Evidence":
        """With what was expected beforehand as part of it."""
        scores = {each: self._with_share(each, shares) for each in self.scores}
        return self._replace(scores=dict(Counter(scores).most_common()))

    def _with_share(self, language: str, shares: Mapping[str, float]) -> float:
        lead = _clear_lead(min(self.size, _SHORT))
        return self.scores[language] + lead * math.sqrt(shares.get(language, 0))

    def _weighed(self, shares: Mapping[str, float]) -> dict[str, float]:
        lead = _clear_lead(min(self.size, _SHORT))

        def weighed(language: str) -> float:
            """Those without two letters are mostly small relatives of a large language."""
            rarity = lead / 2 if len(language) > 2 else 0
            return self._with_share(language, shares) - rarity

        return {each: weighed(each) for each in [*shares, *islice(self.scores, _CANDIDATES)]}

    def clearly_not(self, language: str, factor: float = 1) -> str | None:
        """The language that it is in instead. None also if that one is unknown to the model."""
        own = max((self.scores[each] for each in labels_of(language)), default=math.inf)
        best = next(iter(self.scores))
        is_clear = self.scores[best] - own >= factor * _clear_lead(self.size)
        return self.language({}) if is_clear else None


def _telling_part(text: str) -> str:
    return " ".join(text[: 2 * _LONGEST].split())[:_LONGEST]


def other_language(text: str, language: str) -> str | None:
    """As `Evidence.clearly_not`. Most texts are in the one expected, which needs no ranking."""
    if _identifier().best(_telling_part(text)) in labels_of(language):
        return None
    # A word or two in ASCII is often a name or a term, which looks like any language.
    words = [word for word in _WORD.findall(text) if len(word) > 3 or not word.isupper()]
    is_a_term = text.isascii() and len(words) <= 2
    return evidence_of(text).clearly_not(language, _LEAD_OF_A_TERM if is_a_term else 1)


def evidence_of(text: str) -> Evidence:
    scores = _identifier().rank(part := _telling_part(text))
    del scores[_NO_LANGUAGE]
    return Evidence(scores, len(part.encode(errors="replace")))


def shares_of(sample: Sequence[Evidence]) -> dict[str, float]:
    """As parts of the most common language's, which comes first and so wins a tie.

    That is found from all the texts together, so a text counts for another only if it is clear.
    """
    together: dict[str, float] = defaultdict(float)
    for scores, size in sample:
        floor = max(scores.values()) - _clear_lead(min(size, _SHORT))
        for language, score in scores.items():
            together[language] += max(score - floor, 0)
    main = {max(together, key=together.__getitem__): 1.0} if sample else {}
    counts = Counter(evidence.language(main) for evidence in sample).most_common()
    return {language: count / counts[0][1] for language, count in counts}
