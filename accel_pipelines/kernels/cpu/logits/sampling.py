"""Temperature, top-k and top-p, and drawing from what they leave."""

import numpy as np
from numpy.random import Generator

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.output import nothing_to_sample


def truncate(scores: Array, temperature: float, top_k: int, top_p: float, fewest: int) -> None:
    if temperature != 1.0:
        scores /= temperature
    kept = max(top_k, fewest)
    for row in scores:
        if top_k and kept < len(row):
            row[row < np.partition(row, -kept)[-kept]] = -np.inf
        if top_p < 1.0 and len(live := np.flatnonzero(row > -np.inf)):
            rising = live[np.argsort(row[live], kind="stable")]
            mass = np.exp(row[rising] - row[rising[-1]], dtype=np.float64).cumsum()
            in_tail = mass <= (1.0 - top_p) * mass[-1]
            row[rising[:-fewest][in_tail[:-fewest]]] = -np.inf


def draw(scores: Array, count: int, stream: Generator) -> Array:
    """Indices drawn from softmax(scores) without replacement, in the order of drawing.

    Impossible ones fill up the count when the possible ones run out.
    """
    possible = scores > -np.inf
    live = np.flatnonzero(possible)
    if not len(live):
        raise nothing_to_sample()
    keys = -(scores[live] + stream.gumbel(size=len(live)))
    if len(live) < count:
        return np.concatenate([live[np.argsort(keys)], np.flatnonzero(~possible)])[:count]
    best = np.argpartition(keys, count - 1)[:count]
    return live[best[np.argsort(keys[best])]]
