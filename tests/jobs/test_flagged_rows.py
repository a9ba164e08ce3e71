"""Marking and dropping a dataset's flagged rows."""

import csv
import random
from pathlib import Path

import pytest

from accel_pipelines import translate_file
from tests.cipher import enciphered
from tests.formats import test_nested as datasets

pytestmark = pytest.mark.version_independent
SUFFIXES = [".csv", ".jsonl", ".json", ".parquet"]
GOOD, BAD = "The room was clean.", "It cost 40 euros."


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, answer_with):
    monkeypatch.chdir(tmp_path)
    answer_with(lambda text: enciphered(text).replace("40", "14"))


def save(name, texts):
    rows = [{"id": str(at), "text": text} for at, text in enumerate(texts)]
    if not name.endswith(".csv"):
        return datasets.save(name, rows)
    Path(name).write_text("id,text\n" + "".join(f"{r['id']},{r['text']}\n" for r in rows))
    return name


def load(name):
    is_table = name.endswith(".csv")
    return (
        list(csv.DictReader(Path(name).read_text().splitlines()))
        if is_table
        else datasets.load(name)
    )


def run(pipe, suffix, texts, **options):
    source = save(f"a{suffix}", texts)
    return translate_file(pipe, source, f"b{suffix}", columns="text", progress=False, **options)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_mark(fake, suffix):
    run(fake, suffix, [GOOD, BAD], flagged="mark")
    rows = load(f"b{suffix}")
    assert list(rows[0]) == ["id", "text", "text_de", "translation_flags"]
    assert [row["translation_flags"] for row in rows] == ["", "changed_number"]
    with pytest.raises(ValueError, match="already has the column 'translation_flags'"):
        translate_file(fake, f"b{suffix}", f"c{suffix}", columns="text_de", flagged="mark")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_drop(fake, suffix):
    chance = random.Random(1)
    for texts in [BAD, GOOD], [BAD, BAD], chance.choices([GOOD, BAD], k=600):
        report = run(fake, suffix, texts, flagged="drop", overwrite=True)
        kept = [str(at) for at, text in enumerate(texts) if text == GOOD]
        assert load(f"b{suffix}") == [
            {"id": at, "text": GOOD, "text_de": enciphered(GOOD)} for at in kept
        ]
        assert (report.rows, report.dropped_rows) == (len(kept), texts.count(BAD))
        assert report.flags == {"changed_number": texts.count(BAD)}


@pytest.mark.parametrize("flagged", ["mark", "drop"])
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_an_update_keeps_an_edit(fake, suffix, flagged):
    options = {"memory": "m.tm", "update": True}
    run(fake, suffix, [BAD, GOOD], flagged=flagged, **options)
    output = Path(f"b{suffix}")
    output.write_text(output.read_text().replace(enciphered(GOOD), "Sauber."))
    report = run(fake, suffix, [BAD, GOOD, "Good night."], flagged=flagged, **options)
    assert (report.edits, report.backups) == (1, [])
    assert [row["text_de"] for row in load(output.name)][-2:] == ["Sauber.", "Tbbq avtug."]
    run(fake, suffix, [BAD, GOOD, "Good night."], **options)
    assert [list(row) for row in load(output.name)] == [["id", "text", "text_de"]] * 3


def test_a_changed_source_drops_no_row_and_flags_only_its_own(fake):
    options = {"columns": "text", "memory": "m.tm", "update": True, "flagged": "drop"}
    Path("a.csv").write_text("id,text\n1,Good morning.\n3,The house is red.\n")
    translate_file(fake, "a.csv", "b.csv", **options)
    Path("b.csv").write_text(Path("b.csv").read_text().replace("Gur ubhfr", "Das Haus"))
    Path("a.csv").write_text("id,text\n1,Good morning.\n4,Good night.\n3,The house is blue.\n")
    assert translate_file(fake, "a.csv", "b.csv", **options).flags == {"source_changed": 1}
    assert [row["id"] for row in load("b.csv")] == ["1", "4", "3"]


def test_only_datasets_have_such_rows(fake):
    Path("a.txt").write_text(BAD)
    with pytest.raises(ValueError, match=r"a\.txt is none of those"):
        translate_file(fake, "a.txt", "b.txt", flagged="drop")
    with pytest.raises(ValueError, match="keep, mark, drop"):
        run(fake, ".csv", [BAD], flagged="skip")
