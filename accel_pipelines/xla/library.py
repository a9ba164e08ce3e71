"""Imports TensorFlow, or says how to get it."""

import functools
import os
import warnings
from contextlib import suppress
from typing import Any

import transformers

from accel_pipelines.common.imports import install_command, installed_version, is_transformers_4
from accel_pipelines.errors import UnsupportedError


def tensorflow_obstacle() -> str | None:
    remedy = f"to get it with tf-keras and transformers 4.57, run: {install_command('tensorflow')}"
    if not is_transformers_4():
        return f"transformers {transformers.__version__} has no TensorFlow; {remedy}"
    if not transformers.is_tf_available() or installed_version("tf-keras") is None:
        return f"TensorFlow is not installed, or USE_TF or USE_TORCH turns it off; {remedy}"
    return None


def tensorflow() -> Any:
    if obstacle := tensorflow_obstacle():
        raise UnsupportedError(obstacle)
    module, process = _imported()
    if process != os.getpid():  # It would wait for ever for threads that the fork left behind.
        raise RuntimeError(
            "TensorFlow cannot run in a process that was forked after it started. Start processes "
            "with multiprocessing's 'spawn' method, or fork before any use of TensorFlow."
        )
    return module


def limit_threads(count: int) -> bool:
    """Returns whether it holds. TensorFlow takes a number only before it starts."""
    threading = tensorflow().config.threading
    with suppress(RuntimeError):
        threading.set_intra_op_parallelism_threads(count)
    return bool(threading.get_intra_op_parallelism_threads() == count)


@functools.cache
def _imported() -> tuple[Any, int]:
    with warnings.catch_warnings():
        import tensorflow
        import transformers.modeling_tf_utils  # noqa: F401 - chooses the Keras that it needs
    return tensorflow, os.getpid()
