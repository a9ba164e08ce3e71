"""`transformers.pipeline`, with the same answers many times faster."""

from accel_pipelines.errors import (
    AccelerationWarning,
    ExportError,
    LengthLimitWarning,
    UnsupportedError,
)
from accel_pipelines.factory import pipeline

__all__ = [
    "AccelerationWarning",
    "ExportError",
    "LengthLimitWarning",
    "UnsupportedError",
    "pipeline",
]
