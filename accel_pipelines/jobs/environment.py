"""A job's environment: what may change a result's last bits, though no setting did."""

from accel_pipelines.common.imports import installed_version

_LIBRARIES = ("accel-pipelines", "torch", "transformers", "tokenizers", "numba", "sentencex")


def environment(device_type: str) -> dict[str, str | None]:
    from accel_pipelines.kernels.cpu.jit import CPU_NAME  # It imports Numba.

    versions = {f"the version of {name}": installed_version(name) for name in _LIBRARIES}
    return {"the CPU": CPU_NAME, "the device": device_type, **versions}
