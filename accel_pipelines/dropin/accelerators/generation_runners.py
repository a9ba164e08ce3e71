"""The runners for models that generate, with an encoder or without."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from accel_pipelines.dropin.accelerators import stock
from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.decoder_forward import DecoderForward
from accel_pipelines.dropin.accelerators.forward_runner import ForwardRunner
from accel_pipelines.dropin.accelerators.generate_loop import WITHOUT_CACHE, EngineModel
from accel_pipelines.dropin.accelerators.names import AUTO, NONE, ONNX_RUNTIME, XLA
from accel_pipelines.dropin.accelerators.protocol import Accelerated, Plan
from accel_pipelines.dropin.accelerators.runner import Runner
from accel_pipelines.dropin.accelerators.scripted_modules import write_modules
from accel_pipelines.dropin.hf.backbone import without_peft
from accel_pipelines.dropin.hf.patching import unpatched, within_a_patch
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.options import CALLBACKS, active_options, needs_generates_loop
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, Prompt, with_limit
from accel_pipelines.engine.scoring import Reduce
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.kinds import Kind
from accel_pipelines.parallel.cores import torch_threads
from accel_pipelines.shortlist import Shortlist
from accel_pipelines.translate.on_engine.interfaces import RunnerFacts

_Found = list[list[Hypothesis]]
_Result = TypeVar("_Result")


class Seq2SeqRunner(Runner):
    """Implements `GenerationRunner`."""

    kind: ClassVar[Kind] = "seq2seq"

    @classmethod
    def lenient(cls, accel_config: AcceleratorConfig, checkpoint: Checkpoint) -> Any:
        """For a task in which any model and option has always run under "auto": there, a fallback
        only warns."""
        runner = cls(accel_config, checkpoint)
        runner._may_refuse = accel_config.named != AUTO
        return runner

    @property
    def threads(self) -> int | None:
        return self._accel_config.threads

    @property
    def shortlist(self) -> Shortlist | None:
        return self._accel_config.shortlist

    @property
    def config(self) -> Any:
        return self._checkpoint.config

    @property
    def device_type(self) -> str:
        return self._checkpoint.device.type

    @property
    def can_score(self) -> bool:
        return self._checkpoint.is_torch

    @property
    def takes_logits_processors(self) -> bool:
        return self.shortlist is None and self.usual_acceleration.used != XLA

    def facts(self) -> RunnerFacts:
        own, usual = self._checkpoint, self.usual_acceleration
        listed = self.plan().shortlist
        return RunnerFacts(own.digest(), usual.used, usual.precision, listed, own.has_adapter)

    def load_weights(self) -> None:
        self._checkpoint.model  # noqa: B018

    def use_threads(self, threads: int) -> None:
        with self._lock:
            self._accel_config = replace(self._accel_config, threads=threads)
            self._reset()

    def start(self, settings: Mapping[str, Any]) -> None:
        """Get ready for the pipeline's own settings."""
        served = self.serving(settings) is not None
        self._serves_own_settings = served or self._chosen == NONE
        if served:
            self._checkpoint.release()
        else:
            self.slow_model()  # So that a call does not wait for it.

    def shares_batches(self, settings: Mapping[str, Any]) -> bool:
        accelerated = self.serving(settings)
        has_callbacks = not active_options(settings).isdisjoint(CALLBACKS)
        return accelerated is not None and accelerated.engine is not None and not has_callbacks

    def generate(self, job: GenerationRequest) -> _Found:
        accelerated = self.serving(job.settings)
        if accelerated is not None and accelerated.engine is not None:
            try:
                return self._on_engine(accelerated.engine, job)
            except UnsupportedError as error:
                self.fall_back(str(error))
                accelerated = None
        self._last_call = self._way(accelerated)
        return self._off_engine(accelerated, job)

    def score(
        self, prompts: Sequence[Prompt], outputs: Sequence[Sequence[int]], reduce: Reduce[_Result]
    ) -> list[_Result]:
        accelerated = self.serving({})
        if accelerated is not None and accelerated.engine is not None and self.shortlist is None:
            return accelerated.engine.score(prompts, outputs, reduce)
        with self._lock, torch_threads(self._accel_config.threads):
            found = map(partial(stock.score, self.slow_model()), prompts, outputs)
            return [reduce(index, scores) for index, scores in enumerate(found)]

    def engine_model(self, engine: Engine) -> EngineModel:
        self._last_call = self._way(self._accelerated)
        return EngineModel(self._checkpoint.model_or_placeholder, engine)

    def call_generate(
        self, accelerated: Accelerated | None, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        """`generate` itself, on a decoder's accelerated modules or else on the model's own."""
        model = self._with_own_options(accelerated)
        generate = within_a_patch()(unpatched(model, "generate"))
        return self._run_each(accelerated, lambda _: generate(*args, **keywords), [None])[0]

    def write_modules(self, folder: Path) -> None:
        try:
            write_modules(self._checkpoint.model, folder)
        except UnsupportedError as error:
            raise UnsupportedError(f"Cannot export: {error}.") from None

    def _on_engine(self, engine: Engine, job: GenerationRequest) -> _Found:
        self._last_call = self._way(self._accelerated)
        if not needs_generates_loop(job.settings):
            return engine.generate(job)
        job = replace(job, settings={**job.settings, **WITHOUT_CACHE})
        return _by_limit(partial(stock.generate, self.engine_model(engine)), job)

    def _off_engine(self, accelerated: Accelerated | None, job: GenerationRequest) -> _Found:
        with self._lock, torch_threads(self._accel_config.threads):
            if accelerated is not None:
                return _by_limit(accelerated.run, job)
            if self.shortlist is not None:
                within = partial(stock.generate_within, shortlist=self.shortlist.tokens)
                return _by_limit(partial(within, self.slow_model()), job)
            return _by_limit(partial(stock.generate, self.slow_model()), job)

    def _with_own_options(self, accelerated: Accelerated | None) -> Any:
        model = accelerated.run if accelerated else self.slow_model()
        model.generation_config = self._checkpoint.generation_config
        return model


class DecoderRunner(Seq2SeqRunner, ForwardRunner):
    kind = "decoder"

    def serves_forward(self) -> bool:
        return self._serving_forward({}) is not None

    def _serving_forward(self, inputs: Mapping[str, Any]) -> Accelerated | None:
        accelerated = self.serving({})
        if accelerated is None or accelerated.engine is None or self.device_type != "cpu":
            return None
        model = without_peft(self._checkpoint.model)
        return replace(accelerated, run=DecoderForward(model, accelerated.engine))

    def _off_engine(self, accelerated: Accelerated | None, job: GenerationRequest) -> _Found:
        generate = partial(_by_limit, partial(stock.generate, self._with_own_options(accelerated)))
        return self._run_each(accelerated, generate, [job])[0]


class SpeechRunner(Seq2SeqRunner):
    """For Whisper, whose own `generate` makes the requests."""

    def generate(self, job: GenerationRequest) -> _Found:
        accelerated = self.serving({})
        if accelerated is None or accelerated.engine is None:
            raise UnsupportedError("the model has changed during the call")
        self._last_call = self._way(accelerated)
        return accelerated.engine.generate(job)

    def call_generate(
        self, accelerated: Accelerated | None, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        if (features := keywords.get("input_features")) is not None:
            keywords = {**keywords, "input_features": features.to(self.slow_model().dtype)}
        return super().call_generate(accelerated, args, keywords)

    def _accelerate(self, name: str, model: Any, plan: Plan) -> Accelerated:
        if name in (ONNX_RUNTIME, XLA):
            raise UnsupportedError("it does not run Whisper")
        return super()._accelerate(name, model, plan)


def _by_limit(generate: Callable[[GenerationRequest], _Found], job: GenerationRequest) -> _Found:
    """For a way to generate that has one limit for all of its inputs."""
    if job.new_tokens is None:
        return generate(job)
    found: dict[int, list[Hypothesis]] = {}
    for limit in dict.fromkeys(job.new_tokens):
        indices = [index for index, own in enumerate(job.new_tokens) if own == limit]
        part = replace(job.part(indices), settings=with_limit(job.settings, limit), new_tokens=None)
        found.update(zip(indices, generate(part), strict=True))
    return [found[index] for index in range(len(found))]
