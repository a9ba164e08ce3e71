"""A pipeline of transformers' own whose steps run on a stand-in for the model, so that the weights
can stay in their files."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.generation_runners import Seq2SeqRunner
from accel_pipelines.dropin.hf.watch import one_call
from accel_pipelines.dropin.hf.weightless import WeightlessModel
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.dropin.pipelines.base import Pipeline

ANY_BATCH = 2**31  # in place of a `batch_size` that the caller did not give


class StandInPipeline(Pipeline):
    _runner_class: ClassVar[type[Seq2SeqRunner]]

    @classmethod
    def _built_on(
        cls, runner: Seq2SeqRunner, accel_config: AcceleratorConfig, **arguments: Any
    ) -> Any:
        pipe = cls.__new__(cls)
        pipe.__init__(model=WeightlessModel(runner.checkpoint.model_or_placeholder), **arguments)  # type: ignore[misc]
        pipe._runner, pipe._accel_config, pipe._held = runner, accel_config, None
        return pipe

    @classmethod
    def _from_stock(cls, pipe: Any, model: Any, accel_config: AcceleratorConfig) -> Any:
        del pipe.model
        pipe.__class__, pipe._accel_config = cls, accel_config
        pipe._replace_model(model)
        return pipe

    def _runner_for(self, model: Any) -> Seq2SeqRunner:
        own = getattr(vars(model).get("generate"), "runner", None)  # from `optimize`
        runner: Seq2SeqRunner = own or self._runner_class.lenient(
            self._accel_config, Checkpoint(model)
        )
        runner.prepare()
        return runner

    def _replace_model(self, model: Any) -> None:
        self._runner = self._runner_for(model)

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
        stand_in = WeightlessModel(self._checkpoint.model_or_placeholder)
        twin = copy.copy(self)
        twin._held, stand_in.generate = stand_in, generate
        return twin
