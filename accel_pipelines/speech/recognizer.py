"""Whisper on windows of sound, with the fallback and the scores that tell speech from the rest."""

import copy
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, groupby, product
from typing import Any

import torch
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TASK_IDS

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.wording import Option
from accel_pipelines.dropin.accelerators.generation_runners import SpeechRunner
from accel_pipelines.dropin.accelerators.names import NONE
from accel_pipelines.dropin.hf.weightless import WeightlessModel
from accel_pipelines.dropin.pipelines.transcribing import sharing_batches
from accel_pipelines.dropin.pipelines.whisper_generate import EngineWhisper, Search, has_heads
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, token_list
from accel_pipelines.errors import warn
from accel_pipelines.languages.codes import resolve_code
from accel_pipelines.models.kinds import is_whisper
from accel_pipelines.speech.audio.windows import RATE
from accel_pipelines.speech.hallucinations import DOUBTFUL, VERDICTS, verdict
from accel_pipelines.speech.segments import Segment, Token, words_of
from accel_pipelines.translate.checks.registry import LENGTH_LIMIT, NO_SPEECH

_TEMPERATURES = 0.0, 0.2, 0.4, 0.6, 0.8, 1.0
_ENGLISH_ONLY_TOKENS = 51_864
_MOST_TOKENS = 224  # for one window, as in Whisper's training
_STARTS = 4  # The tokens between a prompt and the text are no more.

# `_Tries` decides when to fall back, and says so through the confidence.
_FALLBACK = {"temperature": _TEMPERATURES, "logprob_threshold": DOUBTFUL, "no_speech_threshold": 1}


class _Tries:
    """A search for one window. It tries the next temperature only for doubtful speech, and if all
    fail it gives the best try, where Whisper's `generate` would take the wildest."""

    def __init__(
        self, search: Search, text_of: Callable[[list[int]], str], seed: int, detects: bool = False
    ) -> None:
        self._search, self._text_of, self._seeds = search, text_of, count(seed)
        self._detects = detects
        self._tries: list[tuple[Hypothesis, str, str | None]] = []
        self.results: list[tuple[Hypothesis, str, str | None]] = []  # one for each pass

    def __call__(self, request: GenerationRequest) -> list[list[Hypothesis]]:
        if request.speech and (alignment := request.speech.alignment):
            alignment = replace(alignment, with_probabilities=True)
            speech = replace(request.speech, alignment=alignment, with_rival_language=self._detects)
            request = replace(request, speech=speech)
        [[found]] = self._search(replace(request, seeds=[next(self._seeds)]))
        text = self._text_of(found.new_tokens)
        self._tries.append((found, text, reason := verdict(text, found)))
        is_settled = reason is None or (reason == NO_SPEECH and len(self._tries) == 1)
        if not is_settled and len(self._tries) < len(_TEMPERATURES):
            return [[replace(found, confidence=2 * DOUBTFUL)]]
        found, text, reason = min(
            self._tries, key=lambda each: (VERDICTS.index(each[2]), -each[0].confidence)
        )
        self._tries, self.results = [], [*self.results, (found, text, reason)]
        if reason == NO_SPEECH:  # Without its times, the rest of the window is not read again.
            end = token_list(request.settings["eos_token_id"])[:1]
            found = replace(found, tokens=found.tokens[: found.prompt_length] + end)
        return [[replace(found, confidence=0.0)]]


def _completed(model: Any, tokenizer: Any) -> Any:
    """Its generation config. An older fine-tune's lacks the special tokens. Without heads that are
    known to align, those of the later layers serve."""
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
    if not has_heads(model.config, getattr(config, "alignment_heads", None) or ()):
        layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
        config.alignment_heads = list(product(range(layers // 2, layers), range(heads)))
    return config


def check_whisper(config: Any, name: str, to_english: bool) -> None:
    if not is_whisper(config):
        raise ValueError(f"transcribe needs a Whisper, and {name} is another model.")
    if to_english and config.decoder_layers < config.encoder_layers:
        raise ValueError(
            f"{name} was not trained to translate, as no turbo or distil Whisper was. Name a "
            f"translation model with {Option.TRANSLATOR}, or take a Whisper of full size."
        )


class Recognizer:
    def __init__(self, pipe: Any, beams: int, to_english: bool) -> None:
        if not hasattr(pipe, "acceleration") or not isinstance(pipe._runner, SpeechRunner):
            raise TypeError("transcribe needs a Whisper, in a pipeline of accel_pipelines.")
        if pipe.acceleration.used == NONE:
            raise ValueError(f"transcribe needs the engine: {'; '.join(pipe.acceleration.notes)}.")
        self._pipe, self._runner = pipe, pipe._runner
        self._model = WeightlessModel(self._runner.checkpoint.model_or_placeholder)
        check_whisper(self._model.config, self._model.name_or_path, to_english)
        self._model.generation_config = config = _completed(self._model, pipe.tokenizer)
        by_name = config.lang_to_id if config.is_multilingual else {}
        self._languages = {token: name.strip("<|>") for name, token in by_name.items()}
        tokens = min(_MOST_TOKENS, self._model.config.max_target_positions // 2)
        self._options: dict[str, Any] = {"num_beams": beams, "max_new_tokens": tokens}
        if self._languages:
            self._options["task"] = "translate" if to_english else "transcribe"
        self._prompt = ""
        self.longest_window: int = pipe.feature_extractor.n_samples
        self.threads, self.device_type = self._runner.plan().threads, pipe.device.type

    def language_named(self, code: str) -> str:
        return resolve_code(code, list(self._languages.values()) or ["en"], str(Option.FROM))

    def set_prompt(self, text: str, names: Sequence[str]) -> None:
        """Each window is read as if they had just been said."""
        most = self._model.config.max_target_positions - self._options["max_new_tokens"] - _STARTS

        def length(prompt: str) -> int:
            return len(self._pipe.tokenizer.get_prompt_ids(prompt))

        def with_names(count: int) -> str:
            return f"{', '.join(names[:count])}. {text}".strip() if count else text

        if text and length(text) > most:
            raise ValueError(
                f"{Option.PROMPT} has {length(text)} tokens, and Whisper takes {most}."
            )
        counts = range(1, min(len(names), most) + 1)
        fitting = bisect_right(counts, most, key=lambda count: length(with_names(count)))
        if fitting < len(names):
            warn(
                f"Whisper is told only {fitting} of the glossary's {len(names)} terms. No more fit."
            )
        self._prompt = with_names(fitting)

    def description(self) -> dict[str, Any]:
        """All that decides the segments, but the language."""
        precision = self._runner.usual_acceleration.precision
        own = {"model": self._runner.checkpoint.digest(), "precision": precision, **self._options}
        return own | ({"prompt": self._prompt} if self._prompt else {})

    def recognize(self, windows: Sequence[tuple[Array, str | None]]) -> list[list[Segment]]:
        """Each has its samples, and its language unless that is to be detected."""
        return sharing_batches(self._runner, [partial(self._segments, *each) for each in windows])

    def _segments(self, samples: Array, language: str | None, search: Search) -> list[Segment]:
        is_detected = language is None and bool(self._languages)
        tries = _Tries(search, self._text_of, zlib.crc32(samples.tobytes()) << 16, is_detected)
        inputs = self._pipe.feature_extractor(
            samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True
        )
        prompt = torch.tensor(self._pipe.tokenizer.get_prompt_ids(self._prompt))
        found = EngineWhisper(self._model, tries).generate(
            inputs["input_features"].to(self._pipe.device),
            attention_mask=inputs["attention_mask"],
            language=language if self._languages else None,
            prompt_ids=prompt.to(self._pipe.device) if self._prompt else None,
            return_timestamps=True,
            return_token_timestamps=True,
            return_segments=True,
            **self._options,
            **_FALLBACK,
        )
        passes = groupby(found["segments"][0], lambda each: id(each["result"]))
        return [
            self._segment(each, *result, is_detected)
            for (_, own), result in zip(passes, tries.results, strict=True)
            for each in own
        ]

    def _segment(
        self, own: Any, found: Hypothesis, text: str, reason: str | None, is_detected: bool
    ) -> Segment:
        """`own` is one of those that Whisper's `generate` made of what was `found`."""
        tokenizer, numbers = self._pipe.tokenizer, own["tokens"].tolist()
        given = (self._languages.get(each) for each in found.tokens[: found.prompt_length])
        language, times = next(filter(None, given), "en"), (float(own["start"]), float(own["end"]))
        if reason == NO_SPEECH:
            return Segment(*times, text, language, reason)
        ends, first = own["token_timestamps"].tolist(), own["idxs"][0] - found.prompt_length
        tokens = map(Token, numbers, [times[0], *ends], ends, found.probabilities[first:])
        spoken = [each for each in tokens if each.number < tokenizer.eos_token_id]
        if not reason and len(numbers) >= self._options["max_new_tokens"]:
            reason = LENGTH_LIMIT  # One segment took them all, so no time says where to go on.
        clarity = (found.signs.language if is_detected else None) or 1.0
        words = words_of(spoken, tokenizer.decode)
        rival = round(found.signs.rival_language, 3)
        return Segment(*times, self._text_of(numbers), language, reason, words, clarity, rival)

    def _text_of(self, tokens: list[int]) -> str:
        end = self._pipe.tokenizer.eos_token_id  # The special tokens and the times come after it.
        words = [token for token in tokens if token < end]
        return " ".join(self._pipe.tokenizer.decode(words).split())
