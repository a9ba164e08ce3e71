"""A real model's attention carries answers and other spans into their translation."""

import copy
import csv
import json
import random
from pathlib import Path

import pytest

from accel_pipelines import translate_file
from tests.formats.test_nested import load, save
from tests.jobs.test_annotations import CONTEXT, squad_row, translated

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]


ANSWERS = {
    "1987": "1987",
    "Anna Smith": "Anna Smith",
    "the old harbour": "alten Hafen",
    "old harbour": "alten Hafen",
    "by train": "Zug",
    "the roads are narrow": "Straßen",
}


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".parquet"])
@pytest.mark.parametrize("more", [[], ["answers.text[*]"]])
def test_each_answer_is_in_its_context_at_its_offset(t5_small, suffix, more):
    rows = [squad_row(*ANSWERS), squad_row("by train"), squad_row()]
    first, second, third = translated(t5_small, rows, ["context", "question", *more], suffix)
    assert first["context"] == second["context"] == third["context"] != CONTEXT
    answers = first["answers"]
    for start, text, part in zip(
        answers["answer_start"], answers["text"], ANSWERS.values(), strict=True
    ):
        assert first["context"].startswith(text, start)
        assert part in text and len(text) < 32
    assert third["answers"] == {"text": [], "answer_start": []}
    assert translated.report.flags == {}


def test_the_original_layout_with_an_offset_that_is_off(t5_small):
    answers = [{"answer_start": CONTEXT.index("by train") + 1, "text": "by train"}]
    likely = [{"text": "The museum", "answer_start": 0}]
    questions = [
        {"question": "How do they come?", "answers": answers},
        {"question": "The museum opened when?", "answers": [], "plausible_answers": likely},
    ]
    data = {"data": [{"title": "Museum", "paragraphs": [{"context": CONTEXT, "qas": questions}]}]}
    columns = ["data[*].paragraphs[*].context", "data[*].paragraphs[*].qas[*].question"]
    [paragraph] = translated(t5_small, data, columns, ".json")["data"][0]["paragraphs"]
    [answer], [other] = paragraph["qas"][0]["answers"], paragraph["qas"][1]["plausible_answers"]
    assert "Zug" in answer["text"]
    assert paragraph["context"].startswith(answer["text"], answer["answer_start"])
    assert other == {"text": "Das Museum", "answer_start": 0}


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_beside_the_source_the_offsets_get_a_column_too(t5_small, suffix):
    row, columns = squad_row("by train", "1987"), ["context", "answers.text[*]"]
    [new] = translated(t5_small, [row], columns, suffix, replace_source=False)
    assert row["answers"].items() <= new["answers"].items()
    texts, starts = new["answers"]["text_de"], new["answers"]["answer_start_de"]
    assert starts == [new["context_de"].index(each) for each in texts] and "Zug" in texts[0]


def test_a_table_s_answer_and_its_end(t5_small):
    start = CONTEXT.index("by train")
    Path("a.csv").write_text(
        f'context,answer,answer_start,answer_end\n"{CONTEXT}",by train,{start},{start + 8}\n'
    )
    translate_file(t5_small, "a.csv", "b.csv", columns="context", replace_source=True)
    [row] = csv.DictReader(Path("b.csv").read_text().splitlines())
    assert row["context"][int(row["answer_start"]) : int(row["answer_end"])] == row["answer"]
    assert "Zug" in row["answer"]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_entities_move_and_times_stay(t5_small, suffix):
    text = "Yesterday we met Anna Smith in Paris."
    row = {
        "text": text,
        "entities": [{"start": 17, "end": 27, "label": "PER"}],
        "segments": [{"start": 0, "text": "Yesterday"}, {"start": 2, "text": "we met"}],
        "start": 0,
        "end": 9,
    }
    if suffix == ".jsonl":
        row["label"] = [[31, 36, "LOC"]]
    [new] = translated(t5_small, [row], ["text"], suffix)
    start = new["text"].index("Anna Smith")
    expected = copy.deepcopy(row) | {"text": new["text"]}
    expected["entities"][0] |= {"start": start, "end": start + 10}
    if suffix == ".jsonl":
        expected["label"][0][:2] = (start := new["text"].index("Paris")), start + 5
    assert new == expected and new["entities"] != row["entities"]


@pytest.mark.parametrize(("suffix", "kind"), [(".parquet", float), (".jsonl", str)])
def test_an_offset_keeps_its_type(t5_small, suffix, kind):
    row = {"context": CONTEXT, "answers.text": "1987", "answers.answer_start": kind(21)}
    [new] = translated(t5_small, [row], "context", suffix)
    assert repr(new["answers.answer_start"]) == repr(kind(new["context"].index("1987")))


def test_offsets_follow_a_person_s_edits(t5_small):
    rows, columns = [squad_row("by train", "Anna Smith")], ["context", "answers.text[*]"]
    [row] = translated(t5_small, rows, columns, memory="m.tm", update=True)
    row["context"] = row["context"].replace("Das Museum", "Unser schönes Museum")
    row["answers"]["text"][1] = "Smith"
    save("b.jsonl", [row])
    for _ in range(2):
        [new] = translated(t5_small, rows, columns, memory="m.tm", update=True)
        assert (new["context"], new["answers"]["text"]) == (row["context"], row["answers"]["text"])
        assert new["answers"]["answer_start"] == [
            *map(row["context"].index, row["answers"]["text"])
        ]


def test_a_stopped_job_keeps_its_answers(t5_small):
    rows = [squad_row("by train"), squad_row("1987")]
    expected = translated(t5_small, rows, ["context"])
    options = {"columns": "context", "replace_source": True, "progress": False}
    Path("c.jsonl").write_text(json.dumps(rows[0]) + "\n{broken\n")
    with pytest.raises(ValueError, match="not JSON"):
        translate_file(t5_small, "c.jsonl", "d.jsonl", **options)
    assert translate_file(t5_small, save("c.jsonl", rows), "d.jsonl", **options).resumed_rows == 1
    assert load("d.jsonl") == expected


def test_any_range_is_placed_or_flagged(t5_small):
    chance, rows = random.Random(5), []
    context = f"1. {CONTEXT}\nIt&apos;s at https://a.org, **very** near. 42\n\nDO NOT RUN!"
    for _ in range(25):
        start = chance.randrange(len(context) - 1)
        answer = context[start : start + chance.choice([1, 5, 20, 90])]
        rows.append({"context": context, "answer": answer, "answer_start": start})
    new = translated(t5_small, rows, "context")
    placed = [row for row in new if row["answer_start"] >= 0]
    assert all(row["context"].startswith(row["answer"], row["answer_start"]) for row in placed)
    assert len(placed) + translated.report.flags.get("lost_span", 0) == len(rows)
    assert len(placed) >= 22
