"""How a family of models builds a block."""

from dataclasses import dataclass

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.spec import Activation, Transform

_ACTIVATIONS = {
    "relu": Transform.RELU,
    "gelu": Transform.GELU,
    "gelu_python": Transform.GELU,
    "gelu_new": Transform.GELU_TANH,
    "gelu_fast": Transform.GELU_TANH,
    "gelu_pytorch_tanh": Transform.GELU_TANH,
    "silu": Transform.SILU,
    "swish": Transform.SILU,
}


@dataclass(frozen=True)
class Block:
    """Weight names within a layer. `inputs` are joined into one matrix, in this order."""

    norm: str
    inputs: tuple[str, ...]
    output: str


@dataclass(frozen=True)
class Style:
    activation: Activation
    norm_first: bool
    epsilon: float
    centered_norm: bool = True
    scaled_queries: bool = True


BART_FEED_FORWARD = Block("final_layer_norm", ("fc1",), "fc2")


def bart_attention(module: str) -> Block:
    inputs = tuple(f"{module}.{name}_proj" for name in "qkv")
    return Block(f"{module}_layer_norm", inputs, f"{module}.out_proj")


def activation_named(name: str, gated: bool = False) -> Activation:
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"the kernels have no {name!r} activation")
    return Activation(_ACTIVATIONS[name], gated)
