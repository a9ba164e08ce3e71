"""TensorFlow's checkpoints and models, and a TensorFlow pipeline among processes."""

import json
import logging
import multiprocessing
import pickle

import numpy as np
import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, pipeline, xla
from accel_pipelines.dropin.accelerators.xla.compiled import XlaFunction
from accel_pipelines.xla.conversion import in_tensorflow, in_torch
from tests.answers import TEXTS, assert_same, stock_pipeline

pytestmark = [pytest.mark.tensorflow, pytest.mark.usefixtures("tf")]
CLASSIFY = "text-classification"


@pytest.fixture
def bert(head_of):
    return head_of(CLASSIFY, "bert")


@pytest.fixture
def saved(bert, tmp_path):
    def saved(kind="TFAutoModelForSequenceClassification", folder=bert, **options):
        xla.load_model(getattr(transformers, kind), folder).save_pretrained(tmp_path, **options)
        transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path)
        return str(tmp_path)

    return saved


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    return caplog


@pytest.mark.parametrize("shard", ["1GB", "30KB"])
def test_safetensors_without_architectures(shard, saved, bert, tmp_path):
    folder, file = saved(safe_serialization=True, max_shard_size=shard), tmp_path / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"architectures": None}))
    pipe = pipeline(CLASSIFY, folder, accelerator="none")
    assert_same(pipe(TEXTS), stock_pipeline(CLASSIFY, bert)(TEXTS))


def test_the_task_chooses_the_head_and_a_config_counts(saved, logged):
    folder = saved()
    config = transformers.AutoConfig.from_pretrained(folder, id2label=dict(enumerate("aaa")))
    for options in {"accelerator": "none"}, {"framework": "tf"}:
        assert pipeline(CLASSIFY, folder, config=config, **options)("far")[0]["label"] == "a"
    assert not any(noise in logged.text for noise in ("All ", "not used", "newly initialized"))
    assert np.shape(pipeline("feature-extraction", folder, accelerator="none")("far")) == (1, 3, 32)
    with pytest.raises(ValueError, match="lacks weights"):
        pipeline("question-answering", folder)
    assert "newly initialized" in logged.text


def test_marian_keeps_its_final_bias(saved, folder_of, load):
    folder = saved("TFAutoModelForSeq2SeqLM", folder_of("marian"))
    found = pipeline("translation", folder, accelerator="none").model
    torch.testing.assert_close(found.state_dict(), load("marian")[0].state_dict())


@pytest.mark.parametrize("kind", ["ResNetModel", "ResNetForImageClassification"])
def test_batch_norms_keep_their_statistics(kind):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    model, pixels = getattr(transformers, kind)(config), torch.randn(2, 3, 16, 16)
    model(pixels * 3 + 1)
    torch.testing.assert_close(in_torch(in_tensorflow(model))(pixels)[0], model.eval()(pixels)[0])


def test_the_eager_pipeline_finds_its_tokenizer_and_reports_truly(bert):
    stock = stock_pipeline(CLASSIFY, bert)
    eager = pipeline(CLASSIFY, stock.model, framework="tf")
    assert eager.framework == "tf" and eager.acceleration.device == "cpu"
    assert_same(eager("far"), stock("far"))
    with pytest.warns(AccelerationWarning, match="not in bfloat16"):
        assert_same(pipeline(CLASSIFY, eager.model, dtype="bfloat16")("far"), stock("far"))
    with pytest.warns(UserWarning, match="threads=99 has no effect"):
        pipeline(CLASSIFY, eager.model, threads=99)
    assert pipeline(CLASSIFY, eager.model, framework="pt", accelerator="none").framework == "pt"


def test_many_shapes_are_no_cause_for_a_warning(tf, caplog):
    compiled = XlaFunction(lambda inputs: {"a": inputs["a"] + 1}, xla.strategy("cpu"))
    for length in range(1, 8):
        compiled({"a": np.zeros((1, length))}, 1)
    assert "retracing" not in caplog.text


def test_a_fork_a_pickle_and_an_unknown_token(bert):
    pipe = pipeline(CLASSIFY, bert, accelerator="xla", threads=99)
    assert "not held to 99 threads" in pipe.acceleration.notes[1]

    def in_the_child():
        with pytest.raises(RuntimeError, match="spawn"):
            pipe("far")

    child = multiprocessing.get_context("fork").Process(target=in_the_child)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0
    assert pickle.loads(pickle.dumps(pipe))("far") == pipe("far")
    pipe.tokenizer.add_tokens(["novel"])
    with pytest.raises(ValueError, match="does not know"):
        pipe("novel")
