"""Loads and compiles a model where its strategy wants the variables."""

from typing import Any

from accel_pipelines.xla.conversion import (
    has_only_tensorflow_weights,
    in_tensorflow,
    quietly,
    twin_class,
)
from accel_pipelines.xla.strategies import as_strategy

_HUB = ("revision", "token", "cache_dir", "subfolder", "local_files_only")


def load_model(model_class: Any, name: str, strategy: Any = None, **options: Any) -> Any:
    """Load a TensorFlow or a PyTorch checkpoint inside the strategy's scope.

    Args:
        model_class: Such as `transformers.TFAutoModelForSequenceClassification`.
        options: For `from_pretrained`, such as `num_labels`.
    """
    scope, hub = as_strategy(strategy).scope(), {n: options[n] for n in options.keys() & {*_HUB}}
    if not getattr(model_class, "__name__", "").startswith("TF"):
        raise TypeError(f"model_class is a TensorFlow class of transformers, not {model_class!r}.")
    with scope:
        if not has_only_tensorflow_weights(str(name), hub):
            return in_tensorflow(twin_class(model_class.__name__).from_pretrained(name, **options))
        with quietly():
            return model_class.from_pretrained(name, **options)


def compile_model(model: Any, optimizer: Any, jit_compile: bool = False, **options: Any) -> Any:
    """Compile it, with its own loss, inside the scope that it was loaded in. Returns the model.

    Args:
        optimizer: A name such as "adam", or a `tf_keras` optimizer, which is remade in the scope.
        options: For Keras's `compile`.
    """
    import tf_keras

    if type(optimizer).__module__.startswith("keras."):
        raise TypeError("transformers needs an optimizer from tf_keras, and not from Keras 3.")
    strategy = model.distribute_strategy
    replicated = jit_compile and strategy.num_replicas_in_sync > 1
    if replicated and all("CPU:" in device for device in strategy.extended.worker_devices):
        raise ValueError(
            "TensorFlow cannot compile a training step for several CPU devices. Leave out "
            "jit_compile=True, or use the strategy 'cpu'."
        )
    with strategy.scope():
        is_in_scope = strategy.extended.variable_created_in_scope
        if not isinstance(optimizer, str) and not is_in_scope(optimizer.iterations):
            optimizer = type(optimizer).from_config(optimizer.get_config())
        model.compile(tf_keras.optimizers.get(optimizer), jit_compile=jit_compile, **options)
    return model
