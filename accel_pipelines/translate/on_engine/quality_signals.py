"""What a model's scores and attention say of one of its translations."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np
import regex

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.scoring import Scores
from accel_pipelines.translate.model import QualitySignals

_STARTS_A_WORD = regex.compile(r"[\u2581\u0120\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
_SPACES = str.maketrans("\u2581\u0120", "  ")  # as SentencePiece and byte-level BPE write them
_LETTER = regex.compile(r"\p{L}")
_UNATTENDED = 0.4  # of the attention that the sentence's middling word gets


def signs_of(scores: Scores, pieces: Sequence[str], first: int) -> QualitySignals:
    """`pieces` are the tokens of the source's own text, and stand from position `first` on."""
    probability = float(np.exp(scores.log_probabilities).mean())
    if scores.attention is None or scores.attention.shape[2] < 2 or not pieces:
        return QualitySignals(probability)
    # Without the end token's row.
    attention = scores.attention[:, :, :-1, first : first + len(pieces)].mean(1)
    has_letters = np.array([bool(_LETTER.search(piece.translate(_SPACES))) for piece in pieces])
    share = float(attention.mean(0)[:, has_letters].sum(1).mean())
    # The first layer's queries know too little of the output.
    return QualitySignals(
        probability, share, _unattended(attention[min(1, len(attention) - 1) :], pieces)
    )


def _unattended(attention: Array, pieces: Sequence[str]) -> str:
    shares = attention.mean(0)
    peaks = (shares / shares.sum(1, keepdims=True).clip(1e-9)).max(0)
    starts = [at for at, piece in enumerate(pieces) if not at or _STARTS_A_WORD.match(piece)]
    words = ["".join(pieces[start:end]) for start, end in pairwise([*starts, len(pieces)])]
    by_word = np.maximum.reduceat(peaks, starts)
    marked = zip(words, by_word < _UNATTENDED * np.median(by_word), strict=True)
    runs = (run for is_low, run in groupby(marked, lambda pair: pair[1]) if is_low)
    texts = ("".join(word for word, _ in run).translate(_SPACES).strip() for run in runs)
    return max(texts, key=len, default="")
