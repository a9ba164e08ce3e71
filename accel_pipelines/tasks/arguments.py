"""`pipeline`'s arguments by name, whichever library's `pipeline` a script was written for."""

import inspect
import os
from typing import Any

import transformers


def by_name(*args: Any, **kwargs: Any) -> dict[str, Any]:
    """All but the task, with positions read as the installed transformers orders them."""
    arguments = dict(inspect.signature(transformers.pipeline).bind(*args, **kwargs).arguments)
    arguments.update(arguments.pop("kwargs", {}))
    del arguments["task"]
    if isinstance(arguments.get("config"), transformers.PreTrainedTokenizerBase):
        arguments["tokenizer"] = arguments.pop("config")  # optimum has it in third place.
    if (token := arguments.pop("use_auth_token", None)) is not None:
        arguments["token"] = arguments.get("token") or token
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in arguments.items()
    }
