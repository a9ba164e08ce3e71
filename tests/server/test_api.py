"""What the server answers."""

import json
import random
from urllib.parse import urlencode

import pytest

from accel_pipelines import import_memory, translate_file
from tests.cipher import enciphered
from tests.fake import mark_pairs
from tests.formats.conftest import NAMES, output_of, sample
from tests.formats.test_every_format import content
from tests.server.conftest import PAIR, form, multipart

pytestmark = [
    pytest.mark.version_independent,
    pytest.mark.filterwarnings("ignore:3 cells|The field"),
]
FRENCH = "Nous allons à la maison ce soir, parce que les enfants sont fatigués."


def test_the_real_clients(serve, monkeypatch):
    from deep_translator import LibreTranslator
    from deep_translator.exceptions import AuthorizationException
    from libretranslatepy import LibreTranslateAPI

    monkeypatch.setenv("no_proxy", "*")
    mark_pairs(monkeypatch)
    url = serve(access={"keys": ["secret"]}).url
    api = LibreTranslateAPI(url, "secret")
    assert api.translate("Good morning, Jürgen.", "en", "de") == "ende Tbbq zbeavat, Wüetra."
    assert api.detect(FRENCH)[0]["language"] == "fr"
    assert {"code": "en", "name": "English", "targets": ["de", "fr", "ro"]} in api.languages()
    translator = LibreTranslator("auto", "fr", "secret", custom_url=url)
    assert translator.translate_batch(["Good morning."]) == ["enfr Tbbq zbeavat."]
    with pytest.raises(AuthorizationException):
        LibreTranslator("en", "de", "wrong", custom_url=url).translate("Thank you.")


def test_every_way_to_send_fields(cipher, serve):
    client, text = serve(), "The café pays 5% + more & goes = home.\nWe stay."
    fields, expected = {"q": text, **PAIR}, {"translatedText": enciphered(text), "flags": []}
    query = "/translate?" + urlencode(fields)
    assert client.ok("/translate", fields | {"api_key": None, "format": ""}) == expected
    assert client.ok("/translate", **form(fields)) == expected
    assert client.ok("/translate", **multipart(fields)) == expected
    assert client.ok(query) == client.ok(query, method="POST") == expected
    assert client.ok("/translate?source=en", {"q": text, "target": "de"}) == expected
    raw = form({}) | {"body": "q=Zoë is here.&source=en&target=de".encode()}
    assert client.ok("/translate", **raw)["translatedText"] == "Zoë vf urer."
    unlabelled = b'\xef\xbb\xbf{"q": "We go \\ud83d", "source": "EN", "target": "de-CH"}'
    assert client.ok("/translate", unlabelled)["translatedText"] == "Jr tb \ud83d"
    for name in "q", "q[]", "q[0]":
        found = client.ok("/translate", **form({name: ["We go.", ""], **PAIR}))
        assert found == {"translatedText": ["Jr tb.", ""], "flags": [[], []]}
    assert client.ok("//translate?source=en", fields | {"source": None}) == expected
    assert client.ok("/translate", **form({}) | {"body": json.dumps(fields)}) == expected
    assert client.translate([])["translatedText"] == []
    assert client.translate("We go.", target="en")["translatedText"] == "We go."


def test_wrong_requests_name_their_cause(cipher, serve):
    client, good = serve(), {"q": "We go.", **PAIR}
    for body, cause in [
        (PAIR, "q is missing"),
        (good | {"q": ["a", 5]}, "string or a list"),
        (good | {"source": ""}, "source is missing"),
        (good | {"target": "ja"}, "'ja' is not supported"),
        (good | {"source": "fr"}, "'fr' to 'de'"),
        (good | {"source": "auto", "q": FRENCH}, "'fr' to 'de'"),
        (good | {"target": "../de"}, "not supported"),
        (good | {"format": "pdf"}, "format"),
        (good | {"alternatives": 11}, "alternatives"),
        (good | {"format": "html", "q": "a \ud83d"}, "half of a character"),
        (b"[]", "JSON object"),
        (b"{", "not JSON"),
        (b"[" * 100_000, "not JSON"),
    ]:
        status, found = client.send("/translate", body)
        assert status == 400 and cause in found["error"]
    assert "UTF-8" in client.send("/translate?q=%E4")[1]["error"]
    assert client.send("/translate", b"x", content_type="multipart/form-data; boundary=y")[0] == 400
    assert [client.send("/absent")[0], client.send("/translate", method="PUT")[0]] == [404, 405]


def test_random_fields_never_fail_the_server(cipher, serve):
    client, choose = serve(), random.Random(0)
    odd = [None, "", 0, -1, 1.5, True, [], [[]], {}, "\0", "\ud83d", "x" * 99, "auto", ["en"], "<b"]
    usual = {"q": "We go.", **PAIR, "format": "html", "alternatives": 0, "api_key": "a"}
    for _ in range(300):
        fields = usual | {name: choose.choice(odd) for name in choose.sample(list(usual), 2)}
        status, found = client.send(choose.choice(["/translate", "/detect"]), fields)
        assert status == 200 or (status == 400 and list(found) == ["error"]), fields


def test_detection(cipher, serve):
    client = serve()
    found = client.translate(["Hello", FRENCH, "Wir gehen jetzt nach Hause.", "12"], source="auto")
    assert found["translatedText"] == ["Uryyb", FRENCH, "Wir gehen jetzt nach Hause.", "12"]
    assert [each["language"] for each in found["detectedLanguage"]] == ["en", "fr", "de", "en"]
    unsure, sure, _, none = (each["confidence"] for each in found["detectedLanguage"])
    assert none == 0 < unsure < sure <= 100
    assert [[f["reason"] for f in own] for own in found["flags"][:2]] == [
        [],
        ["unsupported_language"],
    ]


def test_short_texts_lean_to_what_is_served(cipher, serve):
    client = serve()
    for words in (
        "Play Pause Stop Next Volume",
        "Ok Cancel Edit File Help",
        "Cut Copy Paste Undo Redo",
    ):
        found = client.translate(words.split(), source="auto")["translatedText"]
        assert found == enciphered(words).split()
    german = ["Wir gehen jetzt nach Hause.", "Das Wetter ist heute schön."] * 3 + ["Hallo Welt"]
    assert client.translate(german, source="auto")["translatedText"] == german
    assert [client.ok("/detect", {"q": q})[0]["language"] for q in ("Danke", "Bonjour")] == [
        "de",
        "fr",
    ]


def test_a_targets_region_reaches_the_memory_and_the_file(cipher, serve, tmp_path):
    for region, text in ("CH", "Guet Nacht."), ("DE", "Gute Nacht."):
        (tmp_path / "people.csv").write_text(f"en,de-{region}\nGood night.,{text}")
        import_memory(tmp_path / "memory.db", tmp_path / "people.csv")
    client = serve(memory=str(tmp_path / "memory.db"))
    assert client.translate("Good night.", target="de_ch")["translatedText"] == "Guet Nacht."
    _, answer = client.upload("a.html", b"<html><p>We go.</p></html>", target="fr-CA")
    assert client.download(answer) == b'<html lang="fr-CA"><p>Jr tb.</p></html>'


def test_html_keeps_its_markup_whatever_it_declares(serve):
    html = '<meta charset="latin1"><p class="a">Zoë likes the <b>new</b> garden.</p><code>go</code>'
    found = serve().translate(html, format="html")["translatedText"]
    assert found.startswith('<meta charset="latin1"><p class="a">Zoë ') and "<b>arj</b>" in found
    assert found.endswith("</p><code>go</code>")


def test_alternatives_come_in_the_models_order(serve):
    found = serve().translate("Ask help@example.com now", alternatives=2)
    assert found["translatedText"] == (best := "Nfx help@example.com abj")
    assert found["alternatives"] == [f"{best}!", f"{best}!!"]


def test_the_glossary_the_memory_and_flags(answer_with, serve, tmp_path):
    asked = answer_with(lambda text: enciphered(text).replace("7", "8"))
    (tmp_path / "terms.de.csv").write_text("horse,Pferd")
    memory = tmp_path / "memory.db"
    client = serve(glossary=str(tmp_path / "terms.{lang}.csv"), memory=str(memory), protect=["red"])
    assert client.translate("My horse is old.")["translatedText"] == "Zl Pferd vf byq."
    assert client.translate("My red horse.", target="fr")["translatedText"] == "Zl red ubefr."
    assert client.translate("My horse is old.", target="fr")["translatedText"] == "Zl ubefr vf byq."
    (tmp_path / "people.csv").write_text("en,de\nWe go.,Wir gehen.")
    import_memory(memory, tmp_path / "people.csv")
    asked.clear()
    found = client.translate("We go. My horse is old.")["translatedText"]
    assert found == "Wir gehen. Zl Pferd vf byq." and not asked
    [flag] = client.translate("We have 77 cats.")["flags"]
    assert (flag["reason"], flag["output"]) == ("changed_number", "Jr unir 88 pngf.")
    assert b'accel_flags_total{reason="changed_number"} 1.0' in client.ok("/metrics")


def test_a_file_comes_out_as_from_a_job(cipher, serve, tmp_path):
    client, files = serve(), [sample(name, tmp_path) for name in NAMES]
    for name, data in (
        ("a.TXT", b"We go.\r\n"),
        ("a.srt", b"1\n00:00:01,000 --> 00:00:02,000\nGo.\n"),
    ):
        files.append(tmp_path / name)
        files[-1].write_bytes(data)
    for file in files:
        translate_file(cipher, file, output := output_of(file), progress=False)
        expected, (status, answer) = (
            content(output),
            client.upload(f"../{file.name}", file.read_bytes()),
        )
        output.write_bytes(client.download(answer))
        assert status == 200 and content(output) == expected, file
    assert client.headers["content-disposition"].endswith("''a.de.srt")


def test_a_files_answers_get_offsets_as_in_a_job(cipher, serve, tmp_path):
    client, file, columns = serve(), tmp_path / "a.jsonl", ["text", "answer"]
    file.write_bytes(data := b'{"text": "We go far.", "answer": "far", "answer_start": 6}\n')
    translate_file(cipher, file, output := output_of(file), columns=columns, progress=False)
    _, answer = client.upload(file.name, data, **{"column[0]": "text", "column[1]": "answer"})
    assert b"answer_start_de" in output.read_bytes() == client.download(answer)


def test_tables_and_files_that_cannot_be_read(cipher, serve):
    client, table = serve(), "id;text\n1;Zoë is here.\n".encode("cp1252")
    _, answer = client.upload("a.csv", table, column="text", encoding="cp1252")
    assert client.download(answer).decode("utf-8-sig").endswith("1;Zoë is here.;Zoë vf urer.\n")
    for name, data, fields, cause in [
        ("a.csv", table, {"encoding": "cp1252"}, "the field column"),
        ("a.csv", table, {"column": "text"}, "the field encoding"),
        ("a.csv", table, {"encoding": "rot13"}, "Unknown encoding"),
        ("a.txt", b"Go.", {"column": "text"}, "no columns"),
        ("a.docx", b"Go.", {}, "damaged"),
        ("a.jsonl", b"{", {}, "Line 1 of a.jsonl"),
        ("a.xml", b"<doc>Go.</doc>", {}, "a.xml"),
        ("a.pdf", b"%PDF-", {}, ".docx"),
        (None, b"", {"file": "/etc/hostname"}, "upload"),
    ]:
        status, found = client.upload(name, data, **fields)
        assert status == 400 and cause in found["error"] and "--" not in found["error"]
        assert "--" not in found["error"]


def test_the_description_is_valid_and_true(cipher, serve):
    from jsonschema import validate as validate_answer
    from openapi_spec_validator import validate

    client = serve()
    validate(description := client.ok("/openapi.json"))
    assert client.ok("/spec") == description
    answers = {
        "/translate": client.translate(["We go.", FRENCH], source="auto"),
        "/detect": client.ok("/detect", {"q": "We go."}),
        "/translate_file": client.upload("a.txt", b"We go.")[1],
        **{path: client.ok(path) for path in ("/languages", "/frontend/settings", "/health")},
    }
    for path, answer in answers.items():
        [operation] = description["paths"][path].values()
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        validate_answer(answer, schema | {"components": description["components"]})
