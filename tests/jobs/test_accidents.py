"""What others do to a job's files while it runs, and outputs that cannot be written."""

import errno
import gzip
import io
import json
import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import pytest

from accel_pipelines import BadRowError, ResumeError, translate_file
from accel_pipelines.jobs import work_directory
from tests.cipher import enciphered

pytestmark = pytest.mark.version_independent
TEXT = "".join(f"Item {number} is here, with all that it needs\n" for number in range(900))
SOURCE, TARGET, FLAGS = Path("in.txt"), Path("out.txt"), Path("out.txt.flags.jsonl")


@pytest.fixture
def run(fake, answer_with, tmp_path, monkeypatch):
    """Runs a job, with `accident` at the model's first sentence. `run.asked` has them all."""
    monkeypatch.chdir(tmp_path)
    SOURCE.write_text(TEXT)

    def run(accident=lambda: None, source=SOURCE, target=TARGET, **options):
        accidents = [accident]

        def model(text):
            while accidents:
                accidents.pop()()
            return enciphered(text)

        run.asked = answer_with(model)
        return translate_file(fake, source, target, **options)

    return run


def save_keeping_the_time(text):
    status = SOURCE.stat()
    SOURCE.write_text(text)
    os.utime(SOURCE, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "text", ["", TEXT[:20_000], TEXT.replace("Item 8", "Itch 8"), "New\n" + TEXT], ids=range(4)
)
def test_saving_over_the_input_stops_the_job_with_its_work_kept(run, text):
    with pytest.raises(ResumeError, match=r"in\.txt, changed while the job ran"):
        run(lambda: save_keeping_the_time(text))
    assert not TARGET.exists()
    SOURCE.write_text(TEXT)
    assert run().resumed_rows > 0 and TARGET.read_text() == enciphered(TEXT)


def test_saving_over_parquet(run):
    import pyarrow.parquet

    table = pyarrow.table({"text": TEXT.splitlines() * 2})
    Path("in").mkdir()
    pyarrow.parquet.write_table(table, file := Path("in/a.parquet"), 512, compression="none")
    content = file.read_bytes()
    with pytest.raises(ResumeError, match="changed while the job ran"):
        run(lambda: file.write_bytes(b""), "in", "out")
    file.write_bytes(content)
    assert run(source="in", target="out").rows == 1800


def test_saving_over_redirected_input(run, monkeypatch):
    with SOURCE.open() as stream, pytest.raises(ResumeError, match="standard input, changed"):
        monkeypatch.setattr(sys, "stdin", stream)
        run(lambda: SOURCE.write_text(""), source="-")


@pytest.mark.parametrize("accident", [Path.unlink, lambda file: file.write_text("")], ids=range(2))
def test_a_folders_later_file_changes(run, accident):
    Path("in").mkdir()
    SOURCE.rename("in/a.txt")
    (later := Path("in/b.txt.gz")).write_bytes(gzip.compress(b"far"))
    with pytest.raises(ResumeError, match=r"b\.txt\.gz, (changed|was removed) while"):
        run(lambda: accident(later), "in", "out")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("more", ["", "far\n"])
def test_an_input_that_is_saved_unchanged_or_grows(run, more):
    run(lambda: SOURCE.write_text(TEXT + more))
    assert TARGET.read_text() == enciphered(TEXT + more)


def test_an_input_that_an_editor_renames_another_over(run):
    Path("new").write_text("far")
    with pytest.warns(UserWarning, match="changed while the job ran"):
        run(lambda: os.replace("new", SOURCE))
    assert TARGET.read_text() == enciphered(TEXT)


@pytest.mark.parametrize("file", [TARGET, FLAGS], ids=str)
def test_a_file_that_appears_at_an_outputs_name_stays(run, file):
    with pytest.raises(FileExistsError, match="appeared while the job ran"):
        run(lambda: file.write_text("mine"), limit=5)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        run(limit=5)
    assert file.read_text() == "mine"
    assert run(limit=5, overwrite=True).resumed_rows == 5 and not run.asked


def test_a_pipes_translation_is_set_aside(run, monkeypatch):
    reading, writing = os.pipe()
    os.write(writing, "far\n".encode("utf-16"))
    os.close(writing)
    with open(reading) as stream, pytest.raises(FileExistsError, match=r"is in .*out\.1\.txt"):
        monkeypatch.setattr(sys, "stdin", stream)
        run(lambda: TARGET.write_text("mine"), source="-")
    assert (TARGET.read_text(), Path("out.1.txt").read_text()) == ("mine", "sne\n")


def test_a_run_that_stopped_as_it_published_replaces_only_its_own(run, monkeypatch):
    def move_and_stop(*files, move=work_directory.move):
        move(*files)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(work_directory, "move", move_and_stop)
        run(limit=5)
    TARGET.rename("own")
    TARGET.write_text("mine")
    with pytest.raises(FileExistsError):
        run(limit=5)
    os.replace("own", TARGET)
    assert run(limit=5).resumed_rows == 5


def test_an_unwritable_output_fails_before_the_work(run):
    """Root writes in any folder but such as /proc."""
    Path("in/deep").mkdir(parents=True)
    SOURCE.rename("in/deep/a.txt")
    Path("out").symlink_to("/proc")
    with pytest.raises(OSError, match=r"Cannot write out/deep/a\.txt"):
        run(source="in", target="out")
    Path("in/deep/a.txt").rename(f"in/{'a' * 245}.txt")
    with pytest.raises(OSError, match=r"Cannot write .*flags\.jsonl: File name too long"):
        run(source="in", target="new")
    assert not run.asked and sorted(os.listdir()) == ["in", "out"]


@pytest.mark.parametrize("system", ["Windows", "two disks"])
def test_the_output_is_replaced_in_one_step(run, system, monkeypatch):
    def rename(*_):
        raise FileExistsError(errno.EEXIST, "Cannot create a file when that file already exists")

    def replace(source, target, replace=os.replace):
        if system == "two disks" and source.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target)

    TARGET.write_text("old")
    TARGET.chmod(0o640)
    monkeypatch.setattr(os, "rename", rename)
    monkeypatch.setattr(os, "replace", replace)
    with TARGET.open() as reader:
        run(limit=1, overwrite=True)
        assert reader.read() == "old"
    assert TARGET.read_text().startswith("Vgrz 0") and TARGET.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["in.txt", "out.txt"]


def test_inputs_are_closed_while_the_error_is_still_held(run):
    def open_files():
        names = []
        for descriptor in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                names.append(descriptor.readlink())
        return [name for name in names if name.is_relative_to(Path.cwd())]

    with pytest.raises(ZeroDivisionError) as in_the_model:
        run(lambda: 1 / 0)
    Path("bad.jsonl.gz").write_bytes(gzip.compress(b"{\n" + json.dumps({"a": TEXT}).encode()))
    with pytest.raises(BadRowError) as in_a_row:
        run(source="bad.jsonl.gz", target="out.jsonl")
    assert in_the_model.tb and in_a_row.tb and not open_files()


def test_a_job_into_a_file_needs_no_real_stdout(run):
    with redirect_stdout(io.StringIO()):  # A notebook's has no buffer either.
        run(limit=1)
    assert TARGET.read_text() == enciphered(TEXT.splitlines()[0]) + "\n"
