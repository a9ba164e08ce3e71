"""`transformers.pipeline`, with the same answers many times faster."""

from importlib import import_module
from typing import TYPE_CHECKING

from accel_pipelines.common.imports import making_lasting_objects as _making_lasting_objects

with _making_lasting_objects():
    from accel_pipelines import xla
    from accel_pipelines.bettertransformer import BetterTransformer
    from accel_pipelines.errors import (
        AccelerationWarning,
        BadRowError,
        ExportError,
        LengthLimitWarning,
        ResumeError,
        UnsupportedError,
    )
    from accel_pipelines.factory import pipeline
    from accel_pipelines.optimization import optimize
    from accel_pipelines.shortlist import Shortlist, build_shortlist

# File jobs take a while to import, which a plain pipeline should not wait for.
_IMPORTED_ON_USE = {"translate_file": "jobs.files", "translate_texts": "jobs.texts"}
if TYPE_CHECKING:
    from accel_pipelines.jobs.files import translate_file
    from accel_pipelines.jobs.texts import translate_texts
else:

    def __getattr__(name: str) -> object:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_IMPORTED_ON_USE]


__all__ = [
    "AccelerationWarning",
    "BadRowError",
    "BetterTransformer",
    "ExportError",
    "LengthLimitWarning",
    "ResumeError",
    "Shortlist",
    "UnsupportedError",
    "build_shortlist",
    "optimize",
    "pipeline",
    "translate_file",
    "translate_texts",
    "xla",
]
