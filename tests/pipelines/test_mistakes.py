"""A mistake is named early, and for what it is."""

import json
import shutil
import sys

import pytest
import transformers

from accel_pipelines import UnsupportedError, pipeline
from accel_pipelines.dropin.accelerators import ipex
from accel_pipelines.dropin.loading.checkpoint import Checkpoint


def test_a_mistyped_keyword_loads_no_model(folder_of, monkeypatch):
    pipe = pipeline("text-generation", folder_of("llama"))
    monkeypatch.setattr(Checkpoint, "borrow", lambda _: pytest.fail("It loaded the model."))
    for prompts in "far", ["far", "blue"]:
        with pytest.raises(ValueError, match="Did you mean 'max_new_tokens'"):
            pipe(prompts, max_new_token=2)


def test_a_keyword_without_effect_draws_a_warning(head_of):
    pipe = pipeline("feature-extraction", head_of("feature-extraction", "bert"))
    with pytest.warns(UserWarning, match="pooling has no effect on feature-extraction"):
        assert pipe("far", pooling="mean") == pipe("far", truncation=True)


@pytest.mark.parametrize("files", [[], ["model.bin", "shared_vocabulary.json"]])
@pytest.mark.parametrize("task", ["translation", "text-generation", None])
def test_a_ctranslate2_folder_is_not_called_damaged(task, files, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({} if files else {"add_source_bos": False}))
    for name in files:
        (tmp_path / name).write_text("[]")
    with pytest.raises(OSError, match="converted for CTranslate2"):
        pipeline(task, tmp_path)


def test_ipex_takes_a_stored_bfloat16_as_float32(head_of, tmp_path, monkeypatch):
    class Library:
        def optimize(model, *_, **__):
            return model

    monkeypatch.setattr(ipex, "_ipex_obstacle", lambda: None)
    monkeypatch.setattr(ipex, "_has_bfloat16", lambda: False)
    monkeypatch.setitem(sys.modules, "intel_extension_for_pytorch", Library)
    task = "text-classification"
    folder = shutil.copytree(head_of(task, "bert"), tmp_path / "half")
    transformers.pipeline(task, str(folder)).model.bfloat16().save_pretrained(folder)
    options = {"accelerator": "ipex", "accelerator_options": {"jit": False}, "fallback": False}
    pipe = pipeline(task, folder, **options)
    assert (pipe.acceleration.used, pipe.acceleration.precision) == ("ipex", "float32")
    exact = transformers.pipeline(task, str(folder), dtype="float32")("far")[0]["score"]
    assert pipe("far")[0]["score"] == pytest.approx(exact, abs=1e-5)
    with pytest.raises(UnsupportedError, match="AVX-512"):
        pipeline(task, folder, precision="bfloat16", **options)
