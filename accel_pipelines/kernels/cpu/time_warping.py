"""Dynamic time warping of tokens onto frames of sound, by their attention."""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.jit import helper, kernel

_DIAGONAL, _DOWN, _RIGHT = 0, 1, 2


def first_frames(attention: Array, filter_width: int) -> Array:
    """Where each token begins. `attention` is [heads, tokens, frames], in float32."""
    _, tokens, frames = attention.shape
    cost, edge = np.zeros((tokens, frames), np.float32), filter_width // 2
    if frames <= edge:
        edge = 0
    for head in attention:
        with np.errstate(invalid="ignore"):
            scores = head - head.mean(0)
            scores /= np.sqrt(np.square(scores).mean(0))
        # A frame that all tokens attend to alike has no score, and sorts last.
        np.copyto(scores, np.inf, where=np.isnan(scores))
        padded = np.pad(scores, ((0, 0), (edge, edge)), "reflect") if edge else scores
        _subtract_medians(padded, np.empty((2 * edge + 1, frames), np.float32), cost)
    cost = np.where(np.isinf(cost), np.float32(np.nan), cost / len(attention))
    starts = np.zeros(tokens, np.int64)
    totals, moves = np.empty((2, frames + 1), np.float32), np.empty(cost.shape, np.int8)
    _cheapest_path(cost, totals, moves, starts)
    return starts


@helper
def _exchange(lower: Array, upper: Array) -> None:
    for at in range(len(lower)):
        one, other = lower[at], upper[at]
        lower[at] = one if one < other else other
        upper[at] = other if one < other else one


@kernel
def _subtract_medians(padded: Array, shifted: Array, cost: Array) -> None:
    """Each row's shifted copies are sorted against each other, as far as the middle one."""
    width, frames = shifted.shape
    for token in range(len(cost)):
        for shift in range(width):
            for at in range(frames):
                shifted[shift, at] = padded[token, at + shift]
        for last in range(width - 1, width // 2 - 1, -1):
            for row in range(last):
                _exchange(shifted[row], shifted[row + 1])
        for at in range(frames):
            cost[token, at] -= shifted[width // 2, at]


@kernel
def _cheapest_path(cost: Array, totals: Array, moves: Array, starts: Array) -> None:
    """Ties go as in transformers, whose times these must be."""
    tokens, frames = cost.shape
    for at in range(frames + 1):
        totals[0, at] = np.inf if at else 0.0
    for token in range(tokens):
        above, own = totals[token % 2], totals[1 - token % 2]
        own[0] = np.inf
        for at in range(frames):
            diagonal, down, best, move = above[at], above[at + 1], own[at], _RIGHT
            if diagonal < down and diagonal < best:
                best, move = diagonal, _DIAGONAL
            elif down < diagonal and down < best:
                best, move = down, _DOWN
            own[at + 1], moves[token, at] = cost[token, at] + best, move
    token, at = tokens - 1, frames - 1
    while token >= 0:
        starts[token], move = at, moves[token, at] if at >= 0 else _DOWN
        token, at = token - (move != _RIGHT), at - (move != _DOWN)
