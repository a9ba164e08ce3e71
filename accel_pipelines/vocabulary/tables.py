"""A model's tensors that have a row for each token, and an optimizer's state for them."""

import gc
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.vocabulary.renumbering import Renumber, renumbered

Saved = dict[tuple[str, str], Tensor]  # by a table's name, and the name of what goes with it
VALUES, _GRADIENT = "values", "gradient"


class Tables:
    """Each keeps its identity, so tied weights stay tied and an optimizer stays pointed at it."""

    def __init__(self, model: Any, names: Collection[str] = ()) -> None:
        """`names` are those that an earlier search found."""
        self._model, self._layers = model, _layers_of(model)
        self.embeddings: Tensor = self._layers[0].weight
        self.size = len(self.embeddings)
        self._everything = dict([*model.named_parameters(), *model.named_buffers()])
        if lost := [name for name in names if name not in self._everything]:
            raise UnsupportedError(f"The model no longer has {lost[0]}.")
        self._tensors = {name: self._everything[name] for name in names or self._found()}
        self.name = next(name for name, each in self._tensors.items() if each is self.embeddings)

    def _found(self) -> list[str]:
        own = {id(tensor) for layer in self._layers for tensor in layer.parameters()}
        # Beside the output layer, a head may hold its bias again, or another.
        model, output = self._model, self._layers[-1]
        for head in model, *(each for each in model.modules() if output in each.children()):
            tensors = *head.named_parameters(recurse=False), *head.named_buffers(recurse=False)
            own |= {id(t) for name, t in tensors if "bias" in name and t.numel() == self.size}
        return [name for name, tensor in self._everything.items() if id(tensor) in own]

    def check(self, optimizer: Any) -> None:
        sizes = self._model.config.to_dict().items()
        by_chance = any(size == self.size and "vocab" not in name for name, size in sizes)
        for name, tensor in self._everything.items():
            # Gemma's table for each layer may have any number of rows.
            is_table = "embed_tokens_per_layer.weight" in name
            is_table |= self.size in tensor.shape and not by_chance
            if is_table and name not in self._tensors:
                raise UnsupportedError(f"The model has a further table of tokens, {name}.")
        states = [
            state for each in self._tensors.values() for state in self._companions(each, optimizer)
        ]
        quantised = not all(state.is_floating_point() for _, state in states)
        if quantised or isinstance(optimizer, torch.optim.LBFGS | torch.optim.Rprop):
            raise UnsupportedError(f"The state of {type(optimizer).__name__} cannot be reduced.")

    def clear_other_optimizers(self, own: Any) -> None:
        """A fused optimizer checks no shapes, and would crash the process with its old state."""
        for each in gc.get_objects():
            if issubclass(type(each), torch.optim.Optimizer):
                state = vars(each).get("state", {})
                for table in (
                    self._tensors.values() if state is not getattr(own, "state", None) else ()
                ):
                    state.pop(table, None)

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
        """`saved` is written into. State that came meanwhile is zero for the tokens left out."""
        for name, table in self._tensors.items():
            axis, merged = self._axis(table), {}
            for part, rows in (VALUES, table.data), *self._companions(table, optimizer):
                full = saved.get((name, part)) if part != _GRADIENT else None
                full = (rows.narrow(axis, 0, 0) if full is None else full).to("cpu", rows.dtype)
                if missing := size - full.shape[axis]:
                    shape = *rows.shape[:axis], missing, *rows.shape[axis + 1 :]
                    full = torch.cat([full, full.new_zeros(shape)], axis)
                merged[part] = full.index_copy_(axis, torch.tensor(used), rows.cpu())
            _replace(table, merged, table.device, optimizer, empty_cache)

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
                f"The model's {type(layer).__name__} cannot be resized. That takes plain layers, "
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
