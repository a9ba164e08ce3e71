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
    task: str | None, arguments: PipelineArguments, accel_config: AcceleratorConfig
) -> Any:
    arguments = replace(arguments, dtype=accel_config.float_dtype or arguments.dtype)
    pipe = transformers.pipeline(task, **arguments.for_transformers())
    return unaccelerated(pipe, accel_config, f"no accelerator serves this {pipe.task} pipeline")


def unaccelerated(pipe: Any, accel_config: AcceleratorConfig, reason: str) -> Any:
    precision = dtype_name(getattr(pipe.model.dtype, "name", pipe.model.dtype))
    notes = () if accel_config.accelerator == NONE else (reason,)
    if accel_config.precision not in (None, precision) and not accel_config.dtype_given:
        notes = (f"{reason}, so it runs in {precision} and not in {accel_config.precision}",)
        accel_config.fall_back(notes[0])
    elif accel_config.named not in (AUTO, NONE):
        accel_config.fall_back(reason)
    elif accel_config.named == AUTO:
        accel_config.warn_of_slow_path(reason)
    vars(pipe).setdefault("framework", "pt")  # Version 5 dropped it.
    if accel_config.threads is not None:
        pipe.get_inference_context = partial(partial, _inference, accel_config.threads)
    device = "cpu" if pipe.device == -1 else str(pipe.device)  # TensorFlow's is a number.
    pipe.acceleration = Acceleration(accel_config.accelerator, NONE, precision, device, notes)
    return pipe


@contextmanager
def _inference(threads: int) -> Iterator[None]:
    with torch.no_grad(), torch_threads(threads):
        yield
