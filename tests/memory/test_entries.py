"""The translation memory, its import and export, and the review sheet."""

import csv
import json
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pytest

from accel_pipelines import export_memory, import_memory, translate_file, translate_texts
from accel_pipelines.cli.main import main
from tests.cipher import enciphered
from tests.fake import FakeModel
from tests.memory.test_update import read, write

pytestmark = pytest.mark.version_independent
TMX = """<?xml version="1.0" encoding="UTF-16"?>
<!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="en-US"/><body>
<tu><tuv xml:lang="de-DE"><seg>Sehr <bpt i="1">&lt;b></bpt>weit<ept i="1">&lt;/b></ept></seg></tuv>
<tuv xml:lang="EN-US"><note>x</note>
<seg>So <bpt i="1">&lt;b></bpt>far<ept i="1">&lt;/b></ept></seg></tuv>
<tuv lang="fr"><seg>Si loin</seg></tuv></tu>
<tu creationid="MT!"><tuv xml:lang="en"><seg>red</seg></tuv>
<tuv xml:lang="de"><seg>x</seg></tuv></tu>
</body></tmx>"""
ODD = ["=1+1 is two", '\'Tis "so", he\nsaid', "- a dash", "<b>&amp;</b>\x07 _x0041_ ä"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def translated(pipe, *texts, memory="tm", **options):
    return list(translate_texts(pipe, texts, memory=memory, on_flag=lambda _: None, **options))


def teach(*pairs, header=("en", "de")):
    with open("mine.csv", "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *pairs])
    return import_memory("tm", "mine.csv")


def test_a_models_translations_last_by_model_and_settings(fake, answer_with):
    asked = answer_with(enciphered)
    translate_file(fake, write("a.txt", ["So far. So good."]), "b.txt", memory="tm")
    assert translated(fake, "So good.") == ["Fb tbbq."] and len(asked) == 2
    assert translated(fake, "So good.", tgt_lang="de,fr") and len(asked) == 3
    assert translated(FakeModel(settings={"num_beams": 2}), "So good.") and len(asked) == 4


def test_a_persons_translation_matches_only_a_whole_text_or_sentence(cipher):
    teach(("It's far.", "Es ist weit."), ("far", "weit"), ("One. Two.", "Beide."))
    assert translated(
        cipher, " far\n", "so far", "Far", "One. Two.", "1. It's far. Go.", "<p>It&#39;s far.</p>"
    ) == [" weit\n", "fb sne", "Sne", "Beide.", "1. Es ist weit. Tb.", "<p>Es ist weit.</p>"]
    assert translated(FakeModel(settings={"num_beams": 3}), "far") == ["weit"]
    assert translated(cipher, "far", tgt_lang="fr") == ["sne"]


def test_languages_must_fit_and_the_latest_wins(cipher):
    teach(("far", "eins"), header=("en-GB", "de-CH"))
    teach(("far", "zwei"), header=("fr", "de"))
    assert [translated(cipher, "far", tgt_lang=each) for each in ("de", "de-AT")] == [
        ["eins"],
        ["sne"],
    ]
    assert teach(("far", "drei"), ("so", "")) == {"added": 1, "known": 0, "by_model": 0, "empty": 1}
    assert teach(("far", "drei"))["known"] == 1 and translated(cipher, "far") == ["drei"]


def test_a_persons_line_break_adds_no_line_to_a_text_file(cipher):
    teach(("far", "sehr\nweit"))
    translate_file(cipher, write("a.txt", ["far", "so"]), "b.txt", memory="tm")
    assert read("b.txt") == ["sehr weit", "fb"]


def test_a_stopped_job_takes_entries_that_came_since(cipher):
    Path("a.txt").write_bytes(b"far\n\xff\n")
    with pytest.raises(ValueError, match="Line 2"):
        translate_file(cipher, "a.txt", "b.txt", memory="tm")
    teach(("far", "weit"))
    translate_file(cipher, "a.txt", "b.txt", memory="tm", skip_bad=True)
    assert Path("b.txt").read_bytes() == b"weit\n\xff\n"


def test_tmx_as_other_tools_write_it(cipher, capsys):
    Path("a.tmx").write_text(TMX, encoding="utf-16")
    assert main(["memory", "import", "a.tmx", "--memory=tm", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "added": 2,
        "known": 0,
        "by_model": 1,
        "empty": 0,
    }
    assert translated(cipher, "So <b>far</b>", "red", tgt_lang="de,fr") == [
        {"de": "Sehr <b>weit</b>", "fr": "Si loin"},
        {"de": "erq", "fr": "erq"},
    ]


@pytest.mark.parametrize(
    ("action", "option"),
    [("import", "--only-people"), ("import", "--overwrite"), ("export", "--encoding=cp1252")],
)
def test_the_other_actions_option_is_refused(action, option, capsys):
    teach(("far", "weit"))
    file = "mine.csv" if action == "import" else "all.csv"
    assert main(["memory", action, file, "--memory=tm", option]) == 2
    assert option.partition("=")[0] in capsys.readouterr().err


def test_tmx_with_several_translations_of_a_text(cipher):
    units = [
        ('changedate="20250101T000000Z"', "", "neu"),
        ('changedate="20190101T000000Z"', "", "alt"),
        ("", 'creationid="MT!" creationdate="20260101T000000Z"', "Maschine"),
    ]
    body = "".join(
        f'<tu {unit}><tuv xml:lang="en"><seg>far</seg></tuv>'
        f'<tuv xml:lang="de" {variant}><seg>{text}</seg></tuv></tu>'
        for unit, variant, text in units
    )
    Path("a.tmx").write_text(f'<tmx><header srclang="en"/><body>{body}</body></tmx>')
    assert import_memory("tm", "a.tmx") == {"added": 2, "known": 0, "by_model": 1, "empty": 0}
    assert import_memory("tm", "a.tmx")["added"] == 0 and translated(cipher, "far") == ["neu"]


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["nr,cat,en,de", "1,x,far,weit"], {}),
        (["text,text_id,text_de", "far,1,weit"], {}),
        (["source,target,target_language", "far,weit,de", "far,loin,fr"], {"tgt_lang": "de"}),
        (
            ["source,target,source_language", "far,weit,en", "far,Vater,sv"],
            {"src_lang": "en", "tgt_lang": "de"},
        ),
    ],
)
def test_tables_as_people_keep_them(cipher, lines, options):
    assert import_memory("tm", write("a.csv", lines), **options)["added"] == 1
    assert translated(cipher, "far") == ["weit"]


def test_a_short_entry_serves_only_a_language_that_the_text_may_be_in(cipher):
    teach(("pain", "Brot"), header=("fr", "de"))
    texts = ["The doctor asked where it hurts the most.", "She told him about her back.", "pain"]
    assert translated(cipher, *texts, src_lang="auto", tgt_lang="de")[-1] == "cnva"
    teach(("pain", "Schmerz"))
    teach(("pain", "Laib"), header=("fr", "de"))
    assert translated(cipher, *texts, src_lang="auto", tgt_lang="de")[-1] == "Schmerz"


@pytest.mark.parametrize("name", ["all.tmx", "all.csv", "all.tsv"])
def test_an_export_comes_back_whole(cipher, name):
    teach(*((text, f"{text}!") for text in ODD))
    translate_file(cipher, write("a.txt", ["far", "so"]), "b.txt", memory="tm")
    assert export_memory("tm", name) == {"by_people": 4, "by_model": 2}
    text = Path(name).read_bytes().decode()
    assert "\n=" not in text and ",=" not in text
    Path(name).write_bytes(text.replace("sne", "weit").encode())
    assert import_memory("other", name) == {"added": 5, "known": 0, "by_model": 1, "empty": 0}
    assert translated(cipher, *ODD, "far", memory="other") == [*(f"{t}!" for t in ODD), "weit"]
    with pytest.raises(FileExistsError):
        export_memory("tm", name)
    assert export_memory("tm", name, only_people=True, overwrite=True)["by_model"] == 0


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "one,two\na,b\n", "no header"),
        ("a.csv", "source,target\na,b\n", "tgt_lang"),
        ("a.csv", "en,de\na,b\nc,d,e\n", "Line 3 .* more cells"),
        ("a.csv", "en,de\n", "no translations"),
        ("a.tmx", TMX[40:-20], "damaged"),
        ("a.tmx", "<html/>", "not TMX"),
        ("a.tmx", '<!DOCTYPE t [<!ENTITY e SYSTEM "a.tmx">]><tmx>&e;</tmx>', "damaged"),
        ("a.xlsx", "far", "no workbook"),
        ("a.pdf", "", "must end in"),
    ],
    ids=range(9),
)
def test_a_bad_import_adds_nothing(name, content, message):
    teach(("far", "weit"))
    Path(name).write_text(content)
    with pytest.raises(ValueError, match=message):
        import_memory("tm", name)
    assert export_memory("tm", "all.csv")["by_people"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 3", "format version 3"),
        ("PRAGMA application_id = 1", "another"),
        (None, "no memory"),
    ],
)
def test_a_file_that_is_no_memory_of_this_release_stays_as_it_is(cipher, change, message):
    teach(("far", "weit"))
    if change:
        (database := sqlite3.connect("tm")).execute(change)
        database.close()
    else:
        Path("tm").write_text("my notes" * 99)
    before = Path("tm").read_bytes()
    with pytest.raises(ValueError, match=message):
        translate_file(cipher, write("a.txt", ["far"]), "b.txt", memory="tm")
    assert Path("tm").read_bytes() == before and not list(Path().glob("b.txt*"))


def test_jobs_share_a_new_memory_at_once(cipher):
    lines = [f"Item {n} is here" for n in range(600)]

    def job(number):
        for more in [], ["More"]:
            source = write(f"{number}.txt", lines + more)
            translate_file(
                cipher, source, f"{number}.de.txt", memory="tm", update=True, progress=False
            )
        return read(f"{number}.de.txt")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(4))) == [list(map(enciphered, [*lines, "More"]))] * 4


def sheet_rows(name):
    if name.endswith(".csv"):
        with open(name, encoding="utf-8-sig", newline="") as stream:
            return list(csv.reader(stream))
    return [[cell or "" for cell in row] for row in openpyxl.load_workbook(name).active.values]


def change_sheet(name, source, column, text):
    rows = sheet_rows(name)
    at, index = [row[0] for row in rows].index(source), rows[0].index(column)
    if name.endswith(".csv"):
        rows[at][index] = text
        with open(name, "w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, delimiter=",").writerows(rows)
    else:
        book = openpyxl.load_workbook(name)
        book.active.cell(at + 1, index + 1, text)
        book.save(name)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_corrected_sheet_reaches_the_next_update(cipher, name):
    texts = ["far", "so", "red", "blue", *ODD]
    source = write("a.jsonl", [json.dumps({"t": text}) for text in texts])
    options = {"memory": "tm", "update": True, "replace_source": True}
    translate_file(cipher, source, "b.jsonl", review=name, **options)
    if name.endswith(".xlsx"):
        assert {c.data_type for row in openpyxl.load_workbook(name).active for c in row[:2]} == {
            "s"
        }
    assert import_memory("tm", name)["by_model"] == len(texts)
    change_sheet(name, "far", "correction", "weit")
    change_sheet(name, "so", "translation", "also")
    assert import_memory("tm", name)["added"] == 2
    translate_file(cipher, source, "b.jsonl", **options)
    assert [json.loads(line)["t"] for line in read("b.jsonl")[:3]] == ["weit", "also", "erq"]

    teach(("far", "fern"))
    change_sheet(name, "red", "correction", "rot")  # The sheet is replaced, so it is read first.
    assert translate_file(cipher, source, "b.jsonl", review=name, **options).edits == 1
    assert [json.loads(line)["t"] for line in read("b.jsonl")[:3]] == ["fern", "also", "rot"]
    assert len(sheet_rows(name)) == 1 + len(texts) - 3
    change_sheet(name, "blue", "correction", "blau"), change_sheet(name, "blue", "source", "green")
    with pytest.raises(ValueError, match="changed source"):
        import_memory("tm", name)


def test_no_other_file_is_replaced_by_a_sheet(cipher):
    write("a.txt", ["far"]), write("mine.csv", ["en,de", "a,b"])
    for options in {}, {"memory": "tm", "update": True}:
        with pytest.raises(FileExistsError):
            translate_file(cipher, "a.txt", "b.txt", review="mine.csv", **options)
    with pytest.raises(ValueError, match="two of the job's files"):
        translate_file(cipher, "mine.csv", "b.csv", columns="en", review="b.csv")
    assert read("mine.csv") == ["en,de", "a,b"] and not os.path.exists("b.txt")


def test_a_text_too_long_for_a_cell_is_shown_by_its_worst_sentence(cipher):
    translate_file(cipher, write("a.txt", ["It is far. " * 4000]), "b.txt", review="s.xlsx")
    assert sheet_rows("s.xlsx")[1][:2] == ["It is far.", "Vg vf sne."]


def test_a_refusal_names_the_missing_folder_or_the_memory_itself(tmp_path):
    (table := tmp_path / "a.csv").write_text("en,de\nfar,weit\n", encoding="utf-8")
    with pytest.raises(FileNotFoundError, match="nowhere, does not exist"):
        import_memory(tmp_path / "nowhere" / "m.db", table)
    import_memory(memory := tmp_path / "memory.csv", table)
    with pytest.raises(FileExistsError, match="the memory itself"):
        export_memory(memory, memory, overwrite=True)
