"""The `prepare` command."""

import argparse
import warnings
from functools import partial

from accel_pipelines.cli.model import load_pipeline, model_keywords
from accel_pipelines.common.tasks import ANY_PAIR, Task
from accel_pipelines.dropin.accelerators.runner import Runner
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.pipelines.translation import TranslationPipeline
from accel_pipelines.kernels.cpu.ahead_of_time import compile_kernels
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.code_cache import is_cached
from accel_pipelines.kernels.cpu.jit import CPU_NAME
from accel_pipelines.kernels.cpu.schedule import run_stack
from accel_pipelines.languages.identifier import language_identifier
from accel_pipelines.providers.light import LightModel

_NOT_KEPT = "The kernels' machine code cannot be kept. Set NUMBA_CACHE_DIR to a writable folder."


def run(arguments: argparse.Namespace) -> int:
    if not is_cached(run_stack):
        raise OSError(_NOT_KEPT)
    message, translates = _compile(arguments)
    if translates and (arguments.model or arguments.quality):  # Later starts then need no torch.
        keywords = model_keywords(arguments)
        with warnings.catch_warnings():  # The pipeline has given them.
            warnings.simplefilter("ignore")
            given = PipelineArguments(arguments.model)
            chosen = given.with_model_of(keywords.pop("quality", None), arguments.task)
        light = LightModel(chosen.model, keywords | chosen.hub)
        light.start(Task.parse(ANY_PAIR), {}, partial(load_pipeline, arguments.task, arguments))
        language_identifier()
    print(message)
    return 0


def _compile(arguments: argparse.Namespace) -> tuple[str, bool]:
    """What to say, and whether `translate` and `serve` would run the model on the engine."""
    pipe = load_pipeline(arguments.task, arguments)
    runner = getattr(pipe, "_runner", None)
    accelerated = runner.serving({}) if isinstance(runner, Runner) else None
    if runner is None or accelerated is None or not accelerated.on_kernels:
        nothing = "This model does not run on the kernels, so there was nothing to compile."
        return f"Ready. {nothing}", False
    if accelerated.engine is None:
        compile_kernels(CpuKernels(pipe.acceleration.precision), False, is_disentangled=True)
    elif isinstance(accelerated.kernels, CpuKernels):
        compile_kernels(accelerated.kernels, accelerated.engine.model.cache_shape.has_outliers)
        runner.checkpoint.digest()  # A job asks for it, and the cache remembers it.
    for note in accelerated.notes:
        print(f"Note: {note}.")
    message = f"Ready for {pipe.acceleration.precision} on this kind of CPU ({CPU_NAME})."
    return message, isinstance(pipe, TranslationPipeline)
