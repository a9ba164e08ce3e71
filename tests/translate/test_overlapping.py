"""A job's text handling goes on while the model works."""

import gc
import threading
from concurrent.futures import CancelledError
from queue import SimpleQueue

import pytest

from accel_pipelines import translate_texts
from accel_pipelines.parallel.team import check_stop
from accel_pipelines.translate.batching import executors
from tests.cipher import enciphered

pytestmark = pytest.mark.version_independent
TEXTS = [f"Item {n} is here" for n in range(60)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(executors, "_FIRST_CHARACTERS", 100)


def test_results_are_given_while_a_later_batch_runs(fake, answer_with):
    has_begun, has_result = threading.Event(), threading.Event()

    def answer(text):
        if text == TEXTS[0]:
            assert has_begun.wait(30)
        elif text == TEXTS[8]:
            has_begun.set()
            assert has_result.wait(30)
        return enciphered(text)

    asked, results = answer_with(answer), translate_texts(fake, TEXTS)
    first = next(results)
    has_result.set()
    assert [first, *results] == list(map(enciphered, TEXTS))
    assert sorted(asked) == sorted(TEXTS)


@pytest.mark.parametrize("ending", ["an error", "the caller leaves"])
def test_the_other_batch_is_stopped(ending, fake, answer_with):
    has_begun, stopped = threading.Event(), []

    def answer(text):
        if text == TEXTS[0]:
            assert has_begun.wait(30)
            if ending == "an error":
                raise ZeroDivisionError
        while text == TEXTS[8]:
            has_begun.set()
            try:
                check_stop()
            except CancelledError:
                stopped.append(threading.current_thread())
                raise
        return enciphered(text)

    answer_with(answer)
    results = translate_texts(fake, TEXTS)
    if ending == "an error":
        with pytest.raises(ZeroDivisionError):
            next(results)
    else:
        next(results)
        results.close()
    assert [thread.is_alive() for thread in stopped] == [False]


def test_the_work_before_a_failing_batch_is_kept(fake, answer_with):
    failed = SimpleQueue()

    def answer(text):
        if text == TEXTS[0]:
            failed.get(timeout=30).join()
        elif text == TEXTS[8]:
            failed.put(threading.current_thread())
            raise ZeroDivisionError
        return enciphered(text)

    answer_with(answer)
    results = translate_texts(fake, TEXTS)
    assert next(results) == enciphered(TEXTS[0])
    with pytest.raises(ZeroDivisionError):
        list(results)


def test_the_collector_of_the_callers_process_is_left_alone(fake, answer_with):
    before, within = gc.get_threshold(), set()
    answer_with(enciphered)
    list(translate_texts(fake, (within.add(gc.get_threshold()) or text for text in TEXTS)))
    assert within == {before}
