"""A model's tensors that have a row for each token, and an optimizer's state for them."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.vocabulary.renumbering import Renumber, renumbered

Saved = dict[tuple[str, str], Tensor]  # by a table's name, and the name of what goes with it
VALUES, _GRADIENT = "values", "gradient"


class Tables:
    """Each keeps its identity, so tied weights stay tied and an optimizer stays pointed at it."""

    def __init__(self, model: Any) -> None:
        self._layers = _layers_of(model)
        self.embeddings: Tensor = self._layers[0].weight
        self.size = len(self.embeddings)
        own = {id(tensor) for layer in self._layers for tensor in layer.parameters()}
        # Beside the output layer, a head may hold its bias again, or another.
        heads = [model, *(m for m in model.modules() if self._layers[-1] in m.children())]
        for head in heads:
            tensors = *head.named_parameters(recurse=False), *head.named_buffers(recurse=False)
            own |= {id(t) for name, t in tensors if "bias" in name and t.numel() == self.size}
        everything = *model.named_parameters(), *model.named_buffers()
        self._tensors = {name: tensor for name, tensor in everything if id(tensor) in own}
        self.name = next(name for name, each in self._tensors.items() if each is self.embeddings)
        for name, module in model.named_modules():
            is_table = isinstance(module, nn.Embedding) and "position" not in name
            if is_table and module.num_embeddings == self.size and id(module.weight) not in own:
                raise UnsupportedError(f"The model has a further table of tokens, {name}.")

    def check(self, optimizer: Any) -> None:
        for name, tensor in self._tensors.items():
            if not all(each.is_floating_point() for _, each in self._companions(tensor, optimizer)):
                raise UnsupportedError(f"The optimizer's state for {name} is quantised.")

    def reduce(self, used: list[int], optimizer: Any, empty_cache: bool) -> Saved:
        saved: Saved = {}
        for name, table in self._tensors.items():
            tensors = {VALUES: table.data, **dict(self._companions(table, optimizer))}
            device, axis = table.device, self._axis(table)
            saved.update({(name, part): tensors.pop(part).cpu() for part in list(tensors)})
            own = {part: full for (owner, part), full in saved.items() if owner == name}
            rows = {part: full.index_select(axis, torch.tensor(used)) for part, full in own.items()}
            _replace(table, rows, device, optimizer, empty_cache)
        return saved

    def restore(
        self, saved: Saved, used: list[int], size: int, optimizer: Any, empty_cache: bool
    ) -> None:
        """State that the optimizer made meanwhile is zero for the tokens that were left out."""
        for name, table in self._tensors.items():
            axis, merged = self._axis(table), {}
            for part, rows in (VALUES, table.data), *self._companions(table, optimizer):
                full = saved.get((name, part))
                if full is None or part == _GRADIENT:
                    full = torch.zeros(*rows.shape[:axis], size, *rows.shape[axis + 1 :])
                merged[part] = full.to("cpu", rows.dtype)
                merged[part].index_copy_(axis, torch.tensor(used), rows.cpu())
            _replace(table, merged, table.device, optimizer, empty_cache)

    def fit(self, saved: Saved) -> bool:
        return {name for name, _ in saved} == self._tensors.keys()

    def resize_layers(self, renumber: Renumber) -> None:
        for layer in set(self._layers):
            if isinstance(layer, nn.Embedding):
                layer.num_embeddings = len(layer.weight)
                layer.padding_idx = renumbered(layer.padding_idx, renumber)
            else:
                layer.out_features = len(layer.weight)

    def _axis(self, table: Tensor) -> int:
        return table.shape.index(self.size)

    def _companions(self, table: Tensor, optimizer: Any) -> Iterator[tuple[str, Tensor]]:
        state = optimizer.state.get(table, {}) if optimizer is not None else {}
        for name, value in {**state, _GRADIENT: table.grad}.items():
            if isinstance(value, Tensor) and value.shape[:1] == (self.size,):
                yield name, value.to_dense()


def _layers_of(model: Any) -> list[Any]:
    """The input embeddings come first, and the output layer last."""
    parts = [model]
    if model.config.is_encoder_decoder and hasattr(model, "get_decoder"):
        parts += [model.get_encoder(), model.get_decoder()]
    layers = [part.get_input_embeddings() for part in parts]
    layers += filter(None, [model.get_output_embeddings()])
    shared = getattr(layers[0], "weight", False)
    layers[1:1] = [each for each in model.modules() if getattr(each, "weight", None) is shared]
    for layer in layers:
        is_plain = isinstance(layer, nn.Embedding | nn.Linear) and not any(layer.children())
        if not is_plain or type(layer.weight) is not nn.Parameter or layer.weight.is_meta:
            raise UnsupportedError(
                f"The model's {type(layer).__name__} cannot be reduced. That takes plain layers, "
                "which are not adapted, quantised, sharded or offloaded."
            )
        if len(layer.weight) != len(layers[0].weight):
            raise UnsupportedError("The model has vocabularies of two sizes.")
    return layers


def _replace(
    table: Tensor, new: Mapping[str, Tensor], device: Any, optimizer: Any, empty_cache: bool
) -> None:
    table.grad = None
    # Another dtype makes autograd forget the old shape, which an earlier loss may still hold.
    table.data = torch.empty(0, dtype=torch.complex64, device=device)
    if empty_cache:
        torch.cuda.empty_cache()
    table.data = new[VALUES].to(device)
    for part in new.keys() - {VALUES}:
        if part == _GRADIENT:
            table.grad = new[part].to(device)
        else:
            optimizer.state[table][part] = new[part].to(device)
