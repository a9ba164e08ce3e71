"""What `tox -e arm` checks under qemu, beside the kernels' own tests."""

import re
from collections import Counter

import numba
import pytest

from accel_pipelines import pipeline
from accel_pipelines.kernels.cpu.attention import paged
from accel_pipelines.kernels.cpu.gemm.formats import FLOAT32, INT8
from accel_pipelines.kernels.cpu.gemm.microkernel import multiply_tile

pytestmark = pytest.mark.arm


@pytest.mark.parametrize(("own", "product"), [(INT8, "sdot"), (FLOAT32, "fmla")])
def test_the_inner_loop_keeps_its_sums_in_registers(own, product):
    def tile(inputs, panel, sums):
        multiply_tile(inputs, panel, sums, 0, 1)

    kind = own.storage
    signature = f"void({kind}[:, ::1], {kind}[:, :, ::1], float32[:, ::1])"
    [code] = numba.njit(signature)(tile).inspect_asm().values()
    loop = max(re.split(r"\n\.LBB\w+:|\tb\.", code), key=lambda part: part.count(product))
    counts = Counter(line.split()[0] for line in loop.splitlines() if line.strip())
    assert counts[product] >= 24 and not counts["str"] + counts["stp"] and "[sp" not in loop


def test_a_translation_in_int8(monkeypatch):
    # Its states would take half an hour here. The first pass has tests of its own.
    monkeypatch.setattr("accel_pipelines.engine.first_pass_fitting.would_pay", lambda _: False)
    pipe = pipeline("translation_en_to_de", "google-t5/t5-small", precision="int8", fallback=False)
    assert pipe("Good morning.") == [{"translation_text": "Guten Morgen."}]
    assert not any("slow" in note for note in pipe.acceleration.notes)


@pytest.mark.parametrize("loop", [paged._score, paged._mix])
@pytest.mark.parametrize("kind", ["int8", "float32"])
def test_attention_keeps_its_rows_in_registers(loop, kind):
    floats = ["float32[:, ::1]", "float32[:, :, ::1]"][:: 1 if loop is paged._score else -1]
    signature = f"void({floats[0]}, {kind}[::1], int64[::1], int64, {floats[1]})"
    [code] = numba.njit(signature, _nrt=False)(loop.py_func).inspect_asm().values()
    inner = max(re.split(r"\n\.LBB\w+:|\tb\.", code), key=lambda part: part.count("fmla"))
    spills = re.findall(r"(?:str|stp)\tq.*\[sp", inner)
    assert inner.count("fmla") >= 48 and len(spills) <= 2 and not re.search(r"fm\w+\ts", inner)
