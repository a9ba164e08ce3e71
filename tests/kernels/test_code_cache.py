"""The cache of the kernels' machine code, on a copy of the package."""

import os
import shutil
from pathlib import Path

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
    helpers.write_text(helpers.read_text().replace("zero_below(series", "zero_below(2.0 * series"))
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
