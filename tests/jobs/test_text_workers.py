"""A job gives the same with text workers as without them."""

import csv
import json
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

from accel_pipelines import AccelerationWarning, BadRowError, translate_file
from accel_pipelines.cli.main import main
from accel_pipelines.jobs import chunks
from accel_pipelines.jobs.workers import hosts, pool
from accel_pipelines.translate.batching import scheduler
from accel_pipelines.translate.translator import Translator
from tests import workers
from tests.fake import FakeModel, FakePair

pytestmark = pytest.mark.usefixtures("here")
WORDS = [
    "the",
    "cat",
    "saw",
    "a",
    "river",
    "{name}",
    "<b>far</b>",
    "12",
    "NASA",
    "&amp;",
    "www.a.org",
    "Übung",
    "猫",
    "ACME",
    "x=y+1",
]
OTHERS = "Le colis est arrivé en retard ce matin.", "Der Hund schläft seit heute Morgen.", "", "7"


def texts(count, seed=0):
    generator = random.Random(seed)

    def sentence():
        return " ".join(["We", *generator.choices(WORDS, k=generator.randint(1, 7))]) + "."

    def text():
        if generator.random() < 0.1:
            return generator.choice(OTHERS)
        return " ".join(sentence() for _ in range(generator.randint(1, 3)))

    return [text() for _ in range(count)]


def job(name, source="in.txt", model=None, **options):
    """All that it writes, and its report."""
    Path(name).mkdir(exist_ok=True)
    if options.pop("reviews", False):
        options["review"] = f"{name}/review.csv"
    model = model or FakeModel(sources=("en", "fr"), aligns=True)
    report = translate_file(model, source, f"{name}/{source}", progress=False, **options)
    facts = {x: own for x, own in vars(report).items() if x != "seconds" and name not in str(own)}
    return {each.name: each.read_bytes() for each in Path(name).iterdir()}, facts


@pytest.fixture
def source():
    Path("in.txt").write_text("\n".join([*texts(300), ""]), encoding="utf-8")


@pytest.fixture
def done_here(monkeypatch):
    """The texts that the job's own process has handled."""
    found, unit = [], Translator.unit

    def noting(own, each, *arguments):
        if not own.router._is_snapshot:
            found.append(each.text)
        return unit(own, each, *arguments)

    monkeypatch.setattr(Translator, "unit", noting)
    return found


@pytest.fixture
def processes(monkeypatch):
    started, start = [], hosts.LocalHosts.start

    def noting(own):
        started.append((channel := start(own))._process)
        return channel

    monkeypatch.setattr(hosts.LocalHosts, "start", noting)
    workers.start_at_once(monkeypatch)
    return started


@pytest.mark.parametrize("seed", range(12))
def test_any_options_give_the_same(seed, monkeypatch, done_here):
    generator, rows = random.Random(seed), texts(120, seed)
    with open("in.csv", "w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("a", "b"), *zip(rows, rows[::-1], strict=True)])
    choices = {
        "glossary": {"cat": None, "ACME": None, "absent": None},
        "protect": ["river", "nowhere"],
        "src_lang": "auto",
        "split": False,
        "flagged": "mark",
        "reviews": True,
    }
    options = {name: own for name, own in choices.items() if generator.random() < 0.5}
    options |= {"columns": ["a", "b"], "tgt_lang": generator.choice(["de", "de,ro"])}
    alone, count = job("alone", "in.csv", **options), len(done_here)
    workers.run_in_this_process(monkeypatch, generator.randint(1, 9))
    assert job("beside", "in.csv", **options) == alone
    assert len(done_here) - count < count * (0.9 if "src_lang" in options else 0.01)


@pytest.mark.parametrize("has_workers", [False, True])
def test_batches_that_the_clock_cuts_short_give_the_same(has_workers, source, monkeypatch):
    alone = job("alone")
    monkeypatch.setattr(scheduler, "_SECONDS_TO_FILL", 0)
    if has_workers:
        workers.run_in_this_process(monkeypatch)
    assert job("beside") == alone


def test_answers_are_placed_on_the_workers(monkeypatch, done_here):
    rows = (
        {"context": f"The cat {n} saw a river.", "answers": {"text": ["cat"], "answer_start": [4]}}
        for n in range(20)
    )
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    alone = job("alone", "in.jsonl", columns="context", replace_source=True)
    assert b'"text": ["png"]' in alone[0]["in.jsonl"]
    done_here.clear()
    workers.run_in_this_process(monkeypatch)
    assert job("beside", "in.jsonl", columns="context", replace_source=True) == alone
    assert not done_here


def test_only_texts_that_people_have_translated_go_back(monkeypatch, done_here):
    Path("in.txt").write_text("A cat.\nWe saw it. A <b>dog</b>.\nA bird.\nA fish.\n")
    Path("own.csv").write_text("en,de\nA cat.,Eine Katze.\nWe saw it.,Wir sahen es.\n")
    for name in "ab":
        assert not main(
            ["memory", "import", "own.csv", f"--memory={name}.tm", "--from=en", "--to=de"]
        )
    alone = job("alone", memory="a.tm")
    assert alone[0]["in.txt"].startswith(b"Eine Katze.\nWir sahen es.")
    done_here.clear()
    workers.run_in_this_process(monkeypatch)
    assert job("beside", memory="b.tm") == alone
    assert done_here == ["A cat.", "We saw it. A <b>dog</b>."]


def test_a_bad_row_keeps_the_work_before_it(source, monkeypatch):
    alone, lines = job("alone"), Path("in.txt").read_bytes().splitlines(keepends=True)
    Path("in.txt").write_bytes(b"".join([*lines[:200], b"\xff\n"]))
    workers.run_in_this_process(monkeypatch, 30)
    with pytest.raises(BadRowError):
        job("beside")
    Path("in.txt").write_bytes(b"".join(lines))
    files, facts = job("beside")
    assert files == alone[0] and facts["resumed_rows"] == 200


def test_real_processes_do_the_texts_and_end_with_the_job(source, request, done_here):
    alone, processes = job("alone"), request.getfixturevalue("processes")
    done_here.clear()
    assert job("beside") == alone and not done_here
    assert len(processes) == 2 and all(each.poll() is not None for each in processes)


def test_a_killed_worker_loses_nothing(source, request, monkeypatch):
    alone, processes = job("alone"), request.getfixturevalue("processes")
    translate, once = FakePair.translate, threading.Lock()

    def killing(model, queries):
        if once.acquire(blocking=False):
            os.kill(processes[0].pid, signal.SIGKILL)
        return translate(model, queries)

    monkeypatch.setattr(FakePair, "translate", killing)
    with pytest.warns(UserWarning, match="A text worker stopped") as caught:
        assert job("beside") == alone
    assert len(caught) == 1


@pytest.mark.parametrize("fault", ["no pickle", "no start"])
def test_without_workers_the_job_goes_on(fault, source, request, monkeypatch):
    alone = job("alone")
    request.getfixturevalue("processes")
    if fault == "no pickle":
        monkeypatch.setattr(FakePair, "__getstate__", lambda _: {"a": lambda: 0}, raising=False)
    else:
        monkeypatch.setattr(hosts, "command_for", lambda _: [sys.executable, "-c", "pass"])
    with pytest.warns(AccelerationWarning, match="No further process starts"):
        assert job("beside") == alone


@pytest.mark.parametrize("setting", ["main thread ends", "SIGPIPE ends the process"])
def test_in_a_script_of_any_habits(setting, run_python):
    code = """
        import pickle, signal, sys, threading
        from accel_pipelines.jobs.workers.hosts import ProcessChannel
        channel, message = ProcessChannel(), pickle.dumps(("load", [], pickle.dumps(None)))
        channel.ask(message).result()
        def later():
            threading.main_thread().join()
            print(pickle.loads(channel.ask(message).result()))
            channel.close()
        if sys.argv[1] == "main thread ends":
            threading.Thread(target=later).start()
        else:
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            channel._process.kill(), channel._process.wait()
            print(channel.ask(message).exception() and None)
            channel.close()
    """
    assert run_python(code, setting) == "None\n"


def test_a_worker_ends_when_its_job_is_killed(run_python):
    code = """
        import os
        from accel_pipelines.jobs.workers.hosts import ProcessChannel
        print(ProcessChannel()._process.pid, flush=True)
        os._exit(0)
    """
    status, end = Path(f"/proc/{int(run_python(code))}/status"), time.monotonic() + 60
    while status.exists() and "zombie" not in status.read_text():
        assert time.monotonic() < end
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("own_share", "busy_share", "seconds_left", "threads", "counts"),
    [
        (0.05, 0.9, 100, None, [0, 0, 0, 0]),  # The model is the slower.
        (0.9, 0.9, 1, None, [0, 0, 0, 0]),
        (0.9, 0.9, 100, None, [2, 4, 6, 6]),
        (0.9, 0.2, 100, None, [2, 2, 2, 2]),
        (0.9, 0.9, 100, 3, [2, 3, 3, 3]),
        (0.9, 0.9, 100, 1, [0, 0, 0, 0]),
    ],
)
def test_how_many_start(own_share, busy_share, seconds_left, threads, counts, source, monkeypatch):
    pools, now, found = [], [0], []
    monkeypatch.setattr(chunks.RecordTasks, "of", lambda own, _: pools.append(own._pool) or ())
    monkeypatch.setattr(pool, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    job("none")
    monkeypatch.setattr(pool, "_SECONDS_WORTH_A_START", 3)
    monkeypatch.setattr(hosts, "usable_cores", lambda: 6)
    monkeypatch.setattr(hosts.LocalHosts, "start", lambda _: workers.InlineChannel())
    monkeypatch.setattr(FakePair, "threads", threads)
    for now[0] in range(1, 5):
        pools[0].busy_seconds = busy_share * len(pools[0].ready)
        for _ in range(2):
            pools[0].adjust(own_share * now[0], seconds_left)
        found.append(len(pools[0].ready))
    assert found == counts
