"""Pickles for other processes, in which a heavy part that several values share travels once."""

import io
import pickle
from collections.abc import Iterable, Sequence
from typing import Any

from accel_pipelines.common.imports import in_use


class Shipper:
    """Every receiver gets all the pieces in their order. A piece may name earlier ones."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}  # by each part's `id`
        self._parts: list[object] = []  # so that no `id` is used again

    def has(self, part: object) -> bool:
        return id(part) in self._numbers

    def pieces(self, parts: Iterable[object]) -> list[bytes]:
        """For those that are new."""
        return [self.piece(part, part) for part in parts if not self.has(part)]

    def piece(self, part: object, stand_in: object) -> bytes:
        """Later pickles that hold the part get the stand-in in its place."""
        piece = self.pickled(stand_in)
        self._numbers[id(part)] = len(self._parts)
        self._parts.append(part)
        return piece

    def pickled(self, value: object) -> bytes:
        _Pickler(stream := io.BytesIO(), self._numbers).dump(value)
        return stream.getvalue()


class Receiver:
    def __init__(self) -> None:
        self._parts: dict[int, object] = {}
        self._sent = 0

    def add(self, pieces: Sequence[bytes]) -> None:
        """One that fails leaves a gap, so that no later one is taken for it."""
        first, self._sent = self._sent, self._sent + len(pieces)
        for number, piece in enumerate(pieces, first):
            self._parts[number] = self.unpickled(piece)

    def unpickled(self, data: bytes) -> Any:
        return _Unpickler(io.BytesIO(data), self._parts).load()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, numbers: dict[int, int]) -> None:
        super().__init__(stream)
        self._numbers = numbers

    def persistent_id(self, value: object) -> int | None:
        return self._numbers.get(id(value))

    def reducer_override(self, value: object) -> Any:
        if not in_use("transformers"):
            return NotImplemented
        from accel_pipelines.dropin.loading.tokenizer import reduced_without_files

        return reduced_without_files(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, parts: dict[int, object]) -> None:
        super().__init__(stream)
        self._parts = parts

    def persistent_load(self, number: int) -> object:
        return self._parts[number]
