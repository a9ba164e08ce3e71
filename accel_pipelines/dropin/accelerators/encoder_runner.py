"""The runner for models that answer in one forward pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from torch import Tensor

from accel_pipelines.common.batching import BatchLimits
from accel_pipelines.dropin.accelerators.encoder_stack import GROUP_TOKENS
from accel_pipelines.dropin.accelerators.examples import gives_tuples, tensors_of
from accel_pipelines.dropin.accelerators.padding import Padder, split
from accel_pipelines.dropin.accelerators.protocol import READS_PADDING, Accelerated
from accel_pipelines.dropin.accelerators.runner import Runner
from accel_pipelines.errors import UnsupportedError

_Batch = TypeVar("_Batch")
_ASKED_IN_CONFIGS = ("output_attentions", "output_hidden_states")
_TOKENS_ON_TORCH = 1024
_TOKENS_ON_A_GPU = 8192


@dataclass(frozen=True)
class ForwardRequest:
    """`deliver` gets each item's index and outputs, in any order and from any thread."""

    items: Sequence[Mapping[str, Tensor]]  # each as the tokenizer gives one text
    deliver: Callable[[int, dict[str, Tensor]], None]
    batch_size: int | None = None
    reads_padding: bool = False


class EncoderRunner(Runner):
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
        """Each item gets the outputs that it would get alone."""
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
