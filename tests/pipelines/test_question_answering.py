"""Extractive question answering."""

import itertools

import numpy as np
import pytest
import transformers

from accel_pipelines import pipeline
from accel_pipelines.dropin.pipelines.question_answering import best_spans
from tests.answers import REAL_TEXTS, assert_same
from tests.tiny import sentences

TASK = "question-answering"
SQUAD = "distilbert/distilbert-base-cased-distilled-squad"
CONTEXTS = [" ".join(sentences(count, seed=count)).title() + "." for count in (1, 3, 14, 30)]
QUESTIONS = ["who was far?", "blue?", "quiet stone garden?", "seven?"]


@pytest.fixture(scope="module")
def squad():
    return pipeline(TASK, SQUAD, fallback=False)


def test_an_answer_deep_in_a_long_context(squad):
    filler = "Die Straße war naß. The weather was mild and nothing happened. " * 60
    context = f"{filler}The bridge was built by Ida Lindqvist in 1931. {filler}"
    found = squad(question="Who built the bridge?", context=context)
    assert found["answer"] == context[found["start"] : found["end"]] == "Ida Lindqvist"
    best = squad(question="Who built the bridge?", context=context, top_k=3)
    assert best[0]["answer"] == "Ida Lindqvist"
    assert best[0]["score"] > best[1]["score"] > best[2]["score"]


@pytest.mark.transformers4
def test_a_real_checkpoint_gives_4_57s_answers(squad):
    stock = transformers.pipeline(TASK, SQUAD)
    asked = {
        "question": ["Where did Anna move from?", "How long was the report?"],
        "context": " ".join(REAL_TEXTS * 8),
    }
    for options in {}, {"top_k": 3, "handle_impossible_answer": True}:
        assert_same(squad(**asked, **options), stock(**asked, **options))


@pytest.mark.transformers4
@pytest.mark.parametrize("model_type", ["bert", "roberta"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"top_k": 4},
        {"topk": 2, "align_to_words": False},
        {"top_k": 30, "handle_impossible_answer": True, "max_answer_len": 2},
        {"max_seq_len": 40, "doc_stride": 6, "top_k": 2},
        {"doc_stride": 0, "padding": "max_length"},
    ],
    ids=str,
)
def test_options_give_4_57s_answers(model_type, options, head_of):
    ours, stock = (
        make(TASK, head_of(TASK, model_type)) for make in (pipeline, transformers.pipeline)
    )
    asked = {"question": QUESTIONS, "context": CONTEXTS}
    # Where a context has too few spans, 4.57 fills up with ones that break its own limits.
    expected = [
        [answer for answer in each if answer["score"]] if isinstance(each, list) else each
        for each in stock(**asked, **options)
    ]
    assert_same(ours(**asked, **options), expected)


def test_every_way_to_ask(head_of):
    pipe = pipeline(TASK, head_of(TASK, "bert"))
    examples = [{"question": question, "context": CONTEXTS[1]} for question in QUESTIONS]
    expected = pipe(examples)
    assert pipe(question=QUESTIONS, context=CONTEXTS[1]) == expected
    assert pipe({"question": QUESTIONS, "context": [CONTEXTS[1]] * 4}) == expected
    assert pipe(*examples) == pipe(data=examples) == expected
    for alone in pipe(QUESTIONS[0], CONTEXTS[1]), pipe(examples[0]), pipe(**examples[0]):
        assert_same(alone, expected[0])


def test_an_impossible_answer_is_empty(head_of):
    pipe = pipeline(TASK, head_of(TASK, "bert"))
    answers = pipe("blue?", "far exit", top_k=9, handle_impossible_answer=True)
    [empty] = [answer for answer in answers if not answer["answer"]]
    assert (empty["start"], empty["end"]) == (0, 0) and 0 < empty["score"] < 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"question": ["a", ""], "context": "far"}, "index 1 has no question"),
        ({"question": "a"}, "index 0 has no context"),
        ({"question": ["a", "b"], "context": ["far"]}, "2 questions, but 1 contexts"),
        ({"question": "a", "context": "b", "top_k": 0}, "top_k must be"),
        ({"question": "far " * 50, "context": CONTEXTS[3]}, "question at index 0 has 50 tokens"),
        ({"question": "a", "context": CONTEXTS[3], "max_seq_len": 99}, "smaller max_seq_len"),
    ],
)
def test_mistakes(keywords, message, head_of):
    with pytest.raises(ValueError, match=message):
        pipeline(TASK, head_of(TASK, "bert"))(**keywords)


def test_a_model_that_was_not_trained_for_it_is_refused(head_of):
    with pytest.raises(ValueError, match="not trained for question-answering"):
        pipeline(TASK, head_of("fill-mask", "bert"))


@pytest.mark.version_independent
def test_best_spans_are_those_of_an_exhaustive_search():
    generator = np.random.default_rng(0)
    for _ in range(100):
        length, longest = generator.integers(3, 20), generator.integers(1, 6)
        starts, ends = generator.normal(size=(2, length)).astype(np.float32)
        context = range(generator.integers(1, length), length)
        spans, _ = best_spans(starts, ends, np.isin(range(length), context), 0, 4, longest)
        pairs = [(a, b) for a, b in itertools.product(context, context) if 0 <= b - a < longest]
        pairs.sort(key=lambda pair: -starts[pair[0]] - ends[pair[1]])
        assert [(span.first, span.last) for span in spans] == pairs[:4]
