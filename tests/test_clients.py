"""Other libraries take our pipelines wherever they take transformers' own."""

import os

import numpy as np
import pytest
import transformers

from accel_pipelines import optimize, pipeline
from tests.answers import assert_same
from tests.reference import texts_of
from tests.tiny import sentences

pytestmark = pytest.mark.clients
TEXTS = sentences(4)
SEQ2SEQ = ["translation_en_to_de", "summarization", "text2text-generation"]
on_4_57 = pytest.mark.transformers4


@pytest.fixture(autouse=True)
def no_analytics(monkeypatch):
    for name in "DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "MLFLOW_DISABLE_TELEMETRY":
        monkeypatch.setenv(name, "true")
    for name in "GRADIO_ANALYTICS_ENABLED", "HF_UPDATE_DOWNLOAD_COUNTS", "LANGSMITH_TRACING":
        monkeypatch.setenv(name, "false")


@pytest.fixture
def model_for(folder_of, head_of):
    def model_for(task):
        kind = "gpt2" if task == "text-generation" else "bert"
        return folder_of("t5") if task in SEQ2SEQ else head_of(task, kind)

    return model_for


@on_4_57  # On 5, its function fails for any pipeline.
@pytest.mark.parametrize(
    ("task", "inputs"),
    [
        *[(task, ["far blue horse"]) for task in SEQ2SEQ],
        ("question-answering", ["far blue horse", "who?"]),
        ("text-classification", ["far blue horse"]),
        ("token-classification", ["far blue horse"]),
        ("fill-mask", ["far [MASK] horse"]),
        ("zero-shot-classification", ["far blue horse", "river,stone", False]),
        ("feature-extraction", ["far"]),
        ("text-generation", ["far"]),
    ],
)
def test_gradio(task, inputs, model_for):
    import gradio

    options = {"do_sample": False, "max_new_tokens": 5} if task == "text-generation" else {}
    fast = pipeline(task, model_for(task), accelerator="bettertransformer", **options)
    stock = transformers.pipeline(task, model_for(task), **options)
    ours, theirs = (gradio.Interface.from_pipeline(pipe) for pipe in (fast, stock))
    assert (ours.title, ours.analytics_enabled) == (theirs.title, False)
    results = [each.fn(*inputs) for each in (ours, theirs)]
    assert_same(*(list(each) if isinstance(each, tuple) else each for each in results))


def test_gradio_builds_its_interface(model_for):
    import gradio

    pipe = pipeline("text-classification", model_for("text-classification"))
    assert isinstance(gradio.Interface.from_pipeline(pipe).output_components[0], gradio.Label)


@pytest.mark.parametrize("task", ["translation", "summarization", "text2text-generation"])
def test_langchain(task, folder_of):
    from langchain_huggingface import HuggingFacePipeline

    pipe = pipeline(task, folder_of("marian"))
    chain = HuggingFacePipeline(pipeline=pipe).bind(pipeline_kwargs={"max_new_tokens": 6})
    assert chain.batch(TEXTS) == texts_of(pipe(TEXTS, max_new_tokens=6))


class Echo:
    """A metric that shows the predictions. evaluate's own are downloads."""

    name = "squad"

    def compute(self, predictions, **others):
        return {"predictions": list(predictions)}


@on_4_57  # On 5, it fails for any pipeline.
@pytest.mark.parametrize(
    "task", [*SEQ2SEQ, "question-answering", "text-classification", "token-classification"]
)
def test_evaluate(task, model_for):
    import datasets
    import evaluate

    words = [text.split() for text in TEXTS]
    data = datasets.Dataset.from_dict({
        "text": TEXTS, "label": TEXTS, "question": TEXTS, "context": TEXTS, "id": TEXTS,
        "answers": [{"text": ["far"], "answer_start": [0]}] * len(TEXTS),
        "tokens": words, "ner_tags": [["O"] * len(each) for each in words],
    })  # fmt: skip
    evaluator = evaluate.evaluator(task.split("_")[0])
    found, expected = (
        evaluator.compute(make(task, model_for(task)), data, metric=Echo(), device=-1)[
            "predictions"
        ]
        for make in (pipeline, transformers.pipeline)
    )
    assert found == expected and len(found) == len(TEXTS)


def test_sentence_transformers(monkeypatch):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    expected, fast = model.encode(TEXTS), optimize(model, fallback=False)
    with monkeypatch.context() as patch:
        patch.setattr(transformers.models.bert.modeling_bert.BertLayer, "forward", None)
        np.testing.assert_allclose(fast.encode(TEXTS), expected, atol=1e-5)
    assert type(fast) is SentenceTransformer
    assert (fast.acceleration.used, fast.acceleration.notes) == ("bettertransformer", ())
    assert (optimize(model, precision="int8").encode(TEXTS) * expected).sum(1).min() > 0.98
    assert (model.encode(TEXTS) == expected).all()


@pytest.mark.parametrize("model_type", ["bert", "modernbert", "deberta-v2"])
def test_a_cross_encoder(model_type, head_of):
    from sentence_transformers import CrossEncoder

    model, pairs = CrossEncoder(head_of("text-classification", model_type)), [TEXTS[:2], TEXTS[2:]]
    fast = optimize(model, fallback=False)
    np.testing.assert_allclose(fast.predict(pairs), model.predict(pairs), atol=1e-5)
    assert fast.acceleration.used == "bettertransformer"


def test_a_decoder_in_sentence_transformers(folder_of, tmp_path):
    from sentence_transformers import CrossEncoder, SentenceTransformer

    model = SentenceTransformer(folder_of("llama"))
    fast = optimize(model, fallback=False)
    np.testing.assert_allclose(fast.encode(TEXTS), model.encode(TEXTS), atol=1e-4)
    assert (fast.acceleration.used, fast.acceleration.notes) == ("engine", ())

    head = transformers.AutoModelForSequenceClassification
    head.from_pretrained(folder_of("llama"), num_labels=1).save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    model = CrossEncoder(str(tmp_path))
    fast, pairs = optimize(model, fallback=False), [TEXTS[:2], TEXTS[2:]]
    np.testing.assert_allclose(fast.predict(pairs), model.predict(pairs), atol=1e-4)
    assert (fast.acceleration.used, fast.acceleration.notes) == ("engine", ())


def test_mlflow_and_langchain_look_tasks_up_by_name(model_for, run_python):
    code = """
        import sys, mlflow, accel_pipelines
        from langchain_huggingface import HuggingFacePipeline
        accel_pipelines.register_tasks()
        t5, bert = sys.argv[1:]
        question = {"question": "who?", "context": "far blue horse"}
        for task, folder, given in [
            ("translation_en_to_de", t5, "far"), ("question-answering", bert, question)
        ]:
            pipe = accel_pipelines.pipeline(task, folder)
            mlflow.transformers.save_model(pipe, task, pip_requirements=[])
            found = pipe(given)
            answer = found["answer"] if given is question else found[0]["translation_text"]
            assert mlflow.pyfunc.load_model(task).predict(given) == [answer]
        [summary] = accel_pipelines.pipeline("summarization", t5)("far")
        chain = HuggingFacePipeline.from_model_id(t5, "summarization")
        print(chain.invoke("far") == summary["summary_text"])
    """
    folders = model_for(SEQ2SEQ[0]), model_for("question-answering")
    assert run_python(code, *folders, env=os.environ | {"HF_HUB_OFFLINE": "1"}).strip() == "True"
