"""One row of `bench`, in a process of its own, so that its start-up and memory are its own."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers

from accel_pipelines.common.processes import in_new_process
from accel_pipelines.common.resources import peak_megabytes
from accel_pipelines.common.tasks import TRANSLATION
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.guard import guarded
from accel_pipelines.dropin.loading.preflight import names_a_decoder
from accel_pipelines.dropin.loading.task_inference import in_transformers
from accel_pipelines.factory import pipeline
from accel_pipelines.weights.hub import is_gguf

_WARM_UP_INPUTS = 4


@dataclass(frozen=True)
class Trial:
    task: str
    model: str
    arguments: Mapping[str, Any]  # for `pipeline`
    stock: bool = False


@dataclass(frozen=True)
class Measurement:
    used: str
    precision: str
    inputs_per_second: float
    startup_seconds: float
    peak_megabytes: float | None
    answers: list[Any]


def attempt(trial: Trial, samples: Sequence[Any]) -> Measurement | str:
    """The outcome, or why there is none."""
    try:
        return in_new_process(_outcome, trial, samples)
    except ChildProcessError as error:
        return str(error)


def _outcome(trial: Trial, samples: Sequence[Any]) -> Measurement | str:
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    try:
        return _measure(trial, list(samples))
    except Exception as error:
        return " ".join(str(error).split())[:500] or type(error).__name__


def _measure(trial: Trial, samples: list[Any]) -> Measurement:
    start = time.perf_counter()
    pipe = _build(trial)
    pipe(samples[0])
    started = time.perf_counter()
    pipe(samples[:_WARM_UP_INPUTS])
    warm = time.perf_counter()
    results = pipe(samples)
    speed = len(samples) / (time.perf_counter() - warm)
    if len(samples) == 1 and not (isinstance(results, list) and len(results) == 1):
        results = [results]
    report = getattr(pipe, "acceleration", None)
    used = report.used if report else "none"
    precision = report.precision if report else str(pipe.model.dtype).removeprefix("torch.")
    answers = [answer_in(result, trial.task) for result in results]
    return Measurement(used, precision, speed, started - start, peak_megabytes(), answers)


def _build(trial: Trial) -> Any:
    arguments = dict(trial.arguments)
    if not trial.stock:
        return pipeline(trial.task, trial.model, fallback=False, **arguments)
    is_prompted = trial.task.startswith(TRANSLATION) and (
        "prompt" in arguments or names_a_decoder(trial.model)
    )
    if is_prompted or is_gguf(trial.model) or not in_transformers(trial.task):
        return pipeline(trial.task, trial.model, accelerator="none", batch_size=1, **arguments)
    torch.set_num_threads(arguments.pop("threads", torch.get_num_threads()))
    stock = partial(transformers.pipeline, trial.task, trial.model, **arguments)
    return guarded(stock, PipelineArguments(trial.model))


def answer_in(result: Any, task: str) -> Any:
    """What must agree: all but the scores, or the mean of the features."""
    if task == "feature-extraction":
        features = torch.as_tensor(result)
        return features.reshape(-1, features.shape[-1]).float().mean(0).numpy()
    if isinstance(result, Mapping):
        return {key: answer_in(value, task) for key, value in result.items() if "score" not in key}
    if isinstance(result, list | tuple):
        return [answer_in(each, task) for each in result]
    return result.tolist() if hasattr(result, "tolist") else result
