"""What a job tells its user, and where it may write."""

from pathlib import Path

import pytest

from accel_pipelines import export_memory, translate_file
from accel_pipelines.cli.main import main
from tests.jobs.test_languages_of_jobs import write

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]


@pytest.fixture
def command(endpoint, capsys):
    def command(source, output, *more, code=0):
        own = "--model=small", "--from=en", "--to=de", f"--endpoint={endpoint.url}"
        assert main(["translate", source, "-o", output, *own, *more]) == code
        return "".join(capsys.readouterr())

    return command


def test_quiet_prints_only_what_was_asked_for_and_errors(command):
    source = write("a.txt", "It is late.")
    assert command(source, "b.txt", "--quiet") == ""
    assert command(source, "c.txt", "--quiet", "--json").startswith('{"outputs": ["c.txt"]')
    assert command(source, "d.txt", "--quiet", "--dry-run").startswith("Nothing was written.")
    assert "Wrote 1 line to standard output" in command(source, "-")
    assert "Pass --overwrite" in command(source, "b.txt", "--quiet", code=2)


@pytest.mark.parametrize(
    ("name", "lines", "counted"),
    [
        ("a.txt", ["It is late.", "Go home."], "2 lines"),
        ("a.csv", ["text", "It is late."], "1 row"),
        ("a.srt", ["1", "00:00:01,000 --> 00:00:02,000", "It is late."], "1 cue"),
        ("a.md", ["It is late.", "", "Go home."], "2 texts"),
        ("a.properties", ["one=It is late.", "two=Go home."], "2 strings"),
    ],
)
def test_each_format_is_counted_in_its_own_unit(name, lines, counted, command):
    assert f"The input has {counted} with" in command(
        write(name, *lines), f"de-{name}", "--dry-run"
    )
    summary, flags, progress = command(name, f"de-{name}").splitlines()
    assert progress.startswith(f"0 of {counted}") and summary.startswith(f"Wrote {counted} to")
    assert flags == "Flags: none."


def test_missing_folders_are_made_but_not_by_a_job_that_writes_nothing(command):
    source = write("a.txt", "It is late.")
    command(source, "new/er/b.txt", "--dry-run")
    command(write("bad.csv", "a,b", "1,2"), "new/er/b.csv", code=2)
    assert not Path("new").exists()
    command(source, "new/er/b.txt", "--review", "sheets/a.csv", "--memory", "m.tm")
    export_memory("m.tm", "exports/all.tmx")
    assert all(map(Path.is_file, map(Path, ["new/er/b.txt", "sheets/a.csv", "exports/all.tmx"])))


def test_python_is_told_of_keywords(endpoint):
    own = {"endpoint": endpoint.url, "tgt_lang": "de"}
    with pytest.raises(FileExistsError, match="Pass overwrite=True to"):
        translate_file("small", write("a.txt", "It is late."), write("b.txt", "Old."), **own)


@pytest.mark.parametrize(("before", "mentions"), [(1, 1), (150, 2)])
def test_only_a_distant_bad_row_is_announced_before_it_stops_the_job(before, mentions, command):
    source = write("a.jsonl", *['{"text": "It is late."}'] * before, "{")
    assert command(source, "b.jsonl", "--column=text", code=3).count("is not JSON") == mentions
