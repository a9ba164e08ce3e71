"""How doubtful a translation is.

The weights are rounded from a least-squares fit to t5-small's chrF on the first 500 lines of NTREX,
into German, French and Romanian. Those of the flags and of a left-out run are set by how much such
a fault matters, which chrF does not show.
"""

import math

import regex

from accel_pipelines.translate.checks.registry import CHECKS, Check
from accel_pipelines.translate.checks.replies import weighted_length
from accel_pipelines.translate.model import QualitySignals
from accel_pipelines.translate.units import Translation

_SMALL_WORD, _WORD = regex.compile(r"\b\p{Ll}{3,}\b"), regex.compile(r"\p{L}+")
_UNSURE, _USUAL_ATTENTION, _SHORTEST_OMISSION = 0.65, 0.5, 15
_USUAL_GROWTH = 0.35  # at most, as the logarithm of the lengths' ratio
_USUAL_DOUBT = 35  # for a text without scores


def estimate_quality(signals: QualitySignals, source: str, output: str) -> tuple[float, list[str]]:
    """With its reasons. A point is about one of chrF. Both texts are as the model had them."""
    small = set(_SMALL_WORD.findall(source))
    copied = sorted(small.intersection(_WORD.findall(output)))
    growth = math.log((weighted_length(output) + 1) / (weighted_length(source) + 1))
    attention = (
        _USUAL_ATTENTION if signals.attention_on_words is None else signals.attention_on_words
    )
    omitted = signals.unattended if signals.unattended in source else ""
    is_omitted = weighted_length(omitted) >= _SHORTEST_OMISSION and omitted not in output
    score = (
        85 * (1 - signals.probability)
        + 30 * (1 - attention)
        + 34 * (copied_share := len(copied) / (len(small) + 1))
        + 17 * max(-growth, 0)
        + 8 * max(growth - _USUAL_GROWTH, 0)
        + 8 * is_omitted
    )
    reasons = {
        "the model is unsure": signals.probability < _UNSURE,
        f"perhaps left out: {omitted}": is_omitted,
        f"perhaps not translated: {', '.join(copied)}": copied_share >= 0.2,
        "much shorter than its source": growth < -0.35 and len(source) > 30,
        "much longer than its source": growth > 0.7,
    }
    return score, [reason for reason, holds in reasons.items() if holds]


def doubt_with_flags(translation: Translation) -> float:
    reasons = {flag.reason for flag in translation.flags}
    own = translation.doubt.score if translation.doubt else _USUAL_DOUBT
    return own + sum(CHECKS.get(reason, Check(reason)).doubt for reason in reasons)
