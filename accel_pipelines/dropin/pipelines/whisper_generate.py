"""Whisper's own `generate`, with its long-form logic, and each search on the engine."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from transformers.generation import logits_process
from transformers.models.whisper.generation_whisper import WhisperGenerationMixin

from accel_pipelines.dropin.hf.compat import WHISPER_POSITIONS_SKIP_PADDING, options_for_generate
from accel_pipelines.dropin.hf.weightless import WeightlessModel
from accel_pipelines.dropin.pipelines.records import padded
from accel_pipelines.engine.audio import (
    LANGUAGE_TO_DETECT,
    AudioWindow,
    NoSpeech,
    SpeechOptions,
    TimestampRule,
    TokenAlignment,
)
from accel_pipelines.engine.options import CALLBACKS, active_options, unsupported_options
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, length_limit, token_list
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.spec import STRIDE
from accel_pipelines.translate.on_engine.inputs import unpadded
from accel_pipelines.translate.on_engine.options import check_settings, overlay
from accel_pipelines.translate.on_engine.settings import after_padded_rows

Search = Callable[[GenerationRequest], list[list[Hypothesis]]]
_NOT_FOR_SPEECH = {*CALLBACKS, "encoder_no_repeat_ngram_size"}
_REPLACED = (
    "_extract_token_timestamps", "_retrieve_avg_logprobs", "_setup_no_speech_detection",
    "detect_language", "generate_with_fallback",
)  # fmt: skip


class _WindowSearch(WeightlessModel):
    """Stands where Whisper's `generate` finds the ordinary one, which it calls for each window."""

    main_input_name = "input_features"

    def __init__(self, like: Any, search: Search) -> None:
        super().__init__(like)
        self._search = search
        self._windows: list[AudioWindow] = []
        self._languages: dict[int, int] = {}  # by placeholder
        self._heard: Sequence[int | None] = ()  # for each of the next windows, as it has it

    def generate(
        self,
        features: Tensor | None,
        *,
        decoder_input_ids: Tensor,
        generation_config: Any,
        logits_processor: Sequence[Any] | None = None,
        attention_mask: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        synced_gpus: bool = False,
        **keywords: Any,
    ) -> Any:
        config, processors = generation_config, list(logits_processor or ())
        settings = options_for_generate(self, {"generation_config": config, **keywords})
        settings = overlay({"max_length": config.max_length}, settings)
        speech = SpeechOptions(
            tuple(getattr(config, "lang_to_id", {}).values()),
            with_confidence=config.logprob_threshold is not None,
        )
        if getattr(config, "return_token_timestamps", False):
            settings.pop("output_attentions", None)
            speech = replace(speech, alignment=self._alignment(config))
        settings, speech = _with_processors(settings, speech, processors)
        if lacking := {*unsupported_options(settings), *active_options(settings) & _NOT_FOR_SPEECH}:
            raise UnsupportedError(f"for Whisper the engine lacks {', '.join(sorted(lacking))}")
        assert features is not None
        check_settings(settings, self.config.vocab_size)

        rows, width = decoder_input_ids.tolist(), decoder_input_ids.shape[1]
        given = _given_tokens(decoder_input_ids, decoder_attention_mask)
        starts = [
            [self._languages.get(t, max(t, LANGUAGE_TO_DETECT)) for t in row] for row in given
        ]
        may_retry = config.logprob_threshold is not None or config.compression_ratio_threshold
        self._windows = [self._window(each, bool(may_retry)) for each in features]
        for window, heard in zip(self._windows, self._heard, strict=False):
            window.heard = heard
        self._heard = ()  # Retried windows know it.
        limits = [length_limit(settings, width) - width] * len(rows)
        request = GenerationRequest(
            starts, after_padded_rows(settings, width), new_tokens=limits, audio=self._windows
        )
        found = [own[0] for own in self._search(replace(request, speech=speech))]

        for row, each in zip(given, found, strict=True):
            self._languages |= {t: own for t, own in zip(row, each.tokens, strict=False) if t < 0}
        sequences = [
            [self._languages.get(token, token) for token in row] + each.new_tokens
            for row, each in zip(rows, found, strict=True)
        ]
        no_speech = torch.tensor([each.signs.no_speech for each in found])
        for processor in processors:
            if isinstance(processor, logits_process.WhisperNoSpeechDetection):
                processor._no_speech_prob = no_speech
        tokens = padded(sequences, settings).to(decoder_input_ids.device)
        if not config.return_dict_in_generate:
            return tokens
        confidence = torch.tensor([each.confidence for each in found])
        outputs = {"sequences": tokens, "scores": [confidence]}
        if speech.alignment:
            outputs["end_positions"] = _end_positions(found, width, tokens.shape[1])
        return outputs

    def _alignment(self, generation_config: Any) -> TokenAlignment:
        config, heads = self.config, tuple(map(tuple, generation_config.alignment_heads))
        if config.median_filter_width <= 0 or config.median_filter_width % 2 == 0:
            raise ValueError("The model's median_filter_width must be a positive odd number.")
        if not has_heads(config, heads):
            raise ValueError(f"The model lacks some of its own alignment_heads: {heads}.")
        return TokenAlignment(heads, config.median_filter_width)

    def _window(self, features: Tensor, may_be_retried: bool) -> AudioWindow:
        retried = (each for each in self._windows if each.features.equal(features))
        return next(retried, None) or AudioWindow(features, may_be_retried)


class EngineWhisper(WhisperGenerationMixin, _WindowSearch):
    """For one call of `generate`, which raises `UnsupportedError` for what the engine lacks.

    In place of each step's scores, a window's result has only their mean log-probability.
    """

    def __init__(self, like: Any, search: Search) -> None:
        super().__init__(like, search)
        first, second = (SimpleNamespace(stride=[each]) for each in (1, STRIDE))
        encoder = SimpleNamespace(conv1=first, conv2=second)
        self.model = SimpleNamespace(encoder=encoder, config=SimpleNamespace())

    def generate(self, input_features: Tensor | None = None, **keywords: Any) -> Any:  # type: ignore[override]
        config = keywords.get("generation_config") or self.generation_config
        for name in "return_dict_in_generate", "output_scores", "encoder_outputs":
            if keywords.get(name, getattr(config, name, None)) not in (None, False):
                raise UnsupportedError(f"for Whisper the engine lacks {name}")
        if not all(hasattr(WhisperGenerationMixin, name) for name in _REPLACED):
            raise UnsupportedError("this transformers has changed Whisper's generate")
        return super().generate(input_features, **keywords)

    def generate_with_fallback(self, **keywords: Any) -> Any:
        """Tokens are aligned as their search ends, so it must know where the padding begins."""
        frames = getattr(keywords["generation_config"], "num_frames", None)
        if keywords["return_token_timestamps"] and frames is not None:
            heard = (frames - keywords["seek"])[keywords["batch_idx_map"]] // STRIDE
            # Past the sound's end it is negative, and transformers cuts that many off twice.
            self._heard = heard.where(heard >= 0, 2 * heard).tolist()
        return super().generate_with_fallback(**keywords)

    def _extract_token_timestamps(
        self, outputs: dict[str, Any], _: Any, time_precision: float = 0.02, **__: Any
    ) -> Tensor:
        return (outputs.pop("end_positions").double() * time_precision).float()

    def detect_language(
        self, input_features: Tensor, generation_config: Any, num_segment_frames: int, **_: Any
    ) -> Tensor:
        """Placeholders, which the first window's search fills without encoding it again."""
        placeholders = -1 - torch.arange(len(input_features), device=self.device)
        if len(input_features) == 1 or input_features.shape[2] == num_segment_frames:
            return placeholders
        # In a batch of long recordings, a short one's first window is padded in another way.
        start = generation_config.decoder_start_token_id
        windows = [AudioWindow(each[:, :num_segment_frames]) for each in input_features]
        request = GenerationRequest(
            [[start, LANGUAGE_TO_DETECT]] * len(windows),
            {"decoder_start_token_id": start, "max_new_tokens": 1},
            audio=windows,
            speech=SpeechOptions(tuple(generation_config.lang_to_id.values())),
        )
        return placeholders.new_tensor([own[0].tokens[1] for own in self._search(request)])

    @staticmethod
    def _setup_no_speech_detection(*_: Any) -> None:
        """The search does that itself."""

    @staticmethod
    def _retrieve_avg_logprobs(scores: Sequence[Tensor], *_: Any) -> Tensor:
        return scores[0]


def has_heads(config: Any, heads: Sequence[Sequence[int]]) -> bool:
    layers, count = config.decoder_layers, config.decoder_attention_heads
    return bool(heads) and all(layer < layers and head < count for layer, head in heads)


def _end_positions(found: Sequence[Hypothesis], given: int, length: int) -> Tensor:
    """Given tokens have 0. The last token and the padding repeat the one before."""
    rows = [[*[0] * given, *each.end_positions][:length] for each in found]
    return torch.tensor([row + row[-1:] * (length - len(row)) for row in rows])


def _with_processors(
    settings: dict[str, Any], speech: SpeechOptions, processors: Sequence[Any]
) -> tuple[dict[str, Any], SpeechOptions]:
    """Those that Whisper adds become options. Any other is the caller's."""
    for each in processors:
        kind = type(each)
        if kind is logits_process.SuppressTokensLogitsProcessor:
            tokens = token_list(settings.get("suppress_tokens")) + token_list(each.suppress_tokens)
            settings["suppress_tokens"] = tokens
        elif kind is logits_process.SuppressTokensAtBeginLogitsProcessor:
            tokens = token_list(settings.get("begin_suppress_tokens"))
            settings["begin_suppress_tokens"] = tokens + token_list(each.begin_suppress_tokens)
        elif kind is logits_process.WhisperTimeStampLogitsProcessor:
            rule = TimestampRule(
                each.timestamp_begin, each.eos_token_id, each.max_initial_timestamp_index,
                each._detect_timestamp_from_logprob,
            )  # fmt: skip
            speech = replace(speech, timestamps=rule)
        elif kind is logits_process.WhisperNoSpeechDetection and hasattr(each, "_no_speech_prob"):
            no_speech = NoSpeech(each.no_speech_token, each.start_of_trans_offset)
            speech = replace(speech, no_speech=no_speech)
        else:
            settings["logits_processor"] = processors
    return settings, speech


def _given_tokens(rows: Tensor, mask: Tensor | None) -> list[list[int]]:
    if mask is None or mask.all():
        return rows.tolist()
    if not WHISPER_POSITIONS_SKIP_PADDING:
        raise UnsupportedError("this transformers counts a batch's padding among the positions")
    return unpadded(rows, mask)
