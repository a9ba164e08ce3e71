"""The encoder and decoder as TorchScript files that need nothing but torch."""

from pathlib import Path
from typing import Any

import torch

from accel_pipelines.kernels.plain import PlainKernels
from accel_pipelines.seq2seq.network import build_network, torchscript_quietly


def write_modules(model: Any, folder: Path) -> None:
    network = build_network(model, PlainKernels(torch.float32, torch.device("cpu"))).scripted()
    with torchscript_quietly():
        torch.jit.save(network.encoder, folder / "encoder.pt")
        torch.jit.save(network.decoder, folder / "decoder.pt")
