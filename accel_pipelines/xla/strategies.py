"""Distribution strategies by name."""

import os
from glob import glob
from typing import Any

from accel_pipelines.errors import suggestion
from accel_pipelines.xla.library import tensorflow

_NAMES = ("auto", "tpu", "mirrored", "cpu", "gpu")
_ON_THIS_MACHINE = "local"


def strategy(name: str = "auto", address: str | None = None) -> Any:
    """A `tf.distribute.Strategy`. Make it before any other use of TensorFlow.

    Args:
        name: "tpu", "mirrored" for all GPUs, or "cpu" or "gpu" for one device. "auto" takes a TPU
            only if the environment names one, and otherwise the GPUs or the CPU.
        address: A TPU's name or address, or "local" on a TPU VM.
    """
    if name not in _NAMES:
        hint = suggestion(name, _NAMES)
        raise ValueError(f"Unknown strategy {name!r}. The choices are: {', '.join(_NAMES)}.{hint}")
    if address is not None and name not in ("auto", "tpu"):
        raise ValueError(f"An address is for a TPU, and not for the strategy {name!r}.")
    tf, address = tensorflow(), address or _tpu_in_environment()
    if name == "tpu" or (name == "auto" and address):
        return _on_tpu(tf, address)
    gpus, cpus = (tf.config.list_logical_devices(kind) for kind in ("GPU", "CPU"))
    if name == "gpu" and not gpus:
        raise ValueError("TensorFlow sees no GPU.")
    devices = [device.name for device in (cpus if name == "cpu" else gpus or cpus)]
    if name == "mirrored" or (name == "auto" and len(gpus) > 1):
        return tf.distribute.MirroredStrategy(devices)
    return tf.distribute.OneDeviceStrategy(devices[0])


def as_strategy(given: Any) -> Any:
    """From a strategy, its name, or None for the one whose scope this is."""
    tf = tensorflow()
    if not isinstance(given, str | tf.distribute.Strategy | None):
        raise ValueError(f"A strategy is a name or a tf.distribute.Strategy, not {given!r:.60}.")
    return strategy(given) if isinstance(given, str) else given or tf.distribute.get_strategy()


def is_remote(chosen: Any) -> bool:
    """Whether its input runs on other machines, which have neither our Python nor our files."""
    resolver = getattr(chosen, "cluster_resolver", None)
    return resolver is not None and str(resolver.master()).startswith("grpc://")


def _tpu_in_environment() -> str | None:
    if address := os.environ.get("COLAB_TPU_ADDR"):
        return f"grpc://{address}"
    on_a_tpu_vm = "TPU_ACCELERATOR_TYPE" in os.environ or glob("/dev/accel[0-9]*")
    return os.environ.get("TPU_NAME") or (_ON_THIS_MACHINE if on_a_tpu_vm else None)


def _on_tpu(tf: Any, address: str | None) -> Any:
    if address is None:  # The resolver would ask the cloud, and wait long for no answer.
        raise ValueError(
            "No TPU is named by TPU_NAME or found on this machine. Pass its name or address, or "
            f"{_ON_THIS_MACHINE!r} on a TPU VM."
        )
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=address)
        if address != _ON_THIS_MACHINE:
            tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except (ImportError, RuntimeError, ValueError, tf.errors.OpError) as error:
        raise ValueError(f"The TPU {address!r} cannot be started: {error}") from error
