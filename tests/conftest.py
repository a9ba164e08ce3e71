"""A fixture imports torch and transformers itself, since many tests run without them."""

import functools
import math
import os
import subprocess
import sys
import textwrap
from contextlib import closing
from importlib.machinery import PathFinder

import pytest

from accel_pipelines.formats.software import po
from accel_pipelines.jobs.workers import pool
from accel_pipelines.languages import defaults
from accel_pipelines.parallel.cores import torch_threads, usable_cores
from accel_pipelines.translate.batching import scheduler
from accel_pipelines.translate.model import Output
from tests.fake import FakeModel, FakePair

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class _WithoutTorch(PathFinder):
    """As if they were not installed, since other libraries look for them."""

    HIDDEN = frozenset(["torch", "transformers"])

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in cls.HIDDEN else super().find_spec(name, path, target)


def pytest_addoption(parser):
    parser.addoption(
        "--without-torch",
        action="store_true",
        help="Importing torch or transformers fails, and so does a download from the hub.",
    )


def pytest_configure(config):
    if config.getoption("--without-torch"):
        os.environ["HF_HUB_OFFLINE"] = "1"
        if early := _WithoutTorch.HIDDEN & sys.modules.keys():
            raise pytest.UsageError(f"{min(early)} was imported before the tests began.")
        sys.meta_path[sys.meta_path.index(PathFinder)] = _WithoutTorch


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than a small machine's cores, since jobs wait a third of their time for the disk."""
    return max(4, usable_cores())


def pytest_collection_finish():
    if transformers := sys.modules.get("transformers"):
        transformers.utils.logging.disable_progress_bar()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCEL_PIPELINES_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ACCEL_PIPELINES_CACHE_GB", raising=False)
        yield


@pytest.fixture(autouse=True)
def nothing_by_the_clock(monkeypatch):
    """A busy machine would cut batches short, and text workers would miss a test's patches."""
    monkeypatch.setattr(scheduler, "_SECONDS_TO_FILL", math.inf)
    monkeypatch.setattr(pool, "_SECONDS_WORTH_A_START", math.inf)


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    from tests import tiny, tiny_decoders

    @functools.cache
    def folder_of(family):
        folder = tmp_path_factory.mktemp(family)
        with torch_threads(1):  # Such small steps only wait for a second one.
            (tiny_decoders if family in tiny_decoders.NAMES else tiny).build(family, folder)
        return str(folder)

    return folder_of


@pytest.fixture(scope="session")
def head_of(tmp_path_factory):
    from tests import tiny_heads

    @functools.cache
    def head_of(task, model_type):
        folder = tmp_path_factory.mktemp(model_type)
        tiny_heads.build(task, model_type, folder)
        return str(folder)

    return head_of


@pytest.fixture(scope="session")
def whisper_of(tmp_path_factory):
    from tests import speech

    @functools.cache
    def whisper_of(kind):
        speech.build(kind, folder := tmp_path_factory.mktemp(kind))
        return str(folder)

    return whisper_of


@pytest.fixture
def load(folder_of):
    """A fresh (model, tokenizer), which a test may change."""
    import transformers

    from tests import tiny_decoders

    def load(family):
        folder = folder_of(family)
        if family in tiny_decoders.NAMES:
            return tiny_decoders.load(folder)
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        return model, transformers.AutoTokenizer.from_pretrained(folder)

    return load


@pytest.fixture(scope="session")
def tf():
    """With two CPU devices, and no TPU in the environment for a strategy to look for."""
    from accel_pipelines.xla.library import tensorflow

    tf = tensorflow()
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    with pytest.MonkeyPatch.context() as patch:
        for name in "TPU_NAME", "COLAB_TPU_ADDR", "TPU_ACCELERATOR_TYPE":
            patch.delenv(name, raising=False)
        patch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", None)
        yield tf


@pytest.fixture(scope="session")
def t5_small():
    from accel_pipelines import pipeline

    return pipeline("translation_en_to_de", "google-t5/t5-small", num_beams=1)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fake():
    return FakeModel()


@pytest.fixture
def answer_with(monkeypatch):
    """Puts a function in the place of the fake model, and of real ones if they are imported.

    It returns the list of the sentences that the function is given.
    """
    models = [FakePair]
    if sys.modules.get("transformers"):
        from accel_pipelines.translate.on_engine.sentence_model import SentenceModel

        models.append(SentenceModel)

    def answer_with(function):
        asked = []

        def translate(self, queries):
            asked.extend(sentences := [each.text for each in queries])
            outputs = map(function, sentences)
            return [Output(each) if isinstance(each, str) else each for each in outputs]

        for model in models:
            monkeypatch.setattr(model, "translate", translate)
        return asked

    return answer_with


@pytest.fixture
def cipher(fake):
    """The fake model, for a test that counts on its rot13."""
    return fake


@pytest.fixture
def run_python(tmp_path):
    """Run code in a new process, outside the checkout, and return what it prints."""

    def run_python(code, *arguments, **options):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=600, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run_python


@pytest.fixture
def plain_note(monkeypatch):
    """Leaves the checksum out of a PO entry's note, so that a test can spell out whole files."""
    monkeypatch.setattr(po, "note_for", lambda _: "Machine translation")


@pytest.fixture
def endpoint(monkeypatch):
    """A mock of a model's server. The waits between tries are short."""
    from accel_pipelines.translate.on_endpoint import client, connection
    from tests.endpoint import MockEndpoint

    monkeypatch.delenv(connection.KEY_VARIABLE, raising=False)
    monkeypatch.setattr(client, "_FIRST_WAIT", 0.001)
    monkeypatch.setattr(client, "_LONGEST_WAIT", 0.01)
    with closing(MockEndpoint()) as server:
        yield server


@pytest.fixture
def new_transformers(monkeypatch):
    """Index-Translate is chosen only with one, and its real weights are not loaded here."""
    monkeypatch.setattr(defaults, "transformers_version", lambda: "5.2.0")
