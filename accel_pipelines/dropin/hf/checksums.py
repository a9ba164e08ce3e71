"""Checksums of tensors' memory, since torch counts no write through `.data` or a NumPy view."""

from collections.abc import Iterable, Sequence
from functools import cache

import torch
from torch import Tensor
from xxhash import xxh3_64

from accel_pipelines.common.arrays import Array
from accel_pipelines.parallel.pool import parallel_map

_PIECE = 2**22  # bytes
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32}


class Checksums:
    def __init__(self, tensors: Iterable[Tensor]) -> None:
        spans = [_span_of(each) for each in dict.fromkeys(tensors) if _has_memory(each)]
        pieces = [piece for span in spans for piece in span.split(_PIECE // span.itemsize)]
        self._on_cpu = [each.numpy() for each in pieces if each.is_cpu]
        self._on_devices = [each for each in pieces if not each.is_cpu]
        self._size = sum(each.nbytes for each in self._on_cpu)

    def read(self, threads: int) -> list[int]:
        threads = min(threads, self._size // _PIECE)
        if threads < 2:
            found = _hashed(self._on_cpu)
        else:
            shares = [self._on_cpu[first::threads] for first in range(threads)]
            # Each share's order is undone, so that the result does not depend on the threads.
            found = [0] * len(self._on_cpu)
            for first, own in enumerate(parallel_map(_hashed, shares, threads)):
                found[first::threads] = own
        return found + weighted_sums(self._on_devices)


def _has_memory(tensor: Tensor) -> bool:
    is_plain = tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized)
    return is_plain and tensor.numel() > 0


def _span_of(tensor: Tensor) -> Tensor:
    """Its memory from the first value to the last, as integers and without a copy."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    length = 1 + sum((size - 1) * stride for size, stride in steps)
    return tensor.detach().as_strided([length], [1]).view(_BITS.get(tensor.itemsize, torch.int32))


def _hashed(pieces: Sequence[Array]) -> list[int]:
    return [xxh3_64(piece.data).intdigest() for piece in pieces]


def weighted_sums(pieces: Sequence[Tensor]) -> list[int]:
    """For memory that the host cannot read. A plain sum would miss two values that swap places."""
    sums = [(piece * _factors(piece.device)[: len(piece)]).sum() for piece in pieces]
    return torch.stack([each.to(sums[0].device) for each in sums]).tolist() if sums else []


@cache
def _factors(device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return (2 * torch.randint(2**62, [_PIECE], generator=generator, device="cpu") + 1).to(device)
