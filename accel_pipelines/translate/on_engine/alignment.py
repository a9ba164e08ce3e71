"""Which words of a translation belong to which of its source, by a model's cross-attention.

Few heads align, and which they are differs by model. So each model reads some probes whose
alignment is known in any language: names and numbers, in another order.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from accel_pipelines.common.arrays import Array
from accel_pipelines.languages.scripts import ALIGNED_WORD

_SPACES = "\u2581\u0120"  # as SentencePiece and byte-level BPE write them
PROBES = (
    ("Anna Berlin 42 Toyota Peter 1998 Madrid Sony",
     "Peter 1998 Anna Sony Toyota Madrid Berlin 42"),
    ("Paris 17 Google Maria Boston 305 Nokia David",
     "Google Paris 17 David Boston Maria Nokia 305"),
    ("64 Oslo Martin Audi 2010 Laura Texas Intel",
     "Martin Audi 64 Texas Oslo Intel 2010 Laura"),
)  # fmt: skip
_HEADS = 8


class Forced(NamedTuple):
    attention: Array  # [layers, heads, the translation's tokens and its end, the source's tokens]
    source: str
    translation: str
    source_pieces: Sequence[str]
    translation_pieces: Sequence[str]


def aligning_heads(probes: Sequence[Forced | None]) -> Array:
    """Weights as [2, layers, heads]: where a token is being chosen, and where it is being read."""
    hits = []
    for forced in filter(None, probes):
        ours, theirs = (ALIGNED_WORD.findall(text) for text in forced[1:3])
        hits.append((_by_word(forced) * np.equal.outer(theirs, ours)).sum((3, 4)))
    scores = np.mean(hits, 0)
    return np.where(scores >= np.sort(scores, None)[-_HEADS:][0], scores, 0)


def links_of(forced: Forced, heads: Array) -> Array:
    """[the translation's words, the source's words]"""
    return np.tensordot(heads / max(heads.sum(), 1e-9), _by_word(forced), 3)


def _by_word(forced: Forced) -> Array:
    """[2, layers, heads, the translation's words, the source's words]"""
    count = min(len(forced.translation_pieces), forced.attention.shape[2] - 1)
    steps = np.stack([forced.attention[:, :, shift : count + shift] for shift in (0, 1)])
    ours = _membership(forced.source, forced.source_pieces)
    theirs = _membership(forced.translation, forced.translation_pieces)[:count]
    return (theirs / theirs.sum(0).clip(1e-9)).T @ steps @ ours


def _membership(text: str, pieces: Sequence[str]) -> Array:
    """[pieces, words], with the share of each piece that lies in each word.

    Slow tokenizers give no offsets, so the pieces are laid out by their lengths, and each that
    begins with a space starts at the next one.
    """
    words = [word.start() for word in ALIGNED_WORD.finditer(text)]
    runs = (run.span() for run in regex.finditer(r"\S+", text))
    shares = np.zeros((len(pieces), len(words)), np.float32)
    place = end = 0
    for index, piece in enumerate(pieces):
        if not index or piece[0] in _SPACES:
            place, end = next(runs, (end - 1, end))
        length = 1 if piece == "<unk>" else len(piece.lstrip(_SPACES))
        for at in range(place, place + max(length, 1)):
            shares[index, max(bisect_right(words, min(at, end - 1)) - 1, 0)] += 1 / max(length, 1)
        place += length
    return shares
