"""text-generation beside transformers' own pipeline."""

import copy
import pickle
import re

import pytest
import torch
import transformers

from accel_pipelines import optimize, pipeline
from accel_pipelines.engine.engine import Engine
from tests.tiny_decoders import prompts

TASK, TEXTS = "text-generation", prompts(5)
GREEDY = {"do_sample": False, "max_new_tokens": 12}
CHAT = [{"role": "system", "content": "quiet"}, {"role": "user", "content": "far blue:"}]
BEGUN = [*CHAT, {"role": "assistant", "content": "far"}]


@pytest.fixture(scope="module")
def pipes(folder_of):
    return [
        build(TASK, folder_of("llama"), **GREEDY) for build in (pipeline, transformers.pipeline)
    ]


@pytest.mark.parametrize(
    "inputs", [TEXTS[0], TEXTS, "", ["", "far"], CHAT, tuple(CHAT), BEGUN, [CHAT, BEGUN]], ids=repr
)
def test_each_kind_of_input(inputs, pipes):
    ours, stock = pipes
    assert ours(inputs) == stock(inputs)
    assert isinstance(ours, transformers.TextGenerationPipeline) and not ours.acceleration.notes


def test_iterators_and_datasets(pipes):
    ours, stock = pipes
    for items in TEXTS, [CHAT, BEGUN]:
        assert list(ours(each for each in items)) == stock(items)
    dataset = torch.utils.data.Subset(TEXTS, [0, 1, 4])
    assert len(ours(dataset)) == 3 and list(ours(dataset)) == list(stock(dataset))
    assert ours([]) == []


@pytest.mark.parametrize(
    "options",
    [
        {"return_full_text": False},
        {"return_tensors": True, "num_beams": 3, "num_return_sequences": 3},
        {"prefix": "river stone "},
        {"prefix": "river ", "max_new_tokens": None, "max_length": 25, "min_length": 20},
        {"max_length": 4, "truncation": True, "max_new_tokens": 5},
        {"handle_long_generation": "hole"},
        {"stop_sequence": " far"},
        {"skip_special_tokens": False, "clean_up_tokenization_spaces": True},
        {"batch_size": 2},
        {"generation_config": transformers.GenerationConfig(num_beams=2, **GREEDY)},
        {"do_sample": True, "top_k": 1, "num_return_sequences": 2},
    ],
    ids=lambda options: ",".join(options),
)
def test_each_keyword(options, pipes):
    ours, stock = pipes
    alone = {name: value for name, value in options.items() if name != "batch_size"}
    assert ours(TEXTS, **options) == stock(TEXTS, **alone)
    assert ours(TEXTS[1], **options) == stock(TEXTS[1], **alone)
    assert not ours.acceleration.notes


def test_a_list_is_one_search_and_by_default_it_samples(folder_of, monkeypatch):
    jobs, generate = [], Engine.generate
    monkeypatch.setattr(Engine, "generate", lambda *call: jobs.append(call[1]) or generate(*call))
    pipe, results = pipeline(TASK, folder_of("llama")), []
    for seed in 1, 1, 2:
        transformers.set_seed(seed)
        results.append(pipe(TEXTS))
    assert results[0] == results[1] != results[2]
    assert [(len(job.sources), job.new_tokens[0]) for job in jobs] == [(5, 256)] * 3
    assert jobs[0].settings["temperature"] == 0.7


def test_the_model_is_there_for_who_asks_and_is_followed(folder_of, load, tmp_path):
    pipe, (other, tokenizer) = pipeline(TASK, folder_of("llama"), **GREEDY), load("qwen3")
    before = pipe(TEXTS)
    assert pickle.loads(pickle.dumps(pipe))(TEXTS) == copy.deepcopy(pipe)(TEXTS) == before
    assert type(pipe.model) is transformers.LlamaForCausalLM and "llama" in repr(pipe)
    pipe.model.model.norm.weight.data.neg_()
    pipe.save_pretrained(tmp_path)
    assert before != pipe(TEXTS) == transformers.pipeline(TASK, str(tmp_path), **GREEDY)(TEXTS)

    pipe.model = other
    assert pipe(TEXTS) == transformers.pipeline(TASK, other, tokenizer=tokenizer, **GREEDY)(TEXTS)
    given = pipeline(TASK, other, tokenizer=tokenizer)
    assert given.model is other and "generate" not in vars(other)
    assert given.acceleration.used == pipe.acceleration.used == "engine"
    lowered = pipeline(TASK, optimize(other, precision="int8"), tokenizer=tokenizer)
    assert lowered.acceleration.precision == "int8"


def test_replaced_steps_are_honoured(folder_of):
    pipe = pipeline(TASK, folder_of("llama"), **GREEDY)
    expected, preprocess = pipe(TEXTS), pipe.preprocess
    pipe.preprocess = lambda text, **options: preprocess(text.lower(), **options)
    assert pipe([text.upper() for text in TEXTS]) == expected
    forward, calls = pipe._forward, []
    pipe._forward = lambda inputs, **options: calls.append(inputs) or forward(inputs, **options)
    assert pipe(TEXTS) == expected and len(calls) == len(TEXTS)


@pytest.mark.parametrize(
    "name",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        pytest.param("openai-community/gpt2", marks=pytest.mark.full),
        pytest.param("HuggingFaceTB/SmolLM2-360M-Instruct", marks=pytest.mark.full),
    ],
)
def test_a_real_checkpoint(name):
    texts = ["The capital of France is", "def add(a, b):", "Once upon a time, a fox"]
    pipe, stock = pipeline(TASK, name, **GREEDY), transformers.pipeline(TASK, name, dtype="float32")
    assert pipe._runner.checkpoint._model is None and pipe.acceleration.precision == "float32"
    assert pipe(texts) == stock(texts, **GREEDY)
    if pipe.tokenizer.chat_template:
        chat = [{"role": "user", "content": "Name a colour."}]
        assert pipe(chat) == stock(chat, **GREEDY)
    assert not pipe.acceleration.notes


@pytest.mark.parametrize("way", ["text", "list", "optimize", "seq2seq"])
@pytest.mark.parametrize(
    ("options", "ignored"),
    [
        ({"max_length": 9}, ["max_length"]),
        ({"min_length": 2, "min_new_tokens": 3}, ["min_length"]),
        ({"max_length": 20, "max_new_tokens": None}, []),
        ({}, []),
    ],
)
def test_a_length_that_is_ignored_gets_stock_s_warning(
    way, options, ignored, pipes, folder_of, monkeypatch
):
    ours, stock = pipes
    logged, options = [], GREEDY | options if way in ("optimize", "seq2seq") else options
    monkeypatch.setattr(transformers.generation.utils.logger, "warning", logged.append)
    if way == "optimize":
        optimize(stock.model).generate(**stock.tokenizer("far", return_tensors="pt"), **options)
    elif way == "seq2seq":
        pipeline("text2text-generation", folder_of("bart"))("far", **options)
    else:
        ours("far" if way == "text" else TEXTS, **options)
    told = [each for each in logged if "will take precedence" in each]
    assert [re.search(r"m.._length", each)[0] for each in told] == ignored


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.3},
        {"num_beams": 3, "num_return_sequences": 2, "length_penalty": 0.5},
        {"stopping_criteria": [lambda tokens, _: tokens[:, -1] < 0]},
        {"encoder_repetition_penalty": 1.2},
    ],
    ids=lambda options: ",".join(options),
)
@pytest.mark.filterwarnings("ignore:.*encoder_repetition_penalty")
def test_scores_are_generates(options, pipes, folder_of):
    ours, stock = pipeline(TASK, folder_of("llama"), **GREEDY), pipes[1]
    found = ours(TEXTS, return_scores=True, **options)
    assert ours.acceleration.used == ("none" if "encoder" in str(options) else "engine")
    for text, records, plain in zip(TEXTS, found, stock(TEXTS, **options), strict=True):
        output = stock.model.generate(
            **stock.tokenizer(text, return_tensors="pt"), **GREEDY, **options,
            return_dict_in_generate=True, output_scores=True,
        )  # fmt: skip
        scores = output.get("sequences_scores")
        if scores is None:
            steps = stock.model.compute_transition_scores(output[0], output.scores, None, True)
            scores = steps.mean(dim=1)
        scores = [pytest.approx(score, abs=1e-4) for score in scores.tolist()]
        assert records == [r | {"score": score} for r, score in zip(plain, scores, strict=True)]
    assert ours(TEXTS[1], return_scores=True, **options) == found[1]


def test_scores_in_each_shape_of_a_result(pipes, load):
    model, tokenizer = load("llama")
    scored = pipeline(TASK, model, tokenizer=tokenizer, return_scores=True, **GREEDY)
    scores = [record["score"] for [record] in scored(TEXTS)]
    for options in {"return_tensors": True}, {"padding": True, "batch_size": 2}:
        assert [record["score"] for [record] in scored(TEXTS, **options)] == scores
    for inputs in "", CHAT:
        [record], [plain] = scored(inputs), pipes[1](inputs)
        assert record.pop("score") < 0 and record == plain
    assert scored(TEXTS, return_scores=False) == pipes[1](TEXTS)
    with pytest.raises(ValueError, match="return_dict_in_generate"):
        scored(TEXTS, return_dict_in_generate=True)
