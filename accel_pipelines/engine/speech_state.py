"""Decoding from audio. A window is encoded once, for its language, its silence and its text."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.audio import LANGUAGE_TO_DETECT, SpeechOptions, SpeechSigns
from accel_pipelines.engine.batch import encoder_batch, on_device
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.model.builder import Model
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Prompt
from accel_pipelines.kernels.output import Logits

_ROWS_AT_ONCE = 252  # All layers' keys and values for a whole window would take up to 500 MB.


class SpeechDecodeState(DecodeState):
    def __init__(self, model: Model, cache: KVCache, options: SearchOptions) -> None:
        super().__init__(model, cache, options.rows)
        self._speech, self._start_token = options.speech or SpeechOptions(), options.start_token

    def _encode(self, prompts: Sequence[Prompt], slots: Sequence[Array]) -> Sequence[Prompt]:
        for prompt, own in zip(prompts, slots, strict=True):
            self._encode_window(prompt, own)
        if any(LANGUAGE_TO_DETECT in prompt.given for prompt in prompts):
            prompts = self._with_languages(prompts, slots)
        if (no_speech := self._speech.no_speech) is None:
            return prompts
        starts = [each.given[: len(each.given) - no_speech.start_tokens + 1] for each in prompts]
        logits = self._after(starts, slots)
        scores = _columns(logits, len(prompts), [no_speech.token, *self._speech.languages])
        quiet, languages = np.exp(scores[:, 0] - logits.log_sum_exp()).tolist(), scores[:, 1:]
        clear = [
            float(1 / np.exp(own - own.max()).sum()) if len(own) else None for own in languages
        ]
        signs = map(SpeechSigns, quiet, clear)
        return [replace(each, signs=own) for each, own in zip(prompts, signs, strict=True)]

    def _encode_window(self, prompt: Prompt, slots: Array) -> None:
        model, window, device = self._model, prompt.audio, self._device
        assert window is not None and model.encoder is not None and model.to_cross_kv is not None
        if (hidden := window.encoded) is None:
            features = window.features.to(device, torch.float32)
            hidden = model.encoder(features, encoder_batch(np.array([len(slots)]), device))
            window.encoded = hidden if window.may_be_retried else None
        for first in range(0, len(slots), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            self._write_source(on_device(slots[rows], device), model.to_cross_kv(hidden[rows]))

    def _with_languages(self, prompts: Sequence[Prompt], slots: Sequence[Array]) -> list[Prompt]:
        languages = np.sort(self._speech.languages)
        logits = self._after([[self._start_token]] * len(prompts), slots)
        scores = _columns(logits, len(prompts), languages)
        return [
            replace(each, given=[best if t == LANGUAGE_TO_DETECT else t for t in each.given])
            for each, best in zip(prompts, languages[scores.argmax(axis=1)].tolist(), strict=True)
        ]

    def _after(self, starts: Sequence[Sequence[int]], slots: Sequence[Array]) -> Logits:
        """The scores that follow each source's `starts`, which are then forgotten."""
        self.cache.share(np.concatenate([own[::BLOCK] for own in slots]))
        aside = DecodeState(self._model, self.cache, 1)
        aside._add_encoded(starts, slots, 1)
        logits = aside.forward(np.array([start[-1] for start in starts]))
        aside.select(np.empty(0, np.int64))
        return logits


def _columns(logits: Logits, rows: int, tokens: Sequence[int] | Array) -> Array:
    return logits.take(np.arange(rows)[:, None] * logits.width + tokens)
