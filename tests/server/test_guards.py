"""Access, limits and failures."""

import io
import socket
import zipfile

import pytest

from accel_pipelines.cli.main import main
from tests.server.conftest import HOST, PAIR, multipart
from tests.steps import PATIENCE, until

pytestmark = pytest.mark.version_independent
REQUEST = {"q": "We go home.", **PAIR}


def test_keys(cipher, serve):
    client = serve(access={"keys": ["one", "zwö"]})
    for fields in {}, {"api_key": "on"}, {"api_key": ["one"]}, {"api_key": "\ud83d"}:
        assert client.send("/translate", REQUEST | fields)[0] == 403
    assert {client.send(path)[0] for path in ("/detect?q=a", "/metrics")} == {403}
    assert client.upload("a.txt", b"Go.")[0] == 403
    assert client.translate("Go.", api_key="zwö") and client.ok("/languages")
    assert b'status="403"} 4.0' in client.ok("/metrics", authorization="Bearer one")
    assert client.ok("/frontend/settings")["keyRequired"]


def test_other_sites_pages_need_to_be_allowed(cipher, serve):
    client = serve(access={"origins": ["https://good.test"], "hosts": ["proxy.test"]})
    for headers, status in [
        ({"origin": "https://bad.test"}, 403),
        ({"origin": "null"}, 403),
        ({"sec_fetch_site": "cross-site"}, 403),
        ({"host": "rebound.test"}, 403),
        ({"host": "127.0.0.1.rebound.test"}, 403),
        ({"host": "[::1]:5000", "sec_fetch_site": "none"}, 200),
        ({"host": "Proxy.test:443"}, 200),
        ({"origin": "https://good.test", "sec_fetch_site": "cross-site"}, 200),
    ]:
        assert client.send("/translate", REQUEST, **headers)[0] == status, headers
    assert client.headers["access-control-allow-origin"] == "https://good.test"
    asking = {"access_control_request_method": "POST", "method": "OPTIONS"}
    assert client.send("/translate", origin="https://good.test", **asking)[0] == 204
    assert client.headers["access-control-allow-origin"] == "https://good.test"
    assert serve().send("/translate", origin="https://good.test", **asking)[0] == 403


def test_sizes(cipher, serve):
    client = serve(characters=100, megabytes=1)
    assert client.translate("\U0001f389" * 100)
    for q in "a" * 101, [""] * 101, "a" * 5_000_000:
        status, found = client.send("/translate", REQUEST | {"q": q}, connection="close")
        assert status == 413 and "100 characters" in found["error"]
    assert client.send("/translate", iter([b" " * 10_000] * 9))[0] == 413  # in chunks
    assert client.send("/translate", b"", content_length="9999999999")[0] == 413  # not awaited
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", " " * 2_000_001)
    for name, data, cause in [
        ("a.txt", b"a" * 1_000_001, "1 MB"),
        ("a.txt", b"\n" * 101, "1,000 characters"),
        ("a.docx", packed.getvalue(), "unpacks"),
    ]:
        status, found = client.upload(name, data)
        assert status == 413 and cause in found["error"]


@pytest.mark.parametrize(("start", "status"), [(b"POST /translate?q=", 413), (b"\r\r\n\r\n", 400)])
def test_what_is_not_http_is_refused_in_json(start, status, cipher, serve):
    with socket.create_connection((HOST, serve(characters=100).port), PATIENCE) as own:
        own.sendall(start + b"a" * (20_000 if status == 413 else 0))
        answer = own.makefile("rb").read()
    assert int(answer.split()[1]) == status and b'{"error": ' in answer


@pytest.mark.parametrize("bound", [("_MOST_WAITING", 4), ("_LARGEST_WAITING", 0.004)])
def test_uploads_without_a_key_keep_nobody_out(bound, cipher, serve, monkeypatch):
    from accel_pipelines.server import admission

    monkeypatch.setattr(admission, *bound)
    client, slow = serve(access={"keys": ["one"]}, queue=1, megabytes=1, characters=2000), []
    places = client.endpoints.admission.places
    for _ in range(4):
        slow.append(client.start("/translate_file", b"-" * 1000, content_length="9000"))
        until(lambda: sum(each.size for each in places) == 1000 * len(slow))
    assert client.upload("a.txt", b"Go.", api_key="one")[0] == 200
    assert client.finish(slow.pop(0))[0] == 429 and client.headers["retry-after"]
    for each in slow:
        each.close()


def test_a_stalled_upload_loses_its_place(cipher, serve, monkeypatch):
    from accel_pipelines.server import fields

    monkeypatch.setattr(fields, "_SECONDS_OF_SILENCE", 0.05)
    status, found = (client := serve()).send("/translate_file", b"--", content_length="100")
    assert status == 504 and "stalled" in found["error"] and not client.endpoints.admission.places


def test_links_differ_expire_and_are_bounded(cipher, serve, monkeypatch):
    from accel_pipelines.server import downloads

    monkeypatch.setattr(downloads, "_MOST_FILES", 2)
    client = serve()
    (_, first), (_, second) = (client.upload("a.txt", b"Go.") for _ in range(2))
    waiting = client.start("/translate_file", **multipart(PAIR, "a.txt", b"Go."))
    until(lambda: any(each.size for each in client.endpoints.admission.places))
    monkeypatch.setattr(downloads, "KEPT_SECONDS", 0)
    assert first != second and client.download(second) == b"Tb."
    _, third = client.finish(waiting)
    until(lambda: client.send(third["translatedFileUrl"][len(client.url) - 1 :])[0] == 404)
    assert client.download(first) == b"Tb."
    assert client.send("/download_file/..%2Fa.txt")[0] == 404


def test_a_failure_is_logged_without_the_text(answer_with, serve, capsys):
    answer_with(lambda text: int(text) if "secret" in text else text)
    status, found = (client := serve()).send("/translate", REQUEST | {"q": "My secret plan."})
    assert status == 500 and "ValueError" in found["error"] and client.translate("We go.")
    assert "ValueError" in (log := capsys.readouterr().err) and "secret plan" not in log


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host=0.0.0.0"], "--no-api-key"),
        (["--api-key="], "empty"),
        (["--api-key=a", "--no-api-key"], "conflicts"),
        (["--allow-origin=example.org"], "https://example.org"),
    ],
)
def test_unsafe_options_fail_before_anything_listens(options, message, monkeypatch, capsys):
    monkeypatch.delenv("ACCEL_PIPELINES_API_KEY", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It listened."))
    assert main(["serve", "--model=absent", *options]) == 2 and message in capsys.readouterr().err
