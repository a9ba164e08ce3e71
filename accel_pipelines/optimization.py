"""`optimize`: what the factory does to a model, for people with their own loop."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
import transformers

from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.encoder_forward import needs_gradients
from accel_pipelines.dropin.accelerators.encoder_runner import EncoderRunner
from accel_pipelines.dropin.accelerators.generation_runners import (
    DecoderRunner,
    Seq2SeqRunner,
    SpeechRunner,
)
from accel_pipelines.dropin.accelerators.names import AUTO, NONE
from accel_pipelines.dropin.accelerators.protocol import Acceleration, Deferred
from accel_pipelines.dropin.accelerators.registry import accelerator_named
from accel_pipelines.dropin.accelerators.runner import Runner
from accel_pipelines.dropin.hf.copies import (
    CopyOnConversion,
    copy_around,
    shallow_copy,
    shared_copy,
)
from accel_pipelines.dropin.hf.customization import refuse_hooked
from accel_pipelines.dropin.hf.patching import (
    MethodPatch,
    is_within_a_patch,
    patches_in,
    within_a_patch,
)
from accel_pipelines.dropin.hf.repairs import repaired_copy
from accel_pipelines.dropin.hf.watch import one_call
from accel_pipelines.dropin.loading.arguments import PipelineArguments, dtype_name
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.dropin.pipelines.generate_call import call_generate, runs_own_generate
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.kinds import is_whisper, kind_of

_TRAINING_NOTES = ("training runs on the model's own modules, in its own dtype",)


def optimize(
    model: Any,
    accelerator: str = "auto",
    optimizer: torch.optim.Optimizer | None = None,
    *,
    accelerator_options: Mapping[str, Any] | None = None,
    precision: str | None = None,
    dtype: torch.dtype | str | None = None,
    threads: int | None = None,
    fallback: bool = True,
) -> Any:
    """Return a model of the same class, whose `generate` is accelerated, and its `forward` too
    unless it is an encoder-decoder.

    Given an optimizer, return the model and the optimizer, ready to train. Use the returned ones.
    The keywords are those of `pipeline`, and the model's `acceleration` says how it runs. A module
    that holds transformers models, such as a `SentenceTransformer`, gets those accelerated.
    """
    if not (parts := _models_in(model)):
        raise TypeError(f"optimize takes a loaded transformers model, not {type(model).__name__}.")
    arguments = PipelineArguments.parse(device=parts[0].device, dtype=dtype or "auto")
    accel_config = AcceleratorConfig.parse(
        accelerator, accelerator_options, precision, threads, fallback, arguments
    )
    if parts[0] is not model:
        fast = _with_parts_optimized(model, parts, accel_config, training=optimizer is not None)
    elif optimizer is None:
        fast = optimized(repaired_copy(model), accel_config)
    else:
        fast, optimizer = _for_training(model, optimizer, accel_config)
    if isinstance(fast, torch.nn.Module) and (optimizer is None or any(patches_in(fast))):
        CopyOnConversion.guard(fast, model)
    return fast if optimizer is None else (fast.train(), optimizer)


def _models_in(model: Any) -> list[Any]:
    """The outermost ones."""
    has_config = isinstance(getattr(model, "config", None), transformers.PretrainedConfig)
    if has_config and hasattr(model, "can_generate"):
        return [model]
    children = model.children() if isinstance(model, torch.nn.Module) else ()
    return [part for child in children for part in _models_in(child)]


def _with_parts_optimized(
    container: Any, parts: list[Any], accel_config: AcceleratorConfig, training: bool
) -> Any:
    twins = {id(part): optimized(part, accel_config, _TRAINING_NOTES * training) for part in parts}
    fast, first = copy_around(container, twins), twins[id(parts[0])]
    fast.acceleration = first.acceleration
    for patch in patches_in(first):
        if isinstance(patch, _AcceleratedMethod):
            patch.reporters.append(fast)
    return fast


def optimized(model: Any, accel_config: AcceleratorConfig, notes: tuple[str, ...] = ()) -> Any:
    try:
        refuse_hooked(model)
    except UnsupportedError as error:  # A twin would copy whatever the hooks belong to.
        if accel_config.accelerator != NONE:
            accel_config.fall_back(str(error))
        slow = shallow_copy(model)
        precision = dtype_name(getattr(model, "dtype", torch.float32))
        where, notes = str(model.device), (f"fell back: {error}", *notes)
        slow.acceleration = Acceleration(accel_config.accelerator, NONE, precision, where, notes)
        return slow
    twin = shared_copy(model)
    kind = kind_of(twin)
    make_runner = SpeechRunner if kind == "seq2seq" and is_whisper(twin.config) else _RUNNERS[kind]
    runner = make_runner(accel_config, Checkpoint(twin))
    patch = patch_model(runner, twin, notes)
    runner.prepare()
    patch.report()
    return twin


def patch_model(runner: Runner, model: Any, notes: tuple[str, ...] = ()) -> "_AcceleratedMethod":
    """`model` is the runner's own."""
    patch = (_PatchedForward if runner.kind == "encoder" else _Generate)(model, runner, notes)
    if runner.kind == "decoder":
        _ForwardOfADecoder(model, runner, notes)
    elif patch.method != "forward":
        _ForwardBesideGenerate(patch)
    patch.report()
    return patch


def _for_training(model: Any, optimizer: Any, accel_config: AcceleratorConfig) -> tuple[Any, Any]:
    name, notes = accel_config.named, list(_TRAINING_NOTES)
    if name not in (AUTO, NONE):
        plan = EncoderRunner(accel_config, Checkpoint(model)).plan()
        try:
            trainable = accelerator_named(name).for_training(model, optimizer, plan)
        except UnsupportedError as error:
            reason = f"{accel_config.title_of(name)} cannot train: {error}"
            if not isinstance(error, Deferred):
                accel_config.fall_back(reason)
            trainable, accel_config = None, replace(accel_config, named=AUTO, options={})
            notes.append(reason)
        if trainable is not None:
            report = Acceleration(accel_config.accelerator, name, plan.precision, str(plan.device))
            trainable[0].acceleration = report
            return trainable[0].train(), trainable[1]
    return optimized(model, accel_config, tuple(notes)).train(), optimizer


class _AcceleratedMethod(MethodPatch):
    def __init__(self, model: Any, runner: Runner, notes: tuple[str, ...]) -> None:
        super().__init__(model)
        self._notes = notes
        self.runner: Any = runner
        self.reporters = [model]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with within_a_patch(), one_call():
            return self._call(*args, **kwargs)

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        if torch.jit.is_tracing():  # type: ignore[attr-defined]
            return self.original(*args, **kwargs)
        if reason := self._reason_to_bypass(args, kwargs):
            is_planned = self._notes and self.module.training and self.method == "forward"
            if not is_planned:
                self.runner.note_slow_path(reason, is_unexpected=True)
            self.runner.note_bypass()
            self.report()
            return self.original(*args, **kwargs)
        try:
            return self._run(*args, **kwargs)
        finally:
            self.report()

    def report(self) -> None:
        report = self.runner.acceleration
        for reporter in self.reporters:
            reporter.acceleration = replace(report, notes=report.notes + self._notes)

    def note_own_forward(self) -> None:
        if not self.module.training:
            self.runner.note_slow_path(
                "only generate is accelerated, and forward is the model's own"
            )
        self.runner.note_bypass()
        self.report()

    def _reason_to_bypass(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        if self.module.training:
            return f"in training mode, {self.method} runs on the model's own modules; call eval()"
        return None

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


class _ForwardBesideGenerate(MethodPatch):
    """It only says that it is not accelerated."""

    def __init__(self, generate: _AcceleratedMethod) -> None:
        super().__init__(generate.module)
        self._generate = generate

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and not is_within_a_patch.get():
            self._generate.note_own_forward()
        return self.original(*args, **kwargs)


class _PatchedForward(_AcceleratedMethod):
    def _reason_to_bypass(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        if reason := super()._reason_to_bypass(args, kwargs):
            return reason
        tracked = any(getattr(each, "requires_grad", False) for each in (*args, *kwargs.values()))
        if tracked or needs_gradients(self.module):
            return "a call with gradients runs on the model's own modules; use torch.no_grad()"
        return None

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        return self.runner.forward(self.by_name(args, kwargs), self.original)


class _ForwardOfADecoder(_PatchedForward):
    """Beside its `generate`. Only the engine serves it."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or is_within_a_patch.get():
            return self.original(*args, **kwargs)
        if not self.module.training:
            return super().__call__(*args, **kwargs)
        self.note_own_forward()
        return self.original(*args, **kwargs)

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        # Asking packs a changed model again, which a call that passes it by can do without.
        passes_by = torch.jit.is_tracing() or self._reason_to_bypass(args, kwargs)  # type: ignore[attr-defined]
        if passes_by or self.runner.serves_forward():
            return super()._call(*args, **kwargs)
        self.note_own_forward()
        return self.original(*args, **kwargs)


class _Generate(_AcceleratedMethod):
    method = "generate"

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.runner, SpeechRunner):
            from accel_pipelines.dropin.pipelines.transcribing import generate_for_caller

            return generate_for_caller(self.runner, **self.by_name(args, {}), **kwargs)
        if runs_own_generate(self.runner):
            return self.runner.call_generate(self.runner.serving({}), args, kwargs)
        return call_generate(self.runner, **self.by_name(args, {}), **kwargs)


_RUNNERS: dict[str, Callable[[AcceleratorConfig, Checkpoint], Runner]] = {
    "encoder": EncoderRunner,
    "decoder": DecoderRunner.lenient,
    "seq2seq": Seq2SeqRunner,
}
