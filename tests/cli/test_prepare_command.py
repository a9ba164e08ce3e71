"""`accel-pipelines prepare`, and what a very first run compiles."""

import os
import subprocess
import sys

import pytest

from accel_pipelines.cli import prepare
from accel_pipelines.cli.main import main
from accel_pipelines.kernels.cpu.jit import NOTICE

pytestmark = pytest.mark.version_independent
T5 = "google-t5/t5-small"
FIRST_RUN = f"""
from accel_pipelines import pipeline
pipe = pipeline("translation_en_to_de", "{T5}", precision="int8")
pipe("Good morning.")
"""
ALL_THE_REST = """
from accel_pipelines import translate_texts
pipe("Good morning. " * 70, num_beams=1, max_length=8, truncation=True)
pipe("Good morning.", do_sample=True, top_p=0.9, repetition_penalty=1.2)
list(translate_texts(pipe, ["Press <b>Save</b> now."]))
"""
BY_NAME = f"""
import sys
from accel_pipelines import translate_texts
list(translate_texts("{T5}", ["Good morning."], tgt_lang="de", precision="int8"))
assert "torch" not in sys.modules
"""


def test_a_first_run_compiles_what_it_needs_and_prepare_all_the_rest(tmp_path):
    caches = {name: str(tmp_path / name) for name in ("NUMBA_CACHE_DIR", "ACCEL_PIPELINES_CACHE")}

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], env=os.environ | caches, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr.count(NOTICE), sorted(file.name for file in tmp_path.rglob("*.nbc"))

    notices, first = python("-c", FIRST_RUN)
    unneeded = "attend_in_long", "append_scores", "delta_net"
    assert notices == 1 and not any(name.startswith(unneeded) for name in first)
    command = "prepare", "translation_en_to_de", "--model", T5, "--precision=int8"
    _, prepared = python("-m", "accel_pipelines", *command)
    assert {*prepared} > {*first} and len([*tmp_path.rglob("*.packed")]) == 1
    assert python("-c", BY_NAME) == (0, prepared)
    assert python("-c", FIRST_RUN + ALL_THE_REST) == (0, prepared)


@pytest.mark.parametrize(
    ("task", "model", "accelerator", "words"),
    [
        ("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct", "auto", "Ready for float32"),
        (
            "feature-extraction",
            "sentence-transformers/all-MiniLM-L6-v2",
            "auto",
            "Ready for float32",
        ),
        ("feature-extraction", "sentence-transformers/all-MiniLM-L6-v2", "torchscript", "nothing"),
    ],
)
def test_other_kinds_of_model(task, model, accelerator, words, capsys):
    assert main(["prepare", task, "--model", model, "--accelerator", accelerator]) == 0
    assert words in capsys.readouterr().out


def test_it_fails_where_no_machine_code_can_be_kept(monkeypatch, capsys):
    monkeypatch.setattr(prepare.run_stack, "_cache", None)
    assert main(["prepare", "translation_en_to_de", "--model", T5]) == 2
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["openai/whisper-tiny", "sumarization", "translation_en"])
def test_a_wrong_task_gets_a_message(task, capsys):
    assert main(["prepare", task, "--model", T5]) == 2
    assert "Unknown task" in capsys.readouterr().err
