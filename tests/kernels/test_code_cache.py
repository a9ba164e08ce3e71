"""The cache of the kernels' machine code, on a copy of the package."""

import os
import shutil
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import accel_pipelines

pytestmark = pytest.mark.version_independent
CODE = """
    import numpy as np
    from accel_pipelines.kernels.cpu.logits.top_k import log_softmax
    scores = np.zeros((1, 2), np.float32)
    log_softmax(scores)
    print(f"{scores[0, 0]:.2f}", "loaded" if log_softmax.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    source, ignored = Path(accel_pipelines.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / "accel_pipelines", ignore=ignored)


@pytest.fixture
def run(package, run_python, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    return lambda: run_python(CODE, env=environment).strip()


def test_an_edit_to_a_helper_in_another_file_compiles_again(package, run, tmp_path):
    assert [run(), run()] == ["-0.69 compiled", "-0.69 loaded"]
    helpers = package / "kernels/cpu/simd/vec.py"
    helpers.write_text(helpers.read_text().replace("series * _power", "2.0 * series * _power"))
    assert run() == "-1.39 compiled"
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_damaged_or_unwritable_code_is_compiled_again(run, tmp_path):
    run()
    [file] = tmp_path.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in whole[:100], whole[:2000] + bytes(500) + whole[2500:]:
        file.write_bytes(damaged)
        assert run() == "-0.69 compiled"
    assert run() == "-0.69 loaded"
    file.unlink()
    file.mkdir()  # It can be neither read nor replaced, even by root.
    assert run() == "-0.69 compiled"
    assert list(file.parent.iterdir()) == [file]


LATER_NUMBAS = {
    "no cache file": """
        import numba.core.caching
        start = numba.core.caching.Cache.__init__
        numba.core.caching.Cache.__init__ = lambda c, f: (start(c, f), delattr(c, "_cache_file"))[0]
    """,
    "other modules": """
        import sys, numba
        numba.njit(lambda: 0)()
        for name in "typed_passes", "registry":
            sys.modules[f"numba.core.{name}"] = None
        import accel_pipelines.kernels.cpu.jit as jit
        assert "pipeline_class" not in jit._compile.keywords and jit.CPU_FEATURES
        for name in "typed_passes", "registry":
            sys.modules[f"numba.core.{name}"] = getattr(numba.core, name)
    """,
}


@pytest.mark.parametrize("change", LATER_NUMBAS)
def test_a_numba_without_the_internals_that_we_use(change, run_python, tmp_path):
    code = dedent(LATER_NUMBAS[change]) + dedent(CODE)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run_python(code, env=environment).strip() == "-0.69 compiled"


def test_a_numba_that_cannot_build_the_kernels_falls_back(folder_of, monkeypatch):
    monkeypatch.setitem(sys.modules, "accel_pipelines.kernels.cpu.backend", None)
    with pytest.warns(accel_pipelines.AccelerationWarning, match="do not work with Numba"):
        assert accel_pipelines.pipeline("summarization", folder_of("t5"))("far")
