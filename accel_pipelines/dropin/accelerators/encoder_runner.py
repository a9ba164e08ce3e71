"""The runner for models that answer in one forward pass.

Calls share no batch, since that would change their scores' last digits.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from accel_pipelines.common.batching import BatchLimits
from accel_pipelines.dropin.accelerators.encoder_forward import SET_ON_CONFIG
from accel_pipelines.dropin.accelerators.encoder_stack import GROUP_TOKENS
from accel_pipelines.dropin.accelerators.examples import gives_tuples, tensors_of
from accel_pipelines.dropin.accelerators.forward_runner import ForwardRunner
from accel_pipelines.dropin.accelerators.padding import Padder, split
from accel_pipelines.dropin.accelerators.protocol import READS_PADDING, Accelerated

_TOKENS_ON_TORCH = 1024
_TOKENS_ON_A_GPU = 8192


@dataclass(frozen=True)
class ForwardRequest:
    """`deliver` gets each item's index and outputs, in any order and from any thread."""

    items: Sequence[Mapping[str, Tensor]]  # each as the tokenizer gives one text
    deliver: Callable[[int, dict[str, Tensor]], None]
    batch_size: int | None = None
    reads_padding: bool = False


class EncoderRunner(ForwardRunner):
    kind = "encoder"

    def _serving_forward(self, inputs: Mapping[str, Any]) -> Accelerated | None:
        config = self._checkpoint.config
        asked = {name: True for name in SET_ON_CONFIG if getattr(config, name, False)}
        return self.serving({**asked, **inputs})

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
