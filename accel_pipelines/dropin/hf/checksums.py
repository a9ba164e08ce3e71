"""Checksums of tensors' memory, since torch counts no write through `.data` or a NumPy view."""

from collections.abc import Container, Iterable, Sequence
from functools import cache

import torch
from torch import Tensor
from xxhash import xxh3_64

from accel_pipelines.common.arrays import Array
from accel_pipelines.parallel.pool import parallel_map

_PIECE = 2**22  # bytes
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32}
_Key = tuple[int, int]  # a tensor's identity, and the number of a piece of it


class Checksums:
    def __init__(self, tensors: Iterable[Tensor]) -> None:
        spans = {id(each): _span_of(each) for each in tensors if _has_memory(each)}
        pieces = {
            (owner, index): piece
            for owner, span in spans.items()
            for index, piece in enumerate(span.split(_PIECE // span.itemsize))
        }
        self._on_cpu = {key: each.numpy() for key, each in pieces.items() if each.is_cpu}
        self._on_devices = {key: each for key, each in pieces.items() if not each.is_cpu}

    def read(self, threads: int, skipped: Container[int] = ()) -> dict[_Key, int]:
        """`skipped` has the identities of tensors."""
        pieces = [(key, each) for key, each in self._on_cpu.items() if key[0] not in skipped]
        threads = min(threads, sum(each.nbytes for _, each in pieces) // _PIECE)
        if threads < 2:
            found = _hashed(pieces)
        else:
            shares = [pieces[first::threads] for first in range(threads)]
            found = [each for own in parallel_map(_hashed, shares, threads) for each in own]
        sums = weighted_sums(list(self._on_devices.values()))
        return dict(found) | dict(zip(self._on_devices, sums, strict=True))


def _has_memory(tensor: Tensor) -> bool:
    is_plain = tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized)
    return is_plain and tensor.numel() > 0


def _span_of(tensor: Tensor) -> Tensor:
    """Its memory from the first value to the last, as integers and without a copy."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    length = 1 + sum((size - 1) * stride for size, stride in steps)
    return tensor.detach().as_strided([length], [1]).view(_BITS.get(tensor.itemsize, torch.int32))


def _hashed(pieces: Sequence[tuple[_Key, Array]]) -> list[tuple[_Key, int]]:
    return [(key, xxh3_64(piece.data).intdigest()) for key, piece in pieces]


def weighted_sums(pieces: Sequence[Tensor]) -> list[int]:
    """For memory that the host cannot read. A plain sum would miss two values that swap places."""
    sums = [(piece * _factors(piece.device)[: len(piece)]).sum() for piece in pieces]
    return torch.stack([each.to(sums[0].device) for each in sums]).tolist() if sums else []


@cache
def _factors(device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return (2 * torch.randint(2**62, [_PIECE], generator=generator, device="cpu") + 1).to(device)
