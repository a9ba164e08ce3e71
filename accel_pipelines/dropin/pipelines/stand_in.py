"""A pipeline of transformers' own whose steps run on a stand-in for the model, so that the weights
can stay in their files."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

import torch

from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.generation_runners import Seq2SeqRunner
from accel_pipelines.dropin.accelerators.protocol import Acceleration
from accel_pipelines.dropin.hf.watch import one_call
from accel_pipelines.dropin.hf.weightless import WeightlessModel
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.dropin.pipelines.base import Pipeline

ANY_BATCH = 2**31  # in place of a `batch_size` that the caller did not give


class StandInPipeline(Pipeline):
    _runner_class: ClassVar[type[Seq2SeqRunner]]
    _stand_in: WeightlessModel | None = None
    _request = AcceleratorConfig.automatic()
    _runner: Any

    @classmethod
    def _built_on(cls, runner: Seq2SeqRunner, request: AcceleratorConfig, **arguments: Any) -> Any:
        pipe = cls.__new__(cls)
        pipe._stand_in = WeightlessModel(runner.checkpoint.model_or_placeholder)
        pipe.__init__(model=pipe._stand_in, **arguments)  # type: ignore[misc]
        pipe._runner, pipe._request, pipe._stand_in = runner, request, None
        return pipe

    @classmethod
    def _from_stock(cls, pipe: Any, model: Any, request: AcceleratorConfig) -> Any:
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
            self._runner = own or self._runner_class.lenient(self._request, Checkpoint(model))
            self._runner.prepare()

    @property
    def dtype(self) -> torch.dtype:
        return (self._stand_in or self._runner.checkpoint).dtype

    @property
    def acceleration(self) -> Acceleration:
        return self._runner.acceleration

    def __repr__(self) -> str:
        name = self._runner.checkpoint.config.name_or_path
        return f"{type(self).__name__}({name}, {self.acceleration})"

    def check_model_type(self, supported_models: Any) -> None:
        """It is built directly only on a family of the engine's."""

    def _call(self, inputs: Any, keywords: dict[str, Any]) -> Any:
        if isinstance(inputs, list) and not inputs:
            return []
        size = keywords.pop("batch_size", None) or self._batch_size or ANY_BATCH
        with one_call():
            return super().__call__(inputs, batch_size=size, **keywords)

    def _twin(self, generate: Callable[..., Any] | None = None) -> Any:
        """This pipeline, on a stand-in that has this `generate`."""
        twin = copy.copy(self)
        twin._stand_in = WeightlessModel(self._runner.checkpoint.model_or_placeholder)
        twin._stand_in.generate = generate
        return twin
