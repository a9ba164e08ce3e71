"""Length-sorted batches for transformers' pipelines that need one forward pass for each text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, ClassVar

from torch import Tensor
from transformers.pipelines.base import ChunkPipeline

from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.encoder_runner import EncoderRunner, ForwardRequest
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.dropin.pipelines.base import FORWARD_STEPS, Pipeline
from accel_pipelines.errors import LengthLimitWarning, warn
from accel_pipelines.models.registry import PADDED_TYPES
from accel_pipelines.translate.on_engine.inputs import (
    LARGEST_WINDOW,
    TOKEN_INPUTS,
    TOKENIZER_LOCK,
    checked_text,
    items_of,
    refuse_huge,
    sized_like,
    too_long,
    windows,
)
from accel_pipelines.translate.on_engine.options import Options


class AcceleratedPipeline(Pipeline):
    """The factory attaches the runner, once transformers has built the rest."""

    _runner: EncoderRunner

    def _attach(self, accel_config: AcceleratorConfig, is_callers_model: bool) -> None:
        self._accel_config = accel_config
        self._runner, self._held = self._runner_for(self._held, is_callers_model), None

    def _runner_for(self, model: Any, is_callers_model: bool = True) -> EncoderRunner:
        runner = EncoderRunner(self._accel_config, Checkpoint(model))
        if not is_callers_model:
            runner.checkpoint.withhold()
        runner.prepare()
        return runner


class Batched(AcceleratedPipeline):
    """Keeps the pipeline's own `preprocess` and `postprocess`, and replaces what lies between."""

    truncation_argument: ClassVar[str] = "truncation=True"
    # For a pipeline that cuts long texts without being asked: how to avoid that.
    remedy_for_cutting: ClassVar[str | None] = None

    def __call__(self, inputs: Any, *args: Any, **keywords: Any) -> Any:
        inputs = self._as_transformers_takes(inputs)
        if isinstance(inputs, list) and not inputs:
            return []
        return super().__call__(inputs, *args, **self._with_batch_size(keywords))

    def _with_batch_size(self, keywords: Options) -> dict[str, Any]:
        """It is only a cap, where transformers would take one at a time."""
        size = keywords.get("batch_size", self._batch_size)
        if size is not None and size < 1:
            raise ValueError(f"batch_size must be a whole number from 1 up, not {size!r}.")
        return {**keywords, "batch_size": size or LARGEST_WINDOW}

    def run_single(self, inputs: Any, before: Options, during: Options, after: Options) -> Any:
        if self._needs_transformers_order() and self._overridden(*FORWARD_STEPS):
            return super().run_single(inputs, before, during, after)
        return self._answer([self._chunks(inputs, 0, before)], self._batch_size, after)[0]

    def get_iterator(
        self,
        inputs: Any,
        num_workers: int,
        batch_size: int,
        before: Options,
        during: Options,
        after: Options,
    ) -> Iterator[Any]:
        chunked = (self._chunks(each, index, before) for index, each in enumerate(items_of(inputs)))
        results: Iterator[Any] = (
            result
            for window in windows(chunked, LARGEST_WINDOW if isinstance(inputs, list) else 1)
            for result in self._answer(window, batch_size, after)
        )
        if self._needs_transformers_order():
            results = (self.run_single(each, before, during, after) for each in items_of(inputs))
        return sized_like(inputs, results)

    def _chunks(self, one: Any, index: int, before: Options) -> list[Mapping[str, Any]]:
        """The model runs once for each: a label to test, or a window of a long text."""
        limit = self._position_limit()
        if isinstance(one, str | Number | None) and not self._overridden("preprocess"):
            one = checked_text(one, index)
            if limit is not None and not self._takes_any_length(before):
                refuse_huge(one, index, limit, self.truncation_argument)
        with TOKENIZER_LOCK:
            made = self.preprocess(one, **before)
            chunks = list(made) if isinstance(self, ChunkPipeline) else [made]
        longest = max(chunk["input_ids"].shape[-1] for chunk in chunks)
        if limit is not None and longest > limit:
            raise too_long(index, limit, self.truncation_argument)
        full = longest >= self.tokenizer.model_max_length
        if full and self.remedy_for_cutting and "tokenizer_params" not in before:
            warn(
                f"The input at index {index} was cut to the model's {longest} tokens. "
                f"{self.remedy_for_cutting}",
                LengthLimitWarning,
            )
        return chunks

    def _takes_any_length(self, before: Options) -> bool:
        options = before.get("tokenizer_kwargs", before)
        truncates = options.get("truncation", options.get("max_length"))
        return bool(truncates) or isinstance(self, ChunkPipeline)

    def _position_limit(self) -> int | None:
        config = self.model.config
        return (
            PADDED_TYPES[config.model_type](config) if config.model_type in PADDED_TYPES else None
        )

    def _answer(
        self, inputs: Sequence[list[Mapping[str, Any]]], batch_size: int | None, after: Options
    ) -> list[Any]:
        places = [(index, at) for index, chunks in enumerate(inputs) for at in range(len(chunks))]
        arrived: list[dict[int, Any]] = [{} for _ in inputs]
        results: list[Any] = [None] * len(inputs)

        def deliver(item: int, outputs: dict[str, Tensor]) -> None:
            """Logits can be large, so an input is finished as soon as it is whole."""
            index, at = places[item]
            with TOKENIZER_LOCK:
                own = arrived[index]
                own[at] = self._joined(inputs[index][at], outputs)
                if len(own) == len(inputs[index]):
                    whole = [own.pop(place) for place in range(len(own))]
                    chunked = isinstance(self, ChunkPipeline)
                    results[index] = self.postprocess(whole if chunked else whole[0], **after)

        names = {*TOKEN_INPUTS, *self.tokenizer.model_input_names}
        items = [
            {name: value for name, value in inputs[index][at].items() if name in names}
            for index, at in places
        ]
        self._runner.forward_each(
            ForwardRequest(items, deliver, batch_size, self._reads_padding(items))
        )
        return results

    def _joined(self, chunk: Mapping[str, Any], outputs: dict[str, Tensor]) -> Any:
        """What `postprocess` gets for one chunk."""
        return {**chunk, **{name: tensor.float() for name, tensor in outputs.items()}}

    def _reads_padding(self, items: Iterable[Mapping[str, Tensor]]) -> bool:
        return False
