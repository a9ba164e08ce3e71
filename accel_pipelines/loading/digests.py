"""Tells weights apart by their content."""

import hashlib
from pathlib import Path
from typing import Any

import torch

from accel_pipelines.loading.manifest import checksum_of


def tensor_digests(model: Any) -> dict[str, str]:
    digests = {}
    for name, tensor in model.state_dict().items():
        digest = hashlib.sha256(repr((tensor.dtype, tuple(tensor.shape))).encode())
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        digests[name] = digest.hexdigest()
    return digests


def weights_digest(model: Any) -> str:
    """Blind to names and ties, which differ between versions of transformers."""
    if isinstance(model, torch.nn.Module):
        return digest_of(sorted(set(tensor_digests(model).values())))
    return digest_of(sorted(map(checksum_of, Path(model.model_save_dir).glob("*.onnx*"))))


def digest_of(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
