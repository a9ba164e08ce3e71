"""Tables and review sheets go out of a memory and come back, also through a spreadsheet."""

import csv
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from accel_pipelines import export_memory, import_memory
from accel_pipelines.formats.base.records import Record
from accel_pipelines.formats.entries import Document, Entry
from accel_pipelines.jobs.review import ReviewSheet
from accel_pipelines.memory.exchange.transfer import add_units
from accel_pipelines.memory.human_entries import TmUnit, normalized
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.translate.units import Translation, Unit
from tests.memory.exchange import NONE, entries, output_for, put, remember
from tests.memory.test_entries import change_sheet, sheet_rows, teach

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]


LIST = "Free delivery;\nFree returns;\nNo fees;"


PARTS = [
    *';,|"\'\t\n\r\\=+-@&<>% \x07\u2028\ufeff', ";\n", "|\n", "\t\n", "\r\n", "word", "Öl", "да",
    "Ã¶", "007", "1.50", "<g1>", "</g1>", "<x2/>", "<n5/>", "_x0041_", "&amp;", "]]>", "en;de\n",
    "source;translation\n", LIST,
]  # fmt: skip


def write_sheet(name, triples):
    with closing(ReviewSheet(Path(name), None)) as review:
        for source, translation, context in triples:
            record = Record(1, 1, "", list, [Unit(None, source, context=context)])
            entry = Entry(Document(None, None, None, "text"), record, "de")
            review.add(entry, [Translation(translation, language="en")])
        review.write(Path(name))


def resave(name, change=lambda row: row, separator=None, encoding="utf-8-sig"):
    """As a spreadsheet does. `change` takes each row but the header, by the columns' names."""
    if name.endswith(".xlsx"):
        book = openpyxl.load_workbook(name)
        header, *rows = book.active
        for row in rows:
            new = change({h.value: cell.value for h, cell in zip(header, row, strict=True)})
            for cell, value in zip(row, new.values(), strict=True):
                cell.value, cell.data_type = value, "s" if isinstance(value, str) else "n"
        book.save(name)
        return
    own = "\t" if name.endswith(".tsv") else ","
    with open(name, encoding=encoding, newline="") as stream:
        header, *rows = csv.reader(stream, delimiter=own)
    names = [each.removeprefix("ï»¿") for each in header]
    rows = [change(dict(zip(names, row, strict=True))).values() for row in rows]
    with open(name, "w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=separator or own).writerows([header, *rows])


def random_triples(seed):
    rng = random.Random(seed)

    def text(word):
        parts = [*rng.choices(PARTS, k=rng.randint(0, 6)), word]
        return "".join(rng.sample(parts, len(parts))) * rng.choice([1, 1, 1, 9])

    def context():
        return rng.choice([None, f"po:{text('k')}".replace("Ã", "A")])

    return [(text(f"a{n}a"), text("b"), context()) for n in range(rng.choice([1, 2, 8]))]


def as_stored(triples):
    return [(normalized(source), normalized(own), context) for source, own, context in triples]


@pytest.mark.parametrize(
    ("suffix", "separator"),
    [("csv", None), ("csv", ";"), ("tsv", None), ("tsv", ";"), ("tmx", None)],
)
def test_any_texts_come_back_from_an_export(suffix, separator):
    for seed in range(40):
        triples = random_triples(seed) if seed else [(LIST, f"{LIST}!", None)]
        remember(triples, f"{seed}.tm")
        export_memory(f"{seed}.tm", name := f"{seed}.{suffix}")
        if separator:
            resave(name, separator=separator)
        import_memory(f"{seed}.new", name)
        assert entries(f"{seed}.new") == as_stored(triples), seed
        assert import_memory(f"{seed}.tm", name) == NONE | {"known": len(triples)}


@pytest.mark.parametrize(
    ("suffix", "separator"),
    [("csv", None), ("csv", ";"), ("tsv", None), ("tsv", ";"), ("xlsx", None)],
)
def test_any_texts_come_back_from_a_sheet(suffix, separator):
    for seed in range(40):
        triples = random_triples(seed) if seed else [(LIST, f"{LIST}!", None)]
        write_sheet(name := f"{seed}.{suffix}", triples)
        assert import_memory(f"{seed}.tm", name) == NONE | {"by_model": len(triples)}, seed
        resave(name, lambda row: row | {"correction": row["translation"]}, separator)
        import_memory(f"{seed}.tm", name)
        assert entries(f"{seed}.tm") == as_stored(triples), seed


def test_anyones_table_is_split_as_its_header_is():
    assert teach((LIST, "a;\nb;\nc;"))["added"] == 1
    import_memory("tm", put("a.csv", "Texts, all\n\nen;de\na, b, c;d, e, f\ng, h, i;j, k, l\n"))
    assert [own for _, own, _ in entries()] == ["a;\nb;\nc;", "d, e, f", "j, k, l"]


def as_numbers(row):
    numbers = {"007": 7, "1.50": 1.5, "true": "TRUE", "12345678901234567": "1.23457E+16"}
    return {name: numbers.get(cell, cell) for name, cell in row.items()}


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_what_a_spreadsheet_does_to_a_sheet_is_no_correction(name):
    pairs = [
        ("Open", "Öffnen"), ("Bond", "007"), ("Price", "1.50"), ("Yes", "true"), ("Oil", "Öl"),
        ("Code", "12345678901234567"), ("Café", "Kaffe"), ("Shut", "Schließen"), ("Six", "007"),
        ("Größe", "Maß"),
    ]  # fmt: skip
    write_sheet(name, [(*pair, "po:Tür") for pair in pairs])

    def saved(row):
        if name.endswith(".xlsx"):
            row = {
                n: c.encode().decode("cp1252") if isinstance(c, str) else c for n, c in row.items()
            }
        typed = {
            "CafÃ©": {"correction": "Café"},
            "Shut": {"translation": f"{row['translation']} für immer"},
            "Six": {"translation": "6"},
            "GrÃ¶ÃŸe": {"correction": row["translation"]},
        }
        return as_numbers(row) | typed.get(row["source"], {})

    resave(name, saved, encoding="cp1252")
    assert import_memory("tm", name) == NONE | {"added": 4, "by_model": 6}
    assert entries() == [
        ("Café", "Café", "po:Tür"), ("Shut", "Schließen für immer", "po:Tür"),
        ("Six", "6", "po:Tür"), ("Größe", "Maß", "po:Tür"),
    ]  # fmt: skip


def test_peoples_rows_of_an_export_come_back_as_they_were_written():
    triples = [("Open", "Öffnen", None), ("007", "Bond", None), ("Price", "1.50", None)]
    remember([*triples, ("Café", "Kaffe", None)])
    export_memory("tm", "all.csv")
    typed = {"Kaffe": {"translation": "Café"}}
    resave(
        "all.csv", lambda row: as_numbers(row) | typed.get(row["translation"], {}), ";", "cp1252"
    )
    assert "Öffnen".encode().decode("cp1252") in Path("all.csv").read_text(encoding="utf-8")
    assert import_memory("tm", "all.csv") == NONE | {"added": 1, "known": 3}
    import_memory("new", "all.csv")
    assert entries("new") == entries() == [*triples, ("Café", "Café", None)]


def test_the_sheet_lists_a_text_once_for_each_context(cipher):
    template = "".join(f'msgctxt "{own}"\nmsgid "Open"\nmsgstr ""\n\n' for own in ("door", "state"))
    output_for(cipher, "a.pot", template, review="sheet.csv")
    assert [row[12] for row in sheet_rows("sheet.csv")] == ["context", "po:door", "po:state"]
    change_sheet("sheet.csv", "Open", "correction", "Öffnen")
    import_memory("tm", "sheet.csv")
    output = output_for(cipher, "a.pot")
    assert '"door"\nmsgid "Open"\nmsgstr "Öffnen"' in output
    assert '"state"\nmsgid "Open"\nmsgstr "Bcra"' in output


def test_a_context_in_anyones_table_is_a_note():
    import_memory("tm", put("a.csv", "source,target,context\nOpen,Auf,A button\n"), tgt_lang="de")
    assert entries() == [("Open", "Auf", None)]


def test_an_import_reads_its_file_without_locking_the_memory():
    def units():
        for number in range(1000):
            yield TmUnit("en", "de", f"a{number}", "b")
        with closing(sqlite3.connect("tm", timeout=0)) as other:
            other.execute("BEGIN EXCLUSIVE")

    with closing(TranslationMemory("tm")) as memory:
        assert add_units(memory, units(), 0)["added"] == 1000
