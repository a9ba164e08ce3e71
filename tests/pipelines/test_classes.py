"""The restored pipelines as classes: built directly, subclassed, patched and registered."""

import functools
import importlib
import os
import pickle

import datasets
import numpy as np
import pytest
import torch
import transformers
from transformers.pipelines.pt_utils import KeyDataset

import accel_pipelines
from accel_pipelines import (
    AccelerationWarning,
    QuestionAnsweringPipeline,
    SummarizationPipeline,
    Text2TextGenerationPipeline,
    TranslationPipeline,
    pipeline,
    translate_texts,
)
from tests.answers import assert_same
from tests.reference import generated_text, texts_of
from tests.tiny import sentences

TEXTS, SHORT = sentences(5), {"num_beams": 2, "max_new_tokens": 8}
GERMAN, ANSWER, CLASSIFY = "translation_en_to_de", "question-answering", "text-classification"
QUESTION = {"question": "who?", "context": "far blue horse " * 3}


@pytest.mark.parametrize(
    ("kind", "task", "key", "prefix"),
    [
        (Text2TextGenerationPipeline, "", "generated_text", ""),
        (SummarizationPipeline, "", "summary_text", ""),
        (TranslationPipeline, "", "translation_text", ""),
        (TranslationPipeline, "translation_en_to_fr", "translation_text", "stone "),
    ],
)
def test_built_from_a_model_and_a_tokenizer(kind, task, key, prefix, load):
    model, tokenizer = load("t5")
    pipe = kind(model=model, tokenizer=tokenizer, task=task, device=-1, framework="pt", **SHORT)
    assert pipe(TEXTS) == [
        {key: generated_text(model, tokenizer, prefix + t, **SHORT)} for t in TEXTS
    ]
    assert (pipe.acceleration.used, pipe.task, pipe.framework) == ("engine", task, "pt")
    assert pipe.model is model
    assert pickle.loads(pickle.dumps(pipe))(TEXTS) == pipe(TEXTS)
    with pytest.raises(ValueError, match="Did you mean 'num_beams'"):
        kind(model, tokenizer, num_beam=2)
    with pytest.raises(TypeError, match="tokenizer="):
        kind(model)


def test_question_answering_built_directly(head_of):
    built = pipeline(ANSWER, head_of(ANSWER, "bert"))
    pipe = QuestionAnsweringPipeline(model=built.model, tokenizer=built.tokenizer)
    assert pipe(**QUESTION) == pipe(pipe.create_sample(**QUESTION)) == built(**QUESTION)
    assert pipe.acceleration.used == "bettertransformer"


class Shouting(TranslationPipeline):
    def __init__(self, model, tokenizer, task, device, ending="!"):
        self.ending, self.width = ending, model.get_input_embeddings().embedding_dim
        super().__init__(model=model, tokenizer=tokenizer, task=task, device=device, **SHORT)

    def _sanitize_parameters(self, shout=None, **keywords):
        before, during, after = super()._sanitize_parameters(**keywords)
        return before, during, after | ({} if shout is None else {"shout": shout})

    def preprocess(self, text, **keywords):
        return super().preprocess(f"{text} zebra", **keywords)

    def postprocess(self, outputs, shout=True):
        [text] = texts_of(super().postprocess(outputs))
        return [{"translation_text": (text.upper() if shout else text) + self.ending}]


@pytest.mark.parametrize("family", ["t5", "m2m100"])
def test_a_subclass_runs_on_the_engine(family, folder_of, monkeypatch):
    plain = pipeline(GERMAN, folder_of(family), **SHORT)
    quiet = [f"{text}?" for text in texts_of(plain([f"{text} zebra" for text in TEXTS]))]
    pipe = pipeline(GERMAN, folder_of(family), pipeline_class=Shouting, ending="?", fallback=False)
    sizes, generate = [], pipe._runner.generate
    monkeypatch.setattr(
        pipe._runner, "generate", lambda job: sizes.append(len(job.sources)) or generate(job)
    )
    assert texts_of(pipe(TEXTS, shout=False, batch_size=3)) == quiet and sizes == [3, 2]
    loud = [text.upper() for text in quiet]
    assert texts_of(pipe(np.array(TEXTS))) == loud and texts_of(pipe(TEXTS[0])) == loud[:1]
    for lazy in iter(TEXTS), KeyDataset([{"text": text} for text in TEXTS], "text"):
        assert [each[0]["translation_text"] for each in pipe(lazy)] == loud
    french = plain(f"{TEXTS[1]} zebra", tgt_lang="fr")[0]["translation_text"]
    assert texts_of(pipe(TEXTS, tgt_lang="fr", shout=False))[1] == f"{french}?"
    assert pipe([]) == [] and "share state" in pipe.acceleration.notes[0] and pipe.width == 40
    assert list(translate_texts(pipe, TEXTS[:2], on_flag=print)) == [t.strip() for t in loud[:2]]


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_forward_that_calls_generate_itself(batch_size, folder_of):
    class Own(TranslationPipeline):
        def _forward(self, inputs, **options):
            tokens = self.model.generate(**inputs, **options, num_beams=1)
            return {"output_ids": tokens[:, None]}

    folder = folder_of("m2m100")
    pipe = pipeline("translation_fr_to_de", folder, pipeline_class=Own, fallback=False)
    with pytest.warns(AccelerationWarning, match="_forward is overridden"):
        found = pipe(TEXTS, max_new_tokens=6, batch_size=batch_size)
    assert found == pipeline("translation_fr_to_de", folder)(TEXTS, max_new_tokens=6, num_beams=1)
    assert "_forward" in pipe.acceleration.notes[0]


@pytest.mark.parametrize("step", ["preprocess", "_forward", "forward", "postprocess"])
@pytest.mark.parametrize("task", [GERMAN, ANSWER, CLASSIFY, "token-classification"])
@pytest.mark.parametrize("on_class", [False, True])
def test_a_replaced_step_runs(on_class, task, step, folder_of, head_of, monkeypatch):
    options = {**SHORT, "return_scores": True} if task == GERMAN else {}
    pipe = pipeline(task, folder_of("t5") if task == GERMAN else head_of(task, "bert"), **options)
    inputs = [QUESTION] * 3 if task == ANSWER else TEXTS[:3]
    expected, owner, calls = pipe(inputs), type(pipe) if on_class else pipe, []
    original = getattr(owner, step)

    @functools.wraps(original)
    def counting(*args, **keywords):
        calls.append(step)
        return original(*args, **keywords)

    monkeypatch.setattr(owner, step, counting)
    assert_same(pipe(inputs), expected)
    assert len(calls) == 3
    pipe(inputs[0])
    assert len(calls) == 4
    assert bool(pipe.acceleration.notes) == step.endswith("forward")


def test_question_answerings_steps_pass_on_what_they_did(head_of):
    class FirstWord(QuestionAnsweringPipeline):
        def preprocess(self, example):
            example.context_text = f"zebra {example.context_text}"
            return super().preprocess(example)

        def postprocess(self, outputs):
            for window in outputs:
                first = window["encoding"].sequence_ids.index(1)
                window["start"] = window["end"] = 99 * torch.eye(window["end"].shape[1])[[first]]
            return super().postprocess(outputs)

    pipe = pipeline(ANSWER, head_of(ANSWER, "bert"), pipeline_class=FirstWord, precision="int8")
    assert (pipe(**QUESTION)["answer"], pipe.acceleration.precision) == ("zebra", "int8")


def wrapped(pipe, step):
    own = getattr(pipe, step)
    setattr(pipe, step, lambda given, **keywords: own(given, **keywords))
    return pipe


@pytest.mark.parametrize("step", ["preprocess", "_parse_and_tokenize", "_forward", "postprocess"])
def test_a_step_that_changes_nothing_changes_no_answer(step, folder_of):
    def edit_prefix(pipe):
        pipe.prefix = "zebra "

    def force_french(pipe):
        pipe.generation_config.forced_bos_token_id = pipe.tokenizer.get_lang_id("fr")

    french = transformers.AutoTokenizer.from_pretrained(folder_of("m2m100")).get_lang_id("fr")
    cases = [
        ("t5", GERMAN, edit_prefix, {}),
        ("t5", GERMAN, id, {"clean_up_tokenization_spaces": True, "return_text": True}),
        ("m2m100", GERMAN, force_french, {}),
        ("m2m100", GERMAN, id, {"src_lang": "ro", "tgt_lang": "fr", "batch_size": 2}),
        ("m2m100", GERMAN, id, {"forced_bos_token_id": french}),
    ]
    if step != "_forward":
        cases.append(("t5", "translation_xx_to_yy", id, {"tgt_lang": "fr"}))
    if step != "preprocess":
        cases.append(("m2m100", "translation", id, {"forced_bos_token_id": french}))
    for family, task, edit, options in cases:
        pipe = pipeline(task, folder_of(family), max_new_tokens=8, return_scores=True)
        edit(pipe)
        expected = pipe(TEXTS, **options)
        assert wrapped(pipe, step)(TEXTS, **options) == expected, (task, options)


def test_one_overridden_step_keeps_the_batches(folder_of, monkeypatch):
    pipe = wrapped(pipeline(GERMAN, folder_of("t5"), **SHORT), "postprocess")
    jobs, generate = [], pipe._runner.generate
    monkeypatch.setattr(pipe._runner, "generate", lambda job: jobs.append(job) or generate(job))
    assert pipe(TEXTS) and len(jobs) == 1 and not pipe.acceleration.notes


@pytest.mark.parametrize("task", [GERMAN, CLASSIFY])
def test_state_between_the_steps_belongs_to_its_input(task, folder_of, head_of):
    pipe = pipeline(task, folder_of("t5") if task == GERMAN else head_of(task, "bert"))
    preprocess, seen = pipe.preprocess, []
    pipe.preprocess = lambda row, **more: seen.append(row) or preprocess(TEXTS[row], **more)
    pipe.postprocess = lambda outputs, **more: [seen[-1]]
    assert pipe([2, 0, 1]) == [[2], [0], [1]]


def test_a_subclass_with_the_signatures_of_4_57(load):
    class Old(SummarizationPipeline):
        _default_generation_config = transformers.GenerationConfig(max_new_tokens=3)

        def __init__(self, model, tokenizer, **keywords):
            self.model = model
            self._prepare = self._options = self.model.config
            super().__init__(model, tokenizer, modelcard=None, **keywords)

        def _forward(self, inputs, verbose=False, **keywords):
            config = self.generation_config
            tokens = self.model.generate(**inputs, generation_config=config, **keywords)
            return {"output_ids": [tokens.tolist()], "scores": None}

        def postprocess(self, outputs, return_type=None, clean_up_tokenization_spaces=False):
            return super().postprocess(outputs, return_type, clean_up_tokenization_spaces)

    model, tokenizer = load("t5")
    only_nine = transformers.LogitsProcessorList(
        [lambda tokens, scores: scores.index_fill(1, torch.tensor(9), 99.0)]
    )
    pipe = Old(model, tokenizer, logits_processor=only_nine)
    [record] = pipe("far", verbose=True, return_tensors=True)
    assert record["summary_token_ids"].tolist() == [0, 9, 9, 9]


def test_edits_to_the_steps_options_count(folder_of):
    pipe = pipeline(GERMAN, folder_of("t5"))
    expected = pipe(TEXTS, max_new_tokens=2, tgt_lang="fr", return_scores=True)
    pipe._forward_params["max_new_tokens"] = 2
    pipe._preprocess_params["tgt_lang"] = "fr"
    assert pipe(TEXTS, return_scores=True) == expected


def test_an_encoders_postprocess_gets_the_models_output(head_of):
    for task, name in (CLASSIFY, "logits"), ("feature-extraction", "last_hidden_state"):
        ours, stock = (
            make(task, head_of(task, "bert")) for make in (pipeline, transformers.pipeline)
        )
        ours.postprocess = stock.postprocess = lambda out, name=name, **_: getattr(
            out, name
        ).tolist()
        assert_same(ours(TEXTS), stock(TEXTS))


def test_question_answerings_steps_by_position(head_of):
    class Later(QuestionAnsweringPipeline):
        def preprocess(self, example):
            for window in super().preprocess(example, "do_not_pad", None, 64, None):
                window["p_mask"][0, :-3] = 1
                yield window

        def postprocess(self, outputs):
            return super().postprocess(outputs, 1, False, 1, True)

        def get_indices(self, *arguments):
            start, end = super().get_indices(*arguments)
            return start + 1, end

    pipe = pipeline(ANSWER, head_of(ANSWER, "bert"), pipeline_class=Later)
    table = datasets.Dataset.from_list([{"question": "who?", "context": "far far blue blue"}] * 2)
    assert [each["answer"] for each in pipe(table)] == ["lue"] * 2


def test_a_class_is_found_by_its_module():
    kind = QuestionAnsweringPipeline
    assert getattr(importlib.import_module(f"{kind.__module__}"), kind.__name__) is kind


@pytest.mark.transformers4
@pytest.mark.parametrize("task", [GERMAN, "summarization"])
def test_a_stock_pipeline_on_the_same_model_leaves_the_prefix(task, load):
    model, tokenizer = load("t5")
    pipe = pipeline(task, model, tokenizer=tokenizer, return_scores=True, **SHORT)
    expected = pipe(TEXTS)
    transformers.pipeline(task, model, tokenizer=tokenizer)
    assert pipe(TEXTS) == expected


@pytest.mark.transformers4
def test_they_are_instances_of_transformers_classes(folder_of, head_of):
    for task in GERMAN, "summarization", "text2text-generation", ANSWER:
        folder = head_of(task, "bert") if task == ANSWER else folder_of("t5")
        ours, stock = pipeline(task, folder), transformers.pipeline(task, folder)
        assert isinstance(ours, type(stock))
        assert type(ours) is getattr(accel_pipelines, type(stock).__name__)
        assert ours._preprocess_params == stock._preprocess_params
        given = QUESTION if task == ANSWER else "far"
        through = transformers.pipeline(task, folder, pipeline_class=type(ours))
        assert through(given) == ours(given)


def test_registered_tasks(folder_of, head_of, run_python):
    code = """
        import sys, transformers, accel_pipelines
        for _ in range(2):
            accel_pipelines.register_tasks()
        t5, bert = sys.argv[1:]
        for task in "translation_en_to_fr", "translation", "summarization", "text2text-generation":
            pipe = transformers.pipeline(task, t5, max_new_tokens=5)
            assert isinstance(pipe, transformers.Text2TextGenerationPipeline)
            assert pipe("far", num_beams=2) == accel_pipelines.pipeline(task, t5)(
                "far", max_new_tokens=5, num_beams=2
            )
        pipe.save_pretrained("saved")
        assert "custom_pipelines" not in open("saved/config.json").read()
        pipe = transformers.pipeline("question-answering", bert)
        print(pipe(question="who?", context="far")["answer"])
        print(transformers.pipelines.check_task("translation_en_to_sw")[2])
    """
    printed = run_python(code, folder_of("t5"), head_of(ANSWER, "bert"))
    assert printed.splitlines() == ["far", "('en', 'sw')"]


def test_equal_pipelines_have_one_fingerprint(folder_of, head_of, run_python):
    code = """
        import sys
        from datasets.fingerprint import Hasher
        from accel_pipelines import pipeline
        t5, m2m100, marian, bert, uses = sys.argv[1:]
        for task, folder, options in [
            ("translation_en_to_de", t5, {"max_length": 9}),
            ("translation_en_to_de", t5, {"max_length": 9, "precision": "int8"}),
            ("translation_en_to_de", t5, {"max_length": 8, "num_beams": 2}),
            ("translation_en_to_fr", t5, {"max_length": 8, "num_beams": 2}),
            ("translation_fr_to_de", m2m100, {"max_length": 9}),
            ("translation", marian, {"max_length": 9, "accelerator": "none"}),
            ("text-classification", bert, {"top_k": 2}),
        ]:
            pipe = pipeline(task, folder, **options)
            for _ in range(int(uses)):
                pipe(["far", "blue horse"])
            print(Hasher.hash(lambda rows: pipe(rows["text"])))
    """
    folders = *map(folder_of, ["t5", "m2m100", "marian"]), head_of(CLASSIFY, "bert")
    first, second = (
        run_python(code, *folders, uses, env=os.environ | {"PYTHONHASHSEED": uses}).split()
        for uses in "02"
    )
    assert first == second and len(set(first)) == 7
