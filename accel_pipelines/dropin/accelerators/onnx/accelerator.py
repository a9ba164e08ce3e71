"""The "onnxruntime" accelerator."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from torch import nn

from accel_pipelines.dropin.accelerators import stock
from accel_pipelines.dropin.accelerators.examples import (
    check_against,
    check_generation,
    failing_as_unsupported,
)
from accel_pipelines.dropin.accelerators.onnx.cache import default_folder, exported
from accel_pipelines.dropin.accelerators.onnx.exported import precision_of
from accel_pipelines.dropin.accelerators.onnx.library import (
    SESSION_OPTIONS,
    onnx_obstacle,
    ort_class,
    session_arguments,
    session_options,
    task_of,
)
from accel_pipelines.dropin.accelerators.protocol import Accelerated, Accelerator, Plan
from accel_pipelines.dropin.accelerators.tracing import beyond, completed
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.engine.options import BEYOND_PLAIN_SEARCH, active_options, unsupported_options
from accel_pipelines.errors import UnsupportedError


class OnnxRuntime(Accelerator):
    title = "ONNX Runtime"
    option_types: ClassVar[Mapping[str, Any]] = {
        "cache_dir": str | os.PathLike,
        **dict.fromkeys(SESSION_OPTIONS, object),
    }

    def obstacle(self) -> str | None:
        return onnx_obstacle()

    def seq2seq(self, model: Any, plan: Plan) -> Accelerated:
        if plan.shortlist:
            raise UnsupportedError("it has no shortlist")
        accelerated = self.decoder(model, plan)
        return replace(accelerated, run=partial(_generate, accelerated.run))

    def encoder(self, model: Any, plan: Plan) -> Accelerated:
        accelerated = self._session(model, plan)
        run = partial(_forward, accelerated.run)
        if isinstance(model, nn.Module):
            with failing_as_unsupported("running the export"):
                check_against(shared_copy(model).eval(), run, exact=True)
        inputs = {**accelerated.run.input_names, "token_type_ids": None}
        return replace(accelerated, run=run, unsupported=partial(beyond, inputs))

    def decoder(self, model: Any, plan: Plan) -> Accelerated:
        accelerated = self._session(model, plan)
        if hasattr(model.config, "d_kv"):  # optimum takes T5's heads to fill the model's width.
            for part in accelerated.run.parts:
                part.embed_size_per_head = model.config.d_kv
        if isinstance(model, nn.Module):
            with failing_as_unsupported("running the export"):
                check_generation(shared_copy(model).eval(), accelerated.run)
        return accelerated

    def _session(self, model: Any, plan: Plan) -> Accelerated:
        if not isinstance(model, nn.Module):
            own = precision_of(model)
            if plan.precision not in ("float32", own):
                raise UnsupportedError(f"an exported model runs in its own precision, {own}")
            return Accelerated(model, ("the model was exported already",), precision=own)
        task = task_of(model)
        runtime_class = ort_class(task)
        if plan.precision != "float32":
            raise UnsupportedError(f"it exports float32, and not {plan.precision}")
        arguments = session_arguments(plan.device, plan.threads) | session_options(plan.options)
        cache = Path(plan.options.get("cache_dir") or default_folder())
        with failing_as_unsupported("the ONNX export"), exported(model, task, cache) as entry:
            session = runtime_class.from_pretrained(entry, **arguments)
        return Accelerated(session, survives_fork=False)


def _forward(session: Any, **arguments: Any) -> Any:
    inputs = completed(session.input_names, arguments)
    return session(**{name: tensor.contiguous() for name, tensor in inputs.items()})


def _generate(session: Any, job: Any) -> Any:
    """Options beyond plain search may hold one input's state, so they get no batches."""
    alone = unsupported_options(job.settings) or active_options(job.settings) & {
        *BEYOND_PLAIN_SEARCH
    }
    return stock.generate(session, job) if alone else stock.generate_sorted(session, job)
