"""A job loads the model that is named, or else the default ones."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from accel_pipelines import translate_file, translate_texts
from accel_pipelines.cli.main import main
from accel_pipelines.languages import defaults
from accel_pipelines.languages.defaults import Candidate
from accel_pipelines.providers.light import LightModel
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel
from tests.cipher import enciphered
from tests.fake import mark_pairs
from tests.jobs.test_languages_of_jobs import ENGLISH, ITALIAN, lines_of, write

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]
T5 = "google-t5/t5-small"


@pytest.fixture
def marking(monkeypatch):
    return mark_pairs(monkeypatch, SentenceModel)


@pytest.mark.parametrize("targets", [["--to=de", "--to=fr"], ["--to", "de, fr"]])
def test_a_table_gains_a_column_for_each_target(targets, monkeypatch):
    loads = []
    start = LightModel.start
    monkeypatch.setattr(LightModel, "start", lambda *given: loads.append(given) or start(*given))
    write("a.csv", "text", "Good morning.")
    assert main(["translate", "a.csv", "-o", "b.csv", "--model", T5, "--from=en", *targets]) == 0
    assert lines_of("b.csv") == ["text,text_de,text_fr", "Good morning.,Guten Morgen.,Bonjour."]
    assert len(loads) == 1


def test_other_commands_refuse_a_second_target(capsys):
    with pytest.raises(SystemExit):
        main(["export", "--model", T5, "--to=de", "--to=fr", "-o", "folder"])
    assert "one value" in capsys.readouterr().err


def test_a_model_that_cannot_be_told_the_target_is_refused(t5_small):
    with pytest.raises(ValueError, match="told the same for de and fr"):
        translate_texts(t5_small, ["far"], tgt_lang="de,fr", prompt="In German: {text}")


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
    with pytest.raises(ValueError, match="Line 2"):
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
    def download(model, hub, _):
        assert "for en to hi: facebook/m2m100_418M (about 1.9 GB, MIT)" in capsys.readouterr().err
        raise OSError(f"No {hub['revision']}.")

    monkeypatch.setattr("accel_pipelines.dropin.cold_start.unpacked_checkpoint", download)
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
    with (
        pytest.warns(UserWarning),
        pytest.raises(ValueError, match=r"broken output.*the argument for the model"),
    ):
        translate_file(None, "a.txt", "c.txt", **options)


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


def test_a_stray_language_fares_alike_wherever_it_stands(own_defaults, marking):
    """Its model is another language's, which comes only after it, and in another shard."""
    own_defaults["it", "en"] = own_defaults["fr", "en"]
    stray = "Abbiamo aspettato il pacco per tutta la settimana, ma non è mai arrivato."
    write(
        "a.txt",
        stray,
        *["We waited for the parcel all through the week."] * 30,
        *[STRAY] * 9,
        stray,
    )
    assert not translate_file(None, "a.txt", "b.txt", tgt_lang="de").flags
    for shard in "0/2", "1/2":
        translate_file(None, "a.txt", "c.txt", tgt_lang="de", shard=shard)
    assert "it to de" in translate_file(None, "a.txt", "c.txt", tgt_lang="de", merge=True).models
    assert lines_of("c.txt") == lines_of("b.txt") and lines_of("b.txt")[0] == lines_of("b.txt")[-1]
