"""`transformers.pipeline`, with the same answers many times faster."""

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
from accel_pipelines.jobs.files import translate_file
from accel_pipelines.jobs.texts import translate_texts
from accel_pipelines.optimization import optimize
from accel_pipelines.shortlist import Shortlist, build_shortlist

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
