"""transformers' text-generation pipeline, with all of a call's prompts in one search."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
import transformers

from accel_pipelines.accelerators.generation_runners import DecoderRunner
from accel_pipelines.accelerators.report import Acceleration
from accel_pipelines.accelerators.request import Request
from accel_pipelines.hf.weightless import WeightlessModel
from accel_pipelines.loading.checkpoint import Checkpoint
from accel_pipelines.pipelines.base import Pipeline
from accel_pipelines.pipelines.generate_call import (
    call_generate,
    continued,
    looks_into_the_loop,
    settings_of,
)
from accel_pipelines.pipelines.inputs import (
    LARGEST_WINDOW,
    TOKENIZER_LOCK,
    LazyResults,
    items_of,
    windows,
)
from accel_pipelines.pipelines.options import Options

_ANY_BATCH = 2**31  # in place of a `batch_size` that the caller did not give
_MAY_PAD = {"padding", "tokenizer_encode_kwargs"}


class TextGenerationPipeline(Pipeline, transformers.TextGenerationPipeline):
    """Stock's steps run on a stand-in for the model, so its weights can stay in their files."""

    _stand_in: WeightlessModel | None = None
    _runner: DecoderRunner

    @classmethod
    def _built_on(cls, runner: DecoderRunner, request: Request, **arguments: Any) -> Any:
        pipe = cls.__new__(cls)
        pipe._stand_in = WeightlessModel(runner.checkpoint.model_or_placeholder)
        pipe.__init__(model=pipe._stand_in, **arguments)  # type: ignore[misc]
        pipe._runner, pipe._request, pipe._stand_in = runner, request, None
        return pipe

    @classmethod
    def _from_stock(cls, pipe: Any, model: Any, request: Request) -> Any:
        del pipe.model
        pipe.__class__, pipe._request = cls, request
        pipe.model = model
        return pipe

    @property
    def model(self) -> Any:
        """The ordinary transformers model, loaded on first need."""
        return self._runner.checkpoint.hand_out() if self._stand_in is None else self._stand_in

    @model.setter
    def model(self, model: Any) -> None:
        if self._stand_in is None:  # One from `optimize` keeps its own way to run.
            own = getattr(vars(model).get("generate"), "runner", None)
            self._runner = own or DecoderRunner.for_text_generation(
                self._request, Checkpoint(model)
            )
            self._runner.prepare()

    @property
    def dtype(self) -> torch.dtype:
        return self._runner.checkpoint.dtype

    @property
    def acceleration(self) -> Acceleration:
        return self._runner.acceleration

    def __repr__(self) -> str:
        name = self._runner.checkpoint.config.name_or_path
        return f"{type(self).__name__}({name}, {self.acceleration})"

    def check_model_type(self, supported_models: Any) -> None:
        """It is built directly only on a family of the engine's."""

    def __call__(self, text_inputs: Any, **keywords: Any) -> Any:
        if isinstance(text_inputs, list) and not text_inputs:
            return []
        size = keywords.pop("batch_size", None) or self._batch_size or _ANY_BATCH
        return super().__call__(text_inputs, batch_size=size, **keywords)

    def _forward(self, model_inputs: Any, **keywords: Any) -> Any:
        return self._forward_with(partial(call_generate, self._runner), model_inputs, keywords)

    def _forward_with(self, generate: Callable[..., Any], inputs: Any, keywords: Options) -> Any:
        twin = copy.copy(self)
        twin._stand_in = WeightlessModel(self._runner.checkpoint.model_or_placeholder)
        twin._stand_in.generate = generate
        return super(TextGenerationPipeline, twin)._forward(inputs, **keywords)

    def get_iterator(
        self,
        inputs: Any,
        num_workers: int,
        batch_size: int,
        before: Options,
        during: Options,
        after: Options,
    ) -> Iterator[Any]:
        size = None if batch_size == _ANY_BATCH else batch_size
        in_order = self._needs_transformers_order() or _MAY_PAD & before.keys()
        if in_order or (settings := self._settings_for_one_search(during)) is None:
            return super().get_iterator(inputs, num_workers, size or 1, before, during, after)
        prompts = (self._locked(self.preprocess, each, before) for each in items_of(inputs))
        results = (
            self._locked(self.postprocess, outputs, after)
            for window in windows(prompts, LARGEST_WINDOW if isinstance(inputs, list) else 1)
            for outputs in self._forward_all(window, settings, size)
        )
        return LazyResults(results, len(inputs)) if hasattr(inputs, "__len__") else results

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
        is_served = self._runner.serving(settings) and not looks_into_the_loop(settings)
        return settings if is_served else None

    def _forward_all(
        self, prompts: Sequence[Any], settings: Options, batch_size: int | None
    ) -> Iterator[dict[str, Any]]:
        batches = [(each["input_ids"], each.get("attention_mask")) for each in prompts]
        found = continued(self._runner, batches, settings, batch_size)
        for prompt, (tokens, _), sequences in zip(prompts, batches, found, strict=True):
            yield {
                "generated_sequence": sequences[None],
                "input_ids": tokens if tokens.shape[1] else None,
                "prompt_text": prompt["prompt_text"],
            }

    @staticmethod
    def _locked(step: Callable[..., Any], value: Any, options: Options) -> Any:
        with TOKENIZER_LOCK:
            return step(value, **options)
