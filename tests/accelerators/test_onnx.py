"""With the real optimum and ONNX Runtime."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, optimize, pipeline
from tests.answers import TEXTS, assert_same, assert_stock_answers

pytestmark = pytest.mark.transformers4
CLASSIFY = "text-classification"
EXPORTING = """
import os, signal, sys
from accel_pipelines import pipeline
from accel_pipelines.dropin.accelerators.onnx import cache

def export(*arguments, export=cache._export):
    export(*arguments)
    print("exported", flush=True)
    if sys.argv[3:]:
        (arguments[-1] / "model.onnx").write_bytes(b"half")
        os.kill(os.getpid(), signal.SIGKILL)

cache._export = export
options = {"accelerator_options": {"cache_dir": sys.argv[2]}, "fallback": False}
print(pipeline("text-classification", sys.argv[1], accelerator="ort", **options)("far"))
"""


@pytest.fixture
def on_onnx(tmp_path):
    options = {"accelerator": "ort", "accelerator_options": {"cache_dir": str(tmp_path / "cache")}}
    return lambda model, task=CLASSIFY, **more: pipeline(task, model, **options, **more)


def entries(tmp_path):
    return sorted(path for path in (tmp_path / "cache").iterdir() if path.is_dir())


def test_the_cache_is_keyed_by_the_weights(on_onnx, head_of, tmp_path):
    stock = transformers.pipeline(CLASSIFY, head_of(CLASSIFY, "bert"))
    on_onnx(head_of(CLASSIFY, "bert"))
    pipe = on_onnx(stock.model)
    assert len(entries(tmp_path)) == 1
    with torch.no_grad():
        stock.model.classifier.bias[1] += 1
    assert_stock_answers(pipe, stock, CLASSIFY)
    assert len(entries(tmp_path)) == 2
    assert_stock_answers(pickle.loads(pickle.dumps(pipe)), stock, CLASSIFY)


def test_a_kill_and_then_two_processes_at_once(head_of, run_python, tmp_path):
    arguments = head_of(CLASSIFY, "bert"), tmp_path / "cache"
    killed = subprocess.run([sys.executable, "-c", EXPORTING, *arguments, "die"], check=False)
    assert killed.returncode == -9
    with ThreadPoolExecutor(2) as pool:
        printed = list(pool.map(lambda _: run_python(EXPORTING, *arguments), range(2)))
    assert "".join(printed).count("exported") == 1
    assert printed[0].splitlines()[-1] == printed[1].splitlines()[-1]
    assert [path.suffix for path in entries(tmp_path)] == [""]


def test_a_damaged_entry_does_not_outlive_a_run(on_onnx, head_of, tmp_path):
    on_onnx(head_of(CLASSIFY, "bert"))
    (entries(tmp_path)[0] / "model.onnx").write_bytes(b"")
    with pytest.warns(AccelerationWarning, match="ONNX export failed"):
        on_onnx(head_of(CLASSIFY, "bert"))
    assert on_onnx(head_of(CLASSIFY, "bert")).acceleration.used == "onnxruntime"


@pytest.mark.parametrize(
    "task", [CLASSIFY, "question-answering", "translation_en_to_de", "text-generation"]
)
def test_a_model_that_is_exported_already(task, folder_of, head_of, tmp_path):
    from optimum import onnxruntime

    runtime_class, folder = {
        CLASSIFY: lambda: (onnxruntime.ORTModelForSequenceClassification, head_of(task, "bert")),
        "question-answering": lambda: (
            onnxruntime.ORTModelForQuestionAnswering,
            head_of(task, "bert"),
        ),
        "translation_en_to_de": lambda: (onnxruntime.ORTModelForSeq2SeqLM, folder_of("t5")),
        "text-generation": lambda: (onnxruntime.ORTModelForCausalLM, head_of(task, "gpt2")),
    }[task]()
    stock, exported = (
        transformers.pipeline(task, folder),
        runtime_class.from_pretrained(folder, export=True),
    )
    exported.save_pretrained(tmp_path)
    stock.tokenizer.save_pretrained(tmp_path)
    for pipe in [
        pipeline(task, exported, tokenizer=stock.tokenizer, accelerator="ort", fallback=False),
        pipeline(task, tmp_path, fallback=False),
    ]:
        assert pipe.acceleration.used == "onnxruntime"
        assert_stock_answers(pipe, stock, task)


def test_an_export_on_the_hub():
    task = "feature-extraction"
    files = {"subfolder": "onnx", "file_name": "model.onnx"}
    pipe = pipeline(task, "Xenova/all-MiniLM-L6-v2", accelerator="ort", model_kwargs=files)
    stock = transformers.pipeline(task, "sentence-transformers/all-MiniLM-L6-v2")
    assert pipe.acceleration.used == "onnxruntime"
    assert_same(pipe(TEXTS), stock(TEXTS))


def test_a_lower_precision_runs_on_our_kernels_after_a_warning(on_onnx, head_of):
    with pytest.warns(AccelerationWarning, match="exports float32"):
        report = on_onnx(head_of(CLASSIFY, "bert"), precision="int8").acceleration
    assert (report.used, report.precision) == ("bettertransformer", "int8")


def test_a_fork_after_use(head_of, run_python):
    code = """
        import os, signal, sys
        from accel_pipelines import pipeline
        pipe = pipeline("text-classification", sys.argv[1], accelerator="ort", threads=2)
        expected = pipe(["far blue"] * 200)
        if not os.fork():
            signal.alarm(100)
            os._exit(pipe(["far blue"] * 200) != expected)
        print(os.wait()[1])
    """
    assert run_python(code, head_of(CLASSIFY, "bert")).split()[-1] == "0"


@pytest.mark.parametrize("task", [CLASSIFY, "summarization"])
def test_a_quantised_export_reports_its_precision(task, on_onnx, folder_of, head_of, tmp_path):
    source = head_of(task, "bert") if task == CLASSIFY else folder_of("t5")
    tokenizer = on_onnx(source, task).tokenizer
    from onnxruntime.quantization import quantize_dynamic

    [folder] = entries(tmp_path)
    assert pipeline(task, folder, tokenizer=tokenizer).acceleration.precision == "float32"
    for file in list(folder.glob("*.onnx")):
        quantize_dynamic(file, file, extra_options={"EnableSubgraph": True})
    for asked in None, "int8":
        pipe = pipeline(task, folder, tokenizer=tokenizer, precision=asked, fallback=False)
        assert pipe("far") and pipe.acceleration.precision == "int8"


def test_options_that_belong_to_a_row_stay_with_it(on_onnx, folder_of, load, tmp_path):
    (model, tokenizer), seen = load("t5"), set()
    texts, short = ["far blue horse", "far", "far blue"], {"num_beams": 1, "max_new_tokens": 3}
    pipe = on_onnx(folder_of("t5"), "text2text-generation")
    pipe(texts, prefix_allowed_tokens_fn=lambda index, _: seen.add(index) or [5], **short)
    assert seen == {0}
    fast = optimize(model, "ort", accelerator_options={"cache_dir": str(tmp_path / "cache")})
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    inputs["decoder_input_ids"] = torch.tensor([[0, 21], [0, 22], [0, 23]])
    with pytest.warns(AccelerationWarning, match="decoder_input_ids"):
        assert fast.generate(**inputs, **short).equal(model.generate(**inputs, **short))
