"""Tells Whisper's text for speech from what it writes for music, noise and silence."""

import zlib

from accel_pipelines.engine.request import Hypothesis
from accel_pipelines.translate.checks.registry import LOOP, LOW_CONFIDENCE, NO_SPEECH

VERDICTS = None, LOW_CONFIDENCE, LOOP, NO_SPEECH  # the best first
# Whisper's paper has these three, for its fallback.
DOUBTFUL, _REPETITIVE, _QUIET = -1.0, 2.4, 0.6
_SURE, _NONSENSE = -0.6, -1.5  # mean log-probabilities, as `DOUBTFUL` is
_PHRASE_BYTES, _REPEATED_BYTES = 100, 160  # compressed. A window full of speech has over 200.
# In speech, one language nearly always stands out.
_CLEAR_LANGUAGE, _VAGUE_LANGUAGE = 0.9, 0.7


def verdict(text: str, found: Hypothesis) -> str | None:
    """The reason to flag it, if any. Without speech it writes a stock phrase, or repeats one."""
    content, (no_speech, language, _), confidence = text.encode(), found.signs, found.confidence
    size = len(zlib.compress(content))
    is_loop = len(content) > _REPETITIVE * size
    is_doubtful = is_loop or confidence < DOUBTFUL
    if no_speech > _QUIET or (language or 0) < _CLEAR_LANGUAGE:
        is_vague = no_speech > _QUIET or (language or 1) < _VAGUE_LANGUAGE
        is_unsure = confidence < (_SURE if is_vague else DOUBTFUL)
        is_stock = size < _REPEATED_BYTES if is_loop else size < _PHRASE_BYTES and is_unsure
        if is_stock or (is_doubtful and no_speech > _QUIET) or confidence < _NONSENSE:
            return NO_SPEECH
    return LOOP if is_loop else LOW_CONFIDENCE if is_doubtful else None
