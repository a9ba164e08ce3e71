"""Threads, signals, pickles, forks, and what the process is left like."""

import os
import pickle
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

import accel_pipelines
from accel_pipelines import pipeline
from accel_pipelines.parallel.team import stop_signal
from tests.steps import until, watch_steps
from tests.tiny import sentences

TEXTS = sentences(20)
OPTIONS = {"return_scores": True, "max_new_tokens": 10}


def test_threads_share_a_pipeline_and_keep_their_languages(folder_of):
    pipe = pipeline("translation", folder_of("mbart50"), **OPTIONS)

    def translate(pair):
        return pipe(TEXTS, src_lang=pair[0], tgt_lang=pair[1], truncation=pair[0] == "en")

    pairs = [("en", "de"), ("fr", "ro"), ("de", "fr")] * 6
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(translate, pairs)) == list(map(translate, pairs))


def test_ctrl_c_stops_the_workers_at_their_next_step(folder_of, monkeypatch, request):
    pipe = pipeline("text2text-generation", folder_of("t5"), threads=2)
    expected, threads = pipe(TEXTS), threading.active_count()
    steps = []
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def interrupting(decoding):
        steps.append(None)
        if len(steps) == 5:
            os.kill(os.getpid(), signal.SIGINT)
        if len(steps) >= 5:
            until(stop_signal().is_set)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        watch_steps(patch, interrupting)
        pipe(TEXTS * 50, min_length=200)
    assert len(steps) <= 6
    assert threading.active_count() <= threads
    assert pipe(TEXTS) == expected


def test_an_error_in_a_worker_reaches_the_caller(folder_of):
    with pytest.raises(ZeroDivisionError):
        pipeline("summarization", folder_of("t5"))(TEXTS, logits_processor=[lambda ids, x: 1 / 0])


@pytest.mark.parametrize("family", ["mbart50", "marian"])
@pytest.mark.parametrize("by_name", [True, False])
def test_pickling(family, by_name, folder_of, load):
    model = folder_of(family) if by_name else load(family)[0]
    pipe = pipeline("translation_en_to_de", model, precision="int8", **OPTIONS)
    expected = pipe(TEXTS)
    again = pickle.loads(pickle.dumps(pipe))
    assert again(TEXTS) == expected
    assert again.acceleration == pipe.acceleration


def test_datasets_map_in_forked_processes_after_use(run_python):
    code = """
        import datasets, torch
        from accel_pipelines import pipeline
        torch.set_num_threads(2)
        pipe = pipeline("translation_en_to_de", "google-t5/t5-small", max_new_tokens=20)
        table = datasets.Dataset.from_dict({"text": ["Good morning.", "How are you?"] * 2})

        def translate(batch):
            return {"fast": pipe(batch["text"]), "slow": pipe(batch["text"], max_time=99.0)}

        expected = translate(table[:])
        mapped = table.map(translate, batched=True, num_proc=2)[:]
        print(mapped["fast"] == mapped["slow"] == expected["fast"])
    """
    assert run_python(code).split() == ["True"]


def test_the_first_greedy_call_in_a_forked_process(run_python):
    code = """
        import os, signal, torch
        from accel_pipelines import pipeline
        torch.set_num_threads(2)
        pipe = pipeline("translation_en_to_de", "google-t5/t5-small", num_beams=1, threads=2)
        if not os.fork():
            signal.alarm(200)
            os._exit(pipe(["Good morning."] * 200) != [{"translation_text": "Guten Morgen."}] * 200)
        print(os.wait()[1])
    """
    assert run_python(code).strip() == "0"


def test_a_fork_while_another_thread_is_in_a_call(folder_of, run_python):
    code = """
        import os, signal, sys, threading, time
        from accel_pipelines import pipeline
        from accel_pipelines.translate.on_engine.inputs import TOKENIZER_LOCK
        pipe = pipeline("summarization", sys.argv[1])
        expected, held = pipe("far"), threading.Event()

        def hold():
            with pipe._runner._lock:
                with TOKENIZER_LOCK:
                    held.set()
                    time.sleep(0.5)
                time.sleep(0.5)

        threading.Thread(target=hold).start()
        held.wait()
        if not os.fork():
            signal.alarm(100)
            os._exit(pipe("far") != expected)
        print(os.wait()[1])
    """
    assert run_python(code, folder_of("t5")).strip() == "0"


def test_a_long_list_is_tokenized_in_parts_that_ctrl_c_can_come_between(folder_of, monkeypatch):
    pipe = pipeline("summarization", folder_of("t5"))

    def interrupted(tokenizer, texts, **options):
        raise KeyboardInterrupt(len(texts))

    monkeypatch.setattr(type(pipe.tokenizer), "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        pipe(TEXTS * 1000)
    assert caught.value.args[0] <= 1000


def test_global_state_is_left_as_it_was(folder_of, run_python):
    code = """
        import gc, os, sys, threading, warnings
        import torch, transformers
        transformers.pipeline

        def state():
            return (
                torch.get_num_threads(), torch.is_grad_enabled(), list(warnings.filters),
                dict(os.environ), torch.get_rng_state().tolist(),
                transformers.logging.get_verbosity(), gc.isenabled(), gc.get_freeze_count(),
            )

        torch.set_num_threads(3)
        before = state()
        from accel_pipelines import pipeline
        assert state() == before and "numba" not in sys.modules
        pipeline("translation_en_to_de", sys.argv[1], threads=2)(["far", "blue"])
        print([index for index, part in enumerate(state()) if part != before[index]])
    """
    assert run_python(code, folder_of("t5")).strip() == "[]"


@pytest.mark.version_independent
def test_a_program_that_froze_and_stopped_the_collector_finds_it_so(run_python):
    code = """
        import gc
        frozen = []
        gc.disable()
        gc.freeze()
        from accel_pipelines import pipeline
        print(gc.isenabled(), any(each is frozen for each in gc.get_objects()))
    """
    assert run_python(code).split() == ["False", "False"]


@pytest.mark.version_independent
def test_names_that_load_on_first_use_are_all_there(run_python):
    code = """
        from unittest import mock
        import accel_pipelines as package
        listed = set(package.__all__) <= set(dir(package))
        print(listed, package.xla.strategy.__name__, package.bettertransformer.__name__)
        with mock.patch("accel_pipelines.optimization.optimize"):
            package.optimize
        assert package.optimize.__name__ == "optimize"
        print(all(getattr(package, name) for name in package.__all__), hasattr(package, "nothing"))
    """
    expected = ["True", "strategy", "accel_pipelines.bettertransformer", "True", "False"]
    assert run_python(code).split() == expected


def test_offline_and_with_nowhere_to_write(run_python, tmp_path):
    """Root writes anywhere, so files stand where the cache folders would be made."""
    expected = pipeline("translation_en_to_de", "google-t5/t5-small")("Good morning.")
    package = shutil.copytree(
        Path(accel_pipelines.__file__).parent,
        tmp_path / "accel_pipelines",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in (package / "kernels").glob("**/"):
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()

    hidden = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HF_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    environment |= {"HOME": f"{tmp_path}/home", "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": HF_HUB_CACHE}
    environment["HF_TOKEN_PATH"] = str(tmp_path / "no token")
    code = """
        import os, accel_pipelines
        assert os.path.abspath(accel_pipelines.__file__).startswith(os.getcwd())
        from accel_pipelines import pipeline
        pipe = pipeline("translation_en_to_de", "google-t5/t5-small", fallback=False)
        assert pipe.model.num_parameters() > 6e7
        print(pipe("Good morning."))
    """
    assert run_python(code, env=environment).strip() == str(expected)
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.version_independent
def test_a_precision_that_is_slow_on_this_cpu_draws_one_warning(folder_of, run_python):
    code = """
        import sys, warnings
        from accel_pipelines import AccelerationWarning, pipeline
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            pipeline("summarization", sys.argv[1], precision="bfloat16")(["far", "blue"])
        print([str(each.message) for each in caught if each.category is AccelerationWarning])
    """
    old_cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    printed = run_python(code, folder_of("t5"), env=os.environ | old_cpu)
    assert printed.count("bfloat16 is slow on this CPU") == 1
    assert "precision='float32' is faster" in printed
