"""Several targets, detected sources, and the files of a folder."""

import json
import os
import shutil
from pathlib import Path

import pytest

from accel_pipelines import ResumeError, translate_file, translate_texts
from accel_pipelines.cli.main import main
from accel_pipelines.languages.detection import evidence_of, shares_of
from accel_pipelines.translate.batching.executors import ThreadedExecutor
from tests.cipher import enciphered
from tests.fake import FakeModel, mark_pairs

pytestmark = pytest.mark.version_independent
ENGLISH, ITALIAN = "The parcel arrived late.", "Il pacco è arrivato in ritardo."
GERMAN, FRENCH = "Das Zimmer war sehr sauber.", "Le colis est arrivé en retard."


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def marking(monkeypatch):
    return mark_pairs(monkeypatch)


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return name


def lines_of(name):
    return Path(name).read_text(encoding="utf-8").splitlines()


def flags_of(name):
    return [json.loads(line) for line in lines_of(f"{name}.flags.jsonl")]


def test_other_formats_take_the_language_in_their_name(fake, marking):
    write("in/a.txt", "far"), write("in/b.csv", "text", "far")
    with pytest.raises(ValueError, match=r"out\.\{lang\}\.txt"):
        translate_file(fake, "in/a.txt", "out.txt", tgt_lang=["de", "fr"])
    translate_file(fake, "in", "out-{lang}", src_lang="en", tgt_lang=["de", "fr", "en"])
    assert [lines_of(f"out-{each}/a.txt") for each in ("de", "fr", "en")] == [
        ["ende sne"],
        ["enfr sne"],
        ["far"],
    ]
    assert lines_of("out-fr/b.csv") == ["text,text_fr", "far,enfr sne"]
    translate_file(fake, "in/a.txt", "a.{lang}.txt")
    assert sorted(os.listdir()) == ["a.de.txt", "in", "out-de", "out-en", "out-fr"]


def test_several_targets_resume_and_refuse_other_ones(fake, marking, monkeypatch):
    write("a.csv", "text", *(f"Item {n} is here" for n in range(200)))
    run, calls = ThreadedExecutor.run, []

    def stopping(*arguments):
        if len(calls) == 1:
            raise KeyboardInterrupt
        calls.append(arguments)
        return run(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ThreadedExecutor, "run", stopping)
        translate_file(fake, "a.csv", "b.csv", tgt_lang="de,fr")
    for other in {"tgt_lang": "de"}, {"tgt_lang": "fr,de"}:
        with pytest.raises(ResumeError, match="tgt_lang"):
            translate_file(fake, "a.csv", "b.csv", **other)
    with pytest.raises(ResumeError, match="num_beams"):
        translate_file(FakeModel(settings={"num_beams": 2}), "a.csv", "b.csv", tgt_lang="de,fr")
    assert translate_file(fake, "a.csv", "b.csv", tgt_lang="de,fr").resumed_rows > 0
    assert len(set(marking)) == 400 and marking.count("Item 0 is here") in (0, 2)
    assert lines_of("b.csv")[1] == "Item 0 is here,ende Vgrz 0 vf urer,enfr Vgrz 0 vf urer"


def test_each_target_has_its_own_glossary(fake, marking):
    def results(glossary):
        options = {"tgt_lang": ["de", "fr"], "glossary": glossary, "on_flag": lambda _: None}
        return list(translate_texts(fake, ["my cart", None], **options))

    with pytest.raises(ValueError, match=r"terms\.\{lang\}\.csv"):
        results({"cart": "Korb"})
    write("terms.de.csv", "cart,Korb"), write("terms.fr.csv", "cart,panier")
    expected = [{"de": "ende zl Korb", "fr": "enfr zl panier"}, {"de": None, "fr": None}]
    assert results("terms.{lang}.csv") == expected
    assert results({"de": {"cart": "Korb"}, "fr": {"cart": "panier"}}) == expected
    assert results({"cart": None})[0]["fr"] == "enfr zl cart"


def test_each_texts_language_is_detected(fake, marking):
    write(
        "a.txt", ENGLISH, "Too small", GERMAN, ITALIAN, "42", "We all had a very good time there."
    )
    report = translate_file(fake, "a.txt", "b.txt", src_lang="auto")
    english = [f"ende {enciphered(each)}" for each in (ENGLISH, "Too small")]
    assert lines_of("b.txt")[:5] == [*english, GERMAN, ITALIAN, "42"]
    [flag] = flags_of("b.txt")
    assert (flag["line"], flag["reason"], flag["language"]) == (4, "unsupported_language", "it")
    assert report.languages == {"en": 3, "de": 1, "it": 1}


def test_short_texts_lean_on_their_file_and_column(marking):
    pipe = FakeModel(sources=("en", "fr"))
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


@pytest.mark.parametrize(("good", "broken", "code"), [(9, 11, 5), (10, 10, 0), (0, 19, 0)])
def test_a_mostly_broken_job_has_its_own_exit_code(
    fake, answer_with, monkeypatch, capsys, good, broken, code
):
    monkeypatch.setattr("accel_pipelines.providers.opening.NamedModel", lambda *_: fake)
    answer_with(lambda text: "la la " * 9 if "late" in text else enciphered(text))
    write("a.txt", *["The room was clean."] * good, *[ENGLISH] * broken, "42")
    command = ["translate", "a.txt", "-o", "b.txt", "--model=fake", "--from=en", "--to=de"]
    command += ["--memory=m.tm", "--update"]
    assert main(command) == main(command) == code
    assert len(lines_of("b.txt")) == good + broken + 1
    assert ("11 of 20 texts" in capsys.readouterr().err) == bool(code)


def test_a_resumed_job_counts_the_broken_texts_of_its_earlier_run(fake, answer_with):
    answer_with(lambda text: "la la " * 9 if "late" in text else enciphered(text))
    Path("a.txt").write_bytes(f"{ENGLISH}\n".encode() * 20 + b"\xff\nThe room was clean.\n")
    with pytest.raises(ValueError, match="Line 21"):
        translate_file(fake, "a.txt", "b.txt")
    report = translate_file(fake, "a.txt", "b.txt", skip_bad=True)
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
    with pytest.raises(ValueError, match=r"matches include='\*\.csv'"):
        translate_file(cipher, "in", "other", include="*.csv")
