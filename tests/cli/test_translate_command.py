"""`accel-pipelines translate` and `export`."""

import csv
import itertools
import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from accel_pipelines import pipeline
from accel_pipelines.cli.exit_codes import ExitCode
from accel_pipelines.cli.main import main
from accel_pipelines.providers.opening import NamedModel
from tests import tiny

EXAMPLE = Path(__file__).parents[2] / "examples" / "reviews.csv"
T5 = ["--model", "google-t5/t5-small", "--from", "en", "--to", "de"]
# Each line of its input starts the command in a fork, which saves the imports. Batches are short,
# so that a brief job has many.
FORKING = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.
import json, os, sys
from accel_pipelines.cli.main import main
from accel_pipelines.translate.batching import executors
from accel_pipelines.kernels.cpu import backend
from accel_pipelines import factory
from accel_pipelines.cli import translate
from transformers import MarianMTModel
from accel_pipelines.languages.detection import evidence_of
evidence_of("far")
executors._SECONDS = 0.05
for line in sys.stdin:
    if not (child := os.fork()):
        print(os.getpid(), flush=True)
        os.dup2(2, 1)
        os._exit(main(json.loads(line)))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def test_the_readmes_example(tmp_path, capsys):
    output = tmp_path / "de.csv"
    assert main(["translate", str(EXAMPLE), "-o", str(output), *T5, "--column=text", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["flags"]) == (6, {})
    rows = list(csv.DictReader(output.read_text(encoding="utf-8").splitlines()))
    assert (rows[3]["id"], rows[3]["text_de"]) == ("004", "KAUFEN SIE DIESES PRODUKT NICHT")
    assert "{name}, Ihre Bestellung" in rows[1]["text_de"] and rows[2]["text_de"] == ""
    assert rows[5]["text_de"] == "Wir fuhren von Österreich nach Italien."


@pytest.mark.version_independent
def test_standard_input_and_output(tmp_path):
    done = subprocess.run(
        [Path(sys.executable).with_name("accel-pipelines"), "translate", "-", "-o", "-", *T5],
        input=b"Good morning.\r\n\nTerrible hotel\n",
        capture_output=True,
        cwd=tmp_path,
        check=True,
    )
    assert done.stdout.startswith(b"Guten Morgen.\r\n\nDas ") and done.stdout.count(b"\n") == 3
    assert b'"reason": "strange_length"' in done.stderr and not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("source", "more", "message"),
    [
        (EXAMPLE, ["--column=body"], "no column 'body'"),
        (EXAMPLE, [], "--column"),
        (EXAMPLE, ["--column=text", "--to=ja"], "ja"),
        (EXAMPLE, ["--column=text", "--to=fr", "--replace-source"], "{lang}"),
        (EXAMPLE, ["--column=text", "--review=sheet.pdf"], ".xlsx"),
        (EXAMPLE, ["--column=text", "--encoding=nonsense"], "Unknown encoding"),
        (EXAMPLE, ["--column=text", "--glossary=absent.csv"], "absent.csv"),
        (EXAMPLE, ["--column=text", "-o", "/proc/de.csv"], "Cannot write /proc/de.csv"),
        (EXAMPLE, ["--column=text", "--device=gpu"], "cannot use --device gpu"),
        (EXAMPLE, ["--column=text", "--device=cuda:99"], "cannot use --device cuda:99"),
        ("absent.csv", [], "does not exist"),
    ],
    ids=range(11),
)
def test_mistakes_fail_before_the_model_loads(source, more, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(NamedModel, "_loaded", lambda *_: pytest.fail("The model was loaded."))
    assert main(["translate", str(source), "-o", "de.csv", *T5, *more]) == 2
    assert message in capsys.readouterr().err and not os.listdir(tmp_path)


def test_a_gpus_number_without_any_gpu_draws_a_warning(capsys, monkeypatch):
    monkeypatch.setattr("torch.accelerator.is_available", lambda: False)
    main(["translate", "absent.csv", "-o", "-", *T5, "--device=99"])
    assert "The model runs on the CPU." in capsys.readouterr().err


def test_exit_codes_of_an_unfinished_job(folder_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_bytes(b"blue river\n\xff\n")
    command = ["translate", "a.txt", "-o", "b.txt", "--model", folder_of("marian")]
    assert main(command) == 3
    assert main([*command, "--skip-bad", "--beams=2"]) == 4
    assert main([*command, "--skip-bad"]) == 0


def test_export(folder_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["export", "--model", folder_of("mbart50"), "--from=en", "--to=de", "-o", "folder"]
    assert [main(command), main(command), main([*command, "--overwrite"])] == [0, 2, 0]
    Path("a.txt").write_text("blue river")
    assert main(["translate", "a.txt", "-o", "b.txt", "--model", "folder"]) == 0
    [expected] = pipeline("translation_en_to_de", folder_of("mbart50"))("blue river")
    assert Path("b.txt").read_text() == expected["translation_text"]


@pytest.fixture
def start(tmp_path):
    """Starts a command. Gives its process id, and a function that waits for its exit code."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FORKING], text=True, **pipes) as server:

        def start(command):
            print(json.dumps(command), file=server.stdin, flush=True)
            return int(server.stdout.readline()), lambda: int(server.stdout.readline())

        yield start


@pytest.mark.version_independent
def test_a_job_that_is_killed_again_and_again_writes_the_same_bytes(start, folder_of, tmp_path):
    texts = zip(tiny.sentences(6000), itertools.cycle(["", "", " {a} far", "\\nblue"]))
    source = tmp_path / "in.jsonl"
    source.write_text("".join(f'{{"a": "{text}{more}"}}\n' for text, more in texts))
    command = ["translate", str(source), "--model", folder_of("marian"), "--threads=1", "-o"]
    unbroken, broken = tmp_path / "unbroken.jsonl", tmp_path / "broken.jsonl"
    code = start([*command, str(unbroken)])[1]()
    assert code in (ExitCode.DONE, ExitCode.MOSTLY_BROKEN)  # Its weights are nearly random.

    generator, state = random.Random(0), tmp_path / "broken.jsonl.partial" / "state.sqlite"
    for stop in [signal.SIGKILL] * 5 + [signal.SIGINT, "full disk"] + [signal.SIGKILL] * 5:
        size = state.stat().st_size if state.exists() else 20_000
        process, wait = start([*command, str(broken)])
        if stop == "full disk":
            resource.prlimit(process, resource.RLIMIT_FSIZE, (size + 10_000,) * 2)
            assert wait() == 1
            continue
        while not state.exists() or state.stat().st_size <= size:
            os.kill(process, 0)  # Fails if the job has ended.
            time.sleep(0.002)
        time.sleep(generator.uniform(0, 0.06))
        os.kill(process, stop)
        assert wait() == {signal.SIGKILL: -9, signal.SIGINT: 130}[stop] and not broken.exists()
    assert start([*command, str(broken)])[1]() == code
    for suffix in "", ".flags.jsonl":
        assert Path(f"{broken}{suffix}").read_bytes() == Path(f"{unbroken}{suffix}").read_bytes()


def test_quiet_is_quiet_on_a_pipeline_too(folder_of, run_python, tmp_path):
    (tmp_path / "a.txt").write_text("far")
    code = """
        import os, sys
        os.dup2(1, 2)
        from accel_pipelines.cli.main import main
        sys.exit(main(sys.argv[1:]))
    """
    own = "--model", folder_of("marian"), "--accelerator=none", "--beams=1", "--quiet"
    assert run_python(code, "translate", "a.txt", "-o", "b.txt", *own) == ""
