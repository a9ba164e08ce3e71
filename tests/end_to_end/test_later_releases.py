"""A job resumes under a release that reads in another way, but not if its user changed it."""

import os
import shutil
from dataclasses import replace

import pytest

from accel_pipelines import ResumeError, pipeline
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.subtitles import reader
from accel_pipelines.jobs import chunks
from accel_pipelines.jobs.planning import paths
from accel_pipelines.migrations import model_settings
from accel_pipelines.translate.batching import executors
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel
from tests.stored.jobs import JOBS, STORED, HalfDone

pytestmark = [
    pytest.mark.version_independent,
    pytest.mark.filterwarnings("ignore:The job resumes", "ignore:As this release reads it"),
]


@pytest.fixture(scope="module")
def pipe():
    return pipeline(model=STORED / "export")


@pytest.fixture(params=["e647cbe", "this release"])
def half_done(request, pipe, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_OWN_CHUNK", 0)  # These files have few records.

    def half_done(name):
        job = HalfDone(name, pipe, tmp_path)
        if name == "folder":
            unknown = [job.source / "a.md", job.source / "a.rst"]  # to e647cbe
            for path in unknown:
                path.write_text("blue light\n")
            for path in *unknown, job.source:
                os.utime(path, (1e8, 1e8))
        if request.param == "this release":
            shutil.rmtree(f"{job.target}.partial")
            monkeypatch.setattr(executors, "_FIRST_CHARACTERS", 200)
            with pytest.raises(KeyboardInterrupt):
                job.run(batches=1)
            job.done = job.asked
            os.utime(job.source, (4e9, 4e9))  # As after a copy. Its checksums decide.
        return job

    return half_done


@pytest.fixture
def read_with(monkeypatch):
    """Puts each record of every reader through a function, which gives those in its place."""

    def read_with(change):
        for name, each in FORMATS.items():

            def read(*arguments, read=each.read):
                return (new for record in read(*arguments) for new in change(record))

            monkeypatch.setitem(FORMATS, name, replace(each, read=read))

    return read_with


def other_content(record):
    return [replace(record, content=f"v2 {record.content}")]


def more_records(record):
    nothing = record.render([cell.text for cell in record.units])[:0]
    return [record, replace(record, content="", units=(), render=lambda _: nothing, rows=0)]


def edit(file):
    file.write_text(file.read_text().replace("far far", "far blue", 1))


@pytest.mark.parametrize("change", [other_content, more_records])
@pytest.mark.parametrize("name", JOBS)
def test_other_records(half_done, read_with, name, change):
    job = half_done(name)
    read_with(change)
    with pytest.warns(UserWarning, match="As this release reads it"):
        job.check_resumes()


def test_other_cells_from_the_same_content_are_not_swapped(half_done, read_with):
    job = half_done("table")
    read_with(lambda r: [replace(r, units=r.units[::-1], render=lambda t: r.render(t[::-1]))])
    assert job.check_resumes().resumed_rows > 0


def test_cues_in_other_groups(half_done, monkeypatch):
    job = half_done("subtitles")
    monkeypatch.setattr(reader, "_MOST_CUES", 1)
    job.check_resumes()


def test_a_folder_with_more_suffixes(half_done, monkeypatch):
    job = half_done("folder")
    monkeypatch.setitem(FORMATS, "text", replace(FORMATS["text"], suffixes=(".txt", ".rst")))
    assert str(job.target / "a.rst") in job.check_resumes().outputs


def test_a_folder_in_another_order(half_done, monkeypatch):
    job, entries_in = half_done("folder"), paths.entries_in
    monkeypatch.setattr(paths, "entries_in", lambda folder: list(entries_in(folder))[::-1])
    assert job.check_resumes().outputs[0] == str(job.target / "d.txt")


def test_a_job_that_fell_back_can_stop_again(half_done, read_with, monkeypatch):
    job = half_done("table")
    read_with(other_content)
    monkeypatch.setattr(executors, "_FIRST_CHARACTERS", 50)
    with pytest.raises(KeyboardInterrupt):
        job.run(batches=1)
    job.done = [*job.done, *job.asked]
    assert job.check_resumes().resumed_rows > 6


@pytest.mark.parametrize("reader_changed", [False, True])
@pytest.mark.parametrize("name", JOBS)
def test_an_edited_input_is_refused(half_done, read_with, name, reader_changed):
    job = half_done(name)
    if reader_changed:
        read_with(other_content)
    edit(job.source / "a.txt" if name == "folder" else job.source)
    for _ in range(2):  # The first refusal writes to the state.
        with pytest.raises(ResumeError, match="input that it had done has changed at line"):
            job.run()


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "0.txt").write_text("blue\n"),
        lambda folder: (folder / "b" / "c.csv").unlink(),
    ],
    ids=["added", "removed"],
)
def test_a_folder_with_other_files_is_refused(half_done, change):
    job = half_done("folder")
    change(job.source)
    with pytest.raises(ResumeError, match="input that it had done has changed"):
        job.run()


def test_another_input_that_is_older_than_the_job_is_refused(half_done):
    job = half_done("table")
    job.source.write_text("title,text\nblue,kind\n")
    os.utime(job.source, (1e8, 1e8))
    with pytest.raises(ResumeError, match="input that it had done has changed"):
        job.run()


def test_a_new_setting_is_refused(half_done, monkeypatch):
    job, description = half_done("table"), SentenceModel.description
    monkeypatch.setattr(SentenceModel, "description", lambda own: description(own) | {"rules": 2})
    with pytest.raises(ResumeError, match="rules has changed"):
        job.run()


@pytest.mark.parametrize(
    ("before", "now", "resumes"),
    [
        ({"accelerator": "none"}, {"accelerator": "torchscript", "adapter": True}, True),
        ({"accelerator": "none"}, {"accelerator": "torchscript"}, False),
        ({"accelerator": "none", "adapter": True}, {"accelerator": "ipex", "adapter": True}, False),
        ({"accelerator": "onnxruntime"}, {"accelerator": "onnxruntime", "precision": "int8"}, True),
        (
            {"accelerator": "torchscript"},
            {"accelerator": "torchscript", "precision": "int8"},
            False,
        ),
        ({"source language": "jap"}, {"source language": "ja"}, True),
        ({"output_attentions": False}, {}, True),
        ({}, {"output_attentions": False}, True),
        ({"output_attentions": True}, {}, False),
        ({"source language": "jap"}, {"source language": "ko"}, False),
    ],
)
def test_values_that_the_first_release_stored_otherwise(before, now, resumes):
    usual = {"model": "digest", "precision": "float32"}
    upgraded = model_settings(usual | before, usual | now)
    assert ({k: v for k, v in upgraded.items() if v is not None} == usual | now) == resumes
