"""A call in a process of its own."""

import os
import warnings

import pytest

from accel_pipelines.common.processes import in_new_process
from accel_pipelines.common.resources import peak_megabytes

pytestmark = pytest.mark.version_independent


def test_its_peak_is_not_that_of_its_parent():
    held = bytearray(b"x") * 300_000_000
    assert in_new_process(peak_megabytes) < 100 < len(held) / 1e6 < 1.1 * peak_megabytes()


def test_prints_warnings_errors_and_deaths_arrive(capfd):
    assert in_new_process(os.write, 1, b"said") == 4 and capfd.readouterr() == ("", "said")
    with pytest.warns(RuntimeWarning, match="careful"):
        in_new_process(warnings.warn, "careful", RuntimeWarning)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        in_new_process(open, "nowhere")
    with pytest.raises(TypeError, match="pickle"):
        in_new_process(memoryview, b"")
    with pytest.raises(ChildProcessError, match="code 7"):
        in_new_process(os._exit, 7)
