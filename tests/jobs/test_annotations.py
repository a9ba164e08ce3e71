"""Answers and other spans that a row names by their offsets."""

import json
from pathlib import Path

import pytest

from accel_pipelines import translate_file
from accel_pipelines.translate.placement.span_transfer import after_edit
from tests.formats.test_nested import load, save

pytestmark = pytest.mark.version_independent
CONTEXT = (
    "The museum opened in 1987. It was built by Anna Smith near the old harbour. "
    "Most visitors come by train, because the roads are narrow."
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def squad_row(*answers, context=CONTEXT):
    starts = [context.find(each) for each in answers]
    own = {"text": list(answers), "answer_start": starts}
    return {"id": "a1", "context": context, "question": "Who built it?", "answers": own}


def translated(pipe, rows, columns, suffix=".jsonl", **options):
    options = {"replace_source": True, "overwrite": "update" not in options, **options}
    translated.report = translate_file(
        pipe, save(f"a{suffix}", rows), f"b{suffix}", columns=columns, progress=False, **options
    )
    return load(f"b{suffix}")


def test_the_seconds_of_a_spoken_answer_stay(cipher):
    Path("a.csv").write_text("text,answer,answer_start,answer_end\nHow old?,Very old,120,135\n")
    translate_file(cipher, "a.csv", "b.csv", columns="text", replace_source=True)
    assert Path("b.csv").read_text().splitlines()[1] == "Ubj byq?,Very old,120,135"


def test_what_cannot_be_placed_is_flagged(fake, answer_with):
    answer_with({"We came by train.": "Wir kamen per Zug.", "by train": "mit der Bahn",
                 "We": "Wir"}.get)  # fmt: skip
    [row] = translated(fake, [squad_row("by train", "We", context="We came by train.")], "context")
    assert row["answers"] == {"text": ["mit der Bahn", "Wir"], "answer_start": [-1, 0]}
    [flag] = map(json.loads, Path("b.jsonl.flags.jsonl").read_text().splitlines())
    assert (flag["reason"], flag["source"], flag["column"]) == ("lost_span", "by train", "context")


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ("Sie kam heute mit dem Zug an.", "dem Zug"),
        ("Er kam mit der Bahn an.", "der Bahn"),
        ("Er flog.", None),
    ],
)
def test_a_range_after_an_edit(after, words):
    found = after_edit("Er kam mit dem Zug an.", after, (11, 18))
    assert (found and after[slice(*found)]) == words
