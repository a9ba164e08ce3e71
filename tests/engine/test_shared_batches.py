"""Callers in several threads, and in asyncio."""

import asyncio
import random
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

from accel_pipelines import pipeline
from accel_pipelines.engine import engine
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.kv_cache import slot_bytes
from accel_pipelines.parallel import workers
from accel_pipelines.parallel.team import stopping_on
from tests.engine.test_engine import built, job_for
from tests.engine.test_generate import random_options
from tests.speech import ASR, sounds
from tests.steps import PATIENCE, Steps, lengths_in, until
from tests.tiny import sentences

pytestmark = pytest.mark.version_independent
TEXTS = sentences(12)
ENDLESS = {"min_length": 10**6, "max_length": 10**6}


@pytest.fixture
def steps(monkeypatch):
    return Steps(monkeypatch)


@pytest.fixture
def threads(steps):
    with ThreadPoolExecutor(32) as pool:
        yield pool
        steps.open.set()


@pytest.fixture(scope="module")
def pipe(folder_of):
    return pipeline("text2text-generation", folder_of("t5"), threads=1, return_scores=True)


def together(calls, steps, threads):
    steps.hold()
    futures = [threads.submit(call) for call in calls]
    steps.release_at(len(calls))
    return [each.exception() or each.result() for each in futures]


def test_callers_with_other_languages_and_limits_share_steps(folder_of, steps, threads):
    pipe = pipeline("translation", folder_of("mbart50"), threads=1, return_scores=True)
    calls = [
        partial(pipe, text, src_lang="en", tgt_lang=target, max_new_tokens=8 + at)
        for at, (text, target) in enumerate(zip(TEXTS, ["de", "fr", "ro"] * 4, strict=True))
    ]
    alone = [call() for call in calls]
    assert together(calls, steps, threads) == alone and max(steps.sizes) == len(calls)


@pytest.mark.parametrize("task", ["text-generation", ASR])
def test_decoders_and_whisper_share_steps(task, folder_of, whisper_of, steps, threads):
    if task == ASR:
        options = {"max_new_tokens": 6, "language": "en"}
        pipe = pipeline(ASR, "openai/whisper-tiny", threads=1, generate_kwargs=options)
    else:
        pipe = pipeline(task, folder_of("llama"), threads=1, do_sample=False, max_new_tokens=9)
    calls = [partial(pipe, each) for each in (sounds(1, 2, 3) if task == ASR else TEXTS)]
    alone = [call() for call in calls]
    assert together(calls, steps, threads) == alone and max(steps.sizes) > 1


def test_random_callers_get_what_they_would_alone(load, steps, threads):
    """Some share their options, some are cancelled, and the cache is tight."""
    module, tokenizer = load("bart")
    model, sources = built(module), tokenizer(sentences(30, longest=6)).input_ids
    config = EngineConfig(cache_bytes=600 * slot_bytes(model), long_tokens=40)
    cancelled = 0

    def run(runner, job, stop):
        with stopping_on(stop):
            return runner.generate(job)

    for seed in range(12):
        choose = random.Random(seed)
        kinds = [random_options(choose, (sources[seed][1:-1] * 8)[:8], 2) for _ in range(2)]
        kinds.append({"do_sample": True, "num_beams": 1, "num_return_sequences": 2})
        runner, jobs = engine.Engine(model, choose.randint(1, 3), config=config), []
        for _ in range(10):
            own = choose.sample(sources, choose.choice([1, 1, 2, 9]))
            job = job_for(module, tokenizer, **{"eos_token_id": 2, **choose.choice(kinds)})
            limits = [choose.choice([1, 4, 20]) for _ in own]
            jobs.append(replace(job, sources=own, new_tokens=limits, seeds=limits))
        steps.before = lambda _: None
        alone, stops = list(map(runner.generate, jobs)), [threading.Event() for _ in jobs]
        due = {choose.randint(1, 30): stop for stop in stops[:3]}
        steps.before = lambda _, due=due: due.get(len(steps.sizes), threading.Event()).set()
        calls = [partial(run, runner, *each) for each in zip(jobs, stops, strict=True)]
        for stop, found, own in zip(stops, together(calls, steps, threads), alone, strict=True):
            cancelled += isinstance(found, CancelledError)
            assert found == own or (stop.is_set() and isinstance(found, CancelledError))
        assert not runner._dispatcher._queues
    assert cancelled > 5


def test_one_callers_error_reaches_no_other(pipe, steps, threads):
    texts = ["far " * 40, *TEXTS]
    calls = [partial(pipe, text, max_new_tokens=20) for text in texts]
    alone, longest = [call() for call in calls], len(pipe.tokenizer(texts[0]).input_ids)

    def fail(decoding):
        if (
            longest in [len(each.source) for each in decoding.running]
            and max(lengths_in(decoding)) > 2
        ):
            raise FloatingPointError

    steps.before = fail
    first, *others = together(calls, steps, threads)
    assert isinstance(first, FloatingPointError) and others == alone[1:]
    assert len(steps.requests) > len(calls)


def test_a_caller_with_a_processor_runs_alone(pipe, steps, threads):
    rows = set()
    own = {"logits_processor": [lambda ids, scores: rows.add(len(ids)) or scores], "num_beams": 1}
    together([partial(pipe, text, max_new_tokens=5, **own) for text in TEXTS], steps, threads)
    assert rows == set(steps.sizes) == {1}


def test_a_short_call_passes_a_long_one(pipe, steps, threads):
    expected, passed = pipe("far"), threading.Event()
    steps.before = lambda decoding: len(decoding.running) == 1 or passed.wait(PATIENCE)
    steps.sizes.clear()
    long = threads.submit(pipe, TEXTS * 40)
    until(lambda: steps.sizes)
    assert pipe("far") == expected and not long.done()
    passed.set()
    assert long.result() == pipe(TEXTS) * 40


@pytest.mark.parametrize(("count", "size"), [(1, 1), (8, 4), (200, None)])
def test_a_short_call_waits_for_no_long_output(count, size, pipe, steps, threads):
    expected, stop = pipe("far"), threading.Event()

    def endless():
        with stopping_on(stop):
            pipe(["blue"] * count, batch_size=size, **ENDLESS)

    steps.sizes.clear()
    long = threads.submit(endless)
    until(lambda: steps.sizes)
    try:
        assert threads.submit(pipe, "far", batch_size=size).result(PATIENCE) == expected
    finally:
        stop.set()
    assert isinstance(long.exception(), CancelledError)


def test_ctrl_c_at_any_moment_leaves_other_callers_running(run_python):
    code = """
        import os, random, signal, threading
        from accel_pipelines.engine.dispatcher import Batching, Dispatcher
        from accel_pipelines.engine.request import Prompt
        echo = Batching(0, lambda source: ((p, []) for p in iter(source.take, None)), 2, None)
        dispatcher, answers, interrupted = Dispatcher(2), [], []
        call = lambda: dispatcher.run([Prompt(0, [1], 2)], echo) == {0: []}

        def interrupt(*_):
            interrupted.append(None)
            raise KeyboardInterrupt

        def other():
            while True:
                answers.append(call())

        signal.signal(signal.SIGALRM, interrupt)
        threading.Thread(target=other, daemon=True).start()
        for seed in range(1500):
            # `Thread.start` may turn it into another error, and a finalizer may swallow it.
            try:
                signal.setitimer(signal.ITIMER_REAL, random.Random(seed).uniform(1e-5, 1e-3))
                while len(interrupted) == seed:
                    call()
            except (KeyboardInterrupt, RuntimeError):
                pass
        count = len(answers)
        while len(answers) < count + 9:
            assert call()
        print(all(answers), flush=True)
        os._exit(0)
    """
    assert run_python(code).strip() == "True"


def test_long_calls_take_turns(pipe, steps, threads):
    call, missing = partial(pipe, batch_size=4, max_new_tokens=3), []
    steps.hold()
    first = threads.submit(call, TEXTS * 10)
    until(lambda: steps.sizes)
    second = threads.submit(call, TEXTS)
    steps.before = lambda _: missing.append([each.missing for each in steps.requests])
    steps.release_at(2)
    assert first.result() == second.result() * 10
    assert max(long for long, short in missing if not short) > 8 * len(TEXTS)


def test_a_worker_that_cannot_start_fails_only_its_caller(pipe, monkeypatch):
    expected = pipe(TEXTS)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(workers.Worker, "acquire", lambda: 1 / 0)
        pipe(TEXTS)
    assert pipe(TEXTS) == expected


def test_awaited_calls_share_steps_and_leave_the_loop_free(pipe, steps):
    alone = [pipe(text) for text in TEXTS * 4]

    async def main():
        steps.hold()
        calls = asyncio.gather(*map(pipe.acall, TEXTS * 4))
        await asyncio.to_thread(steps.release_at, len(alone))
        with pytest.raises(TypeError, match="must be a string"):
            await pipe.acall([5])
        return await calls, await pipe.acall(iter(TEXTS))

    assert asyncio.run(main()) == (alone, alone[: len(TEXTS)]) and max(steps.sizes) > 32


def test_cancelling_an_awaited_call_drops_only_its_inputs(pipe, steps):
    bounded = {**ENDLESS, "max_length": 40, "num_beams": 2}
    expected = pipe("far", **{**bounded, "min_length": 40})

    async def main():
        steps.hold()
        endless = asyncio.ensure_future(pipe.acall(TEXTS, **bounded | {"max_length": 10**6}))
        other = asyncio.ensure_future(pipe.acall("far", **bounded))
        await asyncio.to_thread(until, lambda: len(steps.requests) == 2)
        endless.cancel()
        await asyncio.wait([endless])
        steps.open.set()
        return await other

    assert asyncio.run(main()) == expected
    assert steps.sizes[1:] == [1] * (len(steps.sizes) - 1) and len(steps.sizes) < 45
    assert not any(cache.slots_in_use for cache in steps.caches)


def test_an_encoders_call_can_be_awaited(head_of):
    pipe = pipeline("text-classification", head_of("text-classification", "bert"))
    assert asyncio.run(pipe.acall(TEXTS)) == pipe(TEXTS)
