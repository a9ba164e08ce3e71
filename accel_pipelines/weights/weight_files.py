"""A checkpoint's weight files, sharded or not, read a few rows at a time."""

import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from transformers.utils import SAFE_WEIGHTS_NAME, WEIGHTS_NAME, cached_file

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.weights.hub import model_file

_DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16, "F64": torch.float64}
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class StoredTensor:
    """Implements `Weight`. It maps nothing, since mapped pages would count as the process's."""

    file: Path
    offset: int
    shape: tuple[int, ...]
    stored_dtype: torch.dtype
    dtype: torch.dtype  # that the model would load it in

    def __getitem__(self, rows: slice) -> Tensor:
        start, stop, _ = rows.indices(self.shape[0])
        row_bytes = math.prod(self.shape[1:]) * self.stored_dtype.itemsize
        size = (stop - start) * row_bytes
        content = np.fromfile(self.file, np.uint8, size, offset=self.offset + start * row_bytes)
        if len(content) != size:
            raise OSError(f"{self.file} was cut short while it was read.")
        values = torch.from_numpy(content).view(self.stored_dtype)
        return values.view(-1, *self.shape[1:]).to(self.dtype)


@dataclass(frozen=True)
class PickledTensor:
    """Implements `Weight`, for a `pytorch_model.bin`."""

    values: Tensor
    dtype: torch.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    def __getitem__(self, rows: slice) -> Tensor:
        return self.values[rows].to(self.dtype, copy=True)


def weight_files_of(name: str, hub: Mapping[str, Any], only_safetensors: bool) -> list[Path]:
    """In transformers' order of preference."""
    for whole_name in (
        [SAFE_WEIGHTS_NAME] if only_safetensors else [SAFE_WEIGHTS_NAME, WEIGHTS_NAME]
    ):
        if whole := model_file(name, whole_name, hub):
            return [whole]
        if index := model_file(name, f"{whole_name}.index.json", hub):
            return _shards(name, index, hub)
    raise UnsupportedError("the checkpoint has no weights for torch")


def _shards(name: str, index: Path, hub: Mapping[str, Any]) -> list[Path]:
    try:
        content = json.loads(index.read_bytes())
    except ValueError as error:
        raise UnsupportedError(f"{index} is damaged") from error
    match content:
        case {"weight_map": dict(shards), "metadata": dict(facts)} if "dtype" not in facts:
            return [Path(cached_file(name, shard, **hub)) for shard in sorted(set(shards.values()))]
    raise UnsupportedError("the checkpoint's index is unusual")


def read_pickled(file: Path) -> Any:
    """It runs no code. The format from before torch 1.6 cannot be mapped, and is read whole."""
    return torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file))


def tensors_in(file: Path) -> Mapping[str, StoredTensor | PickledTensor]:
    return _pickled_tensors(file) if file.suffix == ".bin" else _safetensors(file)


def _pickled_tensors(file: Path) -> dict[str, PickledTensor]:
    try:
        state = read_pickled(file)
    except Exception as error:  # A damaged pickle can raise anything.
        raise UnsupportedError(f"{file} is damaged") from error
    if not isinstance(state, dict) or not all(
        type(each) is Tensor and each.is_floating_point() for each in state.values()
    ):
        raise UnsupportedError(f"{file} holds more than plain weights")
    return {name: PickledTensor(tensor, tensor.dtype) for name, tensor in state.items()}


def _safetensors(file: Path) -> dict[str, StoredTensor]:
    try:
        safe_open(file, "np")  # It checks the offsets, which it does not give out.
    except SafetensorError as error:
        raise UnsupportedError(f"{file} is damaged") from error
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(_LENGTH_BYTES), "little")
        header = json.loads(stream.read(length))
    header.pop("__metadata__", None)
    tensors = {}
    for name, facts in header.items():
        if (dtype := _DTYPES.get(facts["dtype"])) is None:
            raise UnsupportedError(f"the weight {name} is quantised")
        offset = _LENGTH_BYTES + length + facts["data_offsets"][0]
        tensors[name] = StoredTensor(file, offset, tuple(facts["shape"]), dtype, dtype)
    return tensors
