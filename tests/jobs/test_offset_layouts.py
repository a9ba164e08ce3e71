"""Offsets that count bytes or tokens, or stand in a workbook or within one cell."""

import csv
import json
import random
import re
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow.parquet
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from accel_pipelines import translate_file
from accel_pipelines.errors import BadRowError
from accel_pipelines.formats.datasets.packed import Packed
from tests.formats.archives import archive, members_of
from tests.formats.test_nested import load, save

pytestmark = pytest.mark.version_independent
SOURCE = "The café opened. We came by train. It's by train."
NEW = "Das Café öffnete früh. Wir kamen per Zug. Es ist per Zug."
GERMAN = {
    "The café opened.": "Das Café öffnete früh.", "We came by train.": "Wir kamen per Zug.",
    "It's by train.": "Es ist per Zug.", "by train": "per Zug", "By train": "Mit dem Zug",
    "rail": "Bahn", "How?": "Wie denn?",
}  # fmt: skip
TOKENS = [[each[0], each.start()] for each in re.finditer(r"[\w']+|\S", SOURCE)]
NEW_TOKENS = [[each[0], each.start()] for each in re.finditer(r"\w+|\S", NEW)]


@pytest.fixture
def run(fake, answer_with, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answer_with(lambda text: GERMAN.get(text, text))

    def run(name, columns="context", **options):
        run.report = translate_file(
            fake, name, output := f"b{Path(name).suffix}", columns=columns, progress=False,
            replace_source=bool(columns), **options,
        )  # fmt: skip
        return output

    return run


def mrqa(context, tokens, question, question_tokens, text, characters, indices, accepted):
    answer = {"text": text, "char_spans": characters, "token_spans": indices}
    own = {"question": question, "question_tokens": question_tokens, "detected_answers": [answer]}
    return {"context": context, "context_tokens": tokens, "qas": [own | {"answers": accepted}]}


MRQA = mrqa(
    SOURCE, TOKENS, "How?", [["How", 0], ["?", 3]], "By train", [[25, 32], [40, 47]],
    [[6, 7], [10, 11]], ["By train", "rail"],
)  # fmt: skip
NEW_MRQA = mrqa(
    NEW, NEW_TOKENS, "Wie denn?", [["Wie", 0], ["denn", 4], ["?", 8]], "per Zug",
    [[33, 39], [49, 55]], [[7, 8], [12, 13]], ["per Zug", "Bahn"],
)  # fmt: skip


def as_on_the_hub(row):
    def columns(items, *names):
        return dict(zip(names, map(list, zip(*items, strict=True)), strict=True))

    flat = {name: value for name, value in (row | row["qas"][0]).items() if name != "qas"}
    [answer] = flat["detected_answers"]
    spans = {k: [columns(v, "start", "end")] for k, v in answer.items() if k != "text"}
    tokens = {k: columns(v, "tokens", "offsets") for k, v in flat.items() if k.endswith("tokens")}
    return flat | tokens | {"detected_answers": {"text": [answer["text"]], **spans}}


def test_mrqa_has_new_tokens_and_inclusive_ends(run):
    assert load(run(save("a.jsonl", [MRQA]), ["context", "qas[*].question"])) == [NEW_MRQA]
    assert run.report.flags == {}


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_mrqa_as_datasets_has_it(run, name):
    output = run(save(name, [as_on_the_hub(MRQA)]), ["context", "question"])
    assert load(output) == [as_on_the_hub(NEW_MRQA)]


def in_bytes(text, words, prefix=""):
    start = text.encode().index(words.encode())
    return {f"{prefix}start_byte": start, f"{prefix}end_byte": start + len(words.encode())}


def tydi(text, passage, answer):
    none = {"plaintext_start_byte": -1, "plaintext_end_byte": -1}
    return {
        "document_plaintext": text,
        "document_url": "https://example.org/" + "long" * 20,
        "passage_answer_candidates": [in_bytes(text, passage, "plaintext_")],
        "annotations": [
            {"minimal_answer": a} for a in (in_bytes(text, answer, "plaintext_"), none)
        ],
    }


def natural_questions(text, tokens, answer, first):
    own = [
        {"token": word, "start_byte": (start := len(text[:at].encode())), "is_html": False}
        | {"end_byte": start + len(word.encode())}
        for word, at in tokens
    ]
    short = in_bytes(text, answer) | {"start_token": first, "end_token": first + 2, "text": answer}
    return {"document": {"html": text, "tokens": own}, "annotations": [{"short_answers": [short]}]}


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    ("column", "old", "new"),
    [
        (
            "document_plaintext",
            tydi(SOURCE, SOURCE[:34], "by train"),
            tydi(NEW, NEW[:41], "per Zug"),
        ),
        (
            "document.html",
            natural_questions(SOURCE, TOKENS, "by train", 6),
            natural_questions(NEW, NEW_TOKENS, "per Zug", 7),
        ),
        (
            "document_text",
            {"document_text": SOURCE, "long_answer": {"start_token": 3, "end_token": 7}},
            {"document_text": NEW, "long_answer": {"start_token": 4, "end_token": 8}},
        ),
        (
            "context",
            {"context": SOURCE, "answer": "by train", "answer_start": 25, "answer_end": 32},
            {"context": NEW, "answer": "per Zug", "answer_start": 33, "answer_end": 39},
        ),
        (
            "context",
            {"context": SOURCE, "answers": '{"text": ["by train"], "answer_start": [25]}'},
            {"context": NEW, "answers": '{"text": ["per Zug"], "answer_start": [33]}'},
        ),
    ],
    ids=["tydi", "natural_questions", "simplified", "inclusive", "packed"],
)
def test_offsets_keep_their_unit(run, name, column, old, new):
    assert load(run(save(name, [old]), column)) == [new]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_offsets_into_another_text_or_a_file_stay(run, name):
    row = as_on_the_hub(MRQA) | {"start_byte": 2, "end_byte": 4}
    row["other_answers"] = {"text": ["by train"], "answer_start": [25]}
    [new] = load(run(save(name, [row]), "question"))
    assert [name for name in row if row[name] != new[name]] == ["question", "question_tokens"]


def test_tokens_that_labels_count_stay(run):
    row = {
        "context": SOURCE,
        "tokens": SOURCE.split(),
        "answer": {"start_token": 3, "end_token": 7},
    }
    assert load(run(save("a.jsonl", [row]))) == [row | {"context": NEW}]


def test_offsets_of_tokens_that_the_row_lacks_are_flagged(run):
    span = {"start": 25, "end": 33, "token_start": 9, "token_end": 10}
    [new] = load(run(save("a.jsonl", [{"context": SOURCE, "spans": [span]}])))
    assert new["spans"] == [{"start": 33, "end": 40, "token_start": -1, "token_end": -1}]
    assert run.report.flags == {"lost_span": 1}


def test_tokens_with_tags_of_their_own_are_refused(run):
    tokens = [{"text": word, "start": at, "pos": "X"} for word, at in TOKENS]
    with pytest.raises(BadRowError, match="'pos' for the tokens in 'tokens'"):
        run(save("a.jsonl", [{"context": SOURCE, "tokens": tokens}]))


def table(*rows):
    with open("a.csv", "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return "a.csv"


def rows_in(name):
    with open(name, newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))[1:]


@pytest.mark.parametrize(
    "cells",
    [
        {"answers": '{"text":["TEXT"],"answer_start":[AT]}'},
        {"answers": "[{'answer_start': np.int64(AT), 'text': 'TEXT', 'sure': True}]"},
        {"answers": "{'text': array(['TEXT'], dtype=object), 'answer_start': array([ AT])}"},
        {"gold": "[{'text': 'TEXT', 'answer_start': AT}\n {'text': 'TEXT', 'answer_start': AT}]"},
        {"answers.text": "['TEXT' 'TEXT']", "answers.answer_start": "[AT AT]", "note": "[sic]"},
    ],
)
def test_a_packed_cell_keeps_its_spelling(run, cells):
    def filled(text, start):
        return [each.replace("TEXT", text).replace("AT", start) for each in cells.values()]

    output = run(table(["context", *cells], [SOURCE, *filled("by train", "25")]))
    assert rows_in(output) == [[NEW, *filled("per Zug", "33")]]


def test_neither_an_index_nor_the_context_is_taken_for_the_answer(run):
    name = table(["", "text", "answer", "answer_start"], [0, SOURCE, "by train", 25])
    assert rows_in(run(name, "text")) == [["0", NEW, "per Zug", "33"]]


def test_mrqa_as_pandas_writes_it(run):
    frame = pyarrow.parquet.read_table(save("a.parquet", [as_on_the_hub(MRQA)])).to_pandas()
    frame.to_csv("a.csv", index=False)
    [row] = rows_in(run("a.csv", ["context", "question"]))
    values = [Packed(cell).value if cell[0] in "[{" else cell for cell in row]
    assert values == list(as_on_the_hub(NEW_MRQA).values())


def test_a_packed_cell_that_cannot_be_carried_is_refused(run):
    with pytest.raises(BadRowError, match="'answers' that are not whole JSON"):
        run(table(["context", "answers"], [SOURCE, "{'answer_start': array([1, ..., 9])}"]))
    whole = "{'text': ['by train'], 'answer_start': [25]}"
    with pytest.raises(BadRowError, match="Leave that column out"):
        run(table(["context", "answers"], [SOURCE, whole]), ["context", "answers"], restart=True)


def test_any_packed_value_is_read_and_written():
    chance = random.Random(1)
    for _ in range(300):
        old, new = ("".join(chance.choices("a'\"\\\n é😀]:,", k=6)) for _ in range(2))
        for write in json.dumps, repr, lambda own: repr({k: np.array(v) for k, v in own.items()}):
            packed = Packed(write({"a": [old, "b"], "n": [-1, 20]}))
            assert packed.value == {"a": [old, "b"], "n": [-1, 20]}
            text = packed.with_values({("a", 0): new, ("n", 1): 3})
            assert Packed(text).value == {"a": [new, "b"], "n": [-1, 3]} and "<U" not in text


def book(*rows):
    own = openpyxl.Workbook()
    for row in rows:
        own.active.append(row)
    own.save("a.xlsx")
    return "a.xlsx"


def values_in(name):
    return list(openpyxl.load_workbook(name).active.values)[1:]


@pytest.mark.parametrize("columns", ["context", ["context", "answer"], []])
def test_a_workbook_s_answers(run, columns):
    bold = CellRichText(TextBlock(InlineFont(b=True), SOURCE[:16]), SOURCE[16:])
    packed = "{'text': ['by train'], 'answer_start': [25]}"
    name = book(
        ["answer", "context", "answer_start", "answer_end", "answers"],
        ["by train", SOURCE, 25, "33"], ["by train", bold, 40, 48],
        [None, SOURCE, None, None, packed], ["came", SOURCE, 20, 24],
    )  # fmt: skip
    assert values_in(run(name, columns)) == [
        ("per Zug", NEW, 33, "40", None),
        ("per Zug", NEW, 49, 56, None),
        (None, NEW, None, None, "{'text': ['per Zug'], 'answer_start': [33]}"),
        ("came", NEW, -1, -1, None),
    ]
    assert run.report.flags["lost_span"] == 1


def after(run, suffix, names, rows):
    if suffix in (".csv", ".xlsx"):
        output = run((table if suffix == ".csv" else book)(names, *rows))
        rows = rows_in(output) if suffix == ".csv" else values_in(output)
    else:
        output = run(save(f"a{suffix}", [dict(zip(names, row, strict=True)) for row in rows]))
        rows = [row.values() for row in load(output)]
    return [" ".join(map(str, list(row)[1:])) for row in rows], run.report.flags.get("lost_span", 0)


NAMES = [[f"{'So. ' * n}We came by train.", 4 * n + 8, 4 * n + 16, "WAY"] for n in range(9)]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".xlsx"])
@pytest.mark.parametrize(
    ("rows", "expected", "flags"),
    [
        ([[SOURCE, 25, 33, "by train"], [SOURCE, 1, 6, "a"], [SOURCE, 6, 11, "b"]], None, 0),
        ([[SOURCE, 4, 8, "intro"], [SOURCE, 25, 33, "by train"]], None, 2),
        ([[SOURCE, 25, 33, "by train"]] * 2, ["33 40 per Zug"] * 2, 0),
        (
            [*NAMES, [SOURCE, 1, 2, "x"]],
            [*(f"{4 * n + 10} {4 * n + 17} WAY" for n in range(9)), "1 2 x"],
            1,
        ),
    ],
    ids=["pages", "too_few_to_tell", "with_words", "without_words"],
)
def test_plain_columns_are_judged_by_many_rows(run, suffix, rows, expected, flags):
    expected = expected or [" ".join(map(str, row[1:])) for row in rows]
    assert after(run, suffix, ["context", "start", "end", "label"], rows) == (expected, flags)


def test_columns_that_count_characters_by_their_names_need_no_other_rows(run):
    names = ["context", "start_char", "end_char"]
    assert after(run, ".csv", names, [[SOURCE, 25, 33]]) == (["33 40"], 0)


@pytest.mark.parametrize(
    ("old", "new", "flags"),
    [
        ([[25, 32], [40, 47]], [[33, 39], [49, 55]], {}),
        ([[25, 33], [40, 48], [1, 2]], [[33, 40], [49, 56], [1, 2]], {"lost_span": 1}),
    ],
    ids=["inclusive", "one_misfit"],
)
def test_entities_without_their_words(run, old, new, flags):
    [row] = load(run(save("a.jsonl", [{"context": SOURCE, "entities": old}])))
    assert (row["entities"], run.report.flags) == (new, flags)


def test_a_workbook_s_offsets_follow_a_person_s_edits(run):
    name = book(
        ["context", "answer", "answer_start"], *[[SOURCE, "by train", 25, n] for n in (1, 2)]
    )
    options = {"columns": ["context", "answer"], "memory": "m.tm", "update": True}
    parts, sheet = members_of(output := Path(run(name, **options))), "xl/worksheets/sheet1.xml"
    xml = parts[sheet].decode().replace(">Das", ">Ja. Das", 1).replace(">per Zug<", ">Zug<", 1)
    archive(output, parts | {sheet: xml})
    assert values_in(run(name, **options))[0] == (f"Ja. {NEW}", "Zug", 41, 1)


def test_an_answer_stays_with_a_text_that_a_formula_holds(run):
    name = book(["context", "answer", "answer_start"], [SOURCE, "by train", 25, "=LEFT(A2,3)"])
    with pytest.warns(UserWarning, match="the formula of Sheet!D2"):
        assert values_in(run(name, ["context", "answer"]))[0][:3] == (SOURCE, "by train", 25)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_plain_columns_in_a_script_without_spaces_stay_and_are_flagged(run, suffix):
    rows = [["Now 我们昨天下午坐火车去北京看朋友", n, n + 2] for n in range(5, 15)]
    expected = [f"{start} {end}" for _, start, end in rows]
    assert after(run, suffix, ["context", "start", "end"], rows) == (expected, 10)
