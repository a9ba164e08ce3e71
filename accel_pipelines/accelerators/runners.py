"""A runner for each kind of model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from accel_pipelines.accelerators import stock
from accel_pipelines.accelerators.examples import gives_tuples, tensors_of
from accel_pipelines.accelerators.names import NONE
from accel_pipelines.accelerators.padding import Padder, split
from accel_pipelines.accelerators.protocol import Accelerated
from accel_pipelines.accelerators.report import Acceleration
from accel_pipelines.accelerators.runner import Runner
from accel_pipelines.accelerators.runner_protocols import READS_PADDING, ForwardRequest
from accel_pipelines.common.batching import BatchLimits
from accel_pipelines.engine.model.encoder_stack import GROUP_TOKENS
from accel_pipelines.engine.model.export import write_modules
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, with_limit
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.parallel.cores import torch_threads
from accel_pipelines.parallel.pool import parallel_map
from accel_pipelines.shortlist import Shortlist

_Batch = TypeVar("_Batch")
_ASKED_IN_CONFIGS = ("output_attentions", "output_hidden_states")
_TOKENS_ON_TORCH = 1024
_TOKENS_ON_A_GPU = 8192


class Seq2SeqRunner(Runner):
    """Implements `GenerationRunner`."""

    kind = "seq2seq"
    _serves_own_settings = True

    @property
    def acceleration(self) -> Acceleration:
        return self._report(self._used if self._serves_own_settings else NONE)

    @property
    def threads(self) -> int | None:
        return self._request.threads

    @property
    def shortlist(self) -> Shortlist | None:
        return self._request.shortlist

    def use_threads(self, threads: int) -> None:
        with self._lock:
            self._request = replace(self._request, threads=threads)
            self._reset()

    def start(self, settings: Mapping[str, Any]) -> None:
        served = self.serving(settings) is not None
        self._serves_own_settings = served or self._used == NONE
        if served:
            self._checkpoint.release()
        else:
            self.slow_model()  # So that a call does not wait for it.

    def generate(self, job: GenerationRequest) -> list[list[Hypothesis]]:
        accelerated = self.serving(job.settings)
        if accelerated is not None and accelerated.on_kernels:
            return accelerated.run(job)
        with self._lock, torch_threads(self._request.threads):
            if accelerated is not None:
                return _by_limit(accelerated.run, job)
            if self.shortlist is not None:
                within = partial(stock.generate_within, shortlist=self.shortlist.tokens)
                return _by_limit(partial(within, self.slow_model()), job)
            return _by_limit(partial(stock.generate, self.slow_model()), job)

    def write_modules(self, folder: Path) -> None:
        try:
            write_modules(self._checkpoint.model, folder)
        except UnsupportedError as error:
            raise UnsupportedError(f"Cannot export: {error}.") from None


def _by_limit(
    generate: Callable[[GenerationRequest], list[list[Hypothesis]]], job: GenerationRequest
) -> list[list[Hypothesis]]:
    """For a way to generate that has one limit for all of its inputs."""
    if job.new_tokens is None:
        return generate(job)
    found: dict[int, list[Hypothesis]] = {}
    for limit in dict.fromkeys(job.new_tokens):
        indices = [index for index, own in enumerate(job.new_tokens) if own == limit]
        sources, settings = (
            [job.sources[index] for index in indices],
            with_limit(job.settings, limit),
        )
        part = replace(job, sources=sources, settings=settings, new_tokens=None)
        found.update(zip(indices, generate(part), strict=True))
    return [found[index] for index in range(len(found))]


class _WholeModelRunner(Runner):
    def _run_each(
        self, accelerated: Accelerated | None, run: Callable[[_Batch], Any], batches: list[_Batch]
    ) -> list[Any]:
        threads = self.plan().threads
        if accelerated is not None and accelerated.on_kernels:
            return parallel_map(run, batches, threads, 1 if accelerated.interleaved else threads)
        with self._lock, torch.no_grad(), torch_threads(self._threads_for_torch()):
            return list(map(run, batches))

    def _threads_for_torch(self) -> int:
        return self._request.threads or min(self.plan().threads, torch.get_num_threads())


class EncoderRunner(_WholeModelRunner):
    """Implements `ForwardRunner`."""

    kind = "encoder"

    def forward(self, inputs: Mapping[str, Any], original: Callable[..., Any] | None = None) -> Any:
        """`original` is the model's own `forward`, if a patch has taken its place."""

        def run(model: Any, batch: Mapping[str, Any]) -> Any:
            own = original is not None and model is self._checkpoint.model
            return (original if own else model)(**batch)  # type: ignore[misc]

        config = self._checkpoint.config
        asked = {name: True for name in _ASKED_IN_CONFIGS if getattr(config, name, False)}
        return self._run_or_fall_back(self.serving({**asked, **inputs}), run, [inputs])[0]

    def forward_each(self, job: ForwardRequest) -> None:
        names = {name: value for item in job.items for name, value in item.items()}
        accelerated = self.serving({**names, READS_PADDING: job.reads_padding})
        padder, device = Padder(self._checkpoint.model), self._checkpoint.device
        tokens = _TOKENS_ON_TORCH if device.type == "cpu" else _TOKENS_ON_A_GPU
        if accelerated is not None and accelerated.on_kernels:
            tokens = GROUP_TOKENS

        named_outputs = {"return_dict": True} if gives_tuples(self._checkpoint.config) else {}

        def run(model: Any, batch: Sequence[int]) -> None:
            items = [job.items[index] for index in batch]
            inputs = {name: each.to(device) for name, each in padder.join(items).items()}
            outputs = model(**inputs, **named_outputs)
            on_cpu = {name: tensor.cpu() for name, tensor in tensors_of(outputs).items()}
            for index, own in zip(batch, split(on_cpu, items), strict=True):
                job.deliver(index, own)

        limits = BatchLimits(job.batch_size or tokens, tokens)
        self._run_or_fall_back(accelerated, run, padder.batches(job.items, limits))

    def _run_or_fall_back(
        self,
        accelerated: Accelerated | None,
        run: Callable[[Any, _Batch], Any],
        batches: list[_Batch],
    ) -> list[Any]:
        """Some batches show only on their way through the model that they cannot be served."""
        if accelerated is None:
            return self._run_each(None, partial(run, self.slow_model()), batches)

        def attempt(batch: _Batch) -> Any:
            try:
                return run(accelerated.run, batch)
            except UnsupportedError as error:
                return error

        results = self._run_each(accelerated, attempt, batches)
        for index, result in enumerate(results):
            if isinstance(result, UnsupportedError):
                self.fall_back(str(result))
                [results[index]] = self._run_or_fall_back(None, run, [batches[index]])
        return results


class DecoderRunner(_WholeModelRunner):
    kind = "decoder"

    def generate(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """`original` is the model's own `generate`."""
        accelerated, own = self.serving({}), self._checkpoint.model
        model = accelerated.run if accelerated else self.slow_model()
        model.generation_config = own.generation_config
        generate = original if model is own else model.generate
        return self._run_each(accelerated, lambda _: generate(*args, **kwargs), [None])[0]
