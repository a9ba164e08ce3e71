"""Whisper on windows of sound, with the fallback and the scores that tell speech from the rest."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.request import GenerationRequest, Hypothesis
from accel_pipelines.jobs.speech.windows import RATE
from accel_pipelines.jobs.text.checks import loops
from accel_pipelines.languages.codes import resolve_code
from accel_pipelines.pipelines.speech_recognition import AutomaticSpeechRecognitionPipeline
from accel_pipelines.pipelines.transcribing import sharing_batches
from accel_pipelines.pipelines.whisper_generate import EngineWhisper, Search

DOUBTFUL = -1.0  # a mean log-probability
# Those of Whisper's paper. transformers compresses tokens, not text, hence its lower ratio.
_FALLBACK: dict[str, Any] = {
    "temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    "compression_ratio_threshold": 1.35,
    "logprob_threshold": DOUBTFUL,
    "no_speech_threshold": 0.6,
}
_MOST_TOKENS = 224  # for one window, as in Whisper's training


class Segment(NamedTuple):
    start: float  # in seconds, within its window
    end: float
    text: str
    language: str
    confidence: float  # the mean log-probability of the pass that gave it
    no_speech: float
    is_silent: bool = False  # whether nothing sounds between its times


class Recognizer:
    def __init__(self, pipe: Any, beams: int, to_english: bool) -> None:
        if not isinstance(pipe, AutomaticSpeechRecognitionPipeline):
            raise ValueError(f"transcribe needs Whisper, not a {type(pipe.model).__name__}.")
        self._pipe, self._runner = pipe, pipe._runner
        if self._runner.serving({}) is None:
            raise ValueError(f"transcribe needs the engine, but it {pipe.acceleration.notes[-1]}.")
        self._model = self._runner.checkpoint.model_or_placeholder
        config = self._model.generation_config
        by_name = getattr(config, "lang_to_id", {}) if getattr(config, "is_multilingual", 0) else {}
        self._languages = {token: name.strip("<|>") for name, token in by_name.items()}
        tokens = min(_MOST_TOKENS, self._model.config.max_target_positions // 2)
        self._options: dict[str, Any] = {"num_beams": beams, "max_new_tokens": tokens}
        if self._languages:
            self._options["task"] = "translate" if to_english else "transcribe"
        self.longest_window: int = pipe.feature_extractor.n_samples
        self.threads, self.device_type = self._runner.plan().threads, pipe.device.type

    def language_named(self, code: str) -> str:
        return resolve_code(code, list(self._languages.values()) or ["en"], "--from")

    def description(self) -> dict[str, Any]:
        """All that decides the segments, but the language."""
        precision = self._pipe.acceleration.precision
        return {"model": self._runner.checkpoint.digest(), "precision": precision, **self._options}

    def recognize(self, windows: Sequence[tuple[Array, str | None]]) -> list[list[Segment]]:
        """Each has its samples, and its language unless that is to be detected."""
        return sharing_batches(self._runner, [partial(self._segments, *each) for each in windows])

    def _segments(self, samples: Array, language: str | None, search: Search) -> list[Segment]:
        seeds = count(zlib.crc32(samples.tobytes()) << 16)  # So a run can be repeated.
        tries: list[Hypothesis] = []

        def seeded(request: GenerationRequest) -> list[list[Hypothesis]]:
            """If every temperature fails, the best try serves, and not the wildest."""
            if not request.settings.get("do_sample"):
                tries.clear()
            tries.extend(search(replace(request, seeds=[next(seeds)]))[0])
            is_last = len(tries) == len(_FALLBACK["temperature"])
            return [[max(tries, key=self._merit) if is_last else tries[-1]]]

        extractor = self._pipe.feature_extractor
        features = extractor(samples, sampling_rate=RATE, return_tensors="pt")["input_features"]
        found = EngineWhisper(self._model, seeded).generate(
            features.to(self._pipe.device),
            language=language if self._languages else None,
            return_timestamps=True,
            return_segments=True,
            **self._options,
            **_FALLBACK,
        )
        return [self._segment(each) for each in found["segments"][0]]

    def _merit(self, found: Hypothesis) -> tuple[bool, float]:
        return not loops(self._pipe.tokenizer.decode(found.new_tokens, True)), found.confidence

    def _segment(self, found: dict[str, Any]) -> Segment:
        result, config = found["result"], self._model.generation_config
        words = [token for token in found["tokens"].tolist() if token < config.eos_token_id]
        return Segment(
            float(found["start"]),
            float(found["end"]),
            " ".join(self._pipe.tokenizer.decode(words).split()),
            self._languages.get(int(result["sequences"][1]), "en"),
            float(result["scores"][0]),
            float(result["no_speech"]),
        )
