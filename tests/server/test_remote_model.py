"""The server in front of a remote model."""

import pytest

from accel_pipelines.providers.opening import model_from
from tests.cipher import enciphered
from tests.endpoint import HANG_UP, completion
from tests.server.conftest import PAIR

pytestmark = pytest.mark.version_independent


@pytest.fixture
def client(serve, endpoint):
    model = model_from("small", {"endpoint": endpoint.url})
    return serve(model, sources=["en"], targets=["de", "fr"])


def test_texts_and_alternatives(client, endpoint):
    assert client.translate(["It is late.", "Good day"])["translatedText"] == [
        "Vg vf yngr.",
        "Tbbq qnl",
    ]
    endpoint.answer = lambda asked: "seed" in asked.body and completion(asked, "Vg vf fb yngr.")
    assert client.translate("It is late.", alternatives=2)["alternatives"] == ["Vg vf fb yngr."]


def test_while_its_server_is_down(client, endpoint, capsys):
    endpoint.answer = lambda _: HANG_UP
    status, found = client.send("/translate", {"q": "A private matter", **PAIR})
    assert status == 502 and endpoint.url not in found["error"]
    assert endpoint.url in (log := capsys.readouterr().err) and "private" not in log
    endpoint.answer = lambda _: None
    assert client.translate("Good day")["translatedText"] == enciphered("Good day")
