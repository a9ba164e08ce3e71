"""Entries that are nearly a text: in the review sheet, in its place, and as a prompt's examples."""

import csv
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from accel_pipelines import import_memory, list_memory, remove_from_memory, translate_texts
from accel_pipelines.memory import near_index
from accel_pipelines.memory.exchange.transfer import add_units
from accel_pipelines.memory.human_entries import TmUnit
from accel_pipelines.memory.near_index import NearEntries
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.translate.near_matches import LEAST_SCORE, similarity
from tests import workers
from tests.cipher import enciphered
from tests.endpoint import completion
from tests.memory.exchange import output_for, put, remember

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]
CONTENTS = "Table of Contents", "Inhaltsverzeichnis", None
PO = 'msgid ""\nmsgstr "Language: de\\nPlural-Forms: nplurals=2; plural=n != 1;\\n"\n\n'


def matches(sheet="sheet.csv"):
    with open(sheet, encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    return {r["source"]: (r["match"], r["match_source"], r["match_translation"]) for r in rows}


def translated(fake, text, **options):
    flags, options = [], {"memory": "tm", "near_matches": True} | options
    [output] = translate_texts(fake, [text], on_flag=flags.append, **options)
    return output, [each["entry"] for each in flags if each["reason"] == "near_match"]


def test_the_sheet_shows_the_nearest_entry_in_force(run):
    remember([(CONTENTS[0], "Inhalt", None), ("Table of Figures", "Abbildungen", None)])
    remember([CONTENTS, ("=Sum of all rows", "=Summe", None)])
    put("in.txt", "Table of contents\nThe weather is fine.\n=Sum of all the rows\n")
    run(review="sheet.csv")
    assert Path("out.txt").read_text().startswith(enciphered("Table of contents"))
    assert matches() == {
        "Table of contents": ("97", *CONTENTS[:2]),
        "The weather is fine.": ("", "", ""),
        "'=Sum of all the rows": ("88", "'=Sum of all rows", "'=Summe"),
    }
    [entry] = (each for each in list_memory("tm") if each["translation"] == CONTENTS[1])
    remove_from_memory("tm", [entry["id"]])
    run(review="sheet.csv")
    assert matches()["Table of contents"][2] == "Inhalt"
    assert import_memory("tm", "sheet.csv")["added"] == 0


def test_the_sheet_shows_the_old_edit_before_a_nearer_entry(run):
    put("in.txt", "Press the green button to start.\n")
    run()
    put("out.txt", "Zum Start den grünen Knopf drücken.\n")
    run()
    remember([("Press the large green button to start", "Anders", None)])
    put("in.txt", new := "Press the large green button to start.")
    run(review="sheet.csv")
    assert matches()[new][1:] == (
        "Press the green button to start.",
        "Zum Start den grünen Knopf drücken.",
    )


@pytest.mark.parametrize(
    ("entry", "translation", "text", "expected"),
    [
        (*CONTENTS[:2], " Table of contents ", " Inhaltsverzeichnis "),
        (*CONTENTS[:2], "TABLE OF CONTENTS:", "INHALTSVERZEICHNIS:"),
        ("Save it.", "Sichern.", "save it", "Sichern"),
        ("Save it?", "Sichern ?", "Save it…", "Sichern…"),
        ("Save it", "保存", "Save it?", "保存\uff1f"),
        ("With VAT", "Mit MwSt.", "With VAT!", "Mit MwSt.!"),
        ("With VAT", "Mit MwSt.", "With VAT.", "Mit MwSt."),
        ("Open the Browser", "Browser öffnen", "Open the browser", "Browser öffnen"),
        ("Delete %s", "%s löschen", "delete %s!", "%s löschen!"),
        ("Save it", "Sichern", "Cats purr. Save it. Go home.", "Pngf chee. Sichern. Tb ubzr."),
    ],
)
def test_letter_case_and_closing_punctuation_may_differ(entry, translation, text, expected, fake):
    remember([(entry, translation, None)])
    assert translated(fake, text) == (expected, [entry])
    assert translated(fake, text, near_matches=False) == translated(
        fake, text, memory=None, near_matches=False
    )


@pytest.mark.parametrize(
    ("entry", "text", "options"),
    [
        ("Wait 10 days", "wait 1.0 days", {}),
        ("Wait 10 days", "Wait 100 days", {}),
        ("One file", "One files", {}),
        ("Hello {name}", "Hello {Name}", {}),
        ("See example.com/Docs", "See example.com/docs", {}),
        ("Order sku today", "Order SKU today", {"protect": "(?i)sku"}),
        ("Use option -v", "Use option -V", {}),
        ("Size in MB", "Size in Mb", {}),
        ("Speed in MBit", "Speed in mbit", {}),
        ("Die Maße", "Die Masse", {}),
        ("Eat, Grandma", "Eat Grandma", {}),
        ("Table of Contents", "Table of contents", {"tgt_lang": "fr"}),
    ],
)
def test_nothing_else_may(entry, text, options, fake):
    remember([(entry, f"Von Hand {entry.split()[-1]}", None)])
    output, entries = translated(fake, text, **options)
    assert "Von Hand" not in output and not entries


def test_an_exact_entry_wins_and_has_no_flag(fake):
    remember([("Open", "Öffnen", None), ("open", "offen", None)])
    assert translated(fake, "Open") == ("Öffnen", [])
    assert translated(fake, "Open:") == ("Öffnen:", ["Open"])


def test_contexts_and_plural_forms_stay_apart_and_the_result_needs_review(fake):
    plural = 'msgid "%d {0}ile"\nmsgid_plural "%d {0}iles"\nmsgstr[0] "{1}"\nmsgstr[1] "{2}"\n'
    done = 'msgctxt "door"\nmsgid "Open"\nmsgstr "Offen"\n\n' + plural.format(
        "F", "%d Datei", "%d Dateien"
    )
    import_memory("tm", put("de.po", PO + done))
    new = "".join(
        f'{c}msgid "open"\nmsgstr ""\n\n' for c in ('msgctxt "door"\n', 'msgctxt "menu"\n', "")
    )
    output = output_for(fake, "in.po", PO + new + plural.format("f", "", ""), near_matches=True)
    door, menu, plain, counted = output.split("\n\n")[1:]
    assert '"Offen"' in door and "fuzzy" in door and "Offen" not in menu + plain
    assert 'msgstr[0] "%d Datei"\nmsgstr[1] "%d Dateien"' in counted


def test_an_update_follows_the_option_and_the_entries(run):
    def update(**options):
        report = run(**{"near_matches": True} | options)
        return Path("out.txt").read_text().strip(), report.flags

    by_model = enciphered("Table of contents"), {}
    put("in.txt", "Table of contents\n")
    assert update() == by_model
    remember([CONTENTS])
    assert update() == ("Inhaltsverzeichnis", {"near_match": 1})
    assert update(near_matches=False) == by_model
    remember([(CONTENTS[0], "Inhalt", None)])
    assert update()[0] == "Inhalt" and len(list_memory("tm")) == 1
    remove_from_memory("tm", [1, 2])
    assert update() == by_model


def test_the_option_needs_a_memory(run):
    put("in.txt", "Hello.")
    with pytest.raises(ValueError, match="needs memory"):
        run(memory=None, update=False, near_matches=True)


def test_text_workers_hand_such_a_text_back(fake, monkeypatch):
    remember([CONTENTS])
    workers.run_in_this_process(monkeypatch)
    output = output_for(
        fake, "in.txt", "A cat.\nWe saw it. Table of contents.\n", near_matches=True
    )
    assert output == "N png.\nJr fnj vg. Inhaltsverzeichnis.\n"


@pytest.mark.parametrize(
    ("letters", "space"),
    [("etaoinshrdlu", " "), ("оеаинтсрвлкм", " "), ([chr(0x4E00 + n) for n in range(300)], "")],
)
def test_the_index_finds_what_a_full_search_would(letters, space, monkeypatch):
    generator = random.Random(space + letters[0])
    words = ["".join(generator.choices(letters, k=generator.randint(2, 8))) for _ in range(400)]
    rows = [generator.choices(words, k=generator.randint(8, 16)) for _ in range(600)]
    monkeypatch.setattr(near_index, "_ENTRIES_AT_ONCE", 250)
    with closing(TranslationMemory("tm")) as memory:
        for part in rows[:100], rows[100:]:  # It catches up with what was added without it.
            add_units(
                memory, (TmUnit(None, t, space.join(w), t) for w in part for t in ("de", "fr")), 0
            )
            assert NearEntries(memory).nearest(space.join(part[-1]), None, "de", 1)[0].score == 1
        near, found = NearEntries(memory), 0
        for row in rows[::6]:
            changed = list(row)
            changed[generator.randrange(len(row))] = generator.choice(words)
            own = near.nearest(text := space.join(changed), None, "de", 3)
            assert all(m.translation == "de" and m.score == similarity(text, m.source) for m in own)
            assert sorted(own, key=lambda m: -m.score) == own and all(
                m.score >= LEAST_SCORE for m in own
            )
            found += bool(own) and own[0].source == space.join(row)
    assert found >= 97


def test_stored_keys_never_change():
    import_memory("tm", put("own.csv", "en,de\nTable of Contents,Inhaltsverzeichnis\n"))
    with closing(sqlite3.connect("tm")) as database:
        keys = [key for [key] in database.execute("SELECT key FROM near")]
    assert (len(keys), keys[0], sum(keys) % 2**61) == (14, 1, 810839741871161358)


def test_a_prompted_model_is_shown_near_entries_as_it_reads_texts(endpoint):
    def prompts(*texts, **options):
        endpoint.asked.clear()
        languages = {"src_lang": "en", "tgt_lang": "de", "on_flag": print}
        outputs = list(
            translate_texts("chat", texts, endpoint=endpoint.url, **languages, **options)
        )
        return outputs, [each.body["messages"][0]["content"] for each in endpoint.asked][-1]

    endpoint.answer = lambda asked: completion(asked, "Bitte öffne [1] dann morgen.")
    remember([("Cats purr. Please open %s today.", "Katzen schnurren. Öffne %s heute.", None)])
    outputs, _ = prompts("Cats purr. Please open %d tomorrow.", memory="tm")
    assert outputs[0].endswith("Bitte öffne %d dann morgen.")
    every = [each.body["messages"][0]["content"] for each in endpoint.asked]
    shown = (
        "English: Please open [1] today.\nGerman: Öffne [1] heute.\n\nEnglish: Please open [1] tom"
    )
    assert any(shown in each and "Katzen" not in each for each in every)
    assert prompts("Something else, %s.", memory="tm") == prompts("Something else, %s.")
