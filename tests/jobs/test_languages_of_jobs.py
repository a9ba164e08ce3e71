"""Several targets, detected sources, and the default models."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from accel_pipelines import ResumeError, pipeline, translate_file, translate_texts
from accel_pipelines.cli.main import main
from accel_pipelines.languages import defaults
from accel_pipelines.languages.defaults import Candidate
from accel_pipelines.languages.detection import evidence_of, shares_of
from accel_pipelines.translate.batching.executors import ThreadedExecutor
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel
from tests.cipher import enciphered

pytestmark = pytest.mark.version_independent
T5 = "google-t5/t5-small"
ENGLISH, ITALIAN = "The parcel arrived late.", "Il pacco è arrivato in ritardo."
GERMAN, FRENCH = "Das Zimmer war sehr sauber.", "Le colis est arrivé en retard."


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def marking(monkeypatch):
    """Each model writes its pair before the cipher. Gives what they are asked."""
    asked = []

    def translate(model, queries):
        sentences = [each.text for each in queries]
        asked.extend((model.target, each) for each in sentences)
        return [Output(f"{model.source}{model.target} {enciphered(each)}") for each in sentences]

    monkeypatch.setattr(SentenceModel, "translate", translate)
    monkeypatch.setattr(SentenceModel, "can_read", lambda *_: True)
    return asked


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return name


def lines_of(name):
    return Path(name).read_text(encoding="utf-8").splitlines()


def flags_of(name):
    return [json.loads(line) for line in lines_of(f"{name}.flags.jsonl")]


@pytest.mark.parametrize("targets", [["--to=de", "--to=fr"], ["--to", "de, fr"]])
def test_a_table_gains_a_column_for_each_target(targets, monkeypatch):
    loads = []
    monkeypatch.setattr(
        "accel_pipelines.factory.pipeline", lambda *a, **k: loads.append(a) or pipeline(*a, **k)
    )
    write("a.csv", "text", "Good morning.")
    assert main(["translate", "a.csv", "-o", "b.csv", "--model", T5, "--from=en", *targets]) == 0
    assert lines_of("b.csv") == ["text,text_de,text_fr", "Good morning.,Guten Morgen.,Bonjour."]
    assert len(loads) == 1


def test_other_commands_refuse_a_second_target(capsys):
    with pytest.raises(SystemExit):
        main(["export", "--model", T5, "--to=de", "--to=fr", "-o", "folder"])
    assert "one value" in capsys.readouterr().err


def test_other_formats_take_the_language_in_their_name(t5_small, marking):
    write("in/a.txt", "far"), write("in/b.csv", "text", "far")
    with pytest.raises(ValueError, match=r"out\.\{lang\}\.txt"):
        translate_file(t5_small, "in/a.txt", "out.txt", tgt_lang=["de", "fr"])
    translate_file(t5_small, "in", "out-{lang}", src_lang="en", tgt_lang=["de", "fr", "en"])
    assert [lines_of(f"out-{each}/a.txt") for each in ("de", "fr", "en")] == [
        ["ende sne"],
        ["enfr sne"],
        ["far"],
    ]
    assert lines_of("out-fr/b.csv") == ["text,text_fr", "far,enfr sne"]
    translate_file(t5_small, "in/a.txt", "a.{lang}.txt")
    assert sorted(os.listdir()) == ["a.de.txt", "in", "out-de", "out-en", "out-fr"]


def test_several_targets_resume_and_refuse_other_ones(t5_small, marking, monkeypatch):
    write("a.csv", "text", *(f"Item {n} is here" for n in range(200)))
    run, calls = ThreadedExecutor.run, []

    def stopping(*arguments):
        if len(calls) == 1:
            raise KeyboardInterrupt
        calls.append(arguments)
        return run(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ThreadedExecutor, "run", stopping)
        translate_file(t5_small, "a.csv", "b.csv", tgt_lang="de,fr")
    for other in {"tgt_lang": "de"}, {"tgt_lang": "fr,de"}, {"tgt_lang": "de,fr", "num_beams": 2}:
        with pytest.raises(ResumeError, match=r"--to|num_beams"):
            translate_file(t5_small, "a.csv", "b.csv", **other)
    assert translate_file(t5_small, "a.csv", "b.csv", tgt_lang="de,fr").resumed_rows > 0
    assert len(set(marking)) == 400 and marking.count("Item 0 is here") in (0, 2)
    assert lines_of("b.csv")[1] == "Item 0 is here,ende Vgrz 0 vf urer,enfr Vgrz 0 vf urer"


def test_a_model_that_cannot_be_told_the_target_is_refused(t5_small):
    with pytest.raises(ValueError, match="told the same for de and fr"):
        translate_texts(t5_small, ["far"], tgt_lang="de,fr", prompt="In German: {text}")


def test_each_target_has_its_own_glossary(t5_small, marking):
    def results(glossary):
        options = {"tgt_lang": ["de", "fr"], "glossary": glossary, "on_flag": lambda _: None}
        return list(translate_texts(t5_small, ["my cart", None], **options))

    with pytest.raises(ValueError, match=r"terms\.\{lang\}\.csv"):
        results({"cart": "Korb"})
    write("terms.de.csv", "cart,Korb"), write("terms.fr.csv", "cart,panier")
    expected = [{"de": "ende zl Korb", "fr": "enfr zl panier"}, {"de": None, "fr": None}]
    assert results("terms.{lang}.csv") == expected
    assert results({"de": {"cart": "Korb"}, "fr": {"cart": "panier"}}) == expected
    assert results({"cart": None})[0]["fr"] == "enfr zl cart"


def test_each_texts_language_is_detected(t5_small, marking):
    write(
        "a.txt", ENGLISH, "Too small", GERMAN, ITALIAN, "42", "We all had a very good time there."
    )
    report = translate_file(t5_small, "a.txt", "b.txt", src_lang="auto")
    english = [f"ende {enciphered(each)}" for each in (ENGLISH, "Too small")]
    assert lines_of("b.txt")[:5] == [*english, GERMAN, ITALIAN, "42"]
    [flag] = flags_of("b.txt")
    assert (flag["line"], flag["reason"], flag["language"]) == (4, "unsupported_language", "it")
    assert report.languages == {"en": 3, "de": 1, "it": 1}


def test_short_texts_lean_on_their_file_and_column(folder_of, marking):
    pipe = pipeline("translation", folder_of("m2m100"), src_lang="en", tgt_lang="de")
    write("a.csv", "one,other", f"{ENGLISH},{FRENCH}", "Table,Table")
    translate_file(pipe, "a.csv", "b.csv", columns=["one", "other"], src_lang="auto")
    assert lines_of("b.csv")[2] == "Table,Table,ende Gnoyr,frde Gnoyr"
    [_, short] = translate_texts(pipe, [FRENCH, "Table"], src_lang="auto", on_flag=lambda _: None)
    assert short == "frde Gnoyr"


def test_a_file_of_only_short_texts_has_one_language():
    texts = ["Too noisy", "Summary", "Wrong size", "Next page", "Thanks", "Search results", "Pool"]
    sample = list(map(evidence_of, texts))
    assert {each.language(shares_of(sample)) for each in sample} == {"en"}


def test_a_text_in_another_language_than_the_named_one_is_flagged(cipher):
    code = "Run `il_pacco arrivato in ritardo della sera` now."
    write("a.txt", ENGLISH, ITALIAN, "Too noisy", "Angela Merkel", code)
    assert translate_file(cipher, "a.txt", "b.txt").flags == {"other_language": 1}
    assert [(each["line"], each["language"]) for each in flags_of("b.txt")] == [(2, "it")]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ([], "--to"),
        (["--to=qu"], "No default model has 'qu'"),
        (["--to=kn"], "scores 15.6 chrF, and the floor is 35. Name a model"),
        (["--to=hi-Latn"], "No default model has 'hi-Latn'"),
        (["--from=en", "--to=ga"], "Helsinki-NLP/opus-mt-en-ga (about 300 MB, CC BY 4.0). "),
        (["--to=de", "--prompt={text}"], "--model"),
    ],
)
def test_without_a_model_mistakes_need_no_download(more, message, capsys):
    assert main(["translate", write("a.txt", "far"), "-o", "b.txt", "--offline", *more]) == 2
    assert message in capsys.readouterr().err


@pytest.fixture
def own_defaults(monkeypatch, folder_of):
    models = {("en", "de"): [Candidate(T5, 50)], ("fr", "en"): [Candidate(folder_of("m2m100"), 50)]}
    monkeypatch.setattr(defaults, "candidates", lambda: models)
    return models


def test_a_job_chooses_its_model_and_says_which(own_defaults, capsys):
    command = ["translate", write("a.txt", "Good morning."), "-o", "b.txt", "--to=de", "--json"]
    assert main([*command, "--from=en", "--beams=1"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["models"] == {"en to de": [T5]} and T5 in printed.err
    assert lines_of("b.txt") == ["Guten Morgen."]


def test_a_pair_without_a_model_goes_through_english(own_defaults, marking):
    english = "We waited for the parcel all through the week."  # too long to lean on its file
    write("a.txt", "Le colis est en retard. Il fait beau.", english, ITALIAN)
    with pytest.warns(UserWarning, match="Texts in it are copied"):
        report = translate_file(None, "a.txt", "b.txt", tgt_lang="de", glossary={"colis": "Paket"})
    assert report.models["fr to de"] == [own_defaults["fr", "en"][0].model, T5]
    assert lines_of("b.txt") == [
        "ende sera Le Paket est en retard. ende sera Il fait beau.",
        f"ende {enciphered(english)}",
        ITALIAN,
    ]


@pytest.mark.parametrize("chrf", [60, 10], ids=["replaced", "refused"])
def test_a_stopped_job_keeps_its_model_when_the_defaults_change(own_defaults, marking, chrf):
    Path("a.txt").write_bytes(b"far\n\xff\n")
    options = {"src_lang": "en", "tgt_lang": "de"}
    with pytest.warns(UserWarning, match="stop early"), pytest.raises(ValueError, match="Line 2"):
        translate_file(None, "a.txt", "b.txt", **options)
    [state] = Path().rglob("*.sqlite*")
    with closing(sqlite3.connect(state)) as database, database:  # as it was without revisions
        routes = json.dumps({"en to de": [[T5, "en", "de"]]})
        assert database.execute("UPDATE facts SET value=? WHERE name='routes'", [routes]).rowcount
    own_defaults["en", "de"] = [Candidate("another", chrf)]
    assert translate_file(None, "a.txt", "b.txt", skip_bad=True, **options).models == {
        "en to de": [T5]
    }


def test_a_pinned_revision_is_asked_for_after_the_choice_is_printed(monkeypatch, capsys):
    def download(task, model, revision, **_):
        assert "for en to hi: facebook/m2m100_418M (about 1.9 GB, MIT)" in capsys.readouterr().err
        raise OSError(f"No {revision}.")

    monkeypatch.setattr("accel_pipelines.factory.pipeline", download)
    with pytest.raises(OSError, match=r"m2m100_418M .* No 55c2e61b"):
        translate_texts(None, ["far"], src_lang="en", tgt_lang="hi")


def test_a_broken_checkpoint_gives_way_to_the_next_choice(own_defaults, folder_of):
    broken = Candidate(folder_of("marian"), 70)  # It knows twenty words, and no digits.
    own_defaults["en", "de"] = [Candidate(T5, 50), broken]
    options = {"src_lang": "en", "tgt_lang": "de", "num_beams": 1}
    with pytest.warns(UserWarning, match="broken output"):
        report = translate_file(None, write("a.txt", "Good morning."), "b.txt", **options)
    assert report.models == {"en to de": [T5]} and lines_of("b.txt") == ["Guten Morgen."]
    own_defaults["en", "de"] = [broken]
    with pytest.warns(UserWarning), pytest.raises(ValueError, match=r"broken output.*--model"):
        translate_file(None, "a.txt", "c.txt", **options)


@pytest.mark.parametrize(
    ("source", "target", "text", "flags"),
    [
        ("en-US", "en-GB", "What color?", {}),
        ("pt-PT", "pt-BR", "O comboio chegou.", {}),
        ("sr-Latn", "sr", "Dobro jutro.", {"other_script": 1}),
    ],
)
def test_another_variety_is_a_copy_that_says_so(source, target, text, flags):
    with pytest.warns(UserWarning, match=f"turns {source} into {target}, so those texts are cop"):
        report = translate_file(
            None, write("a.txt", text), "b.txt", src_lang=source, tgt_lang=target
        )
    assert (lines_of("b.txt"), report.flags, report.models) == ([text], flags, {})


STRAY = "Nous avons attendu le colis pendant toute la semaine, mais il n'est jamais arrivé."


@pytest.mark.parametrize(
    ("cause", "others", "message"),
    [
        ("rare", 30, "rarer languages"),
        ("one too many", 4, "rarer languages"),
        ("missing", 4, "Texts in fr are copied and flagged. Cannot load"),
    ],
)
def test_a_stray_language_is_flagged(own_defaults, marking, monkeypatch, cause, others, message):
    if cause == "missing":
        own_defaults["fr", "en"] = [Candidate("./no/such/model", 50)]
    if cause == "one too many":
        monkeypatch.setattr("accel_pipelines.translate.routing._MOST_SOURCES", 0)
    english = "We waited for the parcel all through the week."
    write("a.txt", STRAY, *[english] * others)
    with pytest.warns(UserWarning, match=message):
        report = translate_file(None, "a.txt", "b.txt", tgt_lang="de")
    assert (report.models, report.flags) == ({"en to de": [T5]}, {"unsupported_language": 1})
    assert lines_of("b.txt")[:2] == [STRAY, f"ende {enciphered(english)}"]


def test_offline_the_main_language_s_missing_model_ends_the_job(capsys):
    assert main(["translate", write("a.txt", ENGLISH), "-o", "b.txt", "--to=ga", "--offline"]) == 2
    assert "default model for en to ga: Helsinki-NLP/opus-mt-en-ga" in capsys.readouterr().err


@pytest.mark.parametrize(("good", "broken", "code"), [(9, 11, 5), (10, 10, 0), (0, 19, 0)])
def test_a_mostly_broken_job_has_its_own_exit_code(
    t5_small, answer_with, monkeypatch, capsys, good, broken, code
):
    monkeypatch.setattr("accel_pipelines.factory.pipeline", lambda *_, **__: t5_small)
    answer_with(lambda text: "la la " * 9 if "late" in text else enciphered(text))
    write("a.txt", *["The room was clean."] * good, *[ENGLISH] * broken, "42")
    command = ["translate", "a.txt", "-o", "b.txt", "--model", T5, "--from=en", "--to=de"]
    command += ["--memory=m.tm", "--update"]
    assert main(command) == main(command) == code
    assert len(lines_of("b.txt")) == good + broken + 1
    assert ("11 of 20 texts" in capsys.readouterr().err) == bool(code)


def test_a_resumed_job_counts_the_broken_texts_of_its_earlier_run(t5_small, answer_with):
    answer_with(lambda text: "la la " * 9 if "late" in text else enciphered(text))
    Path("a.txt").write_bytes(f"{ENGLISH}\n".encode() * 20 + b"\xff\nThe room was clean.\n")
    with pytest.warns(UserWarning, match="stop early"), pytest.raises(ValueError, match="Line 21"):
        translate_file(t5_small, "a.txt", "b.txt")
    report = translate_file(t5_small, "a.txt", "b.txt", skip_bad=True)
    assert (report.resumed_rows, report.broken_texts, report.texts) == (20, 20, 21)


@pytest.mark.parametrize(
    ("options", "written"),
    [
        ({}, ["a.txt", "raw/b.txt", "train/c.jsonl"]),
        ({"include": "*.json"}, ["d.json"]),
        ({"include": ["train", "**/a.txt"]}, ["a.txt", "train/c.jsonl"]),
        ({"include": "*", "exclude": ["raw/", "*.jsonl"]}, ["a.txt"]),
    ],
)
def test_a_folder_takes_patterns(cipher, options, written):
    (
        write("in/a.txt", "far"),
        write("in/raw/b.txt", "far"),
        write("in/train/c.jsonl", '{"a": "far"}'),
    )
    shutil.copy("in/train/c.jsonl", "in/d.json")
    assert translate_file(cipher, "in", "out", **options).outputs == [f"out/{n}" for n in written]
    with pytest.raises(ValueError, match=r"matches --include \*\.csv"):
        translate_file(cipher, "in", "other", include="*.csv")
