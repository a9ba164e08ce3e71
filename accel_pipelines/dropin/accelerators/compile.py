"""The "compile" accelerator: `torch.compile`, with one graph for all lengths."""

import os
import shutil
import sys
import types
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import torch

from accel_pipelines.dropin.accelerators.examples import (
    check_against,
    examples_for,
    failing_as_unsupported,
)
from accel_pipelines.dropin.accelerators.ipex import import_ipex, ipex_optimized
from accel_pipelines.dropin.accelerators.protocol import Accelerated, Accelerator, Plan
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.dropin.hf.patching import MethodPatch
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.parallel.cores import torch_threads


def _call(forward: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return forward(*args, **kwargs)


class _Compiled(MethodPatch):
    def __init__(self, model: Any, options: Mapping[str, Any]) -> None:
        super().__init__(model)
        self._options = options
        self._compile()

    def _compile(self) -> None:
        # torch allows each code object only a few graphs, so each model gets its own.
        own = types.FunctionType(_call.__code__.replace(), globals())
        self._compiled: Any = torch.compile(own, dynamic=True, **self._options)
        self._forward: Any = self.original  # torch 2.8 drops a graph whose bound method is freed.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._compiled is None:
            self._compile()
        # A graph is tied to its arguments' names and order, and to their being views or not.
        named = sorted(self.by_name(args, kwargs).items())
        arguments = {name: _plain(value) for name, value in named}
        return self._compiled(self._forward, (), arguments)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_compiled": None, "_forward": None}


def _plain(value: Any) -> Any:
    is_view = isinstance(value, torch.Tensor) and value._is_view()
    return value.clone(memory_format=torch.contiguous_format) if is_view else value


class Compile(Accelerator):
    option_types: ClassVar[Mapping[str, type]] = {"backend": str, "mode": str}

    def obstacle(self) -> str | None:
        compiler = os.environ.get("CXX", {"win32": "cl", "darwin": "clang++"}.get(sys.platform))
        if shutil.which(compiler := compiler or "g++") is None:
            return f"its default backend needs a C++ compiler; install {compiler}, or set CXX"
        return None

    def seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        raise UnsupportedError("seq2seq runs on the engine, whose kernels are compiled already")

    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        twin = self._compiled(model, plan)
        twin.config.use_cache = False
        with failing_as_unsupported("torch.compile"), torch_threads(plan.threads):
            reference = shared_copy(model).eval()
            check_against(reference, twin, exact=plan.precision == "float32", shapes=2)
        return Accelerated(twin)

    def decoder(self, model: Any, plan: Plan) -> Accelerated:
        twin = self._compiled(model, plan)
        inputs = examples_for(twin)[-1]
        with failing_as_unsupported("torch.compile"), torch_threads(plan.threads):
            twin.generate(**inputs, max_new_tokens=2, do_sample=False, pad_token_id=0)
        return Accelerated(twin)

    def for_training(self, model: Any, optimizer: Any, plan: Plan) -> tuple[Any, Any]:
        if plan.float_dtype != model.dtype:
            raise UnsupportedError("it trains only in the model's own dtype")
        return self._compile(shared_copy(model), plan), optimizer

    def _compiled(self, model: Any, plan: Plan) -> Any:
        if plan.options.get("backend") == "ipex":
            return self._compile(ipex_optimized(model, plan, weights_prepack=False), plan)
        return self._compile(shared_copy(model, plan.float_dtype).eval(), plan)

    def _compile(self, twin: Any, plan: Plan) -> Any:
        backend = plan.options.get("backend", "inductor")
        if backend == "ipex":
            import_ipex(plan)
        if backend == "inductor" and plan.device.type == "cpu" and (obstacle := self.obstacle()):
            raise UnsupportedError(obstacle)
        with warnings.catch_warnings():  # The compiler adds filters when it is imported.
            try:
                _Compiled(twin, plan.options)
            except RuntimeError as error:
                raise ValueError(f"accelerator_options={plan.options}: {error}") from None
        return twin
