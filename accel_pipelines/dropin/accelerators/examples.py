"""Made-up inputs, on which a traced, compiled or exported model is tried before it is trusted."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from accel_pipelines.dropin.hf.compat import generate_arguments
from accel_pipelines.errors import UnsupportedError

# Rows, and the length of the first and of each other one. The first example is the one traced.
_SHAPES = ((3, 11, 7), (2, 23, 5), (1, 6, 6))


def examples_for(model: Any) -> list[dict[str, Tensor]]:
    generator = torch.Generator().manual_seed(0)
    make = {"input_ids": _text, "pixel_values": _images}.get(model.main_input_name)
    if make is None:
        raise UnsupportedError("the model takes neither text nor images")
    return [
        {name: tensor.to(model.device) for name, tensor in make(model, generator, *shape).items()}
        for shape in _SHAPES
    ]


def ignores_types(model: Any) -> bool:
    """Whether `token_type_ids` have no effect."""
    takes = "token_type_ids" in inspect.signature(model.forward).parameters
    return not takes or getattr(model.config, "type_vocab_size", None) == 0


def _text(
    model: Any, generator: torch.Generator, rows: int, longest: int, others: int
) -> dict[str, Tensor]:
    config = model.config
    lengths = torch.tensor([longest] + [others] * (rows - 1))
    mask = torch.arange(longest) < lengths[:, None]
    tokens = torch.randint(5, min(config.vocab_size, 2000), mask.shape, generator=generator)
    if isinstance(end := getattr(config, "eos_token_id", None), int):  # BART classifies by it.
        tokens[tokens == end] = 4
        tokens[torch.arange(rows), lengths - 1] = end
    tokens[~mask] = getattr(config, "pad_token_id", None) or 0
    inputs = {"input_ids": tokens, "attention_mask": mask.long()}
    if not ignores_types(model) and (types := getattr(config, "type_vocab_size", 0)):
        inputs["token_type_ids"] = torch.randint(types, mask.shape, generator=generator)
    return inputs


def _images(
    model: Any, generator: torch.Generator, rows: int, longest: int, others: int
) -> dict[str, Tensor]:
    size = getattr(model.config, "image_size", 64 + 4 * longest)
    sides = [size, size] if isinstance(size, int) else size
    pixels = torch.randn(rows, model.config.num_channels, *sides, generator=generator)
    return {"pixel_values": pixels.to(model.dtype)}


def gives_tuples(config: Any) -> bool:
    return not getattr(config, "return_dict", True) or getattr(config, "torchscript", False)


def tensors_of(output: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name: value for name, value in output.items() if isinstance(value, Tensor)}


def check_against(
    model: Any, run: Callable[..., Mapping[str, Any]], exact: bool, shapes: int = len(_SHAPES)
) -> None:
    """Raise `UnsupportedError` unless `run` gives the model's answers at every shape."""
    for inputs in examples_for(model)[:shapes]:
        with torch.no_grad():
            expected, found = tensors_of(model(**inputs)), tensors_of(run(**inputs))
        compare(expected, found, exact)


def check_generation(model: Any, other: Any) -> None:
    """The same for the first steps of `generate`, which pass through the key/value cache."""
    settings = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    arguments = generate_arguments(model, {**settings, "pad_token_id": 0, "bos_token_id": 0})
    inputs = examples_for(model)[-1]
    expected, found = (
        {"logits": torch.stack(each.generate(**inputs, **arguments).logits)}
        for each in (model, other)
    )
    compare(expected, found, exact=True)


def compare(expected: Mapping[str, Tensor], found: Mapping[str, Tensor], exact: bool) -> None:
    for name in expected.keys() & found.keys():
        theirs, ours = expected[name].float(), found[name].float()
        allowed = (1e-3 if exact else 0.1) * theirs.norm() + 1e-5
        if ours.shape != theirs.shape or not (ours - theirs).norm() <= allowed:
            raise UnsupportedError(f"its {name} differ from the model's at another shape")


@contextmanager
def failing_as_unsupported(step: str) -> Iterator[None]:
    """Tracers, compilers and exporters raise every kind of error at a model they cannot take."""
    try:
        yield
    except UnsupportedError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise UnsupportedError(f"{step} failed ({type(error).__name__}: {cause})") from error
