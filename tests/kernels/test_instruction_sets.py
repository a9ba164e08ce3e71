"""Other CPUs' code. Numba picks its instructions once, so each needs a process of its own."""

import os
import subprocess
import sys

import pytest

from accel_pipelines.kernels.cpu.jit import CPU_FEATURES
from tests.kernels import test_blocked, test_linear, test_logits, test_nibbles, test_stacks

pytestmark = pytest.mark.version_independent
AVX2 = "sse2 avx avx2 fma"
AVX512 = f"{AVX2} avx512f avx512bw"
# The features, and the instruction and register that the int8 microkernel then uses.
TARGETS = {
    "avx512_vnni": (f"{AVX512} avx512vnni", r"\tvpdpbusd\s.*%zmm"),
    "avx512": (AVX512, r"vpmaddubsw\s.*%zmm"),
    "avx_vnni": (f"{AVX2} avxvnni", r"\{vex\}\s+vpdpbusd\s.*%ymm"),
    "avx2": (AVX2, r"vpmaddubsw\s.*%ymm"),
    "portable": ("", r"pmul|pmadd"),
}


def compiling_for(target):
    features = ",".join(f"+{name}" for name in TARGETS[target][0].split())
    return os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}


@pytest.mark.skipif("sse2" not in CPU_FEATURES, reason="these are x86's instructions")
@pytest.mark.parametrize("target", TARGETS)
def test_each_target_compiles_to_its_own_instructions(target, run_python):
    """Nothing is run, so any x86 CPU checks them all."""
    code = """
        import re, sys
        import numba
        from accel_pipelines.kernels.cpu.gemm.microkernel import multiply_tile
        from accel_pipelines.kernels.cpu.gemm.formats import INT8, INT16

        def tile(inputs, panel, sums):
            multiply_tile(inputs, panel, sums, 0, 1)

        for own, pattern in zip([INT8, INT16], sys.argv[1:]):
            inputs, panel = own.input_type, own.storage
            signature = f"void({inputs}[:, ::1], {panel}[:, :, ::1], float32[:, ::1])"
            print(bool(re.search(pattern, *numba.njit(signature)(tile).inspect_asm().values())))
    """
    int8 = TARGETS[target][1]
    int16 = int8.replace("busd", "wssd").replace("ubsw", "wd").replace("pmul|", "mulps|")
    assert run_python(code, int8, int16, env=compiling_for(target)).split() == ["True"] * 2


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "modules",
    [
        [test_linear, test_nibbles],
        pytest.param([test_blocked, test_logits, test_stacks], marks=pytest.mark.full),
    ],
    ids=["products", "the rest"],
)
def test_the_kernels_on_each_target_that_this_cpu_can_run(modules, target):
    if lacking := set(TARGETS[target][0].split()) - CPU_FEATURES:
        pytest.skip(f"this CPU has no {', '.join(sorted(lacking))}")
    files = [module.__file__ for module in modules]
    command = [sys.executable, "-m", "pytest", "-q", *files]
    done = subprocess.run(command, env=compiling_for(target), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif("sse2" not in CPU_FEATURES, reason="these are x86's instructions")
@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_16_bit_sums_stay_in_registers(target, run_python):
    code = """
        import re
        import numba
        from accel_pipelines.kernels.cpu.gemm.acc16 import fill_offsets, multiply_tile_acc16

        @numba.njit("void(int8[:, ::1], int8[:, :, ::1], float32[:, ::1], int32[:, ::1])")
        def tile(inputs, panel, sums, offsets):
            fill_offsets(panel, 127, offsets)
            multiply_tile_acc16(inputs, panel, sums, offsets, 0, 1)

        blocks = re.split(r"\\.LBB\\w+", *tile.inspect_asm().values())
        loop = max(blocks, key=lambda block: block.count("vpmaddubsw"))
        spills = re.findall(r"mm.*rsp|rsp.*mm", loop)
        print(loop.count("vpmaddubsw") / loop.count("vpmaddwd"), len(spills) / loop.count("vpaddw"))
    """
    per_widening, spills = map(float, run_python(code, env=compiling_for(target)).split())
    assert per_widening == 8 and spills < 0.1


@pytest.mark.skipif("sse2" not in CPU_FEATURES, reason="these are x86's instructions")
@pytest.mark.parametrize("is_granted", [True, False])
def test_amx_is_compiled_only_where_the_system_grants_it(is_granted, run_python):
    code = """
        import ctypes, sys
        import numba
        ctypes.CDLL.syscall = lambda *_: 0 if sys.argv[1] == "True" else -1
        from accel_pipelines.kernels.cpu.gemm import amx

        @numba.njit("void(int8[:, ::1], int8[:, :, ::1], float32[:, ::1])")
        def tile(inputs, panel, sums):
            amx.configure_tiles()
            amx.multiply_amx_tile(inputs, panel, sums, 0, 1)
            amx.multiply_grouped_amx_tile(inputs, panel, sums, sums, 127, panel, 0, 1)
            amx.release_tiles()

        print(sum(text.count("tdpbusd\\t") for text in tile.inspect_asm().values()))
    """
    environment = compiling_for("avx512_vnni")
    environment["NUMBA_CPU_FEATURES"] += ",+amx-tile,+amx-int8"
    assert (int(run_python(code, str(is_granted), env=environment)) >= 24) == is_granted
