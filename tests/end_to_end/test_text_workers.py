"""Real tokenizers in text workers' processes."""

from pathlib import Path

import pytest

from accel_pipelines import pipeline, translate_file
from accel_pipelines.jobs.chunks import RecordTasks
from tests import tiny, workers
from tests.prompted import SMOL

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("kind", ["light", "pipeline", "prompted"])
def test_they_give_the_same(kind, folder_of, monkeypatch):
    texts = [*tiny.sentences(3), "Große {name} cat 猫 here.", " ".join(["ü the cat"] * 20)]
    Path("in.txt").write_text("\n".join(texts), encoding="utf-8")
    model, options = folder_of("marian"), {"max_new_tokens": 8, "progress": False}
    if kind == "pipeline":
        model = pipeline("translation", model)
    elif kind == "prompted":
        Path("in.txt").write_text("The cat {name} sleeps.\nWe saw ü.\n", encoding="utf-8")
        model, options = SMOL, options | {"src_lang": "en", "tgt_lang": "fr"}
    options["glossary"] = {"cat": "chat"}
    alone = translate_file(model, "in.txt", "alone.txt", **options)
    workers.start_at_once(monkeypatch)
    monkeypatch.delattr(RecordTasks, "_here")
    beside = translate_file(model, "in.txt", "beside.txt", **options)
    assert Path("beside.txt").read_bytes() == Path("alone.txt").read_bytes()
    assert (beside.flags, beside.glossary_terms_used) == (alone.flags, 1)
