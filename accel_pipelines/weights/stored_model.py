"""A checkpoint as `from_pretrained` would load it, with no module built and no matrix in memory."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from accel_pipelines.common.cache_folder import remembered, stamp_of
from accel_pipelines.common.imports import is_transformers_4
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import Weight
from accel_pipelines.models.binding import BoundModel, bind_model, packed_matrices
from accel_pipelines.models.blocks import ExpertsSpec
from accel_pipelines.models.registry import model_spec
from accel_pipelines.models.spec import ModelSpec
from accel_pipelines.models.weights import Weights, in_pieces, matches, renamed
from accel_pipelines.weights.auto_classes import model_class_for
from accel_pipelines.weights.digests import state_digest
from accel_pipelines.weights.hub import ADAPTER_CONFIG, model_file, weights_changed
from accel_pipelines.weights.weight_files import (
    PickledTensor,
    StoredTensor,
    tensors_in,
    weight_files_of,
)

_InFile = StoredTensor | PickledTensor
_UNUSUAL_SETTINGS = (
    "auto_map", "pruned_heads", "quantization_config", "tie_encoder_decoder",
    "transformers_weights",
)  # fmt: skip


@dataclass(frozen=True)
class _Generated:
    """Implements `Weight`."""

    generate: Callable[[], Tensor]
    shape: tuple[int, ...]
    dtype: torch.dtype

    def __getitem__(self, rows: slice) -> Tensor:
        return self.generate()[rows].to(self.dtype)


def packing_key(stored: BoundModel, runtime: object, shortlist: Sequence[int]) -> str:
    """All that decides the packed weights, but for the CPU and our code."""
    stamps, tied = stored.weights.stamps, stored.output.weight is stored.decoder.embedding
    weights = list(stamps.values()), stored.spec, tied, stored.dtype, torch.__version__
    return hashlib.sha256(ascii((weights, runtime, tuple(shortlist))).encode()).hexdigest()


def rounds_matrices(stored: BoundModel) -> bool:
    """Whether the config names a smaller dtype than the files have."""
    matrices = packed_matrices(stored.spec, stored.weights.by_name).values()
    in_files = (each for each in matrices if isinstance(each, StoredTensor))
    return any(each.stored_dtype.itemsize > each.dtype.itemsize for each in in_files)


def stored_digest(stored: BoundModel) -> str:
    """Of what the model's `state_dict` would hold."""
    spec, loaded_as = stored.spec, stored.dtype
    tables = filter(None, (side.positions for side in spec.sides))
    left_out = {each.name for each in tables if not each.is_state}
    once = {id(w): (n, w) for n, w in stored.weights.by_name.items() if n not in left_out}
    state = {
        name: replace(own, dtype=_dtype_of(name, spec, loaded_as))
        if isinstance(own, _InFile)
        else own
        for name, own in once.values()
    }
    tensors = [] if is_transformers_4() else list(_taking_experts(spec, state))
    with files_unchanged(stored):
        return state_digest([*tensors, *((own.shape, [_with_rows(own)]) for own in state.values())])


def _taking_experts(
    spec: ModelSpec, state: dict[str, Weight]
) -> Iterator[tuple[Sequence[int], Sequence[Weight]]]:
    """transformers 5 stacks the experts that a checkpoint holds one by one."""
    for prefix, own in spec.blocks:
        if isinstance(own, ExpertsSpec) and prefix + own.stacked[0] not in state:
            for modules in own.inputs.modules, own.output.modules:
                names = (f"{prefix}{m.format(n)}.weight" for n in range(own.count) for m in modules)
                parts = list(map(state.pop, names))
                yield (own.count, len(modules) * parts[0].shape[0], parts[0].shape[1]), parts


def _with_rows(weight: Weight) -> Weight:
    """A part that text never meets may have scalars."""
    if weight.shape:
        return weight
    if isinstance(weight, StoredTensor):
        return replace(weight, shape=(1,))
    assert isinstance(weight, PickledTensor)
    return replace(weight, values=weight.values[None])


@contextmanager
def files_unchanged(bound: BoundModel) -> Iterator[None]:
    """For reading its weights."""
    yield
    if not all(file.exists() and stamp_of(file) == s for file, s in bound.weights.stamps.items()):
        raise weights_changed(bound.weights.origin)


def stored_model(
    name: str, config: Any, dtype: object, hub: Mapping[str, Any], only_safetensors: bool
) -> BoundModel:
    """Raises `UnsupportedError` for anything unusual. `dtype` is as `from_pretrained` takes it."""
    if (model_class := model_class_for(config)) is None:
        raise UnsupportedError("the config is unknown")
    text = config.get_text_config()
    if any(getattr(own, setting, None) for own in (config, text) for setting in _UNUSUAL_SETTINGS):
        raise UnsupportedError("the config asks for more than plain loading")
    if model_class.config_class is type(text):  # It loads only the text part.
        config = text
    try:
        spec = model_spec(model_class, config)
    except (ArithmeticError, LookupError, TypeError) as error:  # transformers says which value.
        raise UnsupportedError(f"the config is unknown or wrong: {error}") from error
    if model_file(name, ADAPTER_CONFIG, hub):
        raise UnsupportedError("the checkpoint has an adapter")
    files = weight_files_of(name, hub, only_safetensors)
    stamps: dict[Path, object] = {file: stamp_of(file) for file in files}
    stored = _named_as_in_the_model(spec, [tensors_in(file) for file in stamps])
    loaded_as = _loading_dtype(dtype, config, stored)

    # By default a decoder's arithmetic is float32's, so only its large matrices are ever rounded.
    is_exact = dtype == "auto" and not config.is_encoder_decoder
    rounded = packed_matrices(spec, stored) if is_exact else stored
    weights: dict[str, Weight] = {
        own: replace(tensor, dtype=_dtype_of(own, spec, loaded_as))
        if own in rounded or tensor.dtype != torch.float32
        else tensor
        for own, tensor in stored.items()
    }
    weights |= _tied(spec, config, weights, key=(list(stamps.values()), loaded_as))
    _add_generated(spec, weights, loaded_as)
    return bind_model(spec, Weights(weights, name, stamps))


def _dtype_of(name: str, spec: ModelSpec, loaded_as: torch.dtype) -> torch.dtype:
    """In transformers' model."""
    is_kept_whole = name.endswith(spec.always_float32) or (
        loaded_as == torch.float16 and name.endswith(spec.never_float16)
    )
    return torch.float32 if is_kept_whole else loaded_as


def _named_as_in_the_model(
    spec: ModelSpec, shards: Sequence[Mapping[str, _InFile]]
) -> dict[str, _InFile]:
    stored = {name: tensor for shard in shards for name, tensor in shard.items()}
    if len(stored) != sum(map(len, shards)):
        raise UnsupportedError("a weight is in several shards")
    stored = {renamed(name, spec.renamed): tensor for name, tensor in stored.items()}
    if not any(name.startswith(spec.base_prefix) for name in stored):
        stored = {spec.base_prefix + name: tensor for name, tensor in stored.items()}
    return {name: tensor for name, tensor in stored.items() if not matches(name, spec.ignored)}


def _loading_dtype(asked: object, config: Any, stored: Mapping[str, _InFile]) -> torch.dtype:
    if asked != "auto":
        return asked if isinstance(asked, torch.dtype) else torch.get_default_dtype()
    dtypes = {config.dtype} if config.dtype else {tensor.dtype for tensor in stored.values()}
    if len(dtypes) != 1 or not isinstance(dtype := dtypes.pop(), torch.dtype):
        raise UnsupportedError("the checkpoint does not say its dtype")
    return dtype


def _tied(
    spec: ModelSpec, config: Any, weights: Mapping[str, Weight], key: object
) -> dict[str, Weight]:
    """One table under all of its names. A checkpoint may hold it under any, or under several."""
    names = [side.embedding for side in spec.sides]
    is_tied = (config.get_text_config() if is_transformers_4() else config).tie_word_embeddings
    if spec.shared_embedding is not None and (is_tied or spec.may_untie_output):
        names.insert(0, spec.shared_embedding)
    elif spec.encoder is not None:
        raise UnsupportedError("the embeddings are not tied")
    if is_tied:
        names.append(spec.output)
    if not (present := [name for name in names if name in weights]):
        raise UnsupportedError("the checkpoint has no embeddings")
    first, *others = present

    def equals_first(name: str) -> bool:
        pairs = zip(in_pieces(weights[first]), in_pieces(weights[name]), strict=True)
        return weights[first].shape == weights[name].shape and all(a.equal(b) for a, b in pairs)

    for name in others:
        if not remembered(("equal", key, first, name), partial(equals_first, name)):
            # Version 5 leaves a different output layer apart, though the config ties it.
            if name != spec.output or is_transformers_4():
                raise UnsupportedError(f"{name} is tied to {first}, but differs from it")
            names.remove(name)
    return dict.fromkeys(names, weights[first])


def _add_generated(spec: ModelSpec, weights: dict[str, Weight], dtype: torch.dtype) -> None:
    """Adds what a checkpoint may leave out."""
    if spec.output_bias:
        shape = 1, spec.decoder.vocabulary
        weights.setdefault(spec.output_bias, torch.zeros(shape, dtype=dtype, device="cpu"))
    for side in spec.sides:
        if (own := side.positions) is None or own.generate is None:
            continue
        if not own.is_state and own.name in weights:
            raise UnsupportedError(f"the checkpoint holds {own.name}")
        shape = own.rows, side.stack.width
        weights.setdefault(own.name, _Generated(own.generate, shape, dtype))
