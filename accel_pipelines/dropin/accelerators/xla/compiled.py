"""Compiles a function once for each shape, and spreads its rows over a strategy's replicas."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from accel_pipelines.xla.library import tensorflow

_Arrays = Mapping[str, np.ndarray]
_SHORTEST = 32


def length_bucket(length: int, positions: int | None) -> int:
    bucket = max(_SHORTEST, 1 << (length - 1).bit_length())
    return min(bucket, max(length, positions or bucket))


def check_tokens(tokens: np.ndarray, vocabulary: int) -> None:
    if tokens.max() >= vocabulary:  # XLA checks no bounds.
        raise ValueError("An input has a token that the model does not know.")


class XlaFunction:
    def __init__(self, function: Callable[..., Mapping[str, Any]], strategy: Any) -> None:
        """`function` takes constants, and then tensors by name."""
        self._function, self._strategy = function, strategy
        self._by_shape: dict[Hashable, Any] = {}
        self.shapes: list[tuple[int, ...]] = []  # of each compilation's first input, on one replica

    def __call__(self, inputs: _Arrays, rows: int, *constants: Hashable) -> dict[str, np.ndarray]:
        """Any number of rows, in batches of `rows` on each replica. The last row fills them up."""
        count, step = len(next(iter(inputs.values()))), rows * self._strategy.num_replicas_in_sync
        results = []
        for first in range(0, count, step):
            picks = np.minimum(np.arange(first, first + step), count - 1).reshape(-1, rows)
            parts = [{name: each[own] for name, each in inputs.items()} for own in picks]
            results += self._run(parts, constants)
        return {name: np.concatenate([r[name] for r in results])[:count] for name in results[0]}

    def _run(self, parts: list[dict[str, np.ndarray]], constants: tuple[Hashable, ...]) -> Any:
        tf, strategy = tensorflow(), self._strategy
        shapes = {name: array.shape for name, array in parts[0].items()}
        if (key := (*shapes.items(), constants)) not in self._by_shape:
            # TensorFlow counts traces by a function's code, and warns of many. A partial has none.
            function = partial(lambda own: self._function(*constants, own))
            compiled = tf.function(function, jit_compile=True, autograph=False)
            # Given `compiled` itself, `run` would compile all CPU replicas for the first device.
            on_each = partial(lambda values: strategy.run(lambda own: compiled(own), (values,)))
            self._by_shape[key] = tf.function(on_each, autograph=False)
            self.shapes.append(next(iter(shapes.values())))
        values = strategy.experimental_distribute_values_from_function(
            lambda replica: tf.nest.map_structure(
                tf.constant, parts[replica.replica_id_in_sync_group]
            )
        )
        return strategy.experimental_local_results(self._by_shape[key](values))
