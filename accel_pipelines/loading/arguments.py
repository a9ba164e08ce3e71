"""`pipeline`'s arguments by name, whichever library's `pipeline` a script was written for."""

import inspect
import os
from typing import Any

import transformers

from accel_pipelines.common.compat import HAS_SLOW_TOKENIZERS
from accel_pipelines.errors import warn


def by_name(*args: Any, **kwargs: Any) -> dict[str, Any]:
    """All but the task, with positions read as the installed transformers orders them."""
    arguments = dict(inspect.signature(transformers.pipeline).bind(*args, **kwargs).arguments)
    arguments.update(arguments.pop("kwargs", {}))
    del arguments["task"]
    if isinstance(arguments.get("config"), transformers.PreTrainedTokenizerBase):
        arguments["tokenizer"] = arguments.pop("config")  # optimum has it in third place.
    if (token := arguments.pop("use_auth_token", None)) is not None:
        arguments["token"] = arguments.get("token") or token
    if arguments.get("use_fast") is False and not HAS_SLOW_TOKENIZERS:
        warn("use_fast=False has no effect on tokenizers: transformers 5 has one form of each.")
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in arguments.items()
    }
