"""Which pairs a server has, and which model takes each."""

import pytest

from accel_pipelines.cli.main import main
from accel_pipelines.providers.defaults import DefaultModels
from tests.cipher import enciphered
from tests.fake import FakeModel

pytestmark = pytest.mark.version_independent


@pytest.mark.parametrize("named", [{}, {"sources": ["fr"], "targets": ["de"]}])
def test_a_pair_without_a_model_goes_through_english(named, serve, answer_with):
    answer_with(lambda text: f"{text} blue")
    client = serve(FakeModel(("fr",), ("en",)), FakeModel(("en",), ("de",)), **named)
    targets = {each["code"]: each["targets"] for each in client.ok("/languages")}
    assert targets["fr"] == (["de"] if named else ["de", "en"])
    assert client.translate("far horse", source="fr")["translatedText"] == "far horse blue blue"


def test_detection_answers_in_the_listed_codes(serve):
    client = serve(FakeModel(("nb", "no", "pt")), sources=["nb", "pt-BR"], targets=["de"])
    for text, code in [
        ("Jeg vet ikke hva jeg skal gjøre i morgen, men noen må hjelpe meg.", "nb"),
        ("Não sei o que vou fazer amanhã, mas você precisa me ajudar.", "pt-BR"),
    ]:
        assert client.ok("/detect", {"q": text})[0]["language"] == code
        assert client.translate(text, source="auto")["detectedLanguage"]["language"] == code


def test_default_models_are_opened_when_they_are_needed(cipher, serve, monkeypatch):
    from accel_pipelines.server import listening
    from accel_pipelines.server.pairs import DefaultPairs

    opened = []

    def open_model(_, hop):
        opened.append((hop.source, hop.target))
        return cipher.for_pair("en", "de")

    monkeypatch.setattr(DefaultModels, "open", open_model)
    client = serve(pairs=DefaultPairs({}, [], []))
    targets = {each["code"]: each["targets"] for each in client.ok("/languages")}
    assert {"de", "en", "fr"} <= {*targets["ja"]} and not opened
    assert client.translate("We go.")["translatedText"] == enciphered("We go.")
    assert {*opened} == {("en", "de")}
    opened.clear()
    monkeypatch.setattr(listening, "serve", lambda *_: None)
    assert main(["serve", "--from=en", "--to=de", "--port=0"]) == 0 and {*opened} == {("en", "de")}
    assert main(["serve", "--to=xx", "--port=0"]) == 2
