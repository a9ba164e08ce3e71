"""No correction is lost or given to another text, and nothing else is taken for one."""

import csv
import json
import os
import random
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from accel_pipelines import export_memory, import_memory, list_memory, remove_from_memory
from accel_pipelines.memory.resaving import is_garbled, is_redated, is_reformatted
from tests.cipher import enciphered
from tests.formats.test_nested import load, save
from tests.memory.kills import is_killed
from tests.memory.test_update import LINES, edit, everything, read, replace, write

pytestmark = pytest.mark.version_independent
BACKUP = "The file as it was"


def learnt(memory="tm"):
    return [(each["source"], each["translation"]) for each in list_memory(memory)]


def rows_in(name):
    if name.endswith(".xlsx"):
        return [list(row) for row in openpyxl.load_workbook(name).active.values]
    if name.endswith(".csv"):
        return list(csv.reader(read(name)))
    return [list((rows := load(name))[0]), *(list(row.values()) for row in rows)]


def saved(name, rows):
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
    elif name.endswith(".csv"):
        with open(name, "w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows(rows)
    else:
        save(name, [dict(zip(rows[0], row, strict=True)) for row in rows[1:]])
    return name


def test_an_edit_of_a_line_that_the_last_update_added(run):
    run(write("in.txt", ["Good morning."]))
    run(write("in.txt", ["Good morning.", "Thank you."]))
    edit("out.txt", {1: "Besten Dank."})
    assert run().edits == 1 and read()[1] == "Besten Dank."


def test_an_undone_edit_stays_undone(run):
    run(write("in.txt", LINES[:2]))
    written = read()
    edit("out.txt", {0: "Mine"})
    run()
    write("out.txt", written)
    for lines in LINES[:2], LINES[:3]:
        run(write("in.txt", lines))
        assert read()[:2] == written


@pytest.mark.parametrize("second", [None, "Der Laden öffnet am Freitag."])
def test_an_old_edit_that_is_pasted_back(run, second):
    run(write("in.txt", ["Good morning.", "The shop opens on Monday."]))
    edit("out.txt", {0: "Moin."})
    run()
    day = "Friday" if second else "Monday"
    run(write("in.txt", lines := ["Good morning, all.", f"The shop opens on {day}."]))
    [flag] = map(json.loads, read("out.txt.flags.jsonl"))
    edit("out.txt", {0: flag["old_edit"]} | ({1: second} if second else {}))
    left = read()
    assert not run().flags and read() == left
    assert learnt()[1:] == list(zip(lines, left, strict=True))[: 2 if second else 1]


def test_an_older_copy_teaches_nothing_about_a_newer_source(run):
    run(write("in.txt", ["Open", "Close", "We open on Monday."]))
    older = read()
    edit("out.txt", {1: "Zu"})
    run(write("in.txt", ["Open", "Close", "We open on Friday."]))
    write("out.txt", ["Auf", *older[1:]])
    with pytest.warns(UserWarning, match="a copy from before the last update"):
        run()
    assert read() == ["Auf", "Zu", enciphered("We open on Friday.")]
    edit("out.txt", {2: older[2]})  # The second time, a person means it.
    assert run().edits == 1 and read()[2] == older[2]


@pytest.mark.filterwarnings("ignore:.*beyond its translations")
def test_a_table_that_is_sorted_into_its_older_order_is_no_older_copy(run):
    run(write("in.csv", ["text", "Open", "Shut"]))
    written = read("out.csv")
    replace("out.csv", "Bcra", "Auf")
    run(write("in.csv", ["text", "Shut", "Open"]))
    write("out.csv", written)
    run("in.csv")
    assert read("out.csv")[1:] == ["Shut,Fuhg", "Open,Bcra"]


def test_an_update_that_was_killed_is_no_base(run, monkeypatch, tmp_path):
    """Both versions have one line, so only the record can tell which an edit is of."""
    for point in range(1, 1000):
        (folder := tmp_path / str(point)).mkdir()
        monkeypatch.chdir(folder)
        run(write("in.txt", ["Monday"]))
        write("in.txt", ["Friday"])
        if not is_killed(run, point):
            break
        with pytest.raises(ValueError, match="the target language"):  # It must leave the evidence.
            run(tgt_lang=[], src_lang="auto")
        source = enciphered(read()[0])
        write("out.txt", ["Mine"])
        run()
        assert learnt() == [(source, "Mine")], point
    assert point > 10


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".parquet"])
@pytest.mark.parametrize(
    ("header", "before", "after"),
    [
        ("id", [["1", "5"], ["2", "7"]], [["2", "5"], ["1", "7"]]),
        ("part", [["door", "5"], ["shop", "7"]], [["shop", "8"], ["door", "6"]]),
        ("row", [["1", "5"], ["2", "7"]], [["1", "7"], ["2", "5"]]),
    ],
)
@pytest.mark.filterwarnings(f"ignore:.*{BACKUP}")
def test_equal_sources_that_swap_places(run, suffix, header, before, after):
    def update(rows):
        table = [[header, "price", "text"], *([*row, "Open"] for row in rows)]
        run(saved(f"in{suffix}", table), columns="text")
        return rows_in(f"out{suffix}")

    rows = update(before)
    rows[1][3], rows[2][3] = "Öffnen", "Geöffnet"
    saved(f"out{suffix}", rows)
    assert [row[3] for row in update(after)[1:]] == ["Geöffnet", "Öffnen"]


@pytest.mark.filterwarnings(f"ignore:.*{BACKUP}")
def test_equal_cells_of_a_workbook_that_is_translated_in_place(run):
    run(saved("in.xlsx", [[1, "Open"], [2, "Open"], [3, "007"]]))
    saved("out.xlsx", [[1, "Öffnen"], [2, "Geöffnet"], [3, 7]])
    run(saved("in.xlsx", [[2, "Open"], [1, "Open"], [3, "007"]]))
    assert rows_in("out.xlsx") == [[2, "Geöffnet"], [1, "Öffnen"], [3, "007"]]


MOVES = {
    "sorted": sorted,
    "down": lambda texts: ["", *texts[:-1]],
    "up": lambda texts: [*texts[1:], ""],
    "one pair": lambda texts: [texts[1], texts[0], *texts[2:]],
    "sorted and edited": lambda texts: [f"{text}!" for text in sorted(texts)],
}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
@pytest.mark.parametrize("move", MOVES)
def test_a_column_that_was_moved_alone(run, suffix, move):
    texts = ["Good morning", "A red apple", "Some cold stones", "Where is it", "Thank you all"]
    run(saved(f"in{suffix}", [["id", "text"], *enumerate(texts)]), columns="text")
    header, *rows = rows_in(f"out{suffix}")
    moved = MOVES[move]([row[2] for row in rows])
    saved(f"out{suffix}", [header, *([*row[:2], t] for row, t in zip(rows, moved, strict=True))])
    before = everything()
    with pytest.raises(ValueError, match="a column is sorted or shifted without the rest"):
        run(f"in{suffix}", columns="text")
    assert everything() == before


def test_a_column_that_was_renamed(run):
    run(write("in.csv", ["id,text", "1,Open", "2,Shut"]), columns="text")
    write("out.csv", ["id,text,German", "1,Open,Auf", "2,Shut,Fuhg"])
    with pytest.raises(ValueError, match="no longer in their column"):
        run("in.csv", columns="text")


def test_a_space_at_the_end_is_no_correction(run):
    run(write("in.txt", ["Open"]))
    write("out.txt", ["Bcra "])
    run()
    assert read() == ["Bcra "] and not learnt()


def test_a_sheets_column_that_was_moved_alone(run):
    run(write("in.txt", LINES[:4]), review="sheet.csv")
    header, *rows = rows_in("sheet.csv")
    moved = ([row[0], other[1], *row[2:]] for row, other in zip(rows, rows[::-1], strict=True))
    with pytest.raises(ValueError, match="sorted or shifted"):
        import_memory("tm", saved("sheet.csv", [header, *moved]))
    assert not learnt()


def test_a_text_may_go_to_the_source_that_it_suits(run):
    run(write("in.csv", ["text", "Sign in", "Register"]))
    write("out.csv", ["text,text_de", "Sign in,Ertvfgre", "Register,Registrieren"])
    assert run("in.csv").edits == 2


def test_a_row_whose_source_was_changed_in_the_output(run):
    run(write("in.csv", ["id,text", "1,We open on Monday."]), columns="text")
    write("out.csv", ["id,text,text_de", "1,We open on Friday.,Wir öffnen am Freitag."])
    run(write("in.csv", ["id,text", "1,We open on Friday."]), columns="text")
    assert learnt() == [("We open on Friday.", "Wir öffnen am Freitag.")]
    assert read("out.csv")[1].endswith("Wir öffnen am Freitag.")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("replace_source", [False, True])
def test_what_a_spreadsheet_changes_is_no_edit(run, suffix, replace_source):
    answers = {"Open": "Öffnen", "Café": "Café", "Big": "Groß", "Door": "Tür", "Shut": "Zu"}
    texts = [*answers, "1.50", "007", "2024-01-05", "2.50"]
    options = {"columns": "text", "replace_source": replace_source, "answer": answers.get}
    run(saved(f"in{suffix}", [["id", "text"], *enumerate(texts)]), **options)
    values = {"1.50": 1.5, "007": 7, "2024-01-05": "1/5/2024"}
    rows = [
        [values.get(cell, str(cell).encode().decode("cp1252")) for cell in row]
        for row in rows_in(f"out{suffix}")
    ]
    rows[4][-1], rows[5][-1], rows[9][-1] = f"Die {rows[4][-1]}", "Schließen", "2,50"
    saved(f"out{suffix}", rows)
    with pytest.warns(UserWarning, match=BACKUP):
        run(f"in{suffix}", **options)
    assert learnt() == [("Door", "Die Tür"), ("Shut", "Schließen"), ("2.50", "2,50")]
    assert [row[-1] for row in rows_in(f"out{suffix}")[1:]] == [
        "Öffnen", "Café", "Groß", "Die Tür", "Schließen", "1.50", "007", "2024-01-05", "2,50",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("old", "new", "is_edit"),
    [
        ("Größe", "Gr√∂√üe", False), ("Открыть", "???????", False), ("TÃ¼r", "Tür", True),
        ("Größe", "Grösse", True), ("1,000", "1000", False), ("+49", "49", False),
        ("7", "7.0", False), ("7", "007", True), ("1.5", "1.50", True), ("3", "4", True),
        ("4006381333931", "4.00638E+12", False), ("true", "TRUE", False), ("true", "wahr", True),
        ("1234567890123456789", "1234567890123450000", False), ("1-2", "2-Jan", False),
        ("- so", "#NAME?", False), ("2024-01-05", "2024-01-06", True), ("1.5", "1,5", True),
    ],
)  # fmt: skip
def test_each_kind_of_change(old, new, is_edit):
    assert is_edit != (is_garbled(old, new) or is_reformatted(old, new) or is_redated(old, new))


def test_a_limit_cuts_no_output(run):
    for limit in 2, 4, None:  # A trial may grow.
        run(write("in.txt", LINES), limit=limit)
    before = everything()
    for options in {}, {"overwrite": True}:
        with pytest.raises(ValueError, match="limit=3 would cut"):
            run(limit=3, **options)
    assert everything() == before


def test_a_page_with_a_new_paragraph_stops_no_other(run):
    for name in "a.md", "b.md", "c.txt":
        write(f"in/{name}", ["One", "", "Two", "", "Three"])
    run("in")
    write("out/a.md", page := ["Eins", "", "Gjb", "", "Ein Wort von mir.", "", "Guerr"])
    for name in "a.md", "b.md", "c.txt":
        write(f"in/{name}", ["One", "", "Two", "", "Three", "", "Four"])
    with pytest.warns(UserWarning, match=r"a\.md stays as it is.*at line 5"):
        report = run("in")
    assert read("out/a.md") == page and report.passed_over == ["in/a.md"]
    assert read("out/b.md")[::2] == read("out/c.txt")[::2] == ["Eins", "Gjb", "Guerr", "Sbhe"]
    write("out/a.md", page[:4] + page[6:])
    assert not run("in").passed_over and read("out/a.md") == read("out/b.md")


def test_a_folders_flags_and_backups_are_outside_it(run):
    write("in/part/a.csv", ["id,text", "1,The same words come back"])
    write("out/part/a.csv.flags.jsonl", ["{}"])  # as an earlier release left it
    run("in", columns="text", answer=str)
    replace("out/part/a.csv", "1,", "2,")
    with pytest.warns(UserWarning, match=BACKUP):
        report = run("in", columns="text")
    assert (report.flag_files, report.backups) == (
        [".out.notes/part/a.csv.flags.jsonl"],
        [".out.notes/part/a.1.csv"],
    )
    assert os.listdir("out/part") == ["a.csv"] and len(os.listdir(".out.notes/part")) == 2


def test_a_deleted_output_gets_its_edits_back_in_their_places(run):
    run(write("in.txt", ["Open", "Close", "Open"]))
    write("out.txt", edited := ["Öffnen", "Pybfr", "Offen"])
    run()
    os.remove("out.txt")
    run()
    assert read() == edited


def test_a_removed_entry_leaves_the_outputs(run):
    run(write("in.txt", ["It rains.", "It rains. We stay in."]))
    written = read()
    edit("out.txt", {0: "Es schneit."})
    run()
    assert read()[1].startswith("Es schneit.")
    remove_from_memory("tm", [each["id"] for each in list_memory("tm")])
    run()
    assert read() == written and not learnt()


@pytest.mark.parametrize("text", ["Mine", "Importiert", enciphered(LINES[2]), '"revision"'])
@pytest.mark.filterwarnings("ignore:The memory tm is damaged")
def test_a_flipped_bit_is_never_written_out(run, text):
    import_memory("tm", write("a.csv", ["en,de", f"{LINES[0]},Importiert"]))
    run(write("in.txt", LINES[:3]))
    edit("out.txt", {1: "Mine"})
    run()
    write("in.txt", LINES[:4])
    sound, old, refusals = Path("tm").read_bytes(), read(), 0
    for place in (at for at in range(len(sound)) if sound.startswith(text.encode(), at)):
        damaged = bytearray(sound)
        damaged[place + 2] ^= random.Random(place).choice([1, 4, 128])
        Path("tm").write_bytes(damaged)
        write("out.txt", [*old[:2], f"{old[2]}!"] if text == "Mine" else old)
        before = read()
        try:
            run()
            assert read() == [*before, enciphered(LINES[3])]
        except ValueError as error:
            assert "The memory tm is damaged" in str(error) and "rebuild_memory=True" in str(error)
            assert read() == before
            refusals += 1
    assert refusals


@pytest.mark.filterwarnings("ignore:The memory tm is damaged")
def test_a_bit_that_is_flipped_anywhere(run):
    import_memory("tm", write("a.csv", ["en,de", "New,Neu"]))
    run(write("in.txt", ["Open", "Far", "Open", "End"]))
    write("out.txt", ["Auf", "Sne", "Offen", "Raq"])
    run()
    write("in.txt", ["New", *read("in.txt")])
    sound, rng, mine = Path("tm").read_bytes(), random.Random(0), ["Auf", "Sne", "Offen", "Ende"]
    for place in rng.sample([at for at, byte in enumerate(sound) if byte], 300):
        damaged = bytearray(sound)
        damaged[place] ^= 1 << rng.randrange(8)
        Path("tm").write_bytes(damaged), write("out.txt", mine)
        try:
            run()
            assert read() == ["Neu", *mine]
        except (OSError, ValueError) as error:
            assert "tm" in str(error) and read() == mine


@pytest.mark.parametrize("table", ["rows", "cells"])
def test_damage_that_hides_the_last_row_from_its_output_is_named(run, table):
    run(write("in.txt", ["Open", "End"]))
    write("out.txt", ["Bcra", "Ende"])
    with closing(sqlite3.connect("tm")) as database, database:
        database.execute(f"UPDATE {table} SET output = output + 64 WHERE number = 1")
    with pytest.raises(ValueError, match="The memory tm is damaged"):
        run()
    assert read() == ["Bcra", "Ende"]


def test_a_memory_is_rebuilt_from_the_outputs(run):
    (
        write("in/a.txt", LINES[:3]),
        write("in/b.md", ["So *far*"]),
        write("in/c.properties", ["a=Red"]),
    )
    run("in")
    edit("out/a.txt", {1: "Mine"}), write("out/b.md", ["So *weit*"])
    write("out/c.properties", ["a=Rot"])
    run("in")
    outputs = {name: read(f"out/{name}") for name in os.listdir("out")}
    Path("tm").write_bytes(Path("tm").read_bytes()[:9000])
    with pytest.raises(ValueError, match=r"The memory tm is damaged.*keep them"):
        run("in")
    with pytest.raises(FileNotFoundError, match="rebuild_memory=True"):
        run("in", memory="new")
    report = run("in", memory="new", update=False, rebuild_memory=True)
    assert report.edits == 3 and "No output was changed" in str(report)
    assert {name: read(f"out/{name}") for name in outputs} == outputs
    write("in/a.txt", LINES[3::-1])
    assert not run("in", memory="new").backups and run.asked == [LINES[3]]
    assert read("out/a.txt")[2] == "Mine" and len(learnt("new")) == 3
    assert sorted(os.listdir()) == ["in", "new", "out", "tm"]


def test_a_rebuild_refuses_the_translation_of_another_input(run):
    run(write("in.txt", LINES[:6]))
    write("in.txt", LINES[1:6])
    with pytest.raises(ValueError, match="Nothing was learnt"):
        run(memory="new", update=False, rebuild_memory=True)
    with pytest.raises(FileExistsError, match="no record"):
        run(memory="new")


def test_the_memory_needs_no_shared_memory(run):
    run(write("in.txt", LINES[:2]))
    with closing(sqlite3.connect("tm")) as memory:
        assert memory.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def _xliff(*ids):
    units = "".join(f'<trans-unit id="{x}"><source>Open</source></trans-unit>\n' for x in ids)
    return f'<xliff version="1.2"><file original="f"><body>\n{units}</body></file></xliff>'


_QT = "<message><source>Open</source><comment>{}</comment></message>\n"
_CATALOG = {"localizations": {"en": {"stringUnit": {"value": "Open"}}}}
TWICE = {
    "a.po": 'msgctxt "a"\nmsgid "Open"\nmsgstr ""\n\nmsgid "Open"\nmsgstr ""',
    "a.xlf": _xliff("a", "b"),
    "a.ts": f"<TS>\n<context><name>c</name>{_QT.format('a')}{_QT.format('b')}</context></TS>",
    "a.xcstrings": json.dumps({"sourceLanguage": "en", "strings": dict.fromkeys("ab", _CATALOG)}),
    "a.xml": '<resources><string name="a">Open</string><string name="b">Open</string></resources>',
    "a.json": '{"a": "Open", "b": "Open"}',
    "a.arb": '{"a": "Open", "b": "Open"}',
    "a.strings": 'a = "Open";\nb = "Open";',
    "a.properties": "a=Open\nb=Open",
    "a.yml": "en:\n  a: Open\n  b: Open",
    "a.resx": '<root><data name="a">Open</data><data name="b">Open</data></root>',
}


@pytest.mark.parametrize("name", TWICE)
def test_a_key_keeps_equal_sources_apart(run, name):
    run(write(name, [TWICE[name]]), f"de.{name}")
    replace(f"de.{name}", "Bcra", "Auf")
    for _ in range(2):
        run(write(name, [*read(name), ""]), f"de.{name}")
        assert "".join(read(f"de.{name}")).count("Auf") == 1
    run(name, f"new.{name}")
    assert read(f"new.{name}") == read(f"de.{name}")


def test_an_approval_stays_in_its_place_and_can_be_taken_back(run):
    write("in/a.po", [TWICE["a.po"]]), write("in/b.po", [TWICE["a.po"]])
    run("in")
    written = read("out/a.po")
    replace("out/a.po", "#, fuzzy\n", "")
    run("in")
    assert read("out/a.po").count("#, fuzzy") == 1 and read("out/b.po") == written
    assert export_memory("tm", "all.csv")["by_people"] == 1
    replace("out/a.po", "Bcra", "Auf")
    run("in")
    write("out/a.po", written)
    run("in")
    assert read("out/a.po") == read("out/b.po") == written and not learnt()


def test_an_import_overrules_no_edit_that_a_context_sets_apart(run):
    run(write("in.properties", ["a=Open", "b=Open", "c=Shut"]))
    write("out.properties", ["a=Offen", "b=Bcra", "c=Zu"])
    run("in.properties")
    import_memory("tm", write("a.csv", ["en,de", "Open,Auf", "Shut,Dicht"]))
    for more in "#", "##":
        run(write("in.properties", [*read("in.properties")[:3], more]))
        assert read("out.properties")[:3] == ["a=Offen", "b=Auf", "c=Dicht"]


def test_an_edit_follows_its_item_in_a_list(run):
    run(write("in.json", ['{"days": ["Monday", "Friday"]}']))
    replace("out.json", "Sevqnl", "Freitag")
    run(write("in.json", ['{"days": ["Sunday", "Monday", "Friday"]}']))
    assert read("out.json") == ['{"days": ["Fhaqnl", "Zbaqnl", "Freitag"]}']


@pytest.mark.parametrize("name", ["in.txt", "in.md", "in.properties"])
def test_a_source_and_its_translation_that_change_together(run, name):
    key, output = "a=" * name.endswith("properties"), name.replace("in", "out", 1)
    run(write(name, [f"{key}The shop opens on Monday."]))
    write(output, mine := [f"{key}Mein Laden, {enciphered('Friday')}."])
    assert run(write(name, [f"{key}The shop opens on Friday."])).flags == {"source_changed": 1}
    assert not run(write(name, [*read(name), ""])).flags and read(output)[:1] == mine
    assert learnt() == [("The shop opens on Friday.", mine[0].removeprefix(key))]


@pytest.mark.filterwarnings("error:.*The file as it was")
@pytest.mark.parametrize("more", [[], ["One more.", "And another."]])
def test_checkouts_of_two_branches(run, more):
    branches = []
    for day, extra, mine in ("Monday", [], "Montags auf."), ("Friday", more, "Freitags auf."):
        run(write("in.txt", ["Good morning.", f"We open on {day}.", *extra]))
        edit("out.txt", {1: mine})
        run()
        branches.append((read("in.txt"), read()))
    entries = learnt()
    for source, output in branches * 3:
        write("out.txt", output)
        run(write("in.txt", source))
        assert read() == output and sorted(learnt()) == sorted(entries)


def test_a_rebuild_refuses_an_input_that_is_newer(run):
    run(write("in.txt", ["Monday"]))
    os.utime("out.txt", (1e9, 1e9))
    write("in.txt", ["Friday"])
    with pytest.raises(ValueError, match=r"in\.txt is newer"):
        run(memory="new", update=False, rebuild_memory=True)


@pytest.mark.parametrize("memory", [None, "tm"])
def test_an_update_backs_up_a_file_that_it_has_no_record_of(run, memory):
    write("out.txt", ["Moin."])
    with pytest.warns(UserWarning, match=BACKUP):
        report = run(write("in.txt", ["Good morning."]), memory=memory, overwrite=True)
    assert read(*report.backups) == ["Moin."]


@pytest.mark.parametrize(
    "shown",
    [
        ["Guten Morgen.", "Das Haus ist rötlich.", "Eine Katze pennt.", ""],
        ["Guten Morgen.", "Das Haus ist sehr rot.", "Anmerkung von mir.", "Eine Katze schläft."],
    ],
)
def test_rows_that_were_shifted_and_edited(run, shown):
    answers = {
        "Good morning.": "Guten Morgen.", "Thank you.": "Vielen Dank.",
        "The house is red.": "Das Haus ist rot.", "A cat sleeps.": "Eine Katze schläft.",
    }  # fmt: skip
    run(write("in.txt", answers), answer=answers.get)
    write("out.txt", shown)
    with pytest.raises(ValueError, match="stays as it is"):
        run()
    assert not learnt()


def test_an_edit_beside_a_new_paragraph_is_found(run):
    run(write("in.md", [LINES[0], "", "So far"]))
    write("out.md", [mine := f"{enciphered(LINES[0])}!", "", "Von mir", "", "Fb sne"])
    with pytest.raises(ValueError, match="edited at line 3"):
        run("in.md")
    with pytest.warns(UserWarning, match=BACKUP):
        run("in.md", overwrite=True)
    assert read("out.md") == [mine, "", "Fb sne"]


def test_an_emptied_paragraph_is_filled_again(run):
    run(write("in.html", ["<p>One</p><p>Two</p><p>Red</p>"]))
    write("out.html", ["<p></p><p>Gjb</p><p>Rot</p>"])
    with pytest.warns(UserWarning, match=BACKUP):
        run("in.html")
    assert "<p>Bar</p><p>Gjb</p><p>Rot</p>" in read("out.html")[-1]


@pytest.mark.filterwarnings(f"ignore:.*{BACKUP}")
def test_an_edit_that_markdown_takes_for_a_list(run):
    run(write("in.md", ["May 1 is a holiday.", "", "Steps:", "", "2. Open it."]))
    write("out.md", ["1. Mai ist frei.", "", "Fgrcf:", "", "2. Auf damit."])
    run("in.md")
    assert [text for _, text in learnt()] == ["1. Mai ist frei.", "Auf damit."]


def test_an_old_import_does_not_undo_a_newer_edit(run):
    import_memory("tm", write("a.csv", ["en,de", "Open,Auf"]))
    run(write("in.txt", ["Open"]))
    write("out.txt", ["Offen"])
    run()
    assert import_memory("tm", "a.csv")["known"] == 1
    assert run().up_to_date and read() == ["Offen"]


@pytest.mark.parametrize("is_taken_over", [False, True])
def test_a_translation_follows_a_renamed_key(run, is_taken_over):
    if not is_taken_over:
        run(write("in.json", ['{"a": "The house"}']))
    write("out.json", ['{"a": "Das Haus"}'])
    run(write("in.json", ['{"a": "The house"}']))
    assert not run(write("in.json", ['{"b": "The house"}'])).flags
    assert json.loads("".join(read("out.json")))["b"] == "Das Haus"


@pytest.mark.parametrize("memory", [None, "tm"])
@pytest.mark.parametrize("options", [[], ["--previous"]])
def test_msgmerges_guess_from_the_models_own_entry(run, memory, options):
    run(write("a.pot", ['msgid "Delete the file"', 'msgstr ""']), "de.po", memory=memory)
    write("a.pot", ['msgid "Rename the file"', 'msgstr ""'])
    subprocess.run(["msgmerge", "-qU", *options, "de.po", "a.pot"], check=True)
    assert f'msgstr "{enciphered("Delete the file")}"' in read("de.po")
    for _ in range(2):
        run("a.pot", "de.po", memory=memory)
        assert read("de.po")[-1] == f'msgstr "{enciphered("Rename the file")}"'
    assert not run.asked
