"""Stopping and resuming a job, and what it may write."""

import errno
import json
import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from accel_pipelines import BadRowError, ResumeError, translate_file
from accel_pipelines.formats.base.lines import TextWriter
from accel_pipelines.jobs import state
from tests.cipher import enciphered
from tests.fake import FakeModel

pytestmark = pytest.mark.version_independent
ROWS = [f"Item {number} is here" for number in range(300)]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.csv").write_text("\n".join(["text", *ROWS, ""]))
    return tmp_path / "in.csv"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out.csv"


@pytest.fixture
def stopped(fake, answer_with, source, target):
    """A job that Ctrl-C ended after its first batch. Gives what the model is asked from then on."""

    def interrupting(text):
        if text == ROWS[-1]:
            raise KeyboardInterrupt
        return enciphered(text)

    answer_with(interrupting)
    with pytest.raises(KeyboardInterrupt):
        translate_file(fake, source, target)
    return answer_with(enciphered)


def whole(rows=ROWS):
    return "".join(["text,text_de\n", *(f"{row},{enciphered(row)}\n" for row in rows)])


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_a_stopped_job_carries_on(fake, stopped, source, target, tmp_path):
    assert not target.exists()
    report = translate_file(fake, source, target)
    assert (report.rows, target.read_text()) == (300, whole())
    assert stopped == ROWS[-len(stopped) :] and 0 <= 300 - len(stopped) - report.resumed_rows < 24
    assert report.resumed_rows > 0
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "out.csv"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"pipe": FakeModel(settings={"num_beams": 2})}, "num_beams"),
        ({"tgt_lang": "fr"}, "target language|has changed at line 1"),
        ({"split": False}, "split=False"),
        ({"glossary": {"Item": None}}, "glossary"),
        ({"limit": 200}, "limit"),
    ],
)
def test_another_setting_is_refused(fake, stopped, source, target, options, named):
    options = {"pipe": fake, "source": source, "target": target, **options}
    with pytest.raises(ResumeError, match=named):
        translate_file(**options)
    assert not stopped
    assert translate_file(restart=True, **options).resumed_rows == 0


def test_only_the_rows_not_yet_done_may_change(fake, stopped, source, target):
    edit(source, "Item 3 ", "Thing 3 ")
    with pytest.raises(ResumeError, match="changed at line 5"):
        translate_file(fake, source, target)
    edit(source, "Thing 3 ", "Item 3 ")
    edit(source, "Item 299", "Thing 299")
    assert translate_file(fake, source, target).resumed_rows > 0
    assert target.read_text() == whole([*ROWS[:-1], "Thing 299 is here"])


def test_other_versions_draw_a_warning(fake, stopped, source, target, monkeypatch):
    monkeypatch.setattr(state, "installed_version", lambda name: "99")
    with pytest.warns(UserWarning, match="version of torch has changed"):
        translate_file(fake, source, target)
    assert target.read_text() == whole()


def test_a_newer_state(fake, stopped, source, target, tmp_path):
    state = tmp_path / "out.csv.partial" / "state.sqlite"
    with closing(sqlite3.connect(state)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(ResumeError, match="format version 3"):
        translate_file(fake, source, target)


@pytest.mark.filterwarnings("ignore:.* is damaged")
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"rubbish" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content[:-4096] + b"\xff" * 4096,
        lambda content: content[:18] + b"\x09" + content[19:],
        "DROP TABLE sentences",
        "UPDATE facts SET value = '{'",
        "UPDATE facts SET value = '7'",
        "UPDATE records SET translations = '[7]'",
        "UPDATE sentences SET text = CAST(x'ff' AS TEXT)",
    ],
    ids=range(9),
)
def test_restart_gets_past_a_damaged_state(fake, stopped, source, target, damage, tmp_path):
    state = tmp_path / "out.csv.partial" / "state.sqlite"
    if callable(damage):
        state.write_bytes(damage(state.read_bytes()))
    else:
        with closing(sqlite3.connect(state)) as database:
            database.executescript(damage)
    with pytest.raises(ResumeError, match=r"damaged .* restart=True"):
        translate_file(fake, source, target)
    translate_file(fake, source, target, restart=True)
    assert target.read_text() == whole()


@pytest.mark.parametrize("remedy", ["mend", "skip"])
def test_a_bad_row_stops_the_job_with_its_work_kept(cipher, source, target, remedy, tmp_path):
    edit(source, "Item 250 ", "Item, 250 ")
    with (
        pytest.raises(BadRowError, match="Line 252"),
    ):
        translate_file(cipher, source, target)
    if remedy == "mend":
        edit(source, "Item, ", "Item ")
    report = translate_file(cipher, source, target, skip_bad=remedy == "skip")
    assert report.resumed_rows == 250
    if remedy == "mend":
        assert (target.read_text(), report.flags) == (whole(), {})
        return
    assert target.read_text() == whole().replace(
        "Item 250 is here,Vgrz 250 vf urer", "Item, 250 is here"
    )
    flag = json.loads((tmp_path / "out.csv.flags.jsonl").read_text())
    assert (flag["row"], flag["line"], flag["reason"]) == (251, 252, "bad_row")


def test_a_full_disk(cipher, source, target, monkeypatch):
    write = TextWriter.write

    def failing(self, text):
        if "Item 200 " in text:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, text)

    with monkeypatch.context() as patch:
        patch.setattr(TextWriter, "write", failing)
        with pytest.raises(OSError, match="No space"):
            translate_file(cipher, source, target)
    assert not target.exists()
    assert translate_file(cipher, source, target).resumed_rows >= 200
    assert target.read_text() == whole()


def test_two_runs_cannot_write_one_output(fake, answer_with, source, target):
    def second_run(text):
        with pytest.raises(ResumeError, match="Another run"):
            translate_file(fake, source, target)
        return enciphered(text)

    answer_with(second_run)
    translate_file(fake, source, target, limit=2)
    assert target.read_text() == whole(ROWS[:2])


def test_what_may_be_overwritten(cipher, source, target, tmp_path, monkeypatch):
    (tmp_path / "link.csv").symlink_to(source)
    for same in source, tmp_path / "link.csv":
        with pytest.raises(ValueError, match="never overwritten"):
            translate_file(cipher, source, same, overwrite=True)
    target.write_text("mine")
    with pytest.raises(ValueError, match="never overwritten"):
        translate_file(cipher, source, target, glossary=target, overwrite=True)
    with target.open() as stream, pytest.raises(ValueError, match="never overwritten"):
        monkeypatch.setattr("sys.stdin", stream)
        translate_file(cipher, "-", target, overwrite=True)
    (stale := tmp_path / "out.csv.flags.jsonl").write_text("{}")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        translate_file(cipher, source, target)
    translate_file(cipher, source, target, overwrite=True)
    assert target.read_text() == whole() and not stale.exists()


def test_a_folder(fake, answer_with, tmp_path):
    asked = answer_with(enciphered)
    files = {"a.txt": "far\n", "deep/b.csv": "x\nfar\n", "deep/empty.txt": "", "c.png": "far"}
    for name, content in files.items():
        (tmp_path / "in" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "in" / name).write_text(content)
    report = translate_file(fake, tmp_path / "in", tmp_path / "out")
    written = {file.name: file.read_text() for file in (tmp_path / "out").rglob("*.*")}
    assert written == {"a.txt": "sne\n", "b.csv": "x,x_de\nfar,sne\n", "empty.txt": ""}
    assert asked == ["far"] and report.passed_over == [str(tmp_path / "in" / "c.png")]


def folder_with(tmp_path, files):
    for name, content in files.items():
        (file := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / "in"


def test_a_folders_file_may_be_named_like_the_memory(cipher, tmp_path):
    folder = folder_with(tmp_path, {"memory-leaks.txt": "far", "a.txt": "so"})
    translate_file(cipher, folder, tmp_path / "out", memory=tmp_path / "memory")
    assert sorted(os.listdir(tmp_path / "out")) == ["a.txt", "memory-leaks.txt"]


def test_a_limit_may_be_numpys(cipher, source, target):
    assert translate_file(cipher, source, target, limit=np.int64(2)).rows == 2


def test_a_folders_empty_files_are_copied(cipher, tmp_path):
    empty = {"a.csv": "", "b.tsv": "\r\n\n", "c.csv": ";;\n" * 99, "d.parquet": "", "e.jsonl": ""}
    folder = folder_with(tmp_path, empty | {"z.csv": "text\nfar\n"})
    translate_file(cipher, folder, tmp_path / "out", columns="text")
    written = {file.name: file.read_bytes().decode() for file in (tmp_path / "out").iterdir()}
    assert written == empty | {"z.csv": "text,text_de\nfar,sne\n"}


def test_skip_bad_passes_over_a_file_that_cannot_be_read(cipher, tmp_path):
    folder = folder_with(tmp_path, {"a.csv": "b,c\n1,2\n", "b.txt.gz": "far", "c.txt": "far"})
    with pytest.raises(ValueError, match="no column 'text'"):
        translate_file(cipher, folder, tmp_path / "out", columns="text")
    with pytest.warns(UserWarning, match="is passed over"):
        report = translate_file(cipher, folder, tmp_path / "out", columns="text", skip_bad=True)
    assert report.passed_over == [str(folder / "a.csv"), str(folder / "b.txt.gz")]
    assert os.listdir(tmp_path / "out") == ["c.txt"]


def test_a_folders_files_for_programs_are_passed_over(cipher, tmp_path):
    prose = {"requirements_for_entry.txt": "A valid passport\n", "words.txt": "far\nso\n"}
    others = {
        "requirements.txt": "# So far\nnumpy\n-r base.txt\nrich[all] >= 13 ; os_name == 'nt'\n",
        "requirements/dev.txt": "pytest\n",
        "frozen.txt": "numpy==2.0\r\n".encode("utf-16"),
        "CMakeLists.txt": "project(far)\n",
        "robots.txt": "User-agent: *\n",
        "a.egg-info/SOURCES.txt": "setup.py\n",
        "~$book.csv": b"\x05owner\xff",
    }
    folder = folder_with(tmp_path, prose | others)
    report = translate_file(cipher, folder, tmp_path / "out")
    assert sorted(report.passed_over) == sorted(str(folder / name) for name in others)
    assert sorted(os.listdir(tmp_path / "out")) == sorted(prose)
