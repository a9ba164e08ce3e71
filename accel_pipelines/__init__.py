"""`transformers.pipeline`, with the same answers many times faster."""

from accel_pipelines.bettertransformer import BetterTransformer
from accel_pipelines.errors import (
    AccelerationWarning,
    ExportError,
    LengthLimitWarning,
    UnsupportedError,
)
from accel_pipelines.factory import pipeline
from accel_pipelines.optimization import optimize

__all__ = [
    "AccelerationWarning",
    "BetterTransformer",
    "ExportError",
    "LengthLimitWarning",
    "UnsupportedError",
    "optimize",
    "pipeline",
]
