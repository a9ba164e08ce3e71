"""`--update`: people's edits stay, and the model sees only what is new."""

import csv
import io
import json
import os
import random
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from accel_pipelines import ResumeError, import_memory
from tests.cipher import enciphered
from tests.fake import FakeModel
from tests.formats.test_nested import load, save
from tests.memory.kills import is_killed

pytestmark = pytest.mark.version_independent
WORDS = "apple river stone cloud tiger piano glass honey maple storm wheat coral".split()  # noqa: SIM905
LINES = [f"The {one} is near the {other}" for one in WORDS for other in WORDS[:4]]


def write(name, lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return name


def read(name="out.txt"):
    return Path(name).read_text(encoding="utf-8").splitlines()


def edit(name, changes):
    write(name, [changes.get(at, line) for at, line in enumerate(read(name))])


def replace(name, old, new):
    text = Path(name).read_text(encoding="utf-8")
    assert old in text
    Path(name).write_text(text.replace(old, new, 1), encoding="utf-8")


def stamp_of(name):
    return os.stat(name).st_ino, os.stat(name).st_mtime_ns


def everything():
    """The files, and what the memory holds."""
    files = {each: each.read_bytes() for each in Path().rglob("*") if each.is_file()}
    with closing(sqlite3.connect("tm")) as memory:
        return {**files, Path("tm"): list(memory.iterdump())}


def test_edits_stay_and_only_new_text_is_translated(run):
    run(write("in.txt", LINES), update=False)
    edits = {3: "Mine", 20: "Mine too", 40: "And mine"}
    edit("out.txt", edits)
    lines = ["A new start", LINES[40], *LINES[:40], *LINES[41:]]
    lines[10] = "Something else"
    report = run(write("in.txt", lines))
    mine = {LINES[at]: text for at, text in edits.items()}
    assert read() == [mine.get(line, enciphered(line)) for line in lines]
    assert sorted(run.asked) == ["A new start", "Something else"]
    assert (report.edits, report.sentences, report.flags) == (3, 2, {})

    before = stamp_of("out.txt")
    report = run()
    assert (report.up_to_date, report.rows, report.edits) == (["out.txt"], len(lines), 0)
    assert stamp_of("out.txt") == before and not run.asked and "Nothing to do" in str(report)
    assert sorted(os.listdir()) == ["in.txt", "out.txt", "tm"]


def test_the_flag_shows_the_edit_of_a_source_that_changed(run):
    run(write("in.txt", LINES))
    edit("out.txt", {3: "Mine", 20: "Mine too", 30: "Gone"})
    lines = ["Inserted", *LINES[:3], "All is different", *LINES[4:20], *LINES[21:30], *LINES[31:]]
    run(write("in.txt", [*lines, f"{LINES[20]} today"]))
    run(write("in.txt", [*read("in.txt"), "More"]))  # The flags last until someone acts on them.
    flags = [json.loads(line) for line in read("out.txt.flags.jsonl")]
    assert [(each["reason"], each["old_source"], each["old_edit"]) for each in flags] == [
        ("source_changed", LINES[3], "Mine"),
        ("source_changed", LINES[20], "Mine too"),
    ]
    edit("out.txt", {4: "Mended"})
    assert run().flags == {"source_changed": 1}
    run(write("in.txt", LINES))
    assert [read()[at] for at in (3, 20, 30)] == ["Mine", "Mine too", "Gone"]


def test_equal_sources_keep_their_own_edits(run):
    rows = ["key,text", "door,Open", "state,Open", "file,Open", "x,Close"]
    run(write("in.csv", rows), columns="text")
    edit("out.csv", {1: "door,Open,Öffnen", 2: "state,Open,Offen"})
    for order in [4, 2, 1, 3], [1, 3, 4, 2]:
        run(write("in.csv", [rows[0], "new,Open", *(rows[at] for at in order)]), columns="text")
        assert {"door,Open,Öffnen", "state,Open,Offen"} <= set(read("out.csv"))
        assert not any("Bcra" in line for line in read("out.csv"))


def test_an_edit_in_one_file_reaches_others_but_overrules_none_of_theirs(run):
    for name in "abcd":
        write(f"in/{name}.txt", ["Open", name * 3] if name != "d" else ["Close"])
    run("in")
    edit("out/a.txt", {0: "Öffnen"}), edit("out/b.txt", {0: "Offen"})
    untouched = stamp_of("out/d.txt")
    assert "out/d.txt" in run("in").up_to_date and stamp_of("out/d.txt") == untouched
    write("in/e.txt", ["Close", "New"])
    assert len(run("in").up_to_date) == 4 and run.asked == ["New"]
    assert [read(f"out/{name}.txt")[0] for name in "abc"] == ["Öffnen", "Offen", "Offen"]


def test_an_import_overrules_an_older_edit_and_reaches_a_sentence(run):
    run(write("in.txt", ["Open", "It rains. We stay in.", "It rains hard."]))
    edit("out.txt", {0: "Offen"})
    run()
    import_memory("tm", write("mine.csv", ["en,de", "Open,Auf", "It rains.,Es regnet."]))
    run()
    assert read() == ["Auf", "Es regnet. Jr fgnl va.", "Vg envaf uneq."] and not run.asked


@pytest.mark.parametrize(("seconds", "expected"), [(-60, "Auf"), (60, "Offen")])
def test_the_later_of_an_import_and_an_edit_that_is_not_yet_learnt_wins(run, seconds, expected):
    run(write("in.txt", ["Open", "Close"]))
    edit("out.txt", {0: "Offen"})
    os.utime("out.txt", (saved := os.stat("out.txt").st_mtime + seconds, saved))
    import_memory("tm", write("mine.csv", ["en,de", "Open,Auf"]))
    run()
    run(write("in.txt", ["Close", "Open"]))
    assert read() == ["Pybfr", expected]


def test_a_renamed_source_keeps_its_edits(run):
    write("in/a.txt", ["Open", "Close"])
    run("in")
    edit("out/a.txt", {0: "Offen"})
    os.rename("in/a.txt", "in/b.txt")
    assert run("in").edits == 1 and read("out/b.txt") == read("out/a.txt") == ["Offen", "Pybfr"]
    assert run("in").edits == 0


def test_texts_that_changed_places_in_a_row_are_no_edits(run):
    options = {"columns": "c[*]", "replace_source": True}
    run(save("in.jsonl", [{"c": ["A red apple", "The cold river", "Some stones"]}]), **options)
    written = load("out.jsonl")
    first, second, third = written[0]["c"]
    save("out.jsonl", [{"c": [second, f"{first}!", third]}])
    with pytest.raises(ValueError, match="both reordered and edited"):
        run("in.jsonl", **options)
    save("out.jsonl", [{"c": [second, first, third]}])
    with pytest.warns(UserWarning, match="beyond its translations"):
        assert run("in.jsonl", **options).edits == 0
    assert load("out.jsonl") == written


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".parquet"])
@pytest.mark.parametrize("replace_source", [False, True])
def test_nested_rows_in_two_languages(run, suffix, replace_source):
    rows = [{"m": [{"r": "u", "c": line}, {"r": "a", "c": f"{line} too"}]} for line in LINES[:6]]
    options = {"columns": "m[*].c", "replace_source": replace_source, "tgt_lang": "de,fr"}
    target = "out.{lang}" + suffix if replace_source else "out" + suffix
    french, key = target.replace("{lang}", "fr"), "c" if replace_source else "c_fr"
    run(save(f"in{suffix}", rows), target, **options)
    edited = load(french)
    edited[2]["m"][1][key] = "À moi\nseul"
    save(french, edited)
    run(save(f"in{suffix}", [{"m": [{"r": "u", "c": "New"}]}, *rows[::-1]]), target, **options)
    assert load(french)[4]["m"][1][key] == "À moi\nseul" and run.asked == ["New", "New"]
    assert "moi" not in str([turn.get("c_de") for row in load(french) for turn in row["m"]])
    assert not list(Path().glob("out*.1.*"))


CUES = """\
1
00:00:01,000 --> 00:00:02,000
We went down to

2
00:00:02,000 --> 00:00:03,000
<i>the river today.</i>

3
00:00:09,000 --> 00:00:10,000
- Is it cold?
- It is warm.
"""


def test_subtitles_keep_the_lines_that_a_person_gave_them(run):
    Path("in.srt").write_text(CUES)
    run("in.srt")
    replace("out.srt", "Jr jrag qbja gb", "Wir gingen\nheute")
    replace("out.srt", "Vg vf jnez.", "Warm.")
    edited, more = Path("out.srt").read_text(), "\n4\n00:00:20,000 --> 00:00:21,000\n{}\n"
    Path("in.srt").write_text(CUES.replace(":09,", ":08,") + more.format("Far."))
    assert run("in.srt").edits == 2
    assert Path("out.srt").read_text() == edited.replace(":09,", ":08,") + more.format("Sne.")
    run(write("in.txt", ["We went down to the river today."]))
    assert read() == ["Wir gingen heute gur evire gbqnl."]


def test_a_table_as_a_spreadsheet_saves_it(run):
    rows = ["id,text", *(f"{at:03},{line}" for at, line in enumerate(LINES)), "9,- so far"]
    run(write("in.csv", rows), columns="text")
    header, *table = csv.reader(read("out.csv"))
    table[5][2], table[-1][2] = "Mine; all", "'- bisher"
    saved = io.StringIO()
    csv.writer(saved, delimiter=";").writerows(
        [header, *([int(a), b, c] for a, b, c in table[::-1])]
    )
    Path("out.csv").write_bytes(content := saved.getvalue().encode("utf-8-sig"))
    with pytest.warns(UserWarning, match="beyond its translations"):
        report = run("in.csv", columns="text")
    assert (read("out.csv")[6], read("out.csv")[-1]) == (
        f"{rows[6]},Mine; all",
        "9,- so far,'- bisher",
    )
    assert report.edits == 2 and Path(*report.backups).read_bytes() == content


@pytest.mark.parametrize("lines", [["text", "far", "so"], ["It is far from here.", "so", "far"]])
@pytest.mark.filterwarnings("ignore:.*no header")
def test_a_lone_column(run, lines):
    run(write("in.csv", lines))
    replace("out.csv", "sne\n", "weit\n")
    assert run("in.csv").edits == 1 and "far,weit" in read("out.csv")


def test_line_ends_an_empty_last_line_and_an_emptied_line_are_no_edits(run):
    run(write("in.txt", LINES))
    written = read()
    Path("out.txt").write_bytes("\r\n".join(["", *written[1:], "", ""]).encode("utf-16"))
    report = run()
    assert (report.edits, report.backups, read()) == (0, [], written)


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: [" ".join(lines[:2]), *lines[2:]],
        lambda lines: [*lines[:9], "A note of mine", *lines[9:]],
        lambda lines: [*lines[:3], *lines[4:20], "A note of mine", *lines[20:]],
        lambda lines: [f"{line}!" for line in [*lines[:3], *lines[4:], "The end"]],
        lambda lines: [f"Quelque chose {at}" for at in range(len(lines))],
        lambda lines: [f"{lines[-1]}!", *lines[1:-1], f"{lines[0]}!"],
    ],
    ids=["joined", "added", "both", "both and all edited", "another file", "moved and edited"],
)
def test_an_output_that_no_longer_matches_is_refused(run, change):
    run(write("in.txt", [" ".join(random.Random(n).sample(WORDS, 3)) for n in range(40)]))
    written = read()
    write("out.txt", changed := change(written))
    before = everything()
    with pytest.raises(ValueError, match=r"out\.txt stays as it is, with all its edits") as error:
        run()
    assert everything() == before and not re.search("overwrite|away|[Dd]elete", str(error.value))
    with pytest.warns(UserWarning, match="The file as it was"):
        report = run(overwrite=True)
    assert read(*report.backups) == changed and read() == written


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (b"far,sne\nmine,meins", "added, .* at line 3"),
        (b"far,\xf6", "Save it as UTF-8"),
    ],
)
def test_a_table_that_no_longer_matches_is_refused(run, new, message):
    run(write("in.csv", ["text", "far"]))
    Path("out.csv").write_bytes(b"text,text_de\n" + new)
    with pytest.raises(ValueError, match=message):
        run("in.csv")


def test_an_output_without_a_record_is_refused(run):
    run(write("in.txt", LINES), memory=None, update=False)
    run("in.txt", "other.txt", limit=1)
    before = everything()
    for memory, message in (
        ("tm", "no record"),
        ("mistyped", "no record"),
        (None, "needs the memory"),
    ):
        with pytest.raises(OSError, match=message):
            run(memory=memory)
        assert everything() == before


def test_a_project_that_was_moved(run):
    run(write("one/in.txt", LINES), "one/out.txt", memory="one/tm")
    edit("one/out.txt", {0: "Mine"})
    shutil.move("one", "two")
    assert run("two/in.txt", "two/out.txt", memory="two/tm").edits == 1


def test_an_older_copy_that_is_saved_over_the_output(run):
    run(write("in.txt", LINES))
    older = read()
    run(write("in.txt", ["First", *LINES[:-1]]))
    write("out.txt", ["Mine", *older[1:]])
    with pytest.warns(UserWarning, match="a copy from before the last update"):
        assert run().edits == 1 and read() == ["Svefg", "Mine", *older[1:-1]]


def test_an_edit_while_the_update_runs_is_kept(run):
    def editing(text):
        edit("out.txt", {0: "Mine"})
        return enciphered(text)

    run(write("in.txt", LINES))
    with pytest.raises(ResumeError, match="edited while the job ran"):
        run(write("in.txt", [*LINES, "More"]), answer=editing)
    run()
    assert (read()[0], read()[-1], run.asked) == ("Mine", "Zber", [])


def test_other_settings_keep_the_translations_unless_asked(run):
    run(write("in.txt", LINES[:3]))
    edit("out.txt", {0: "Mine"})
    with pytest.warns(UserWarning, match="other settings: the model for en to de"):
        run(model=FakeModel(settings={"num_beams": 2}), answer=str.upper)
    assert not run.asked
    run(model=FakeModel(settings={"num_beams": 2}), answer=str.swapcase, overwrite=True)
    assert read() == ["Mine", *map(str.swapcase, LINES[1:3])]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_only_empty_cells_of_the_inputs_own_column_are_filled(run, suffix):
    def rows_in(name):
        return list(csv.DictReader(read(name))) if suffix == ".csv" else load(name)

    def saved(name, rows):
        if suffix != ".csv":
            return save(name, rows)
        return write(name, ["t,t_de", *(f"{row['t']},{row['t_de'] or ''}" for row in rows)])

    rows = [{"t": "far", "t_de": "=weit"}, {"t": "so", "t_de": None}, {"t": "red", "t_de": " "}]
    source, target = saved(f"in{suffix}", rows), f"out{suffix}"
    with pytest.raises(ValueError, match="update=True to fill"):
        run(source, columns="t", update=False)
    run(source, f"other{suffix}", columns="t", memory=None, replace_columns=True)
    assert [row["t_de"] for row in rows_in(f"other{suffix}")] == ["sne", "fb", "erq"]
    run(source, columns="t")
    assert [row["t_de"] for row in rows_in(target)] == ["=weit", "fb", "erq"]
    saved(target, [rows[0] | {"t_de": "fern"}, *rows_in(target)[1:]])
    run(saved(source, [rows[0], rows[1] | {"t_de": "also"}, rows[2]]), columns="t")
    assert [row["t_de"] for row in rows_in(target)] == ["fern", "also", "erq"]


def test_a_column_that_pandas_left_empty_is_filled(run):
    pyarrow.parquet.write_table(pyarrow.table({"t": ["far"], "t_de": [float("nan")]}), "in.parquet")
    run("in.parquet", columns="t", memory=None)
    assert load("out.parquet") == [{"t": "far", "t_de": "sne"}]


def test_a_kill_at_any_point_loses_no_edit(run, monkeypatch, tmp_path):
    """A forked update dies at each of its writes to the memory and the output in turn."""
    run(write("start/in.txt", LINES), "start/out.txt", memory="start/tm")
    edit("start/out.txt", {3: "Mine", 20: "Mine too"})
    write("start/in.txt", lines := ["First", *LINES[:30], "Changed", *LINES[31:]])
    mine = {LINES[3]: "Mine", LINES[20]: "Mine too", LINES[9]: "Later"}

    for point in range(1, 1000):
        monkeypatch.chdir(shutil.copytree(tmp_path / "start", tmp_path / str(point)))
        was_killed = is_killed(run, point)
        replace("out.txt", enciphered(LINES[9]), "Later")
        run()
        assert read() == [mine.get(line, enciphered(line)) for line in lines], point
        assert sqlite3.connect("tm").execute("SELECT count(*) FROM people").fetchone() == (3,)
        if not was_killed:
            break
    assert not was_killed and point > 20
