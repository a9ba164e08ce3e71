"""What makes our pipelines pass for transformers' own, with subclasses and other libraries."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import torch
import transformers

from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.protocol import Acceleration
from accel_pipelines.dropin.accelerators.runner import Runner
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.parallel.awaiting import in_thread
from accel_pipelines.translate.on_engine.inputs import check_collection

FORWARD_STEPS = ("forward", "_forward")
_LIBRARIES = ("accel_pipelines.", "transformers.")


class _ModuleName(str):
    """gradio takes a pipeline by `str` of its class's module. All else needs the true name."""

    def __str__(self) -> str:
        if "gradio" not in sys.modules:
            return super().__str__()
        return f"transformers.pipelines.{self.rpartition('.')[2]}"

    def __format__(self, spec: str) -> str:
        return format(super().__str__(), spec)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (super().__str__(),)


class Pipeline(transformers.Pipeline):
    framework, modelcard = "pt", None  # Version 5 dropped them.
    _accel_config = AcceleratorConfig.automatic()
    _held: Any = None  # what `model` gives in the runner's place: while building, and in a twin

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__module__.startswith(_LIBRARIES):
            cls.__module__ = _ModuleName(cls.__module__)

    def __getstate__(self) -> dict[str, Any]:
        """`datasets` fingerprints a pipeline by its pickle, which using it must not change."""
        return {**vars(self), "call_count": 0}

    @cached_property
    def _runner(self) -> Any:
        """The factory assigns one, so this is for a class that was built directly."""
        runner, self._held = self._runner_for(self._held), None
        return runner

    def _runner_for(self, model: Any) -> Runner:
        raise NotImplementedError

    @property
    def _checkpoint(self) -> Checkpoint:
        return self._runner.checkpoint

    @property
    def model(self) -> Any:
        """The ordinary transformers model, loaded on first need. Only a caller may write to it."""
        if self._held is not None:
            return self._held
        by_caller = _is_callers_module(sys._getframe(1).f_globals)
        return self._checkpoint.hand_out() if by_caller else self._checkpoint.model

    @model.setter
    def model(self, model: Any) -> None:
        if self._held is None and "_runner" in vars(self):
            self._replace_model(model)
        else:
            self._held = model

    def _replace_model(self, model: Any) -> None:
        self._checkpoint.replace(model)

    @property
    def dtype(self) -> torch.dtype:
        return (self._checkpoint if self._held is None else self._held).dtype

    @property
    def acceleration(self) -> Acceleration:
        return self._runner.acceleration

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._checkpoint.config.name_or_path}, {self.acceleration})"

    async def acall(self, *args: Any, **keywords: Any) -> Any:
        """A call for asyncio, which can be cancelled. It gives a list in an iterator's place."""

        def call() -> Any:
            results = self(*args, **keywords)
            is_lazy = isinstance(results, Iterator | torch.utils.data.IterableDataset)
            return list(results) if is_lazy else results

        return await in_thread(call)

    def _overridden(self, *methods: str) -> list[str]:
        """Those that a subclass, or an assignment, has replaced with the caller's code."""
        return [name for name in methods if name in vars(self) or is_callers(getattr(self, name))]

    def _needs_transformers_order(self) -> bool:
        """Whether each input must go through all the steps before the next. It leaves a note."""
        runner = self._runner
        if overridden := self._overridden(*FORWARD_STEPS):
            runner.note_slow_path(
                f"{' and '.join(overridden)} is overridden, so it gets the inputs as in "
                "transformers, and what it asks of pipe.model is not accelerated"
            )
            runner.note_bypass()  # unless it hands on to our own step
            return True
        if is_paired := self._overridden("preprocess") and self._overridden("postprocess"):
            runner.note(
                "preprocess and postprocess are both overridden and may share state, so the inputs "
                "are batched only as in transformers"
            )
        return bool(is_paired)

    def _as_transformers_takes(self, inputs: Any) -> Any:
        """It would read any other collection as one input."""
        if isinstance(inputs, str | list | dict | torch.utils.data.Dataset):
            return inputs
        is_one = isinstance(inputs, bytes | tuple) or not isinstance(inputs, Iterable)
        if is_one and self._overridden("preprocess"):
            return inputs
        check_collection(inputs)
        return list(inputs) if hasattr(inputs, "__len__") else (each for each in inputs)


def is_callers(method: object) -> bool:
    """By its globals, since `functools.wraps` copies a function's names."""
    return _is_callers_module(getattr(method, "__globals__", {}))


def _is_callers_module(names: Mapping[str, Any]) -> bool:
    return not str(names.get("__name__")).startswith(_LIBRARIES)


def dropped_class(name: str, parent: type = transformers.Pipeline) -> Any:
    """A base for `isinstance`: transformers' class where it has it, but without its behaviour."""
    if (stock := getattr(transformers, name, None)) is None:
        return parent
    plain = transformers.Pipeline
    return type(name, (stock,), {"__init__": plain.__init__, "__call__": plain.__call__})
