"""What a job learns from a real model: its settings, its scores and its attention."""

import threading
from pathlib import Path

import pytest

from accel_pipelines import BadRowError, ResumeError, pipeline, translate_file
from accel_pipelines.dropin.pipelines.translation import sentence_model
from accel_pipelines.translate.model import Query, early_outputs
from tests import tiny
from tests.cipher import enciphered
from tests.memory.test_entries import sheet_rows, translated
from tests.memory.test_update import read, write
from tests.steps import PATIENCE, lengths_in, watch_steps

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]


def test_the_sheet_ranks_by_the_models_scores_and_the_flags(t5_small, answer_with):
    answers = {
        "The house is small.": "Das Haus ist klein.",
        "The train left at noon.": "Die Katze trinkt Milch.",
        "He studied law at the old university of the city and then went home.": (
            "Er studierte Jura und ging dann nach Hause."
        ),
        "Il pacco è arrivato in ritardo.": "Das Hotel ist sehr zentral gelegen.",
    }
    answer_with(answers.get)
    good, wrong, short, foreign = answers
    report = translate_file(
        t5_small, write("a.txt", [*answers, good, "42"]), "b.txt", review="s.csv"
    )
    header, *rows = sheet_rows("s.csv")
    rows = [dict(zip(header, row, strict=True)) for row in rows]
    assert [row["source"] for row in rows] == [foreign, wrong, short, good]
    assert "other_language (language: it)" in rows[0]["reasons"] and "unsure" in rows[1]["reasons"]
    assert "left out" in rows[2]["reasons"] and "university" in rows[2]["reasons"]
    assert (rows[3]["reasons"], rows[3]["row"], rows[3]["count"]) == ("", "1", "2")
    assert report.sentences == 4 and "most doubtful first: s.csv" in str(report)


@pytest.mark.parametrize("family", ["t5", "marian", "mbart50", "m2m100", "nllb"])
def test_a_models_own_translation_is_likelier_than_another_texts(family, folder_of):
    found = []
    for accelerator in "auto", "none":
        pipe = pipeline(
            "translation_en_to_de", folder_of(family), accelerator=accelerator, num_beams=1
        )
        model, texts = sentence_model(pipe, {}), list(map(Query, tiny.sentences(6)))
        own = [each.text for each in model.translate(texts)]
        pairs = [*zip(texts, own, strict=True), *zip(texts, own[::-1], strict=True)]
        found.append([signs.probability for signs in model.score(pairs)])
    assert found[0] == pytest.approx(found[1], abs=1e-4)
    assert sum(found[0][:6]) > sum(found[0][6:])


def test_other_weights_or_precision_are_refused(load):
    source, target = Path("in.csv"), Path("out.csv")
    model, tokenizer = load("marian")
    source.write_text("\n".join(["text", *tiny.sentences(3), 'a "bad", row']))

    def run(skip_bad=True, **options):
        pipe = pipeline("translation", model, tokenizer=tokenizer, **options)
        translate_file(pipe, source, target, skip_bad=skip_bad)

    with pytest.raises(BadRowError):
        run(skip_bad=False)
    with pytest.raises(ResumeError, match="precision has changed from 'float32' to 'int8'"):
        run(precision="int8")
    with pytest.raises(ResumeError, match="num_beams has changed"):
        run(num_beams=7)
    model.lm_head.weight.data[5, 0] += 1
    with pytest.raises(ResumeError, match="model has changed"):
        run()


def test_a_match_may_cross_a_document_s_markup(t5_small):
    Path("a.md").write_text("We love **Red** Apple 1 in the morning.\n")
    report = translate_file(t5_small, "a.md", "b.md", protect=[r"Red Apple \d", "g1", "pear"])
    assert "**Red** Apple 1" in Path("b.md").read_text() and "Morgen" in Path("b.md").read_text()
    assert report.unmatched_patterns == ["g1", "pear"] and "nothing in this run" in str(report)


def test_the_memory_keeps_a_real_models_answers_by_its_settings(t5_small, answer_with):
    asked = answer_with(enciphered)
    for beams, count in (1, 1), (1, 1), (2, 2):
        assert translated(t5_small, "So good.", num_beams=beams) and len(asked) == count


@pytest.mark.parametrize("name", [str, Path])
def test_a_models_name_in_a_pipelines_place(folder_of, name):
    folder, texts = name(folder_of("m2m100")), tiny.sentences(4)
    options = {"src_lang": "en", "tgt_lang": "fr", "num_beams": 2}
    expected = translated(pipeline("translation", str(folder), **options), *texts, memory=None)
    assert translated(folder, *texts, memory=None, **options) == expected
    translate_file(folder, write("a.txt", texts), "b.txt", **options)
    assert read("b.txt") == expected
    with pytest.raises((TypeError, ValueError), match="num_beam"):
        translated(folder, *texts, memory=None, src_lang="en", tgt_lang="fr", num_beam=2)


@pytest.mark.parametrize("name", ["google-t5/t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_short_sentence_is_handed_over_while_a_long_one_runs(name, monkeypatch):
    model = sentence_model(pipeline("translation_en_to_fr", name, num_beams=1, threads=1), {})
    queries = [Query("We waited all week for the parcel that you sent."), Query("Good morning.")]
    early, has_come, most_rows = {}, threading.Event(), [0]

    def hold_the_last_row(decoding):
        most_rows.append(len(lengths_in(decoding)))
        assert most_rows[-1] >= max(most_rows) or has_come.wait(PATIENCE)

    def on_output(query, output):
        early[query] = output
        has_come.set()

    expected = model.translate(queries)
    watch_steps(monkeypatch, hold_the_last_row)
    token = early_outputs.set(on_output)
    try:
        assert model.translate(queries) == expected
    finally:
        early_outputs.reset(token)
    assert early[queries[1]] == expected[1]
