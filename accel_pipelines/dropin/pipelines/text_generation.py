"""transformers' text-generation pipeline, with all of a call's prompts in one search."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
import transformers

from accel_pipelines.dropin.accelerators.generation_runners import DecoderRunner
from accel_pipelines.dropin.hf.compat import log_ignored_lengths
from accel_pipelines.dropin.pipelines.generate_call import (
    call_generate,
    continued,
    looks_into_the_loop,
    settings_of,
)
from accel_pipelines.dropin.pipelines.stand_in import ANY_BATCH, StandInPipeline
from accel_pipelines.translate.on_engine.inputs import (
    LARGEST_WINDOW,
    TOKENIZER_LOCK,
    items_of,
    sized_like,
    windows,
)
from accel_pipelines.translate.on_engine.options import Options

_MAY_PAD = {"padding", "tokenizer_encode_kwargs"}
_SCORES = "sequence_scores"  # among the model's outputs: [inputs, sequences]


class TextGenerationPipeline(StandInPipeline, transformers.TextGenerationPipeline):
    _runner_class = DecoderRunner
    _runner: DecoderRunner

    def __call__(self, text_inputs: Any, **keywords: Any) -> Any:
        return self._call(text_inputs, keywords)

    def _forward(self, model_inputs: Any, **keywords: Any) -> Any:
        if not keywords.get("return_scores"):
            return self._forward_with(partial(call_generate, self._runner), model_inputs, keywords)
        tokens, mask = model_inputs["input_ids"], model_inputs.get("attention_mask")
        scores: list[float] = []

        def generate(**asked: Any) -> torch.Tensor:
            settings = settings_of(self._runner, asked)
            if (
                settings.get("return_dict_in_generate")
                or self._checkpoint.config.is_encoder_decoder
            ):
                raise ValueError(
                    "return_scores needs a decoder-only model, and no return_dict_in_generate."
                )
            log_ignored_lengths(asked, settings)
            [found] = continued(self._runner, [(tokens, mask)], settings, with_scores=True)
            scores.extend(found.scores)
            return found.sequences

        outputs = self._forward_with(generate, model_inputs, keywords)
        return {**outputs, _SCORES: _by_input(scores, len(tokens))}

    def _forward_with(self, generate: Callable[..., Any], inputs: Any, keywords: Options) -> Any:
        keywords = {name: value for name, value in keywords.items() if name != "return_scores"}
        return super(TextGenerationPipeline, self._twin(generate))._forward(inputs, **keywords)

    def postprocess(self, model_outputs: Any, *args: Any, **keywords: Any) -> Any:
        others = {name: value for name, value in model_outputs.items() if name != _SCORES}
        records = super().postprocess(others, *args, **keywords)
        if _SCORES not in model_outputs:
            return records
        scores = model_outputs[_SCORES][0].tolist()
        return [{**record, "score": score} for record, score in zip(records, scores, strict=True)]

    def get_iterator(
        self,
        inputs: Any,
        num_workers: int,
        batch_size: int,
        before: Options,
        during: Options,
        after: Options,
    ) -> Iterator[Any]:
        size = None if batch_size == ANY_BATCH else batch_size
        in_order = self._needs_transformers_order() or _MAY_PAD & before.keys()
        if in_order or (settings := self._settings_for_one_search(during)) is None:
            return super().get_iterator(inputs, num_workers, size or 1, before, during, after)
        prompts = (self._locked(self.preprocess, each, before) for each in items_of(inputs))
        with_scores = bool(during.get("return_scores"))
        results = (
            self._locked(self.postprocess, outputs, after)
            for window in windows(prompts, LARGEST_WINDOW if isinstance(inputs, list) else 1)
            for outputs in self._forward_all(window, settings, size, with_scores)
        )
        return sized_like(inputs, results)

    def _settings_for_one_search(self, during: Options) -> dict[str, Any] | None:
        """Stock's step says what it would ask of `generate`, which differs between its versions."""
        accelerated, asked = self._runner.serving({}), {}
        if accelerated is None or accelerated.engine is None or self._runner.kind != "decoder":
            return None

        def note(input_ids: torch.Tensor, **keywords: Any) -> torch.Tensor:
            asked.update(keywords)
            return input_ids

        self._forward_with(note, {"input_ids": torch.zeros(1, 1), "prompt_text": ""}, during)
        settings = settings_of(self._runner, asked)
        if not self._runner.serving(settings) or looks_into_the_loop(settings):
            return None
        log_ignored_lengths(asked, settings)
        return settings

    def _forward_all(
        self, prompts: Sequence[Any], settings: Options, batch_size: int | None, with_scores: bool
    ) -> Iterator[dict[str, Any]]:
        batches = [(each["input_ids"], each.get("attention_mask")) for each in prompts]
        found = continued(self._runner, batches, settings, batch_size, with_scores)
        for prompt, (tokens, _), (sequences, scores) in zip(prompts, batches, found, strict=True):
            yield {
                "generated_sequence": sequences[None],
                "input_ids": tokens if tokens.shape[1] else None,
                "prompt_text": prompt["prompt_text"],
                **({_SCORES: _by_input(scores, 1)} if with_scores else {}),
            }

    @staticmethod
    def _locked(step: Callable[..., Any], value: Any, options: Options) -> Any:
        with TOKENIZER_LOCK:
            return step(value, **options)


def _by_input(scores: Sequence[float], inputs: int) -> torch.Tensor:
    return torch.tensor(scores, dtype=torch.float64, device="cpu").view(inputs, -1)
