"""Pipelines that transformers builds and runs, with a report of how."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import transformers

from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.names import AUTO, NONE
from accel_pipelines.dropin.accelerators.protocol import Acceleration
from accel_pipelines.dropin.loading.arguments import PipelineArguments, dtype_name
from accel_pipelines.parallel.cores import torch_threads


def transformers_pipeline(
    task: str | None, arguments: PipelineArguments, request: AcceleratorConfig
) -> Any:
    arguments = replace(arguments, dtype=request.float_dtype or arguments.dtype)
    pipe = transformers.pipeline(task, **arguments.for_transformers())
    return unaccelerated(pipe, request, f"no accelerator serves this {pipe.task} pipeline")


def unaccelerated(pipe: Any, request: AcceleratorConfig, reason: str) -> Any:
    precision = dtype_name(getattr(pipe.model.dtype, "name", pipe.model.dtype))
    notes = () if request.accelerator == NONE else (reason,)
    if request.precision not in (None, precision) and not request.dtype_given:
        notes = (f"{reason}, so it runs in {precision} and not in {request.precision}",)
        request.fall_back(notes[0])
    elif request.named not in (AUTO, NONE):
        request.fall_back(reason)
    elif request.named == AUTO:
        request.warn_of_slow_path(reason)
    vars(pipe).setdefault("framework", "pt")  # Version 5 dropped it.
    if request.threads is not None:
        pipe.get_inference_context = partial(partial, _inference, request.threads)
    device = "cpu" if pipe.device == -1 else str(pipe.device)  # TensorFlow's is a number.
    pipe.acceleration = Acceleration(request.accelerator, NONE, precision, device, notes)
    return pipe


@contextmanager
def _inference(threads: int) -> Iterator[None]:
    with torch.no_grad(), torch_threads(threads):
        yield
