"""The `info` command."""

import argparse
import json
import platform
from typing import Any

import torch

from accel_pipelines.cli.table import print_table
from accel_pipelines.common.imports import installed_version
from accel_pipelines.dropin.accelerators.registry import ACCELERATORS
from accel_pipelines.kernels.selection import kernels_for
from accel_pipelines.parallel.cores import usable_cores

_PACKAGES = (
    "accel-pipelines", "torch", "transformers", "numba", "intel-extension-for-pytorch",
    "optimum-onnx", "onnxruntime", "onnxruntime-gpu", "tensorflow", "tf-keras",
)  # fmt: skip
_VECTOR_FEATURES = ("avx", "amx", "fma", "sse4", "neon", "sve", "dotprod", "i8mm", "bf16")


def run(arguments: argparse.Namespace) -> int:
    facts = _facts()
    if arguments.json:
        print(json.dumps(facts, indent=2))
        return 0
    cpu = facts["cpu"]
    print_table(
        [
            ["CPU", f"{cpu['name']} ({cpu['architecture']}), {cpu['cores']} usable cores"],
            ["Features", " ".join(cpu["features"])],
            ["GPU", ", ".join(facts["gpus"]) or "none"],
            [],
            *([name, version or "not installed"] for name, version in facts["versions"].items()),
            [],
            *(
                [name, slow or f"at full speed: {facts['instructions'][name]}"]
                for name, slow in facts["slow_precisions"].items()
            ),
            [],
            *(
                [name, "usable" if state["usable"] else f"not usable: {state['reason']}"]
                for name, state in facts["accelerators"].items()
            ),
        ]
    )
    return 0


def _facts() -> dict[str, Any]:
    from accel_pipelines.kernels.cpu.gemm.formats import FORMATS  # These import Numba.
    from accel_pipelines.kernels.cpu.jit import CPU_FEATURES, CPU_NAME

    obstacles = {name: accelerator.obstacle() for name, accelerator in ACCELERATORS.items()}
    return {
        "cpu": {
            "name": CPU_NAME,
            "architecture": platform.machine(),
            "cores": usable_cores(),
            "features": sorted(name for name in CPU_FEATURES if name.startswith(_VECTOR_FEATURES)),
        },
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        "versions": {"python": platform.python_version()}
        | {name: installed_version(name) for name in _PACKAGES},
        "instructions": {name: own.tile.instructions for name, own in FORMATS.items()},
        "slow_precisions": {
            precision: next(iter(kernels_for(precision, torch.device("cpu"))[1]), None)
            for precision in FORMATS
        },
        "accelerators": {
            name: {"usable": reason is None, "reason": reason} for name, reason in obstacles.items()
        },
    }
