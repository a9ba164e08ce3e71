"""A decoder-only model's translations: whole prompts in, and only what follows them out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from accel_pipelines.engine.request import (
    GenerationRequest,
    Hypothesis,
    length_limit,
    token_list,
    with_limit,
)
from accel_pipelines.errors import warn
from accel_pipelines.translate.checks.replies import read_reply
from accel_pipelines.translate.on_engine.inputs import TOKENIZER_LOCK
from accel_pipelines.translate.on_engine.interfaces import GenerationRunner
from accel_pipelines.translate.on_engine.outputs import is_cut, listed, text_of, warn_of_limit
from accel_pipelines.translate.on_engine.prompt_encoder import within_frame
from accel_pipelines.translate.on_engine.resolved_options import ResolvedOptions
from accel_pipelines.translate.prompts.chat import THOUGHT_MARKS


class PromptedModel:
    def __init__(self, runner: GenerationRunner, tokenizer: Any, call: ResolvedOptions) -> None:
        assert call.direction.instruction is not None
        self._runner, self._tokenizer, self._call = runner, tokenizer, call
        self.instruction = call.direction.instruction
        self.encoder = call.prompt_encoder(tokenizer, runner.config)
        ids = self.instruction.controls.ids
        self._controls = set(ids.values())
        # Decoding would drop a special token, and leave the reasoning without its marks.
        self._spelt_out = {
            ids[mark]: self.encoder.text_tokens(text)
            for mark, text in THOUGHT_MARKS.items()
            if mark in ids and text_of(Hypothesis([ids[mark]], 0), tokenizer, {}) != text
        }

    def replies(
        self,
        prompts: Sequence[Sequence[int]],
        limits: Sequence[int],
        seeds: Sequence[int] | None,
        single_lines: Sequence[bool] | None = None,
        on_reply: Callable[[int, Hypothesis, bool], object] | None = None,
    ) -> list[list[tuple[Hypothesis, bool]]]:
        """Each with whether it reached its limit, which the model's positions may lower."""
        options, positions = self._call.options, self.encoder.positions
        limits = [
            min(n, positions - len(prompt)) for n, prompt in zip(limits, prompts, strict=True)
        ]
        with_scores, size = bool(options.get("return_scores")), options.get("batch_size")
        stopping = [
            self.instruction.stops_at_line_end and is_single
            for is_single in single_lines or [True] * len(prompts)
        ]

        def on_finished(index: int, hypotheses: list[Hypothesis]) -> None:
            if on_reply:
                on_reply(index, *self._reply(hypotheses[0], limits[index], stopping[index]))

        whole = GenerationRequest(
            prompts, self._call.settings, with_scores, size, limits, seeds, on_finished=on_finished
        )
        found: dict[int, list[tuple[Hypothesis, bool]]] = {}
        for stops in dict.fromkeys(stopping):
            indices = [index for index, own in enumerate(stopping) if own == stops]
            request = self._to_the_line_end(whole.part(indices)) if stops else whole.part(indices)
            for index, hypotheses in zip(indices, self._runner.generate(request), strict=True):
                found[index] = [self._reply(each, limits[index], stops) for each in hypotheses]
        return [found[index] for index in range(len(prompts))]

    def translations(
        self, prompts: Sequence[Sequence[int]], first_index: int
    ) -> list[list[Hypothesis]]:
        """For a pipeline's call, which has warnings in the place of a job's flags."""
        texts = [self._text_in(prompt) for prompt in prompts]
        limits = [length_limit(self._call.settings) - 1] * len(prompts)
        limits = [limit if text else 1 for limit, text in zip(limits, texts, strict=True)]
        found = self.replies(prompts, limits, None, ["\n" not in text for text in texts])
        results: list[list[Hypothesis]] = [[] for _ in prompts]
        doubts: dict[str, list[int]] = {}
        cut: dict[int, int] = {}
        for index, (text, replies) in enumerate(zip(texts, found, strict=True)):
            for hypothesis, was_cut in replies:
                if not text:  # A model would invent one.
                    hypothesis, was_cut = replace(hypothesis, tokens=self._tokens_of("")), False
                written = self.text_of(hypothesis)
                translation, reasons = read_reply(text, written, self._call.languages)
                if was_cut:
                    cut[first_index + index] = len(hypothesis.tokens)
                for reason in reasons:
                    doubts.setdefault(reason, []).append(first_index + index)
                if translation != written:
                    hypothesis = replace(hypothesis, tokens=self._tokens_of(translation))
                results[index].append(hypothesis)
        warn_of_limit(cut)
        if doubts:
            kinds = "; ".join(f"{reason} at index {listed(at)}" for reason, at in doubts.items())
            warn(
                f"Some replies are not just a translation ({kinds}). A preamble or an explanation "
                "was left out. translate_texts tries such a text again."
            )
        return results

    def text_of(self, hypothesis: Hypothesis) -> str:
        return text_of(hypothesis, self._tokenizer, self._call.options).strip()

    def _to_the_line_end(self, request: GenerationRequest) -> GenerationRequest:
        own = request.settings.get("stop_strings") or []
        stops = ["\n", *([own] if isinstance(own, str) else own)]
        more = {"stop_strings": stops, "tokenizer": self._tokenizer}
        return replace(request, settings={**request.settings, **more})

    def _reply(self, whole: Hypothesis, limit: int, stops: bool) -> tuple[Hypothesis, bool]:
        tokens, settings = whole.new_tokens, self._call.settings
        was_cut = is_cut(whole, with_limit(settings, limit))
        if stops:  # Rows that a string stopped may be padded up to the limit.
            was_cut = was_cut and "\n" not in text_of(Hypothesis(tokens, 0), self._tokenizer, {})
        if tokens[-1] in self._controls and tokens[-1] in token_list(settings["eos_token_id"]):
            tokens = tokens[:-1] + self._tokens_of("")  # Decoding drops only a special token.
        tokens = [each for token in tokens for each in self._spelt_out.get(token, [token])]
        return Hypothesis(tokens, whole.score, 0), was_cut

    def _tokens_of(self, text: str) -> list[int]:
        return self.encoder.text_tokens(text) + token_list(self._tokenizer.eos_token_id)

    def _text_in(self, prompt: Sequence[int]) -> str:
        """From the tokens, which are all that a caller's own steps hand on."""
        tokens = list(prompt[within_frame(self.encoder.frame, prompt)])
        with TOKENIZER_LOCK:
            text = self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        return text.strip()
