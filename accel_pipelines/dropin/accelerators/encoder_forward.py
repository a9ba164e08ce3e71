"""An encoder's `forward` on the fused path."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import modeling_outputs

from accel_pipelines.dropin.accelerators.encoder_stack import EncoderStack
from accel_pipelines.dropin.hf.patching import MethodPatch
from accel_pipelines.dropin.hf.watch import ModelWatch
from accel_pipelines.dropin.loading.arguments import dtype_name
from accel_pipelines.errors import AccelerationWarning, UnsupportedError, warn
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.kernels.selection import kernels_for
from accel_pipelines.models.registry import encoder_spec

# Version 5 hands token types also to models that have none. In version 4, ModernBERT's classifier
# repeats its input's shape.
_ALWAYS_SERVED = {
    "attention_mask", "return_dict", "use_cache", "num_items_in_batch", "token_type_ids",
    "batch_size", "seq_len",
}  # fmt: skip

SET_ON_CONFIG = ("output_attentions", "output_hidden_states")


def needs_gradients(model: Any) -> bool:
    return torch.is_grad_enabled() and any(weight.requires_grad for weight in model.parameters())


def token_tables_of(encoders: Sequence[Any]) -> frozenset[int]:
    """Their identities. The fused path reads them in place, and they can be most of a model."""
    tables = (each.get_input_embeddings() for each in encoders)
    return frozenset(id(each.weight) for each in tables if isinstance(each, nn.Embedding))


class FusedForward(MethodPatch):
    """Padded positions come out as zeros. A call that it cannot serve raises `UnsupportedError`."""

    def __init__(self, encoder: Any, kernels: Kernels, first_only: bool = False) -> None:
        """`first_only` is for a classifier of sequences, which may need only first positions."""
        self._spec = encoder_spec(encoder)
        self._stack: EncoderStack | None = EncoderStack(encoder, self._spec, kernels)
        self._first_only = first_only and self._spec.classifies_first
        super().__init__(encoder)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = self.by_name(args, kwargs)
        if lacking := self._lacking(arguments):
            raise UnsupportedError(f"the fused path does not have {lacking}")
        assert self._stack is not None
        return self._run(self._stack, arguments)

    def _run(self, stack: EncoderStack, arguments: dict[str, Any]) -> Any:
        spec, encoder = self._spec, self.module
        inputs = {name: arguments[name] for name in spec.inputs if name in arguments}
        hidden = self._through(
            stack, spec.embed(encoder, **inputs), arguments.get("attention_mask")
        )
        pooler = getattr(encoder, "pooler", None)
        pooled = {} if pooler is None else {"pooler_output": pooler(hidden)}
        output = getattr(modeling_outputs, spec.output)(last_hidden_state=hidden, **pooled)
        named = arguments.get("return_dict", encoder.config.return_dict)
        return output if named else output.to_tuple()

    def _lacking(self, arguments: dict[str, Any]) -> str | None:
        config, inputs = self.module.config, self._spec.inputs
        given = {name: getattr(config, name) for name in SET_ON_CONFIG} | arguments
        asked = {name for name, value in given.items() if value is not False and value is not None}
        if others := asked - _ALWAYS_SERVED - set(inputs):
            return ", ".join(sorted(others))
        main, mask = arguments.get(inputs[0]), arguments.get("attention_mask")
        if main is None or not main.numel():
            return "empty inputs"
        if mask is None:
            return None
        if mask.shape != main.shape or not mask.equal(mask.bool().to(mask.dtype)):
            return "masks other than of padding"
        if not mask[:, 0].all():  # Heads read that position.
            return "padding on the left"
        has_gaps = self._spec.stack.knows_distances and (mask[:, 1:] > mask[:, :-1]).any()
        return "padding between tokens" if has_gaps else None

    def _through(self, stack: EncoderStack, embedded: Tensor, mask: Tensor | None) -> Tensor:
        if mask is None:
            mask = torch.ones(embedded.shape[:2], dtype=torch.bool, device=embedded.device)
        # By their numbers, torch copies whole rows. Under a mask it would copy each value.
        real, flat = mask.flatten().nonzero()[:, 0], embedded.flatten(0, 1)
        lengths = mask.bool().sum(dim=1).cpu().numpy()
        rows = stack(flat.index_select(0, real).float(), lengths, self._first_only).to(flat.dtype)
        if self._spec.final_norm:
            rows = self.module.get_submodule(self._spec.final_norm)(rows)
        if self._first_only:
            return rows[:, None]
        return flat.new_zeros(flat.shape).index_copy_(0, real, rows).view(embedded.shape)


class FollowingForward(FusedForward):
    """For a model that stays in its owner's hands: the layers are packed again when it changes.

    Training, and calls that the fused path cannot serve, go to the model's own `forward`.
    """

    def __init__(self, encoder: Any) -> None:
        super().__init__(encoder, _own_kernels(encoder))
        self._watch: ModelWatch | None = _watch_of(encoder)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments, encoder = self.by_name(args, kwargs), self.module
        recorded = torch.jit.is_tracing() or torch.compiler.is_compiling()  # type: ignore[attr-defined]
        own_way = recorded or encoder.training or needs_gradients(encoder)
        stack = None if own_way or self._lacking(arguments) else self._current_stack()
        return self.original(*args, **kwargs) if stack is None else self._run(stack, arguments)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_stack": None, "_watch": None}

    def _current_stack(self) -> EncoderStack | None:
        watch, threads = self._watch, torch.get_num_threads()
        shared = token_tables_of([self.module])
        if watch is None or watch.changed() or watch.values_changed(threads, shared):
            served, self._stack = self._stack is not None or watch is None, None
            try:
                self._stack = EncoderStack(self.module, self._spec, _own_kernels(self.module))
            except UnsupportedError as error:
                if served:
                    warn(f"Running without the fused path: {error}.", AccelerationWarning)
            self._watch = _watch_of(self.module)
        return self._stack


def _watch_of(encoder: Any) -> ModelWatch:
    watch = ModelWatch(encoder)
    watch.include_values(torch.get_num_threads())
    return watch


def _own_kernels(encoder: Any) -> Kernels:
    kernels, slow = kernels_for(dtype_name(encoder.dtype), encoder.device)
    return kernels_for("float32", encoder.device)[0] if slow else kernels
