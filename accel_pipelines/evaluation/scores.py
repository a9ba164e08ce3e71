"""chrF and BLEU by sacrebleu, and how sure a difference between two models' scores is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from accel_pipelines.common.arrays import Array
from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.languages.codes import base_language
from accel_pipelines.translate.protect.tags import Syntax, without_tags

BETTER, _WORSE, _SAME, UNCLEAR = "better", "worse", "about the same", "too few texts to tell"
FEWEST_TEXTS = 30  # With fewer, a bootstrap's interval is too narrow.
_RESAMPLES, _SEED = 1000, 0
_NEGLIGIBLE = 0.5  # points
# sacrebleu's own choice for Japanese and Korean needs MeCab.
_TOKENIZERS = {"zh": "zh", "yue": "zh"} | dict.fromkeys(
    ("ja", "ko", "th", "lo", "km", "my", "bo"), "char"
)


@dataclass(frozen=True)
class Difference:
    """To the first model's score, with a 95% interval from a paired bootstrap."""

    value: float
    low: float
    high: float
    verdict: str

    def __str__(self) -> str:
        return f"{self.value:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


def _as_scored(text: str, syntax: Syntax) -> str:
    """A parser's tags are nobody's words, and every model would get points for them."""
    return text if syntax is Syntax.GUESSED else without_tags(text)


class Metric:
    """Each text's counts are kept apart, so that any sample of the texts can be scored."""

    def __init__(self, metric: Any, pairs: Sequence[TextPair]) -> None:
        self._metric, self._syntaxes = metric, [each.syntax for each in pairs]
        self._references = [_as_scored(each.translation, each.syntax) for each in pairs]

    @classmethod
    def chrf(cls, pairs: Sequence[TextPair]) -> "Metric":
        return cls(CHRF(), pairs)

    @classmethod
    def bleu(cls, pairs: Sequence[TextPair], language: str | None) -> "Metric":
        tokenizer = _TOKENIZERS.get(base_language(language or "en"))
        return cls(BLEU(force=True, tokenize=tokenizer), pairs)

    @property
    def signature(self) -> str:
        """Once it has counted."""
        return str(self._metric.get_signature())

    def counts(self, outputs: Sequence[str]) -> Array:
        texts = list(map(_as_scored, outputs, self._syntaxes))
        return np.array(self._metric._extract_corpus_statistics(texts, [self._references]))

    def score(self, counts: Array) -> float:
        """Of one text's, or of all."""
        total = np.atleast_2d(counts).sum(0).tolist()
        return float(self._metric._compute_score_from_stats(total).score)

    def difference(self, counts: Array, first: Array) -> Difference:
        random, size = np.random.default_rng(_SEED), len(counts)
        both, differences = np.stack([counts, first]).astype(float), []
        for _ in range(_RESAMPLES):
            ours, theirs = np.bincount(random.integers(size, size=size), minlength=size) @ both
            differences.append(self.score(ours) - self.score(theirs))
        low, high = np.percentile(differences, [2.5, 97.5]).tolist()
        value = self.score(counts) - self.score(first)
        return Difference(
            value, low, high, _verdict(low, high) if size >= FEWEST_TEXTS else UNCLEAR
        )


def _verdict(low: float, high: float) -> str:
    if low > 0 or high < 0:
        return BETTER if low > 0 else _WORSE
    return _SAME if max(-low, high) <= _NEGLIGIBLE else UNCLEAR
