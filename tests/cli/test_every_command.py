"""What every command must bear: Ctrl-C, small code pages, and outputs that cannot be written."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from accel_pipelines import Shortlist
from accel_pipelines.cli import shortlist
from accel_pipelines.cli.main import main

pytestmark = pytest.mark.version_independent
T5 = "google-t5/t5-small"
PREAMBLE = """
import os, signal, sys, time, types
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.

def press(*_):
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)

def at_import(module):
    sys.addaudithook(lambda event, facts: event == "import" and facts[0] == module and press())

def as_command(run):
    sys.modules["accel_pipelines.cli.info"] = types.SimpleNamespace(run=run)

def wrapped(_):
    try:
        press()
    except KeyboardInterrupt as error:
        raise ImportError from error

class Finalized:
    __del__ = press
"""


@pytest.mark.parametrize(
    "moment",
    [
        *(f"at_import({module!r})" for module in ("argparse", "hashlib", "regex", "torch")),
        "as_command(wrapped)",
        "as_command(lambda _: not Finalized())",
        "as_command(lambda _: 0); import atexit; atexit.register(press)",
    ],
)
def test_ctrl_c_prints_no_traceback(moment):
    code = f"{PREAMBLE}\n{moment}\nfrom accel_pipelines.cli.main import main\nsys.exit(main())"
    done = subprocess.run([sys.executable, "-c", code, "info"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "\naccel-pipelines: interrupted\n")


@pytest.fixture
def under_cp1252(tmp_path, monkeypatch):
    """Runs a command as Windows does when its streams are redirected, and gives their text."""
    monkeypatch.chdir(tmp_path)

    def under_cp1252(*command):
        streams = [io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in range(2)]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", streams[0])
            patch.setattr(sys, "stderr", streams[1])
            assert main(command) == 0
        return [stream.buffer.getvalue().decode("cp1252", "replace") for stream in streams]

    return under_cp1252


def test_translate_under_cp1252(under_cp1252, fake, answer_with, monkeypatch):
    monkeypatch.setattr("accel_pipelines.providers.opening.NamedModel", lambda *_: fake)
    answer_with(lambda _: "")
    Path("a.txt").write_text("So far, so good 🙂 at the café", encoding="utf-8")
    command = ["translate", "a.txt", "--model", T5, "--from=en", "--to=de", "-o"]
    assert "Wrote 1 line to \\u8a33.txt" in under_cp1252(*command, "訳.txt")[0]
    flag = json.loads(under_cp1252(*command, "-", "--quiet")[1].splitlines()[0])
    assert "🙂 at the café" in flag["source"]


def test_the_other_commands_under_cp1252(under_cp1252, monkeypatch):
    Path("a.txt").write_text("Grüße aus Köln\n" * 10, encoding="utf-16")
    command = ["shortlist", "a.txt", "--model", T5, "-o"]
    assert "to \\u8a33.json" in under_cp1252(*command, "訳.json")[0]
    monkeypatch.setenv("ACCEL_PIPELINES_CACHE", "訳")
    assert "\\u8a33 holds" in under_cp1252("cache")[0]


def test_a_file_that_appears_at_the_shortlists_name_stays(tmp_path, monkeypatch):
    def counts_in(*arguments, counts_in=shortlist.counts_in):
        Path("de.json").write_text("mine")
        return counts_in(*arguments)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(shortlist, "counts_in", counts_in)
    Path("a.txt").write_text("Guten Morgen\n" * 10)
    assert main(["shortlist", "a.txt", "--model", T5, "-o", "de.json"]) == 2
    assert Path("de.json").read_text() == "mine" and len(Shortlist.load("de.1.json")) > 1


@pytest.mark.parametrize("command", [["shortlist", "absent.txt"], ["export"]], ids=min)
def test_an_unwritable_output_fails_before_the_model_loads(command, capsys):
    assert main([*command, "--model", "/absent", "-o", "/proc/output"]) == 2
    assert "Cannot write /proc/output" in capsys.readouterr().err


@pytest.mark.parametrize("first", ["", "import transformers"])
def test_a_command_turns_transformers_progress_bars_off(first, run_python):
    code = f"""
        {first}
        import argparse
        from accel_pipelines.cli.model import model_keywords
        model_keywords(argparse.Namespace())
        from transformers.utils.logging import is_progress_bar_enabled
        print(is_progress_bar_enabled())
    """
    assert run_python(code).strip() == "False"
