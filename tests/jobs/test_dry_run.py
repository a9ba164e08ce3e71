"""A dry run counts and estimates, and changes nothing."""

import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from accel_pipelines import BadRowError, translate_file
from accel_pipelines.cli.main import main
from accel_pipelines.jobs import dry_run
from tests.cipher import enciphered
from tests.jobs.test_languages_of_jobs import write
from tests.jobs.test_shards import files_in, run, save

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]
ROWS = [f"Item {number} is here" for number in range(1000)]


@pytest.fixture
def slow_model(answer_with, monkeypatch):
    """Each character takes 10 ms of a clock that nothing else moves."""
    asked = answer_with(enciphered)
    clock = SimpleNamespace(monotonic=lambda: sum(len(each) + 1 for each in asked) / 100)
    monkeypatch.setattr(dry_run, "time", clock)
    return asked


def test_it_counts_and_writes_nothing(fake):
    write("a.csv", "text", "It is late. Go home.", "Go home.", "12", "Go home.")
    before = files_in(".")
    options = {"tgt_lang": "de,fr", "memory": "tm", "review": "sheet.csv"}
    report = translate_file(fake, "a.csv", "b.csv", dry_run=True, **options)
    assert files_in(".") == before and len(list(Path().iterdir())) == 1 and not report.outputs
    assert "4 rows with 8 sentences, and 4 repeats" in str(report)
    assert list(report.models) == ["en to de", "en to fr"]
    assert translate_file(fake, "a.csv", "b.csv", **options).sentences == 4


@pytest.mark.parametrize("seed", range(2))
def test_a_sample_stands_for_a_large_file(slow_model, monkeypatch, seed):
    monkeypatch.setattr(dry_run, "_MOST_TEXTS", 1000)
    choose = random.Random(seed)
    kinds = "Thank you for that.", "Item {} is here.", "Item {} is now here. Call us today."
    rows = [choose.choice(kinds).format(at % 2500) for at in range(4000)]
    found = run(save("a.csv", rows), "b.csv", columns="text", dry_run=True).estimate
    timed, sentences = len(slow_model), sum(row.count(".") for row in rows)
    run("a.csv", "b.csv", columns="text")
    asked = slow_model[timed:]
    assert not found.is_exact and timed < len(asked) / 10
    assert found.sentences == pytest.approx(sentences, rel=0.15)
    assert found.sentences - found.repeats == pytest.approx(len(asked), rel=0.15)
    assert found.seconds == pytest.approx(sum(len(each) + 1 for each in asked) / 100, rel=0.15)
    assert found.output_bytes == pytest.approx(Path("b.csv").stat().st_size, rel=0.1)


def test_the_room_of_the_state(answer_with):
    answer_with(enciphered)
    found = run(write("a.txt", *ROWS), dry_run=True).estimate
    Path("a.txt").write_bytes(Path("a.txt").read_bytes() + b"\xff\n")
    with pytest.raises(BadRowError):
        run()
    size = Path("b.txt.partial/state.sqlite").stat().st_size
    assert found.state_bytes == pytest.approx(size, rel=0.2)
    assert "The stopped job in" in str(run(write("a.txt", *ROWS[:9]), dry_run=True))


def test_an_update_counts_only_what_is_new(slow_model):
    run(write("a.txt", *ROWS[:200]), memory="tm")
    write("a.txt", *ROWS[:205])
    before = files_in(".")
    found = run(memory="tm", update=True, dry_run=True).estimate
    assert found.sentences == 5 and files_in(".") == before
    whole = run(memory="tm", overwrite=True, dry_run=True).estimate
    assert whole.sentences == 205 and whole.timed_texts == 3


def test_one_shard_and_standard_output(capsys):
    write("a.txt", *ROWS[100:200])
    assert run(shard="1/4", dry_run=True).estimate.sentences == 25
    assert run(target="-", dry_run=True).estimate.state_bytes == 0
    assert not capsys.readouterr().out and list(files_in(".")) == [Path("a.txt")]
    assert "0 lines with 0 sentences" in str(run(write("a.txt"), dry_run=True))


def test_it_refuses_what_the_job_would():
    write("a.txt", *ROWS[:9]), write("b.txt", "Mine")
    with pytest.raises(FileExistsError):
        run(dry_run=True)
    with pytest.raises(ValueError, match="use a pipe up"):
        run("-", "c.txt", dry_run=True)


def test_the_command(endpoint, capsys):
    command = ["translate", write("a.txt", *ROWS[:9]), "-o", "b.txt", "--from=en", "--to=de"]
    assert (
        main([*command, "--model=small", f"--endpoint={endpoint.url}", "--dry-run", "--json"]) == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert found["models"] == {"en to de": ["small"]} and found["estimate"]["sentences"] == 9
