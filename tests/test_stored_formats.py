"""What earlier releases stored opens whole. The scripts in tests/stored/ wrote the files."""

import json
import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from accel_pipelines import (
    ResumeError,
    Shortlist,
    export_memory,
    import_memory,
    list_memory,
    pipeline,
    translate_file,
    xla,
)
from accel_pipelines.cli.main import main
from accel_pipelines.speech.recognizer import Recognizer
from accel_pipelines.speech.segments import Segment
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel
from tests.cipher import enciphered
from tests.memory.test_update import read, replace, write
from tests.stored.jobs import ANSWERS, JOBS, STORED, HalfDone

pytestmark = pytest.mark.filterwarnings("ignore:The job resumes")
EXPORT = STORED / "export"
WITH_MEMORY = STORED.with_name("862b3c9")
MADE = json.loads((WITH_MEMORY / "answers.json").read_text())


@pytest.fixture(scope="module")
def pipe():
    return pipeline(model=EXPORT, fallback=False)


def answers(name):
    return [each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in ANSWERS[name]]


def test_an_export(pipe):
    assert pipe.task == "translation_en_to_de"
    assert pipe(ANSWERS["texts"], return_scores=True) == answers("export")


def test_an_export_in_bare_torch(run_python):
    code = """
        import json, runpy, sys
        sys.modules["accel_pipelines"] = sys.modules["transformers"] = None
        print(runpy.run_path(sys.argv[1])["greedy"](sys.argv[2], json.loads(sys.argv[3]), 12))
    """
    example = Path(__file__).parents[1] / "examples" / "bare_torchscript.py"
    assert json.loads(run_python(code, example, EXPORT, ANSWERS["sources"])) == ANSWERS["greedy"]


def test_a_shortlist():
    shortlist = Shortlist.load(STORED / "shortlist.json")
    assert list(shortlist.tokens) == ANSWERS["shortlist_tokens"]
    pipe = pipeline(model=EXPORT, shortlist=shortlist, fallback=False)
    assert pipe(ANSWERS["texts"], return_scores=True) == answers("shortlist") != answers("export")


@pytest.mark.tensorflow
@pytest.mark.usefixtures("tf")
def test_records():
    [batch] = xla.from_records(STORED / "records", 5, training=False)
    assert batch["input_ids"].numpy().tolist() == [[n, n + 1, -n] for n in range(5)]
    assert batch["weight"].numpy().tolist() == [0, 0.5, 1, 1.5, 2]


@pytest.mark.parametrize("name", JOBS)
def test_a_half_done_job(pipe, name, tmp_path):
    HalfDone(name, pipe, tmp_path).check_resumes()


@pytest.mark.parametrize("accelerator", ["engine", "torchscript"])
def test_a_job_that_stored_the_engines_old_name(accelerator, tmp_path):
    assert b'"torchscript"' in (STORED / "table/out.csv.partial/state.sqlite").read_bytes()
    pipe = pipeline(model=EXPORT, accelerator=accelerator)
    assert pipe.acceleration.used == accelerator
    HalfDone("table", pipe, tmp_path).check_resumes()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"precision": "int8"}, "precision has changed from 'float32' to 'int8'"),
        ({"accelerator": "none"}, "accelerator has changed from 'engine' to 'none'"),
        ({"tgt_lang": "fr"}, "target language has changed from 'de' to 'fr'"),
        ({"num_beams": 1}, "num_beams has changed from 2 to the default"),
        ({"min_length": 3}, "min_length has changed from the default to 3"),
    ],
)
def test_a_half_done_job_refuses_other_settings(pipe, options, named, tmp_path):
    job = HalfDone("subtitles", pipe, tmp_path)
    with pytest.raises(ResumeError, match=named):
        job.run(pipeline("translation", EXPORT, **options))
    job.check_resumes()


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Goes into a copy of one of 862b3c9's folders."""
    return lambda name: monkeypatch.chdir(shutil.copytree(WITH_MEMORY / name, tmp_path / name))


@pytest.fixture
def update(pipe, answer_with, monkeypatch):
    """As the fixtures' jobs ran. Gives what the model was asked."""
    monkeypatch.setattr(SentenceModel, "can_align", False)

    def update(source, target=None, **options):
        asked = answer_with(enciphered)
        target = target or Path(source).with_stem(f"{Path(source).stem}.de")
        options = {"memory": "memory.tm", "update": True, "progress": False} | options
        translate_file(pipe, source, target, **options)
        return asked

    return update


def entries():
    return [(each["source"], each["translation"]) for each in list_memory("memory.tm")]


def check_has_left_write_ahead_mode():
    assert list(Path().glob("memory.tm*")) == [Path("memory.tm")]
    with closing(sqlite3.connect("memory.tm")) as database:
        names = "journal_mode", "integrity_check"
        assert [database.execute(f"PRAGMA {x}").fetchone()[0] for x in names] == ["delete", "ok"]


def test_a_memory_has_every_entry(enter):
    enter("project")
    assert entries() == [
        ("thank you", "Danke"),
        ("so <b>far</b>", "si <b>loin</b>"),
        ("good morning", "Guten Morgen"),
        ("open", "Offen"),
        ("blue", "Blau"),
        ("click <g1>here</g1> to start", "Zum Start <g1>hier</g1> klicken"),
        ("save it", "fnir vg"),
        ("hello.", "Hallo."),
        ("welcome home", "Willkommen"),
    ]
    assert [each["origin"] for each in list_memory("memory.tm")] == 2 * ["imported"] + 7 * [
        "edited"
    ]
    assert export_memory("memory.tm", "new.csv") == {"by_people": 9, "by_model": 15}
    old, new = (sorted(row.split(",")[:5] for row in read(n)) for n in ("export.csv", "new.csv"))
    assert new == old
    check_has_left_write_ahead_mode()


def test_an_export_and_a_sheet_are_imported(enter):
    enter("project")
    counts = import_memory("new.tm", "export.csv")
    assert counts == {"added": 9, "known": 0, "by_model": 15, "empty": 0}
    assert import_memory("memory.tm", "export.csv")["known"] == 9
    assert import_memory("memory.tm", "sheet.csv")["by_model"] == 1
    assert entries()[9:] == [("the train is late", "Der Zug ist spät")]


CUE = "9\n00:00:00,000 --> 00:00:00,900\n{}\n\n1\n"


@pytest.mark.parametrize(
    ("source", "old", "new", "written"),
    [
        ("notes.txt", "thank", "a new one\nthank", ("Danke", "n arj bar\nDanke")),
        ("shop.csv", "door", "x,a new one\ndoor", ("door", "x,a new one,n arj bar\ndoor")),
        ("guide.md", "click", "a new one\n\nclick", ("Zum", "n arj bar\n\nZum")),
        (
            "app.po",
            'msgid "save',
            'msgid "a new one"\nmsgstr ""\n\nmsgid "save',
            ('msgid "save', '#, fuzzy\nmsgid "a new one"\nmsgstr "n arj bar"\n\nmsgid "save'),
        ),
        ("film.srt", "1\n", CUE.format("a new one."), ("1\n", CUE.format("n arj bar."))),
        ("site/index.md", "see", "a new one\n\nsee", ("Zum", "n arj bar\n\nZum")),
    ],
    ids=["text", "csv", "markdown", "po", "srt", "folder"],
)
@pytest.mark.parametrize("is_updated_first", [False, True])
def test_an_update_keeps_every_edit(enter, update, source, old, new, written, is_updated_first):
    """Each output has an edit that its record has learnt, and one that it has not."""
    enter("project")
    job, *within = Path(source).parts
    output = Path(job).with_stem(f"{Path(job).stem}.de").joinpath(*within)

    def lines():  # A release may mark its own drafts in a catalogue with a comment.
        return [line for line in read(output) if "Machine translation" not in line]

    before = lines()
    if is_updated_first:
        assert update(job, **MADE["jobs"][job]) == [] and lines() == before
    replace(source, old, new)
    assert update(job, **MADE["jobs"][job]) == ["a new one"]
    assert lines() == "\n".join(before).replace(*written, 1).split("\n")
    check_has_left_write_ahead_mode()


def test_equal_sources_keep_their_own_corrections(enter, update):
    enter("project")
    write("shop.csv", ["id,text", "state,open", "colour,red", "door,open"])
    assert update("shop.csv", columns="text") == []
    assert read("shop.de.csv")[1:] == ["state,open,Offen", "colour,red,Rot", "door,open,Öffnen"]


@pytest.mark.filterwarnings("ignore:stock.de.xlsx was changed")
def test_a_workbook_keeps_its_edits(enter, update):
    enter("project")
    book = openpyxl.load_workbook("stock.xlsx")
    book.active.insert_rows(2)
    book.active["A2"], book.active["B2"] = 9, "white"
    book.save("stock.xlsx")
    assert update("stock.xlsx", columns="text") == ["white"]
    assert list(openpyxl.load_workbook("stock.de.xlsx").active.values)[1:] == [
        (9, "white", "juvgr"), (1, "blue", "Blau"), (2, "green", "Grün"), (3, "black", "oynpx"),
    ]  # fmt: skip


def test_a_copied_asset_is_known_as_ours(enter, update):
    enter("project")
    write("site/logo.png", ["the second logo"])
    assert update("site") == [] and read("site.de/logo.png") == ["the second logo"]


@pytest.mark.filterwarnings("ignore:This model cannot score")
@pytest.mark.version_independent
@pytest.mark.transformers5  # The sentences were stored under it.
def test_an_update_takes_the_sheets_correction(enter, update, monkeypatch):
    enter("project")
    monkeypatch.setattr(SentenceModel, "can_score", False)
    assert update("news.txt", review="sheet.csv") == []
    assert read("news.de.txt") == ["Der Zug ist spät", "gur ohf vf shyy"]


@pytest.mark.version_independent
@pytest.mark.transformers5  # The sentences were stored under it.
def test_the_models_sentences_serve_another_file(enter, update, pipe):
    assert pipe.acceleration.used == "engine"  # Their keys hold "torchscript".
    enter("project")
    assert update(write("more.txt", ["black", "thank you", "white"])) == ["white"]
    assert read("more.de.txt") == ["oynpx", "Danke", "juvgr"]


@pytest.mark.parametrize(("moment", "done"), [("translating", 8), ("publishing", 24)])
@pytest.mark.parametrize("is_edited_since", [False, True])
def test_a_killed_update_carries_on(enter, update, moment, done, is_edited_since):
    enter(f"killed-{moment}")
    if is_edited_since:
        replace("notes.de.txt", "tbbq zbeavat", "Guten Morgen")
    assert sorted(update("notes.txt")) == sorted(MADE["lines"][done:])
    greeting = "Guten Morgen" if is_edited_since else "tbbq zbeavat"
    assert read("notes.de.txt") == [*map(enciphered, MADE["lines"]), greeting, "Danke"]
    assert entries() == [("thank you", "Danke"), *[("good morning", greeting)] * is_edited_since]
    assert not Path("notes.de.txt.partial").exists()
    check_has_left_write_ahead_mode()


def test_an_entry_in_the_write_ahead_file_alone_is_there(enter):
    enter("killed-translating")
    assert b"Danke" not in Path("memory.tm").read_bytes()
    assert entries() == [("thank you", "Danke")]


def test_a_stopped_folder_of_documents(enter, update):
    enter("stopped")
    needed = update("in", "unbroken", memory=None, update=False)
    asked = update("in", "out", memory=None, update=False)
    assert sorted(asked) == sorted(set(needed) - set(MADE["stopped"])) == sorted(MADE["lines"][5:])
    for name in "a.txt", "b.po", "c.md", "d.csv":
        assert read(f"out/{name}") == read(f"unbroken/{name}")
    assert read("out/a.txt") == list(map(enciphered, MADE["lines"][:4]))


def test_a_stopped_transcription(enter, monkeypatch):
    enter("speech")
    Path("a.wav").write_bytes(lzma.decompress(Path("a.wav.xz").read_bytes()))

    def recognize(_, windows):
        return [[Segment(0, 9, "A new window.", "en", None)] for _ in windows]

    monkeypatch.setattr(Recognizer, "recognize", recognize)
    assert main(["transcribe", "a.wav", "-o", "a.txt", *MADE["speech"]["options"].split()]) == 0
    assert read("a.txt") == [*MADE["speech"]["done"], "A new window.", "A new window."]
