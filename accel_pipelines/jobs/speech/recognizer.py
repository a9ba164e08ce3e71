"""Whisper on windows of sound, with the fallback and the scores that tell speech from the rest."""

import copy
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, groupby
from typing import Any, NamedTuple

from transformers.models.whisper.tokenization_whisper import LANGUAGES, TASK_IDS

from accel_pipelines.accelerators.names import NONE
from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, token_list
from accel_pipelines.errors import warn
from accel_pipelines.hf.weightless import WeightlessModel
from accel_pipelines.jobs.speech.verdicts import DOUBTFUL, NO_SPEECH, VERDICTS, verdict
from accel_pipelines.jobs.speech.windows import RATE
from accel_pipelines.languages.codes import resolve_code
from accel_pipelines.pipelines.transcribing import sharing_batches
from accel_pipelines.pipelines.whisper_generate import EngineWhisper, Search

_TEMPERATURES = 0.0, 0.2, 0.4, 0.6, 0.8, 1.0
_ENGLISH_ONLY_TOKENS = 51_864
_MOST_TOKENS = 224  # for one window, as in Whisper's training
_CUT = "length_limit"  # One segment took all of them, so no time says where to go on.
# `_Tries` decides when to fall back, and says so through the confidence.
_FALLBACK = {"temperature": _TEMPERATURES, "logprob_threshold": DOUBTFUL, "no_speech_threshold": 1}


class Segment(NamedTuple):
    start: float  # in seconds
    end: float
    text: str
    language: str
    verdict: str | None


class _Tries:
    """A search for one window. It tries the next temperature only for doubtful speech, and if all
    fail it gives the best try, where Whisper's `generate` would take the wildest."""

    def __init__(self, search: Search, text_of: Callable[[list[int]], str], seed: int) -> None:
        self._search, self._text_of, self._seeds = search, text_of, count(seed)
        self._tries: list[tuple[Hypothesis, str, str | None]] = []
        self.results: list[tuple[str, str | None]] = []  # each pass's text and verdict

    def __call__(self, request: GenerationRequest) -> list[list[Hypothesis]]:
        [[found]] = self._search(replace(request, seeds=[next(self._seeds)]))
        text = self._text_of(found.new_tokens)
        self._tries.append((found, text, reason := verdict(text, found)))
        is_settled = reason is None or (reason == NO_SPEECH and len(self._tries) == 1)
        if not is_settled and len(self._tries) < len(_TEMPERATURES):
            return [[replace(found, confidence=2 * DOUBTFUL)]]
        found, text, reason = min(
            self._tries, key=lambda each: (VERDICTS.index(each[2]), -each[0].confidence)
        )
        self._tries, self.results = [], [*self.results, (text, reason)]
        if reason == NO_SPEECH:  # Without its times, the rest of the window is not read again.
            end = token_list(request.settings["eos_token_id"])[:1]
            found = replace(found, tokens=found.tokens[: found.given] + end)
        return [[replace(found, confidence=0.0)]]


def _completed(model: Any, tokenizer: Any) -> Any:
    """Its generation config. An older fine-tune's lacks the special tokens."""
    config, ids = copy.deepcopy(model.generation_config), tokenizer.get_vocab()
    defaults: dict[str, Any] = {
        "no_timestamps_token_id": ids["<|notimestamps|>"],
        "is_multilingual": model.config.vocab_size > _ENGLISH_ONLY_TOKENS,
    }
    if getattr(config, "is_multilingual", defaults["is_multilingual"]):
        names = (f"<|{code}|>" for code in LANGUAGES)
        defaults["lang_to_id"] = {name: ids[name] for name in names if name in ids}
        defaults["task_to_id"] = {task: ids[f"<|{task}|>"] for task in TASK_IDS}
    vars(config).update(defaults | vars(config))
    return config


class Recognizer:
    def __init__(self, pipe: Any, beams: int, to_english: bool) -> None:
        if pipe.acceleration.used == NONE:
            raise ValueError(f"transcribe needs the engine: {'; '.join(pipe.acceleration.notes)}.")
        self._pipe, self._runner = pipe, pipe._runner
        self._model = WeightlessModel(self._runner.checkpoint.model_or_placeholder)
        self._model.generation_config = config = _completed(self._model, pipe.tokenizer)
        by_name = config.lang_to_id if config.is_multilingual else {}
        self._languages = {token: name.strip("<|>") for name, token in by_name.items()}
        tokens = min(_MOST_TOKENS, self._model.config.max_target_positions // 2)
        self._options: dict[str, Any] = {"num_beams": beams, "max_new_tokens": tokens}
        if self._languages:
            self._options["task"] = "translate" if to_english else "transcribe"
        if to_english and self._model.config.decoder_layers < self._model.config.encoder_layers:
            warn("Whisper's turbo and distil models hardly translate. Pass --translator too.")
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
        tries = _Tries(search, self._text_of, zlib.crc32(samples.tobytes()) << 16)
        extractor = self._pipe.feature_extractor
        features = extractor(samples, sampling_rate=RATE, return_tensors="pt")["input_features"]
        found = EngineWhisper(self._model, tries).generate(
            features.to(self._pipe.device),
            language=language if self._languages else None,
            return_timestamps=True,
            return_segments=True,
            **self._options,
            **_FALLBACK,
        )
        passes = groupby(found["segments"][0], lambda each: id(each["result"]))
        return [
            Segment(
                float(each["start"]),
                float(each["end"]),
                text if reason == NO_SPEECH else self._text_of(each["tokens"].tolist()),
                self._languages.get(int(each["result"]["sequences"][1]), "en"),
                reason
                or (_CUT if len(each["tokens"]) >= self._options["max_new_tokens"] else None),
            )
            for (_, own), (text, reason) in zip(passes, tries.results, strict=True)
            for each in own
        ]

    def _text_of(self, tokens: list[int]) -> str:
        end = self._pipe.tokenizer.eos_token_id  # The special tokens and the times come after it.
        words = [token for token in tokens if token < end]
        return " ".join(self._pipe.tokenizer.decode(words).split())
