"""The encoder and decoder as TorchScript files that need nothing but torch."""

from pathlib import Path
from typing import Any

import torch

from accel_pipelines.engine.model.builder import build_model, torchscript_quietly
from accel_pipelines.kernels.reference import ReferenceKernels


def write_modules(model: Any, folder: Path) -> None:
    network = build_model(model, ReferenceKernels(torch.float32, torch.device("cpu"))).scripted()
    with torchscript_quietly():
        torch.jit.save(network.encoder, folder / "encoder.pt")
        torch.jit.save(network.decoder, folder / "decoder.pt")
