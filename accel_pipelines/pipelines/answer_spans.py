"""From a window's start and end logits to its likeliest spans."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class AnswerSpan:
    first: int  # token positions, both included
    last: int
    score: float


def _probabilities(logits: NDArray[np.float32], allowed: NDArray[np.bool_]) -> NDArray[np.float32]:
    weights = np.zeros_like(logits)
    weights[allowed] = np.exp(logits[allowed] - logits[allowed].max())
    return weights / weights.sum()


def best_spans(
    start_logits: NDArray[np.float32],
    end_logits: NDArray[np.float32],
    in_context: NDArray[np.bool_],
    null_position: int | None,
    count: int,
    longest: int,
) -> tuple[list[AnswerSpan], float]:
    """The best spans within the context, best first, and the score of "no answer"."""
    allowed = in_context.copy()
    if null_position is not None:
        allowed[null_position] = True
    if not allowed.any():
        return [], 0.0
    starts, ends = (_probabilities(logits, allowed) for logits in (start_logits, end_logits))
    null_score = 0.0 if null_position is None else starts[null_position] * ends[null_position]

    places = np.flatnonzero(in_context)
    widths = places - places[:, None]
    firsts, lasts = (places[side] for side in np.nonzero((widths >= 0) & (widths < longest)))
    scores = starts[firsts] * ends[lasts]
    order = np.argsort(-scores, kind="stable")[:count]
    spans = [AnswerSpan(int(firsts[each]), int(lasts[each]), float(scores[each])) for each in order]
    return spans, float(null_score)
