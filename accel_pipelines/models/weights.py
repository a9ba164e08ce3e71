"""A model's weights by name, handed out so that a missing, odd or left-over one is noticed."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import Weight

_ROWS_AT_ONCE = 1024


class Weights:
    def __init__(
        self,
        by_name: Mapping[str, Weight],
        origin: str = "",
        stamps: Mapping[Path, object] | None = None,
    ) -> None:
        """Tied names have one and the same object. Unlike a module's, a checkpoint's weights have
        its name as their `origin`, and the `stamps` of its files."""
        self.by_name, self.origin, self.stamps = by_name, origin, stamps or {}
        self._left = set(by_name)

    def take_bias(self, name: str, size: int, stated: bool) -> Weight | None:
        """A module's owner may have added or removed one. A file must have what the spec states."""
        present = stated if self.stamps else name in self.by_name
        return self.take(name, size) if present else None

    def take(self, name: str, *shape: int | None) -> Weight:
        """The kernels check no bounds. A size of None may be any."""
        if name not in self.by_name:
            raise UnsupportedError(f"the model has no weight {name}")
        weight = self.by_name[name]
        sizes = zip(shape, weight.shape, strict=False)
        if len(shape) != len(weight.shape) or any(own not in (None, size) for own, size in sizes):
            raise UnsupportedError(f"the weight {name} has another shape than its config gives")
        self._left.discard(name)
        return weight

    def take_if_there(self, name: str | None, *shape: int) -> Weight | None:
        return self.take(name, *shape) if name is not None and name in self.by_name else None

    def refuse_left_overs(self, unused: Sequence[str] = ()) -> None:
        if left := sorted(name for name in self._left if not matches(name, unused)):
            raise UnsupportedError(f"the kernels have no place for the weight {left[0]}")


def matches(name: str, patterns: Sequence[str]) -> bool:
    return bool(patterns) and _any_of(tuple(patterns)).match(name) is not None


@lru_cache(64)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))


def renamed(name: str, renamings: Sequence[tuple[str, str]]) -> str:
    for pattern, replacement in renamings:
        name = re.sub(pattern, replacement, name)
    return name


def weights_of(
    module: nn.Module,
    prefix: str = "",
    unused: Sequence[str] = (),
    renamings: Sequence[tuple[str, str]] = (),
) -> Weights:
    """Those that are `unused` may be of any kind."""
    by_name: dict[str, Weight] = {}
    by_memory: dict[object, Tensor] = {}
    for own_name, tensor in chain(
        module.named_parameters(prefix, remove_duplicate=False),
        module.named_buffers(prefix, remove_duplicate=False),
    ):
        name = renamed(own_name, renamings)
        ordinary = type(tensor) in (Tensor, nn.Parameter) and tensor.is_floating_point()
        if not ordinary or tensor.is_meta:
            if matches(name, unused):
                continue
            raise UnsupportedError(f"the weight {own_name} is quantised or offloaded")
        memory = tensor.data_ptr(), tensor.shape, tensor.stride()
        by_name[name] = by_memory.setdefault(memory, tensor.detach())
    return Weights(by_name)


def in_pieces(weight: Weight) -> Iterator[Tensor]:
    step = max(_ROWS_AT_ONCE // math.prod(weight.shape[1:-1]), 1)  # Experts may be stacked.
    for first in range(0, weight.shape[0], step):
        yield weight[first : first + step]


@dataclass(frozen=True)
class Joined:
    """Weights one below the other, in float32, with the first one scaled."""

    parts: Sequence[Weight]
    first_scale: float = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(part.shape[0] for part in self.parts), *self.parts[0].shape[1:]

    def __getitem__(self, rows: slice) -> Tensor:
        (start, stop, _), pieces = rows.indices(self.shape[0]), []
        for index, part in enumerate(self.parts):
            if start < part.shape[0] and stop > 0:
                piece = part[max(start, 0) : min(stop, part.shape[0])].float()
                pieces.append(piece if index or self.first_scale == 1 else piece * self.first_scale)
            start, stop = start - part.shape[0], stop - part.shape[0]
        return (
            pieces[0]
            if len(pieces) == 1
            else torch.cat([each.to(pieces[0].device) for each in pieces])
        )


@dataclass(frozen=True)
class Offset:
    weight: Weight
    offset: float

    @property
    def shape(self) -> Sequence[int]:
        return self.weight.shape

    def __getitem__(self, rows: slice) -> Tensor:
        return self.weight[rows].float() + self.offset


@dataclass
class _ReadWhole:
    """Any of its rows needs all of it, which is kept until the last row is read."""

    read: Callable[[], Tensor]
    shape: Sequence[int]
    _whole: Tensor | None = None

    def __getitem__(self, rows: slice) -> Tensor:
        whole = self.read() if self._whole is None else self._whole
        self._whole = whole if rows.indices(len(whole))[1] < len(whole) else None
        return whole[rows].contiguous()


def transposed(weight: Weight) -> Weight:
    return _ReadWhole(lambda: weight[:].T, weight.shape[::-1])


def one_of_stacked(weight: Weight, index: int) -> Weight:
    return _ReadWhole(lambda: weight[index : index + 1][0], weight.shape[1:])


@dataclass(frozen=True)
class Unrolled:
    """A convolution's [outputs, channels, taps] as [outputs, taps * channels]."""

    weight: Weight

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weight.shape[0], self.weight.shape[1] * self.weight.shape[2]

    def __getitem__(self, rows: slice) -> Tensor:
        return self.weight[rows].transpose(1, 2).flatten(1)


@dataclass(frozen=True)
class Gathered:
    """Some rows of a weight, of which only a short run is read at a time."""

    weight: Weight
    rows: Array  # rising

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.weight.shape[1:]

    def __getitem__(self, rows: slice) -> Tensor:
        wanted = self.rows[rows]
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted // _ROWS_AT_ONCE)) + 1)
        return torch.cat([self.weight[int(r[0]) : int(r[-1]) + 1][r - r[0]] for r in runs])


@dataclass(frozen=True)
class Finite:
    """Checked as it is read. Search would pass over one token's NaN, or choose it."""

    weight: Weight
    is_bias: bool = False  # in which minus infinity bans a token

    @property
    def shape(self) -> Sequence[int]:
        return self.weight.shape

    def __getitem__(self, rows: slice) -> Tensor:
        values = self.weight[rows]
        if (
            not (values.clamp(min=0) if self.is_bias else values)
            .sum(dtype=torch.float32)
            .isfinite()
        ):
            raise FloatingPointError("The model's output layer has weights that are not finite.")
        return values


@dataclass(frozen=True)
class FirstRow:
    weight: Weight

    @property
    def shape(self) -> Sequence[int]:
        return self.weight.shape[1:]

    def __getitem__(self, rows: slice) -> Tensor:
        return self.weight[:][0, rows]
