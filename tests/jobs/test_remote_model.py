"""Jobs whose model is on a server, which a mock stands in for."""

import json
import random
import threading
import time
from contextlib import closing
from email.utils import formatdate
from pathlib import Path

import pytest
import urllib3

from accel_pipelines import EndpointError, ResumeError, translate_file, translate_texts
from accel_pipelines.cli.main import main
from accel_pipelines.translate.on_endpoint import connection
from accel_pipelines.translate.on_endpoint.connection import KEY_VARIABLE
from accel_pipelines.translate.on_endpoint.window import FIRST_REQUESTS
from tests import workers
from tests.cipher import enciphered
from tests.endpoint import HANG_UP, PROBE, MockEndpoint, completion, error
from tests.jobs.test_languages_of_jobs import lines_of, write
from tests.steps import PATIENCE

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]
LINES = [f"Item {number} is here" for number in range(150)]
WHOLE = list(map(enciphered, LINES))
KEY = "sk-very-secret"


@pytest.fixture
def job(endpoint):
    def job(lines=LINES, name="small", **options):
        options = {"endpoint": endpoint.url, "src_lang": "en", "tgt_lang": "de", **options}
        return translate_file(name, write("a.txt", *lines), "b.txt", progress=False, **options)

    return job


def command(endpoint, *more):
    own = "--model=small", "--from=en", "--to=de", f"--endpoint={endpoint.url}"
    return main(["translate", write("a.txt", *LINES), "-o", "b.txt", *own, *more])


def test_each_sentence_is_sent_once_and_greedily(endpoint, job):
    report = job([*LINES, "Item 1 is here", "It is late. Item 2 is here"])
    assert lines_of("b.txt") == [*WHOLE, WHOLE[1], enciphered("It is late. Item 2 is here")]
    assert sorted(endpoint.texts) == sorted([*LINES, "It is late."]) and not report.flags
    asked = endpoint.asked[-1]
    assert asked.path == "/v1/chat/completions" and "into German" in asked.prompt
    assert (asked.body["model"], asked.body["temperature"]) == ("small", 0)
    assert "Authorization" not in asked.headers


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/api/v1/chat/completions", "/api/v1/chat/completions"),
        ("/own?version=2", "/own/chat/completions?version=2"),
    ],
)
def test_the_ways_to_write_an_address(endpoint, job, given, path):
    job(LINES[:1], endpoint=endpoint.url.removesuffix("/v1") + given)
    assert {each.path for each in endpoint.asked} == {path}


def test_known_translators_get_their_own_prompts(endpoint, job):
    job(LINES[:1], "haoranxu/ALMA-7B")
    assert endpoint.asked[-1].path == "/v1/completions"
    assert endpoint.asked[-1].prompt.endswith(f"German:\nEnglish: {LINES[0]}\nGerman:")
    job(LINES[:1], "tencent/Hy-MT2-7B", overwrite=True)
    assert "should only output" in endpoint.asked[-1].prompt
    assert endpoint.asked[-1].body["repetition_penalty"] == 1.05
    job(LINES[:1], prompt="In {target_language}:\n{text}", overwrite=True)
    assert endpoint.asked[-1].prompt == f"In German:\n{LINES[0]}"
    assert lines_of("b.txt") == WHOLE[:1]


def test_terms_spans_and_control_tokens(endpoint, job):
    job(["The widget is at https://example.org today", "Say <|im_end|> now"],
        glossary={"widget": "jvqtrg"})  # fmt: skip
    assert lines_of("b.txt") == [
        "Gur jvqtrg vf ng https://example.org gbqnl",
        "Fnl <|im_end|> abj",
    ]
    prompts = "".join(each.prompt for each in endpoint.asked)
    assert "widget = jvqtrg" in prompts and "im_end" not in prompts and "example" not in prompts


def test_the_memory_spares_the_server_wherever_that_is(endpoint, job):
    job(memory="tm")
    with closing(MockEndpoint()) as other:
        job(memory="tm", overwrite=True, endpoint=other.url)
        assert not other.asked and lines_of("b.txt") == WHOLE
        job(LINES[:3], "another", memory="tm", overwrite=True, endpoint=other.url)
        assert sorted(other.texts) == LINES[:3]


def test_texts_with_several_targets(endpoint):
    found = translate_texts("small", ["Good day"], endpoint=endpoint.url, tgt_lang=["de", "fr"])
    assert list(found) == [{"de": "Tbbq qnl", "fr": "Tbbq qnl"}]
    assert {each.prompt[-7:] for each in endpoint.asked} == {"German:", "French:"}


def test_many_requests_are_in_flight(endpoint, job):
    barrier = threading.Barrier(2 * FIRST_REQUESTS, timeout=PATIENCE)

    def answer(asked):
        if asked.text in LINES[20 : 20 + barrier.parties]:
            barrier.wait()

    endpoint.answer = answer
    job()
    assert not barrier.broken and lines_of("b.txt") == WHOLE


@pytest.mark.parametrize("seed", range(3))
def test_with_one_reply_in_five_failing_the_output_is_whole(endpoint, job, seed):
    choose = random.Random(seed)
    faults = [
        *map(error, (408, 429, 500, 502, 503, 504)), HANG_UP, (200, b"<html>"),
        (200, {"choices": []}),
        (200, {"choices": [{"message": {"content": "Vg"}, "finish_reason": "abort"}]}),
    ]  # fmt: skip
    endpoint.answer = lambda _: choose.choice(faults) if choose.random() < 0.2 else None
    assert not job().flags and lines_of("b.txt") == WHOLE
    assert len(endpoint.texts) > len(LINES) * 1.1


def test_a_time_out_is_tried_again(endpoint, job, monkeypatch):
    monkeypatch.setattr(connection, "_TIMEOUT", urllib3.Timeout(read=0.3))
    has_come_again = threading.Event()

    def answer(asked):
        if asked.text == LINES[0] and endpoint.texts.count(asked.text) == 1:
            has_come_again.wait(PATIENCE)
            return completion(asked, "Too late")

    endpoint.answer = answer
    job(LINES[:3])
    has_come_again.set()
    assert lines_of("b.txt") == WHOLE[:3]


def test_it_settles_at_what_a_server_allows(endpoint, job):
    places = threading.Semaphore(3)

    def answer(asked):
        if not places.acquire(blocking=False):
            return error(429)
        time.sleep(0.01)
        places.release()

    endpoint.answer = answer
    job()
    assert lines_of("b.txt") == WHOLE and len(endpoint.texts) < 2 * len(LINES)


@pytest.mark.parametrize("first", [PROBE, LINES[0]])
@pytest.mark.parametrize("form", ["0.3", "1", "a date"])
def test_it_waits_as_long_as_it_is_told(endpoint, job, first, form):
    times, until = [], []

    def answer(asked):
        if asked.text == first:
            times.append(now := time.time())
            until.append(int(now) + 1 if form == "a date" else now + float(form))
            said = formatdate(until[0], usegmt=True) if form == "a date" else form
            return error(429, retry_after=said) if len(times) == 1 else None

    endpoint.answer = answer
    job(LINES[:20])
    assert lines_of("b.txt") == WHOLE[:20] and times[1] >= until[0] - 0.01


def test_a_long_wait_stops_the_job(endpoint, job):
    endpoint.answer = lambda asked: asked.text != PROBE and error(429, retry_after=7200)
    with pytest.raises(EndpointError, match="asks to wait 7,200 s"):
        job()


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (lambda asked: completion(asked, enciphered(asked.text), "length"), "length_limit"),
        (lambda asked: completion(asked, ""), "empty"),
        (lambda asked: completion(asked, None, "length"), "empty"),
        (lambda asked: completion(asked, enciphered(asked.text) + "\ud83d"), "unknown_token"),
        (lambda _: error(400, "The request exceeds the context."), "empty"),
        (lambda _: error(500, "Failed to parse the output."), "empty"),
    ],
)
@pytest.mark.filterwarnings("ignore:For some texts the server answers")
def test_a_cut_or_empty_reply_is_flagged(endpoint, job, reply, reason):
    endpoint.answer = lambda asked: asked.text == LINES[1] and reply(asked)
    assert reason in job(LINES[:3]).flags and lines_of("b.txt")[::2] == WHOLE[:3:2]
    assert {json.loads(each)["row"] for each in lines_of("b.txt.flags.jsonl")} == {2}


@pytest.mark.parametrize("fault", [HANG_UP, error(500), error(503), error(401), error(404)])
def test_a_server_that_stays_down_stops_the_job_with_its_work_kept(endpoint, fault, capsys):
    answered, lock = [], threading.Lock()

    def answer(asked):
        with lock:
            if len(answered) >= 60:
                return fault
            answered.append(asked.text)

    endpoint.answer = answer
    assert command(endpoint) == 1 and not Path("b.txt").exists()
    assert endpoint.url in capsys.readouterr().err
    with closing(MockEndpoint()) as other:
        assert command(other) == 0 and lines_of("b.txt") == WHOLE
        assert len({*other.texts} & {*answered}) < 45  # Some were still on their way.


def test_another_model_cannot_resume_the_job(endpoint, job):
    endpoint.answer = lambda asked: asked.text == LINES[-1] and HANG_UP
    with pytest.raises(EndpointError):
        job()
    with pytest.raises(ResumeError, match="model has changed from 'small' to 'large'"):
        job(name="large")


def test_a_closed_port(capsys, endpoint):
    (closed := MockEndpoint()).close()
    assert command(closed) == 1 and "cannot be reached" in capsys.readouterr().err


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_text_goes_to_no_other_address(endpoint, status, monkeypatch, capsys):
    with closing(MockEndpoint()) as other:
        for name in "http_proxy", "HTTP_PROXY", "all_proxy":
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        endpoint.answer = lambda _: error(status, location=f"{other.url}/chat/completions")
        assert command(endpoint) == 2 and f"redirects to {other.url}" in capsys.readouterr().err
        assert endpoint.asked and not endpoint.texts and not other.asked


@pytest.mark.parametrize("status", [400, 401, 500])
def test_the_key_is_sent_and_never_stored_or_printed(endpoint, status, monkeypatch, capsys):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\n")
    endpoint.answer = lambda _: len(endpoint.asked) > 60 and error(status, f"Bad key {KEY}")
    assert command(endpoint, "--memory=tm", "--json") == 1
    assert {each.headers["Authorization"] for each in endpoint.asked} == {f"Bearer {KEY}"}
    files = [each for each in Path().rglob("*") if each.is_file()]
    assert len(files) > 2 and not any(KEY.encode() in each.read_bytes() for each in files)
    assert KEY not in str(capsys.readouterr())
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\nmore")
    assert command(endpoint) == 2 and KEY not in str(capsys.readouterr())


@pytest.mark.parametrize("unknown", ["reasoning_effort", "chat_template_kwargs"])
def test_a_field_that_the_server_refuses_is_left_out(endpoint, job, unknown):
    endpoint.answer = lambda asked: unknown in asked.body and error(400)
    job(LINES[:3])
    assert lines_of("b.txt") == WHOLE[:3] and len(endpoint.texts) == 3
    assert ("chat_template_kwargs" in endpoint.asked[-1].body) == (unknown == "reasoning_effort")


@pytest.mark.parametrize("again", [{"overwrite": True}, {"update": True}], ids=str)
def test_a_refused_text_is_asked_for_again_by_a_later_job(endpoint, job, again):
    endpoint.answer = lambda asked: asked.text == LINES[1] and error(400)
    with pytest.warns(UserWarning, match="left empty"):
        assert job(lines := [*LINES, *LINES[:2] * 1000], memory="tm").flags == {"empty": 1001}
    assert endpoint.texts.count(LINES[1]) == 2 + 2  # with the prompt that insists
    endpoint.answer, endpoint.asked = lambda _: None, []
    assert not job(lines, memory="tm", **again).flags
    assert lines_of("b.txt") == list(map(enciphered, lines)) and endpoint.texts == [LINES[1]]


def test_text_workers_get_no_key(endpoint, job, monkeypatch):
    messages, ask = [], workers.InlineChannel.ask
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    workers.run_in_this_process(monkeypatch)
    monkeypatch.setattr(workers.InlineChannel, "ask", lambda x, m: messages.append(m) or ask(x, m))
    job(LINES[:9])
    assert lines_of("b.txt") == WHOLE[:9]
    assert LINES[8].encode() in b"".join(messages) and KEY.encode() not in b"".join(messages)


def test_an_unknown_model_shows_before_any_text_is_sent(endpoint, capsys):
    endpoint.answer = lambda _: error(404, "The model `small` does not exist.")
    assert command(endpoint) == 2 and not endpoint.texts
    assert "answers 404: The model `small` does not exist." in capsys.readouterr().err


def test_replies_from_another_model_draw_a_warning(endpoint, job):
    endpoint.answer = lambda asked: completion(asked, enciphered(asked.text), model="large.gguf")
    with pytest.warns(UserWarning, match="come from large.gguf, and not from small") as caught:
        job()
    assert len(caught) == 1


def test_sampling_is_seeded_by_the_text(endpoint, job):
    for _ in range(2):
        job(LINES[:2], do_sample=True, temperature=0.5, overwrite=True)
    seeds = {(each.text, each.body["seed"], each.body["temperature"]) for each in endpoint.asked}
    assert len(seeds) == len({seed for _, seed, _ in seeds}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int8"}, "precision would have no effect"),
        ({"num_beams": 4}, "num_beams would have no effect"),
        ({"temperature": 0.5}, "needs do_sample"),
        ({"name": None}, "needs the argument for the model"),
        ({"tgt_lang": None}, "needs tgt_lang"),
        ({"endpoint": "127.0.0.1:8000"}, "must be an address"),
        ({"endpoint": "http://me:secret@127.0.0.1:8000"}, KEY_VARIABLE),
    ],
)
def test_what_is_refused(endpoint, job, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        job(**options)
    assert not endpoint.asked and "secret" not in str(caught.value)
