"""Decoding from audio. A window is encoded once, for its language, silence, text and times."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.audio import LANGUAGE_TO_DETECT, HeldWindow, SpeechOptions, SpeechSigns
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.kernels.batch import source_batch
from accel_pipelines.kernels.output import Logits
from accel_pipelines.kernels.tensors import device_batch, on_device
from accel_pipelines.models.model import Model

_ROWS_AT_ONCE = 252  # All layers' keys and values for a whole window would take up to 500 MB.
_PART, _PADDING_POSITIONS = 25 * BLOCK, 40  # of the encoder, which has 50 in a second


class SpeechDecodeState(DecodeState):
    def __init__(
        self, model: Model, cache: KVCache, options: SearchOptions, config: EngineConfig
    ) -> None:
        super().__init__(model, cache, options.rows, config)
        self._device = torch.device(model.runtime.device_name)
        self._speech, self._start_token = options.speech or SpeechOptions(), options.start_token

    def _encode(self, prompts: Sequence[Prompt], slots: Sequence[Array]) -> Sequence[Prompt]:
        pairs = zip(prompts, slots, strict=True)
        prompts = [replace(each, held=self._encode_window(each, own)) for each, own in pairs]
        if any(LANGUAGE_TO_DETECT in prompt.prompt_tokens for prompt in prompts):
            prompts = self._with_languages(prompts, slots)
        if (no_speech := self._speech.no_speech) is None:
            return prompts
        starts = [
            each.prompt_tokens[: len(each.prompt_tokens) - no_speech.start_tokens + 1]
            for each in prompts
        ]
        logits = self._after(starts, slots)
        scores = _columns(logits, len(prompts), [no_speech.token, *self._speech.languages])
        quiet, languages = np.exp(scores[:, 0] - logits.log_sum_exp()).tolist(), scores[:, 1:]
        clear = [
            float(1 / np.exp(own - own.max()).sum()) if len(own) else None for own in languages
        ]
        signs = map(SpeechSigns, quiet, clear, map(self._rival_language, prompts, slots))
        return [replace(each, signs=own) for each, own in zip(prompts, signs, strict=True)]

    def _rival_language(self, prompt: Prompt, slots: Array) -> float:
        """The language is detected again, with attention held to one part and some padding."""
        if not self._speech.with_rival_language or prompt.audio is None:
            return 0.0
        padding = max(len(slots) - _PADDING_POSITIONS, 0) // BLOCK * BLOCK
        starts = range(0, min(prompt.audio.heard or padding, padding) - _PART // 3, _PART)
        parts = [np.r_[slots[at : min(at + _PART, padding)], slots[padding:]] for at in starts]
        if len(parts) < 2:
            return 0.0
        logits = self._after([[self._start_token]] * len(parts), parts)
        scores = torch.from_numpy(_columns(logits, len(parts), self._speech.languages))
        are_rivals = ~np.isin(self._speech.languages, prompt.prompt_tokens)
        return float(scores.softmax(1).numpy()[:, are_rivals].max(initial=0))

    def _encode_window(self, prompt: Prompt, slots: Array) -> HeldWindow | None:
        model, window, device = self._model, prompt.audio, self._device
        assert window is not None
        if (hidden := window.encoded) is None:
            features = window.features.to(device, torch.float32)
            hidden = model.audio_encoder(
                features, device_batch(source_batch(np.array([len(slots)])), device)
            )
            window.encoded = hidden if window.may_be_retried else None
        keys = []
        for first in range(0, len(slots), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            source = model.to_cross_kv(hidden[rows])
            if self._speech.alignment:  # The cache may hold them in fewer bits.
                by_layer = source.unflatten(1, [model.cross_attention[0], 2, -1])[:, :, 0]
                keys.append(self._of_alignment_heads(by_layer.transpose(0, 1)))
            self._write_source(slots[rows], source)
        return HeldWindow(slots, torch.cat(keys, 1)) if keys else None

    def _of_alignment_heads(self, values: Tensor) -> Tensor:
        """From [layers, rows, all heads' values] to [those heads, rows, head size]."""
        assert self._speech.alignment is not None
        by_head = values.unflatten(2, self._model.cross_attention[1][:2])
        own = [by_head[layer, :, head] for layer, head in self._speech.alignment.heads]
        return torch.stack(own).float()

    def completed(self, prompt: Prompt, found: Hypothesis) -> Hypothesis:
        """The kernels keep no attention weights, so its tokens are read again for their queries."""
        from accel_pipelines.kernels.cpu.time_warping import first_frames  # It imports Numba.

        found, alignment = replace(found, signs=prompt.signs), self._speech.alignment
        if alignment is None or prompt.held is None or prompt.audio is None:
            return found
        (layers, heads), tokens = self._model.cross_attention, np.array(found.new_tokens, np.int64)
        aside = self._aside([found.tokens[: found.prompt_length]], [prompt.held.slots])
        aside._prefill()
        aside._cross_queries = self._model.runtime.empty(layers, len(tokens), heads.inner)
        queries = on_device(aside._cross_queries, self._device)
        rows = np.arange(len(tokens) if alignment.with_probabilities else 1)
        read = np.array(found.tokens[found.prompt_length - 1 : -1], np.int64)
        logits = aside.forward(read, np.array([len(read)]), rows)
        aside.select(np.empty(0, np.int64))
        if alignment.with_probabilities:
            chosen = logits.take(rows * logits.width + tokens) - logits.log_sum_exp()
            found = replace(found, probabilities=np.exp(chosen).tolist())
        if len(tokens) < 2:
            return found
        scores = self._of_alignment_heads(queries[:, 1:]) @ prompt.held.keys.transpose(1, 2)
        attention = scores.softmax(2)[:, :, : prompt.audio.heard].cpu().numpy()
        ends = first_frames(attention, alignment.filter_width)
        return replace(found, end_positions=ends.tolist())

    def _with_languages(self, prompts: Sequence[Prompt], slots: Sequence[Array]) -> list[Prompt]:
        languages = np.sort(self._speech.languages)
        logits = self._after([[self._start_token]] * len(prompts), slots)
        scores = _columns(logits, len(prompts), languages)
        return [
            replace(
                each,
                prompt_tokens=[best if t == LANGUAGE_TO_DETECT else t for t in each.prompt_tokens],
            )
            for each, best in zip(prompts, languages[scores.argmax(axis=1)].tolist(), strict=True)
        ]

    def _after(self, starts: Sequence[Sequence[int]], slots: Sequence[Array]) -> Logits:
        """The scores that follow each source's `starts`, which are then forgotten."""
        aside = self._aside(starts, slots)
        logits = aside.forward(np.array([start[-1] for start in starts]))
        aside.select(np.empty(0, np.int64))
        return logits

    def _aside(self, starts: Sequence[Sequence[int]], slots: Sequence[Array]) -> DecodeState:
        """Further sequences on the same sources, apart from the search."""
        self.cache.share(np.concatenate([own[::BLOCK] for own in slots]))
        aside = DecodeState(self._model, self.cache, 1)
        aside._add_encoded(starts, slots, 1)
        return aside


def _columns(logits: Logits, rows: int, tokens: Sequence[int] | Array) -> Array:
    return logits.take(np.arange(rows)[:, None] * logits.width + tokens)
