"""`accel-pipelines info` and `bench`."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from accel_pipelines import pipeline
from accel_pipelines.cli.main import main
from accel_pipelines.cli.samples import read_samples
from accel_pipelines.common import simd
from accel_pipelines.dropin.accelerators.names import NAMES
from accel_pipelines.dropin.accelerators.registry import ACCELERATORS
from accel_pipelines.kernels.cpu.gemm.formats import INT8
from tests.answers import TEXTS

pytestmark = pytest.mark.version_independent
CLASSIFY = "text-classification"


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "lines.txt").write_text("\n".join(TEXTS))
    return str(tmp_path / "lines.txt")


def test_info_as_installed(capsys):
    script = Path(sys.executable).with_name("accel-pipelines")
    printed = subprocess.run([script, "info"], capture_output=True, text=True, check=True).stdout
    assert torch.__version__.partition("+")[0] in printed and "usable cores" in printed
    assert 'pip install "accel-pipelines[ipex]"' in printed
    assert main(["info", "--json"]) == 0
    states = (facts := json.loads(capsys.readouterr().out))["accelerators"]
    assert facts["instructions"]["float32"] in printed and "bits" in printed
    assert states["torchscript"]["usable"] and not states["ipex"]["usable"]


def test_bench_gives_rows_and_a_line_that_works(head_of, lines, capsys):
    chosen = [
        "--accelerator=auto",
        "--accelerator=compile",
        "--accelerator=ipex",
        "--precision=int8",
    ]
    command = ["bench", CLASSIFY, "--model", head_of(CLASSIFY, "bert"), "--input", lines, *chosen]
    assert main([*command, "--set", "top_k=1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    stock, auto, compiled, ipex = report["rows"]
    assert (stock["speedup"], stock["agreement"]) == (1, 1)
    assert auto["used"] == "bettertransformer" and auto["agreement"] > 0.8
    assert auto["peak_megabytes"] > 100 and auto["startup_seconds"] > 0
    assert "no int8" in compiled["error"] and "pip install" in ipex["error"]
    pasted = eval(report["fastest"], {"pipeline": pipeline})
    assert pasted.acceleration.precision == "int8"


def test_bench_prints_a_table_for_a_task_that_transformers_dropped(folder_of, lines, capsys):
    command = ["bench", "translation_en_to_de", "--model", folder_of("t5"), "--input", lines]
    # One output loops, and after hundreds of tokens meets a near-tie.
    short = ["--set", "max_new_tokens=50"]
    assert main([*command, "--accelerator=auto", "--precision=float32", *short]) == 0
    printed = capsys.readouterr().out
    assert printed.count("100.0%") == 2
    ending = "None was faster", "same answers:\n    pipeline('translation_en_to_de', model="
    assert sum(each in printed for each in ending) == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"\n \n", "has no text"),
        ("a.txt", b"far\nStra\xdfe", "Line 2 of .* is not UTF-8"),
        ("a.txt", "far".encode("utf-16-le"), "not UTF-8"),
        ("a.txt", b"x" * 2_000_000, "more than 1,000,000 characters"),
        ("a.jsonl", b'"far"\n{far', "Line 2 of .* is not JSON"),
    ],
    ids=range(5),
)
def test_bad_input_files(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_samples(tmp_path / name, 9)
    assert main(["bench", CLASSIFY, "--model", "any", "--input", str(tmp_path / name)]) == 2


def test_input_files_as_people_save_them(tmp_path):
    generator, texts = random.Random(0), ["Straße\u2028far", "007", '"blue", 🙂']
    for _ in range(40):
        name, end = generator.choice(["a.txt", "a.jsonl"]), generator.choice(["\n", "\r\n", "\n\n"])
        rows = (
            texts if name == "a.txt" else [json.dumps(each, ensure_ascii=False) for each in texts]
        )
        encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16"])
        (tmp_path / name).write_text(end.join(rows) + generator.choice(["", end]), encoding)
        assert read_samples(tmp_path / name, 9) == texts


@pytest.mark.version_independent
@pytest.mark.parametrize(
    ("found", "fastest"),
    [("AVX2", "int8"), ("X86_V3", "int8"), ("ASIMDDP", "int8"), ("ASIMD", "float32")],
)
def test_help_recommends_int8_only_where_it_is_faster(found, fastest, monkeypatch, capsys):
    assert simd.has_fast_int8() != INT8.tile.emulated
    monkeypatch.setattr(simd, "simd_extensions", lambda: {found})
    with pytest.raises(SystemExit):
        main(["translate", "--help"])
    shown = " ".join(capsys.readouterr().out.split())
    assert ("here float32 is the fastest" in shown) == (fastest == "float32")


def test_help_imports_neither_torch_nor_transformers(run_python):
    code = """
        import contextlib, sys
        from accel_pipelines.cli.main import main
        for command in [], ["translate"], ["bench"]:
            with contextlib.suppress(SystemExit):
                main([*command, "--help"])
        slow = {"torch", "transformers", "numba", "markdown_it", "yaml"}
        print(sorted(slow & sys.modules.keys()))
    """
    printed = run_python(code)
    assert printed.endswith("[]\n") and all(name in printed for name in ACCELERATORS)
    assert tuple(ACCELERATORS) == NAMES
