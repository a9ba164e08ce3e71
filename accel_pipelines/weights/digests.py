"""Tells weights apart by their content."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from accel_pipelines.common.digests import checksum_of, digest_of
from accel_pipelines.kernels.descriptions import Weight
from accel_pipelines.models.weights import in_pieces


def _tensor_digest(shape: Sequence[int], pieces: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for index, piece in enumerate(pieces):
        if not index:
            digest.update(repr((piece.dtype, tuple(shape))).encode())
        digest.update(piece.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def tensor_digests(model: Any) -> dict[str, str]:
    return {name: _tensor_digest(each.shape, [each]) for name, each in model.state_dict().items()}


def state_digest(tensors: Iterable[tuple[Sequence[int], Sequence[Weight]]]) -> str:
    """The `weights_digest` of a model with this state: each tensor's shape, and its parts."""
    pieces = ((shape, chain.from_iterable(map(in_pieces, parts))) for shape, parts in tensors)
    return digest_of(sorted({_tensor_digest(*each) for each in pieces}))


def weights_digest(model: Any) -> str:
    """Blind to names and ties, which differ between versions of transformers."""
    if isinstance(model, torch.nn.Module):
        return digest_of(sorted(set(tensor_digests(model).values())))
    return digest_of(sorted(map(checksum_of, Path(model.model_save_dir).glob("*.onnx*"))))
