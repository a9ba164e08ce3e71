"""How a family of models builds a block."""

from dataclasses import dataclass

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.interface import Activation, Prologue

_ACTIVATIONS = {
    "relu": Prologue.RELU,
    "gelu": Prologue.GELU,
    "gelu_python": Prologue.GELU,
    "gelu_new": Prologue.GELU_TANH,
    "gelu_fast": Prologue.GELU_TANH,
    "gelu_pytorch_tanh": Prologue.GELU_TANH,
    "silu": Prologue.SILU,
    "swish": Prologue.SILU,
}


@dataclass(frozen=True)
class BlockSpec:
    """Weight names within a layer. `inputs` are joined into one matrix, in this order."""

    norm: str
    inputs: tuple[str, ...]
    output: str


@dataclass(frozen=True)
class LayerSpec:
    activation: Activation
    norm_first: bool
    epsilon: float
    centered_norm: bool = True
    scaled_queries: bool = True


BART_FEED_FORWARD = BlockSpec("final_layer_norm", ("fc1",), "fc2")


def bart_attention(module: str) -> BlockSpec:
    inputs = tuple(f"{module}.{name}_proj" for name in "qkv")
    return BlockSpec(f"{module}_layer_norm", inputs, f"{module}.out_proj")


def activation_named(name: str, gated: bool = False) -> Activation:
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"the kernels have no {name!r} activation")
    return Activation(_ACTIVATIONS[name], gated)
