"""What the runners of encoders and of decoders share: one call of the model's `forward`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import torch

from accel_pipelines.dropin.accelerators.decoder_forward import DecoderForward
from accel_pipelines.dropin.accelerators.protocol import Accelerated
from accel_pipelines.dropin.accelerators.runner import Runner
from accel_pipelines.dropin.accelerators.stock import without_dropout
from accel_pipelines.dropin.hf.backbone import without_peft
from accel_pipelines.dropin.hf.lazy_cache import LazyCache
from accel_pipelines.errors import UnsupportedError

_Batch = TypeVar("_Batch")
_DECIDE_THE_CACHE = ("input_ids", "attention_mask", "position_ids")


class ForwardRunner(Runner):
    def forward(self, inputs: Mapping[str, Any], original: Callable[..., Any] | None = None) -> Any:
        """`original` is the model's own `forward`, if a patch has taken its place."""

        def run(model: Any, batch: Mapping[str, Any]) -> Any:
            if isinstance(model, DecoderForward):
                kept = {name: _copied(batch.get(name)) for name in _DECIDE_THE_CACHE}
                return model(LazyCache(partial(self._own_cache, model, revision, kept)), **batch)
            own = original is not None and model is self._checkpoint.model
            return (original if own else model)(**batch)  # type: ignore[misc]

        with self._lock:
            accelerated, revision = self._serving_forward(inputs), self._revision
        return self._run_or_fall_back(accelerated, run, [inputs])[0]

    def _serving_forward(self, inputs: Mapping[str, Any]) -> Accelerated | None:
        raise NotImplementedError

    def _own_cache(
        self, served: DecoderForward, revision: int | None, inputs: Mapping[str, Any]
    ) -> Any:
        """Of an earlier call, from the model's own modules."""
        with self._lock:
            if self._checkpoint.revision(self._accel_config.threads) != revision:
                raise RuntimeError(
                    "This cache is computed when it is first read, and the model has changed "
                    "since the call. Pass use_cache=True to have it computed at once."
                )
            self.note("a cache that is read is computed on the model's own modules")
            model = without_peft(self.slow_model())
            with torch.no_grad(), without_dropout(model):
                return served.own_cache(model, inputs)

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


def _copied(value: Any) -> Any:
    """The caller may write to an input later."""
    return value.clone() if isinstance(value, torch.Tensor) else value
