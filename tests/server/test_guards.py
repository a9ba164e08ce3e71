"""Access, limits, hang-ups and shutting down."""

import io
import signal
import socket
import subprocess
import sys
import zipfile

import pytest

from accel_pipelines.cli.main import main
from tests.server.conftest import HOST, PAIR, Client, multipart
from tests.steps import PATIENCE, Steps, until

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


def test_a_request_waits_for_room_and_a_hang_up_frees_its_place_and_work(serve, monkeypatch):
    client, steps = serve(queue=2), Steps(monkeypatch)
    steps.hold()
    leaving = client.start("/translate", REQUEST | {"q": "We go, " * 20 + "and you go."})
    until(lambda: steps.sizes)
    staying = client.start("/translate", REQUEST)
    until(lambda: len(steps.requests) == 2)
    waiting = client.start("/translate", REQUEST)
    until(lambda: b"accel_queue_length 3.0" in client.ok("/metrics"))
    assert len(steps.requests) == 2
    leaving.close()
    until(steps.requests[0].stop.is_set)
    steps.open.set()
    for each in staying, waiting:
        assert client.finish(each)[1]["translatedText"] == "Wir gehen nach Hause."
    until(lambda: not client.endpoints.admission.places)
    assert len(steps.sizes) < 20 and not steps.requests[0].results
    assert b'status="499"} 1.0' in client.ok("/metrics")


def test_long_requests_leave_room_for_short_ones(serve, monkeypatch):
    client, steps = serve(characters=1200), Steps(monkeypatch)
    long = REQUEST | {"q": "We go home. " * 100}
    steps.hold()
    waiting = [client.start("/translate", long) for _ in range(4)]
    until(lambda: len(steps.requests) == 4)
    waiting.append(client.start("/translate_file", **multipart(PAIR, "a.txt", b"Go.")))
    waiting.append(client.start("/translate", REQUEST))
    places = client.endpoints.admission.places
    until(lambda: sum(each.is_ready for each in places) == 6)
    assert [each.weight for each in places if not each.turn.done()] == [1200]
    steps.release_at(5)
    assert [client.finish(each)[0] for each in waiting] == [200] * 6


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


def test_time_runs_out_for_the_model_and_for_a_slow_body(serve, monkeypatch):
    client, steps = serve(seconds=0.3, queue=1), Steps(monkeypatch)
    steps.hold()
    slow = client.start("/translate", b"{", content_length="100")
    others = [client.start("/translate", REQUEST) for _ in range(2)]
    for status, found in map(client.finish, [slow, *others]):
        assert status == 504 and "0.3 s" in found["error"]
    steps.open.set()
    until(lambda: not client.endpoints.admission.places)
    assert len(steps.sizes) <= 1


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


def test_shutting_down_finishes_what_was_accepted(serve, monkeypatch):
    client, steps = serve(), Steps(monkeypatch)
    steps.hold()
    file = client.start("/translate_file", **multipart(PAIR, "a.txt", b"We go home."))
    until(lambda: steps.sizes)
    client.server.handle_exit(signal.SIGTERM, None)
    until(lambda: client.send("/health")[0] == 503)
    assert client.send("/translate", REQUEST)[0] == 503
    steps.open.set()
    assert client.download(client.finish(file)[1]) == b"Wir gehen nach Hause."
    until(lambda: not client.thread.is_alive())


def test_the_command_logs_no_text_and_ends_on_sigterm(folder_of):
    models = ["--model", folder_of("marian"), "--model", folder_of("t5"), "--beams=1"]
    command = [sys.executable, "-m", "accel_pipelines", "serve", *models, "--port=0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as own:
        try:
            address, _, port = own.stdout.readline().rpartition(":")
            client = Client(int(port))
            found = client.ok("/translate?q=zebra&source=en&target=fr&zebra=/a/model")
            assert address.endswith(HOST) and "'zebra' has no effect" in found["warnings"][0]
            slow = client.start("/translate", b'{"q": "zebra", ', content_length="48")
            until(lambda: b"accel_queue_length 1.0" in client.ok("/metrics"))
            own.terminate()
            until(lambda: client.send("/health")[0] == 503)
            slow.send(b'"source": "en", "target": "de"}  ')
            assert client.finish(slow)[0] == 200
            assert "zebra" not in "".join(own.communicate(timeout=PATIENCE)) and own.returncode == 0
        finally:
            own.kill()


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
