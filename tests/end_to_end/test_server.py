"""The server on the engine, whose steps its requests share."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from accel_pipelines import pipeline, translate_texts
from tests.server.conftest import HOST, PAIR, Client, multipart
from tests.server.test_guards import REQUEST
from tests.steps import PATIENCE, Steps, until
from tests.tiny import sentences

pytestmark = pytest.mark.version_independent


def test_alternatives_differ_and_keep_spans(serve, t5_small):
    client, text = serve(t5_small), "Please write to help@example.com if you have any questions."
    found = client.translate(text, alternatives=3)
    every = [found["translatedText"], *found["alternatives"]]
    assert every[0] == client.translate(text)["translatedText"]
    assert 2 < len(set(every)) == len(every) <= 4 and all(
        "help@example.com" in each for each in every
    )


def test_requests_share_steps_and_get_a_jobs_answers(serve, folder_of, monkeypatch):
    pipe = pipeline("translation", folder_of("nllb"), threads=1, max_new_tokens=12)
    asked = list(zip(sentences(9), ["de", "fr", "zh-Hant"] * 3, strict=True))
    expected = [
        next(translate_texts(pipe, [text], src_lang="en", tgt_lang=target, on_flag=id))
        for text, target in asked
    ]
    client, steps = serve(pipe), Steps(monkeypatch)
    steps.hold()
    with ThreadPoolExecutor(len(asked)) as threads:
        found = threads.map(lambda each: client.translate(each[0], target=each[1]), asked)
        steps.release_at(len(asked))
        assert [each["translatedText"] for each in found] == expected
    assert max(steps.sizes) == len(asked)


def test_a_request_waits_for_room_and_a_hang_up_frees_its_place_and_work(
    serve, t5_small, monkeypatch
):
    client, steps = serve(t5_small, queue=2), Steps(monkeypatch)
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


def test_long_requests_leave_room_for_short_ones(serve, t5_small, monkeypatch):
    client, steps = serve(t5_small, characters=1200), Steps(monkeypatch)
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


def test_time_runs_out_for_the_model_and_for_a_slow_body(serve, t5_small, monkeypatch):
    client, steps = serve(t5_small, seconds=0.3, queue=1), Steps(monkeypatch)
    steps.hold()
    slow = client.start("/translate", b"{", content_length="100")
    others = [client.start("/translate", REQUEST) for _ in range(2)]
    for status, found in map(client.finish, [slow, *others]):
        assert status == 504 and "0.3 s" in found["error"]
    steps.open.set()
    until(lambda: not client.endpoints.admission.places)
    assert len(steps.sizes) <= 1


def test_shutting_down_finishes_what_was_accepted(serve, t5_small, monkeypatch):
    client, steps = serve(t5_small), Steps(monkeypatch)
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
