"""Sends each job to the accelerator or to the model's own `generate`, and reports which."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from accel_pipelines.accelerators import stock
from accel_pipelines.accelerators.protocol import Accelerated, Plan
from accel_pipelines.accelerators.registry import ACCELERATORS, NONE, for_seq2seq
from accel_pipelines.accelerators.request import Request, dtype_name
from accel_pipelines.checkpoint import Checkpoint
from accel_pipelines.errors import AccelerationWarning, UnsupportedError, warn
from accel_pipelines.generation import Acceleration, Hypothesis, Job
from accel_pipelines.seq2seq.export import write_modules
from accel_pipelines.threads import ProcessLock, torch_threads, usable_cores


class Seq2SeqRunner:
    """Implements `Runner`. What it derives from the model is made again when the model changes."""

    def __init__(self, request: Request, checkpoint: Checkpoint) -> None:
        self._request = request
        self._checkpoint = checkpoint
        self._name = for_seq2seq(request.accelerator)
        self._device = torch.device("cpu")
        self._serves_model = self._serves_own_settings = self._name != NONE
        self._notes: list[str] = []
        self._reset()

    def _reset(self) -> None:
        self._lock = ProcessLock()
        self._revision: int | None = None
        self._accelerated: Accelerated | str | None = None  # A string says why there is none.
        self._converted: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """Packed weights suit one kind of CPU, so they are made again where they arrive."""
        derived = ("_lock", "_revision", "_accelerated", "_converted")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()

    @property
    def acceleration(self) -> Acceleration:
        if self._serves_model and self._serves_own_settings:
            used, precision = self._name, self._precision()
        else:
            used, precision = NONE, self._slow_precision()
        requested, notes = self._request.accelerator, tuple(self._notes)
        return Acceleration(requested, used, precision, str(self._device), notes)

    def start(self, settings: Mapping[str, Any], device: torch.device) -> None:
        self._device = device
        self._serves_own_settings = self._serves(settings)
        if self._serves_own_settings and self._current() is not None:
            self._checkpoint.release()

    def generate(self, job: Job) -> list[list[Hypothesis]]:
        with self._lock:
            accelerated = self._current() if self._serves(job.settings) else None
            if accelerated is None:
                with torch_threads(self._request.threads):
                    return stock.generate(self._slow_model(), job)
        return accelerated.generate(job)

    def write_modules(self, folder: Path) -> None:
        try:
            write_modules(self._checkpoint.model, folder)
        except UnsupportedError as error:
            raise UnsupportedError(f"Cannot export: {error}.") from None

    def _serves(self, settings: Mapping[str, Any]) -> bool:
        if self._name == NONE:
            return False
        if unsupported := ACCELERATORS[self._name].unsupported_settings(settings):
            self._fall_back(f"the {self._name} accelerator does not have {', '.join(unsupported)}")
        return not unsupported

    def _current(self) -> Accelerated | None:
        self._follow_model()
        if self._accelerated is None:
            self._accelerated = self._accelerate()
        self._serves_model = not isinstance(self._accelerated, str)
        if isinstance(self._accelerated, str):
            self._fall_back(self._accelerated)
            return None
        return self._accelerated

    def _accelerate(self) -> Accelerated | str:
        request = self._request
        plan = Plan(
            self._precision(), self._device, request.threads or usable_cores(), request.options
        )
        try:
            with torch_threads(min(plan.threads, torch.get_num_threads())):
                model = self._checkpoint.borrow()
                accelerated = ACCELERATORS[self._name].accelerate_seq2seq(model, plan)
        except UnsupportedError as error:
            return str(error)
        if plan.precision != (preferred := self._preferred_precision()):
            self._note(f"{preferred} needs a GPU, so these weights run in {plan.precision}")
        for note in accelerated.notes:
            self._note(note)
        for caution in accelerated.warnings:
            if self._note(caution):
                warn(f"{caution}.", AccelerationWarning)
        return accelerated

    def _follow_model(self) -> None:
        revision = self._checkpoint.revision()
        if revision != self._revision:
            self._revision, self._accelerated, self._converted = revision, None, None

    def _slow_model(self) -> Any:
        model, dtype = self._checkpoint.model, self._request.float_dtype
        if dtype in (None, model.dtype):
            return model
        self._follow_model()
        if self._converted is None:
            self._converted = copy.deepcopy(model).to(dtype)
        return self._converted

    def _preferred_precision(self) -> str:
        request = self._request
        return request.precision or request.exported_precision or dtype_name(self._checkpoint.dtype)

    def _precision(self) -> str:
        precision = self._preferred_precision()
        stored_as_half = precision == "float16" and self._request.precision is None
        return "float32" if stored_as_half and self._device.type == "cpu" else precision

    def _slow_precision(self) -> str:
        return dtype_name(self._request.float_dtype or self._checkpoint.dtype)

    def _fall_back(self, reason: str) -> None:
        if self._slow_precision() != self._precision():
            reason += f" (the slow way runs in {self._slow_precision()}, not {self._precision()})"
        if not self._request.fallback or self._note(f"fell back: {reason}"):
            self._request.fall_back(reason)

    def _note(self, note: str) -> bool:
        """Returns whether it is news."""
        if note in self._notes:
            return False
        self._notes.append(note)
        return True
