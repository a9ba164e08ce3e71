import pytest

from accel_pipelines import translate_file
from tests.cipher import enciphered


@pytest.fixture
def run(fake, answer_with, tmp_path, monkeypatch):
    """An update, which gives its report. `run.asked` has what the model was given in that run."""
    monkeypatch.chdir(tmp_path)

    def run(source="in.txt", target=None, model=fake, **options):
        run.asked = answer_with(options.pop("answer", enciphered))
        options = {"memory": "tm", "update": True, "progress": False} | options
        return translate_file(model, source, target or source.replace("in", "out", 1), **options)

    return run
