"""Inputs for each task, the stock pipeline, and what it means to give its answers."""

import numpy as np
import pytest
import transformers

from accel_pipelines import pipeline
from accel_pipelines.dropin.loading.task_inference import in_transformers
from tests.tiny import sentences
from tests.tiny_heads import images

TEXTS = sentences(7, seed=3, longest=6)
REAL_TEXTS = [
    "Anna Berg moved from Oslo to work for Siemens, and has loved every single day of it since.",
    "Dull.",
    "The ferry to Malta was late again.",
    "Nobody at the United Nations had read the report, which ran to four hundred pages, when "
    "Maria Costa presented it in Geneva on a cold Monday morning.",
    "What a fine film!",
]


def stock_pipeline(task, model, **options):
    """Where transformers has dropped the task, its model at least runs on one input at a time."""
    if in_transformers(task):
        return transformers.pipeline(task, model, **options)
    return pipeline(task, model, accelerator="none", batch_size=1, **options)


def inputs_for(task, pipe, texts=TEXTS):
    """(inputs, keywords)"""
    if task == "image-classification":
        return images(3), {"top_k": 2}
    if task == "fill-mask":
        return [f"{text} {pipe.tokenizer.mask_token}." for text in texts], {"top_k": 2}
    if task == "question-answering":
        return [{"question": "who was far?", "context": text} for text in texts], {}
    if task == "zero-shot-classification":
        return texts, {"candidate_labels": ["river", "far light"], "hypothesis_template": "{}."}
    if task == "token-classification":
        return texts, {"aggregation_strategy": "simple"}
    if task in ("text-classification", "feature-extraction"):
        return texts, {}
    shortest = {"min_length": 0} if task == "summarization" else {}
    return texts, {"do_sample": False, "max_new_tokens": 8, **shortest}


def assert_same(found, expected, tolerance=1e-4):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            assert_same(found[key], value, tolerance)
    elif isinstance(expected, list):
        assert isinstance(found, list)
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs, tolerance)
    elif isinstance(expected, float | np.floating):
        assert found == pytest.approx(expected, abs=tolerance)
    else:
        assert found == expected


def assert_stock_answers(pipe, stock, task, texts=TEXTS):
    """Alone, and in a batch of mixed lengths."""
    inputs, keywords = inputs_for(task, pipe, texts)
    assert_same(pipe(inputs[1], **keywords), stock(inputs[1], **keywords))
    assert_same(pipe(inputs, **keywords), stock(inputs, **keywords))
