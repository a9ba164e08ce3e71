import pytest

from accel_pipelines import adapt
from accel_pipelines.adaptation import cleaning, learner, training_set
from tests import tiny


def swapped(text):
    """The tiny models have learnt to copy."""
    return text.replace("river", "stone").replace("light", "bread")


def pairs(count=200):
    sources = [f"river {each}" for each in dict.fromkeys(tiny.sentences(count, longest=4))]
    return sources, list(map(swapped, sources))


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """`adapt` for a tiny model, whose two languages are English, and which needs larger steps."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cleaning, "other_language", lambda *_: None)
    monkeypatch.setattr(training_set, "_TOKENS_IN_A_BATCH", 300)
    monkeypatch.setattr(learner, "_RELATIVE_RATE", 0.03)
    monkeypatch.setattr(learner, "_LORA_RATE", 0.01)

    def tune(model, output="tuned", texts=None, **options):
        options = {"src_lang": "en", "tgt_lang": "de", "progress": False, "threads": 1} | options
        return adapt(model, output, *(texts or pairs()), **options)

    return tune
