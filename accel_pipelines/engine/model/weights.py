"""A model's tensors, handed out so that a missing or left-over one is noticed."""

from collections.abc import Iterable
from itertools import chain

from torch import Tensor, nn

from accel_pipelines.errors import UnsupportedError


class Weights:
    def __init__(self, model: nn.Module) -> None:
        self._tensors: dict[str, Tensor] = dict(
            chain(
                model.named_parameters(remove_duplicate=False),
                model.named_buffers(remove_duplicate=False),
            )
        )
        self._left = set(self._tensors)

    def take(self, name: str) -> Tensor:
        if name not in self._tensors:
            raise UnsupportedError(f"the model has no weight {name}")
        tensor = self._tensors[name]
        ordinary = type(tensor) in (Tensor, nn.Parameter) and tensor.is_floating_point()
        if not ordinary or tensor.is_meta:
            raise UnsupportedError(f"the weight {name} is quantised or offloaded")
        self._left.discard(name)
        return tensor.detach()

    def take_if_present(self, name: str) -> Tensor | None:
        return self.take(name) if name in self._tensors else None

    def refuse_left_overs(self, unused: Iterable[str]) -> None:
        if left := sorted(self._left.difference(unused)):
            raise UnsupportedError(f"the kernels have no place for the weight {left[0]}")
