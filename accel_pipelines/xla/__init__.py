"""Strategies, models and fixed-shape data for training with Keras, on a TPU or without one."""

from accel_pipelines.xla.images import from_images
from accel_pipelines.xla.models import compile_model, load_model
from accel_pipelines.xla.records import from_records, write_records
from accel_pipelines.xla.sources import encode_texts, from_arrays, from_dataset
from accel_pipelines.xla.strategies import strategy

__all__ = [
    "compile_model",
    "encode_texts",
    "from_arrays",
    "from_dataset",
    "from_images",
    "from_records",
    "load_model",
    "strategy",
    "write_records",
]
