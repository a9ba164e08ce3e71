"""Notices that a model was trained, adapted, hooked, converted or configured."""

from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from accel_pipelines.hf.kinds import kind_of

_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_SAMPLES = 16


class ModelWatch:
    """Cheap enough for every call. Writes through `.data` show only in the sampled values."""

    def __init__(self, model: object) -> None:
        self._modules = list(model.modules()) if isinstance(model, nn.Module) else []
        config = getattr(model, "config", None)
        # The engine's options are read on each call, and those of a twin only when it is made.
        has_twin = self._modules and hasattr(model, "can_generate") and kind_of(model) != "seq2seq"
        self._settings = vars(config) if has_twin else {}
        self._tensors = [
            tensor
            for module in self._modules
            for tensor in chain(module._parameters.values(), module._buffers.values())
            if tensor is not None and type(tensor) in (Tensor, nn.Parameter)
        ]
        self._samples = [
            tensor.detach().view(-1).view(bits).numpy()[:: tensor.numel() // _SAMPLES + 1]
            for tensor in self._tensors
            if tensor.is_cpu and tensor.is_contiguous() and (bits := _BITS.get(tensor.itemsize))
        ]
        self._first = self._read()

    def changed(self) -> bool:
        return self._read() != self._first

    def _read(self) -> object:
        return (
            [each for each in self._settings.items() if isinstance(each[1], int | float | str)],
            [_structure(module) for module in self._modules],
            [(each.data_ptr(), each.is_inference() or each._version) for each in self._tensors],
            np.concatenate(self._samples).tobytes() if self._samples else None,
        )


def _structure(module: nn.Module) -> object:
    own = vars(module)
    members = chain(module._modules.values(), module._parameters.values(), module._buffers.values())
    return (
        *map(id, members), *module._forward_hooks, *module._forward_pre_hooks,
        "forward" in own, "generate" in own,
        # How peft switches and weighs adapters.
        own.get("_active_adapter"), own.get("_disable_adapters"), str(own.get("scaling")),
    )  # fmt: skip
