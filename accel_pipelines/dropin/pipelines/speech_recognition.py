"""transformers' speech recognition pipeline for Whisper, with a call's audio in one search."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import transformers

from accel_pipelines.common.imports import installed_version
from accel_pipelines.common.recordings import samples_of
from accel_pipelines.dropin.accelerators.generation_runners import SpeechRunner
from accel_pipelines.dropin.pipelines.stand_in import ANY_BATCH, StandInPipeline
from accel_pipelines.dropin.pipelines.transcribing import generate_from_audio, sharing_batches
from accel_pipelines.dropin.pipelines.whisper_generate import Search
from accel_pipelines.errors import warn
from accel_pipelines.parallel.pool import parallel_map
from accel_pipelines.translate.on_engine.inputs import items_of, windows
from accel_pipelines.translate.on_engine.options import Options

_Stock: Any = transformers.AutomaticSpeechRecognitionPipeline
_CHUNKS_PER_CORE = 32  # Their features wait in memory, at a megabyte or two each.
_FILES_PER_CORE = 2


@dataclass(frozen=True)
class _Results:
    """As stock's, they have a length and can be gone through again."""

    results_of: Callable[[Any], Iterator[Any]]
    inputs: Any

    def __iter__(self) -> Iterator[Any]:
        return self.results_of(self.inputs)

    def __len__(self) -> int:
        return len(self.inputs)


class AutomaticSpeechRecognitionPipeline(StandInPipeline, _Stock):
    _runner_class = SpeechRunner
    _runner: SpeechRunner
    _has_warned = False

    def __call__(self, inputs: Any, **keywords: Any) -> Any:
        self._warn_of_untimed_chunks(keywords)
        return self._call(inputs, keywords)

    def _warn_of_untimed_chunks(self, keywords: Options) -> None:
        given = {**self._preprocess_params, **self._forward_params, **keywords}
        if not given.get("chunk_length_s") or given.get("return_timestamps") or self._has_warned:
            return
        if not getattr(self._checkpoint.generation_config, "return_timestamps", False):
            self._has_warned = True
            warn(
                "With chunk_length_s and no timestamps, Whisper often stops early in a chunk, and "
                "words are lost, as in transformers. Leave chunk_length_s out, and pass "
                "return_timestamps=True."
            )

    def _without_weights(self) -> Any:
        """For the steps that read only the model's configs."""
        return self if self._held is not None else self._twin()

    def _sanitize_parameters(self, *args: Any, **keywords: Any) -> Any:
        return _Stock._sanitize_parameters(self._without_weights(), *args, **keywords)

    def preprocess(self, inputs: Any, *args: Any, **keywords: Any) -> Iterator[Any]:
        """With the extra, files need no ffmpeg program. With neither, the error names the extra."""
        inputs = os.fspath(inputs) if isinstance(inputs, os.PathLike) else inputs
        is_address = isinstance(inputs, str) and inputs.startswith(("http://", "https://"))
        is_file = isinstance(inputs, str | bytes) and not is_address
        if is_file and (installed_version("av") or not shutil.which("ffmpeg")):
            inputs = samples_of(inputs, self.feature_extractor.sampling_rate)
        return _Stock.preprocess(self._without_weights(), inputs, *args, **keywords)

    def postprocess(self, *args: Any, **keywords: Any) -> Any:
        return _Stock.postprocess(self._without_weights(), *args, **keywords)

    def _forward(self, model_inputs: Any, **keywords: Any) -> Any:
        return self._forward_with(model_inputs, keywords, self._runner.generate)

    def _forward_with(self, chunk: Any, keywords: Options, search: Search) -> Any:
        twin = self._twin(partial(generate_from_audio, self._runner, search))
        twin.model.main_input_name = "input_features"
        return _Stock._forward(twin, chunk, **keywords)

    def get_iterator(
        self,
        inputs: Any,
        num_workers: int,
        batch_size: int,
        before: Options,
        during: Options,
        after: Options,
    ) -> Iterable[Any]:
        size = None if batch_size == ANY_BATCH else batch_size
        if self._needs_transformers_order() or self._runner.serving({}) is None:
            return super().get_iterator(inputs, num_workers, size or 1, before, during, after)
        results = partial(self._results, size, before, during, after)
        if hasattr(inputs, "__len__"):
            return _Results(results, inputs)
        # A stream may be live, so its inputs wait for each other only if the caller says so.
        return chain.from_iterable(map(results, windows(inputs, size or 1, size or 1)))

    def _results(
        self, batch_size: int | None, before: Options, during: Options, after: Options, inputs: Any
    ) -> Iterator[Any]:
        chunks = self._chunks(inputs, before)
        most, outputs = _CHUNKS_PER_CORE * self._runner.plan().threads, []
        for some in windows(chunks, most if isinstance(inputs, list) else 1, most):
            on_device = (self._ensure_tensor_on_device(each, self.device) for each in some)
            tasks = [partial(self._forward_with, each, during) for each in on_device]
            for output in sharing_batches(self._runner, tasks, batch_size):
                outputs.append(self._ensure_tensor_on_device(output, "cpu"))
                if outputs[-1].pop("is_last"):
                    yield self.postprocess(outputs, **after)
                    outputs = []

    def _chunks(self, inputs: Any, before: Options) -> Iterator[Any]:
        """A list's files are decoded side by side."""
        if not isinstance(inputs, list) or len(inputs) == 1 or self._overridden("preprocess"):
            for each in items_of(inputs):
                yield from self.preprocess(each, **before)
            return
        threads = self._runner.plan().threads
        for some in windows(inputs, _FILES_PER_CORE * threads, _FILES_PER_CORE * threads):
            for own in parallel_map(lambda x: list(self.preprocess(x, **before)), some, threads, 1):
                yield from own
