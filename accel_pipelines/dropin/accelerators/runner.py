"""Chooses the accelerator, falls back where it cannot serve, and reports which."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import torch
from torch import nn

from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.names import AUTO, NONE
from accel_pipelines.dropin.accelerators.protocol import Accelerated, Acceleration, Deferred, Plan
from accel_pipelines.dropin.accelerators.registry import (
    accelerator_named,
    automatic,
    why_none_is_automatic,
)
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.dropin.hf.customization import refuse_hooked
from accel_pipelines.dropin.hf.lora import with_adapters_merged
from accel_pipelines.dropin.loading.arguments import dtype_name
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.errors import AccelerationWarning, UnsupportedError, warn
from accel_pipelines.models.binding import BoundModel
from accel_pipelines.models.kinds import Kind
from accel_pipelines.parallel.cores import ProcessLock, torch_threads, usable_cores
from accel_pipelines.parallel.pool import parallel_map

_Batch = TypeVar("_Batch")
_DERIVED = ("_revision", "_process", "_accelerated", "_converted", "_last_call")
_inherited: list[Accelerated] = []  # Freeing one would wait for threads that the fork left behind.


class Runner:
    """What it derives from the model is made again when the model changes."""

    kind: ClassVar[Kind]
    _may_refuse = True  # whether `fallback=False` makes a fallback an error
    _serves_own_settings = True

    def __init__(self, accel_config: AcceleratorConfig, checkpoint: Checkpoint) -> None:
        self._accel_config = accel_config
        self._checkpoint = checkpoint
        self._lock = ProcessLock()
        self._chosen = NONE
        self._fast_way: tuple[str, str] | None = None  # It outlasts `_accelerated` in a pickle.
        self._notes: list[str] = []
        self._reset()

    def _reset(self) -> None:
        self._revision: int | None = None
        self._process = os.getpid()
        self._accelerated: Accelerated | None = None
        self._converted: Any = None
        self._last_call: tuple[str, str] | None = None  # what ran, and in which precision

    def __getstate__(self) -> dict[str, Any]:
        """Packed weights suit one kind of CPU, so they are made again where they arrive."""
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()

    @property
    def checkpoint(self) -> Checkpoint:
        return self._checkpoint

    @property
    def acceleration(self) -> Acceleration:
        """Of the last call, if there was one."""
        return self._report(*self._last_call) if self._last_call else self.usual_acceleration

    @property
    def usual_acceleration(self) -> Acceleration:
        """Of a call with the pipeline's own options."""
        fast = self._fast_way if self._serves_own_settings else None
        return self._report(*fast or self._way(None))

    def note_bypass(self) -> None:
        """Of a call that runs on the model's own modules, as they are."""
        self._last_call = NONE, dtype_name(self._checkpoint.dtype)

    def prepare(self) -> None:
        self.serving({})

    def serving(self, arguments: Mapping[str, Any]) -> Accelerated | None:
        """What runs a call with these settings or arguments. None means the slow way."""
        with self._lock:
            self._follow_model()
            accelerated = self._accelerated
            if accelerated is not None and (lacking := accelerated.unsupported(arguments)):
                title = self._accel_config.title_of(self._chosen)
                self.fall_back(f"{title} does not have {', '.join(lacking)}")
                return None
            return accelerated

    def slow_model(self) -> Any:
        model, dtype = self._checkpoint.model, self._accel_config.float_dtype
        if dtype in (None, model.dtype) or not isinstance(model, nn.Module):
            return model
        if self._converted is None:
            self._converted = shared_copy(model, dtype)
        return self._converted

    def fall_back(self, reason: str, instead: str = NONE) -> None:
        if instead == NONE and (slow := self._slow_precision()) != self._fast_precision():
            reason += f" (the slow way runs in {slow}, not {self._fast_precision()})"
        accel_config = (
            self._accel_config if self._may_refuse else replace(self._accel_config, fallback=True)
        )
        if not accel_config.fallback or self.note(f"fell back: {reason}"):
            accel_config.fall_back(reason, instead)

    def note_slow_path(self, reason: str, is_unexpected: bool = False) -> None:
        if self._accel_config.accelerator != NONE and self.note(reason):
            self._accel_config.warn_of_slow_path(reason, is_unexpected)

    def plan(self) -> Plan:
        accel_config = self._accel_config
        threads = accel_config.threads or usable_cores()
        shortlist = accel_config.shortlist.tokens if accel_config.shortlist else ()
        precision, device, is_named = (
            self._precision(),
            self._checkpoint.device,
            accel_config.precision,
        )
        return Plan(precision, device, threads, accel_config.options, shortlist, bool(is_named))

    def _run_each(
        self, accelerated: Accelerated | None, run: Callable[[_Batch], Any], batches: list[_Batch]
    ) -> list[Any]:
        threads, self._last_call = self.plan().threads, self._way(accelerated)
        if accelerated is not None and accelerated.on_kernels:
            return parallel_map(run, batches, threads, 1 if accelerated.interleaved else threads)
        with self._lock, torch.no_grad(), torch_threads(self._threads_for_torch()):
            return list(map(run, batches))

    def _threads_for_torch(self) -> int:
        return self._accel_config.threads or min(self.plan().threads, torch.get_num_threads())

    def _way(self, accelerated: Accelerated | None) -> tuple[str, str]:
        if accelerated is None:
            return NONE, self._slow_precision()
        return accelerated.used or self._chosen, self._fast_precision()

    def _report(self, used: str, precision: str) -> Acceleration:
        device = str(self._checkpoint.device)
        accel_config, notes = self._accel_config, tuple(self._notes)
        listed = len(accel_config.shortlist) if accel_config.shortlist else None
        shapes = tuple(self._accelerated.shapes) if self._accelerated else ()
        return Acceleration(
            accel_config.accelerator, used, precision, device, notes, listed, shapes
        )

    def _follow_model(self) -> None:
        accel_config, held = self._accel_config, self._accelerated
        has_copies = held is not None or accel_config.float_dtype is not None
        converts = accel_config.float_dtype not in (None, self._checkpoint.dtype)
        shared = frozenset[int]() if held is None or converts else held.shared
        revision = self._checkpoint.revision(accel_config.threads, has_copies, shared)
        if held is not None and not held.survives_fork and self._process != os.getpid():
            _inherited.append(held)
        elif revision == self._revision:
            return
        self._reset()
        if accel_config.accelerator != NONE:
            if not has_copies:  # The values to compare with are those that are copied now.
                revision = self._checkpoint.revision(accel_config.threads)
            with torch_threads(min(self.plan().threads, torch.get_num_threads())):
                model = self._checkpoint.stored or self._checkpoint.borrow()
                self._chosen, self._accelerated = self._choose(model)
            self._fast_way = self._way(self._accelerated) if self._accelerated else None
        self._revision = revision

    def _choose(self, model: Any) -> tuple[str, Accelerated | None]:
        plan, named = self.plan(), self._accel_config.named
        reasons: list[str] = []
        for name in dict.fromkeys([*[named] * (named != AUTO), *automatic(self.kind, model, plan)]):
            try:
                own = plan if name == named else replace(plan, options={})
                accelerated = self._accelerate(name, model, own)
            except Deferred as error:
                self.note(str(error))
            except UnsupportedError as error:
                reasons.append(f"{self._accel_config.title_of(name)} cannot be used: {error}")
                if name == named and not self._accel_config.fallback and self._may_refuse:
                    break
            else:
                if reasons:
                    self._explain(reasons[0], name)
                self._tell_of(accelerated)
                return name, accelerated
        if reasons:
            self._explain(reasons[0], NONE)
        else:
            self.note_slow_path(why_none_is_automatic(model, plan))
        return NONE, None

    def _accelerate(self, name: str, model: Any, plan: Plan) -> Accelerated:
        accelerator = accelerator_named(name)
        if isinstance(model, BoundModel):
            reads = accelerator.reads_stored_models
            if not (accelerator.reads_stored_decoders if self.kind == "decoder" else reads):
                model = self._checkpoint.borrow()
        elif isinstance(model, nn.Module):
            refuse_hooked(model)
            if self.kind != "decoder":  # Its calls may choose among the adapters.
                model = with_adapters_merged(model)
        elif name not in automatic(self.kind, model, plan):
            raise UnsupportedError("the model is an ONNX export")
        accelerated: Accelerated = getattr(accelerator, self.kind)(model, plan)
        return accelerated

    def _explain(self, reason: str, instead: str) -> None:
        """That "auto" took its second choice is worth a note, and no warning."""
        if self._accel_config.named == AUTO and instead != NONE:
            self.note(reason)
        else:
            self.fall_back(reason, instead)

    def _tell_of(self, accelerated: Accelerated) -> None:
        if self._precision() != (preferred := self._preferred_precision()):
            self.note(f"{preferred} needs a GPU, so these weights run in {self._precision()}")
        for note in accelerated.notes:
            self.note(note)
        for caution in accelerated.warnings:
            if self.note(caution):
                warn(f"{caution}.", AccelerationWarning)

    def _preferred_precision(self) -> str:
        accel_config = self._accel_config
        return (
            accel_config.precision
            or accel_config.exported_precision
            or dtype_name(self._checkpoint.dtype)
        )

    def _precision(self) -> str:
        precision = self._preferred_precision()
        stored_as_half = precision == "float16" and self._accel_config.precision is None
        return "float32" if stored_as_half and self._checkpoint.device.type == "cpu" else precision

    def _fast_precision(self) -> str:
        return (self._accelerated and self._accelerated.precision) or self._precision()

    def _slow_precision(self) -> str:
        convertible = self._checkpoint.is_torch and self._accel_config.float_dtype
        return dtype_name(convertible or self._checkpoint.dtype)

    def note(self, note: str) -> bool:
        """Returns whether it is news."""
        if note in self._notes:
            return False
        self._notes.append(note)
        return True
