"""Accelerators by name."""

from accel_pipelines.accelerators.protocol import Accelerator
from accel_pipelines.accelerators.torchscript import TorchScript

AUTO, NONE = "auto", "none"
ACCELERATORS: dict[str, Accelerator] = {"torchscript": TorchScript()}


def for_seq2seq(requested: str) -> str:
    return "torchscript" if requested == AUTO else requested
