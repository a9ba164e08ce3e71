import os
import runpy
from pathlib import Path

import pytest


@pytest.mark.version_independent
def test_the_benchmarks_turn_onnx_runtimes_telemetry_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/__init__.py"))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
